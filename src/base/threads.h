/* Runs a kernel's independent items, on several threads where that pays. */
#ifndef GT_BASE_THREADS_H
#define GT_BASE_THREADS_H

#include "base/error.h"

#ifdef BARE_METAL
enum { HAS_THREADS = false };
#else
enum { HAS_THREADS = true };
#endif

/* Costs count elements of a simple pass over memory. A part below this one, about 3 microseconds, loses more to
 * starting threads and moving cache lines than it gains. */
enum { SMALLEST_PART = 32 * 1024 };

/* What one call of a job's `run` is to do. */
typedef struct {
    int64_t begin, end; /* items */
    int part;           /* from 0 to parts_for(...) - 1 */
    char *scratch;      /* this thread's own, aligned for vectors; its contents are unspecified */
} span;

/* A kernel makes this the first member of a struct with its own arguments, which `run` casts back to. `run` may be on
 * any thread, so it must not use the context. */
typedef struct job {
    void (*run)(const struct job *work, const span *share);
    int64_t items;
    double cost;           /* of all items */
    int64_t scratch_bytes; /* for each thread */
} job;

/* How many parts a job is cut into. That depends on the threads that were requested, and not on those that are there,
 * so results can be reproduced. */
static inline int parts_for(const gt_context *ctx, int64_t items, double cost) {
    if (!HAS_THREADS || cost < 2 * SMALLEST_PART || items < 2) return 1;
    const int64_t most = min64(ctx->team.requested, items);
    return (int)(cost >= (double)(most * SMALLEST_PART) ? most : (int64_t)(cost / SMALLEST_PART));
}

/* `requested` is gt_options.threads. */
thread_team gt__new_team(int requested);

/* Does nothing while an error stands. Only a job that needs scratch can fail. */
void gt__run_job(gt_context *ctx, const job *work);

#endif
