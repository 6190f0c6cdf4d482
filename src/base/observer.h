/* What the engine tells whoever watches it. Nobody does, except while replay/ captures or checks a step. */
#ifndef GT_BASE_OBSERVER_H
#define GT_BASE_OBSERVER_H

#include "base/context.h"

struct node;
struct storage;
struct view;

/* What a kernel does besides writing its tensors. */
typedef enum {
    NO_EFFECT = 0,
    CHECKS_VALUES = 1 << 0, /* it may report a bad element */
    USES_STREAM = 1 << 1,   /* the random one */
    RUNS_USERS_CODE = 1 << 2,
    USES_LEAF = 1 << 3,
} kernel_effect;

/* Where a plain parameter lies in a problem, in bytes. A size of 0 ends a list. */
typedef struct {
    uint16_t offset, size;
} problem_field;

/* The layout of a kernel's problem; see kernels/kernel.h. */
typedef struct {
    uint32_t size, tensors_at; /* in bytes */
    uint32_t tensors, written; /* how many there are, and how many of the first ones are written */
    unsigned effects;          /* kernel_effect flags */
    const problem_field *parameters;
    void (*clear_padding)(void *problem); /* for an invariant, where the compiler can tell; else NULL */
} problem_form;

typedef void any_kernel(gt_context *ctx, const void *problem);

/* The functions of autograd/leaf.h. */
typedef enum {
    FREEZES,
    THAWS,
    ASKS_FOR_GRADIENT, /* only whether there is one */
    READS_ROWS_OR_WHOLE,
    READS_WHOLE,
    READS_WHOLE_OR_ZEROS,
    SETS_GRADIENT,
    DROPS_GRADIENT,
    STAGES_GRADIENT,
    COMMITS_GRADIENTS, /* of all leaves, so it names none */
} leaf_action;

typedef struct {
    leaf_action action;
    struct node *leaf;
    const struct view *values, *rows; /* what it gave or got, or NULL */
} leaf_event;

/* Ways for values, or decisions, to pass between the library and C without a kernel. */
typedef enum {
    GIVES_VALUE,
    GIVES_NORM,
    GIVES_POINTER,
    TAKES_POINTER,
    TAKES_SETTING,
    CLEARS_ERROR,
    BRANCHES_ON_VALUES, /* the library itself does */
} crossing;

typedef struct observer {
    uint64_t start; /* the tape's clock when it began */
    void (*kernel_runs)(gt_context *ctx, any_kernel *kernel, const problem_form *form, const void *problem);
    void (*storage_starts)(gt_context *ctx, struct storage *s);
    void (*leaf_was_used)(gt_context *ctx, const leaf_event *event);
    void (*crosses)(gt_context *ctx, crossing how);

    /* What the work depends on. Each is optional, and is told before the thing changes. */
    void (*handle_is_used)(gt_context *ctx, gt_tensor t);
    void (*handle_outlives_scope)(gt_context *ctx, gt_tensor t);
    void (*node_is_used)(gt_context *ctx, struct node *n, bool takes_turn);
    void (*depends_on)(gt_context *ctx, const uint64_t *counter);
} observer;

/* As in TELL(ctx, crosses, GIVES_VALUE). */
#define TELL(ctx, event, ...)                                                                                          \
    (UNLIKELY((ctx)->observer) && (ctx)->observer->event ? (ctx)->observer->event(ctx, __VA_ARGS__) : (void)0)

ALWAYS_INLINE void note_crossing(gt_context *ctx, crossing how) { TELL(ctx, crosses, how); }

/* The work would be other work if this number changed. It lasts as long as the context. */
ALWAYS_INLINE void note_dependency(gt_context *ctx, const uint64_t *counter) { TELL(ctx, depends_on, counter); }

#endif
