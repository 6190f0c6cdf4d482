/* What the engine tells whoever watches it. Nobody does, except while replay/ captures a step. */
#ifndef GT_BASE_OBSERVER_H
#define GT_BASE_OBSERVER_H

#include "base/context.h"

struct node;
struct storage;
struct visit;

/* What a kernel does besides writing its tensors. */
typedef enum {
    NO_EFFECT = 0,
    CHECKS_VALUES = 1 << 0,     /* it may report a bad element */
    USES_STREAM = 1 << 1,       /* the random one */
    UPDATES_PARAMETER = 1 << 2, /* all that it writes belongs to a parameter or to its optimizer */
    RUNS_USERS_CODE = 1 << 3,
} kernel_effect;

/* The layout of a kernel's problem; see kernels/kernel.h. */
typedef struct {
    uint32_t size, tensors_at; /* in bytes */
    uint32_t tensors, written; /* how many there are, and how many of the first ones are written */
    unsigned effects;          /* kernel_effect flags */
} problem_form;

typedef void any_kernel(gt_context *ctx, const void *problem);

/* Each is told before it happens. */
typedef enum {
    NODE_TAKES_TURN,
    NODE_IS_CONSUMED,
    LEAF_FREEZES_OR_THAWS,
    HOOKS_CHANGE,
    GRADIENT_IS_READ,
    GRADIENT_IS_REPLACED
} node_event;

/* Ways for values, or decisions, to pass between the library and C without a kernel. */
typedef enum { GIVES_VALUE, GIVES_NORM, GIVES_POINTER, TAKES_POINTER, TAKES_SETTING, CLEARS_ERROR, REPLAYS } crossing;

/* A number that rises when the thing that it stands for changes, and the error that a replay then gives. */
typedef struct {
    const uint64_t *counter;
    gt_status status;
    const char *message;
} dependency;

typedef struct observer {
    void (*kernel_runs)(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem);
    void (*storage_starts)(gt_context *ctx, struct storage *s);
    void (*node_is_used)(gt_context *ctx, struct node *n, node_event event);
    void (*crosses)(gt_context *ctx, crossing how);
    void (*depends_on)(gt_context *ctx, dependency d);

    /* May add a leaf's earlier gradient to the visit's, in place of the backward pass. */
    bool (*try_completing)(gt_context *ctx, struct visit *leaf);
} observer;

ALWAYS_INLINE void note_node(gt_context *ctx, struct node *n, node_event event) {
    if (UNLIKELY(ctx->observer)) ctx->observer->node_is_used(ctx, n, event);
}

ALWAYS_INLINE void note_crossing(gt_context *ctx, crossing how) {
    if (UNLIKELY(ctx->observer)) ctx->observer->crosses(ctx, how);
}

ALWAYS_INLINE void note_dependency(gt_context *ctx, dependency d) {
    if (UNLIKELY(ctx->observer)) ctx->observer->depends_on(ctx, d);
}

#endif
