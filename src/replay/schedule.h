/* A schedule: a list of actions, with the memory that they use and the conditions under which they equal the step.
 *
 * A small buffer has a fixed address in the schedule's arena, which later buffers reuse. Any other is a `block`: a
 * storage that comes from the context's cache just before its first use, and goes back after its last. So plans and
 * eager calls share their memory, and each replay's gradients are new tensors, as they are in the step. */
#ifndef GT_REPLAY_SCHEDULE_H
#define GT_REPLAY_SCHEDULE_H

#include "replay/recording.h"

/* Its problem follows it. */
typedef struct action {
    any_kernel *run;
    const char *function; /* the step's call that it is part of, which its errors name */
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
    moving_tensor whole; /* the shape of its view, and where that lay last time; the other tensors follow */
    view *view;          /* referenced; NULL while it is not in use */
    struct block *next;
} block;

/* Storages that are older than the capture. */
typedef struct {
    view **first_views; /* referenced */
    int64_t count;
} older_storages;

typedef struct {
    arena memory;
    action *actions;
    block *blocks;
    older_storages written, only_read;
    conditions conditions;
    trace trace;
    bool ends_step; /* see core/copies.h */
} schedule;

/* ---- build.c: fills in an empty schedule from a recording. It stops if either lacks memory. */
void gt__build_schedule(schedule *s, recording *r);

/* ---- schedule.c */

/* Whether running it would do what the step does. */
bool gt__is_current(const schedule *s);

/* After a failure it goes on as the step's C code would, in which only gt_zero_grad still has an effect. */
void gt__run_schedule(const schedule *s);

/* Leaves it empty. */
void gt__end_schedule(schedule *s);

/* Kernels of a schedule's own. The problem of the first three is a block, and of the last a schedule. */
void gt__take_block(gt_context *ctx, block *const *b);
void gt__give_block(gt_context *ctx, block *const *b);
void gt__note_block_write(gt_context *ctx, block *const *b);
void gt__check_counters(gt_context *ctx, const schedule *const *s);

#endif
