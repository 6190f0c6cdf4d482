/* A plan: a list of actions, with the memory that they use and the conditions under which they equal the step.
 *
 * A small buffer has a fixed address in the plan's arena, which later buffers reuse. Any other is a `block`: a storage
 * that comes from the context's cache just before its first use, and goes back after its last. So plans and eager
 * calls share their memory, and each replay's gradients are new tensors, as they are in the step. */
#ifndef GT_REPLAY_PLAN_H
#define GT_REPLAY_PLAN_H

#include "replay/recording.h"

#include <gradtape/replay.h>

/* Its problem follows it. */
typedef struct action {
    any_kernel *run;
    struct action *next;
} action;

/* A tensor in a block. It follows when the block comes at another address. */
typedef struct moving_tensor {
    tensor tensor;
    int64_t offset;
    struct moving_tensor *next;
} moving_tensor;

/* Buffers of one shape that are not in use at once may be the same block. */
typedef struct block {
    view *view;          /* referenced; NULL while it is not in use */
    moving_tensor whole; /* the shape of that view, and where it lay last time; the other tensors follow */
    struct block *next;
} block;

/* A storage that is older than the capture. */
typedef struct older_storage {
    view *first_view; /* referenced */
    uint64_t saved_version;
    uint16_t active_leaves; /* the most that it may have */
    bool is_written, is_saved;
    struct older_storage *next;
} older_storage;

typedef struct backup {
    const tensor *original;
    const block *copy;
    struct backup *next; /* the one that is taken before it */
} backup;

/* In permanent memory; see train/optim/lasting.h. */
struct gt_plan {
    gt_context *ctx;
    gt_tensor owner; /* kept; when it ends, so does all below */
    arena memory;
    scope held; /* is in no stack, and owns the handles that keep leaves alive */
    action *actions;
    block *blocks;
    older_storage *storages;
    backup *backups;
    tensor stream; /* the context's random one, as a backup's original */
    dependency_list *dependencies;
    struct kept_node *nodes;
    bool has_passes, is_running;
};

/* ---- build.c: fills in a plan from a recording that has been rewritten. It stops if either lacks memory. */
void gt__build_plan(gt_plan *plan, recording *r);

/* ---- plan.c: kernels of a plan's own. The problem of the first two is a block, and of the last a plan. */
void gt__take_block(gt_context *ctx, block *const *b);
void gt__give_block(gt_context *ctx, block *const *b);
void gt__check_dependencies(gt_context *ctx, const gt_plan *const *plan);

/* Whether the step would still do what the plan does, given the gradients that it found. Otherwise it reports why not.
 */
bool gt__check_plan(const gt_plan *plan);

/* The release hook of plan->owner. */
void gt__end_plan(void *plan);

#endif
