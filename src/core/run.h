/* Runs kernels: with their scratch, and on several threads where that pays. */
#ifndef GT_CORE_RUN_H
#define GT_CORE_RUN_H

#include "core/error.h"

/* A part below this cost, about 3 microseconds, loses more to starting threads and moving cache lines than it gains. */
enum { SMALLEST_PART = 32 * 1024 };

/* How many parts a job is cut into. It depends on the requested threads only, so that results can be reproduced. */
static inline int parts_of(const gt_context *ctx, const job *work) {
    if (work->cost < 2 * SMALLEST_PART || work->items < 2) return 1;
    const int64_t most = min64(ctx->team.threads, work->items);
    return (int)(work->cost >= (double)(most * SMALLEST_PART) ? most : (int64_t)(work->cost / SMALLEST_PART));
}

/* `requested` is gt_options.threads. */
team gt__team(int requested);

/* Does nothing while an error stands. It can fail only for a kernel that needs scratch. */
void gt__run(gt_context *ctx, const kernel *k, const job *work);

#endif
