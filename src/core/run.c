#include "core/run.h"

#ifdef _OPENMP
#include <fenv.h>
#include <math.h>
#include <omp.h>
#endif

enum { MAX_THREADS = 256 };

typedef struct {
    const kernel *k;
    const job *work;
    int parts;
    char *scratch;
    int64_t scratch_bytes; /* of each part */
} launch;

static void run_parts(const launch *l, int first, int step) {
    const int64_t each = l->work->items / l->parts, extra = l->work->items % l->parts;
    for (int part = first; part < l->parts; part += step) {
        const int64_t begin = part * each + min64(part, extra);
        l->k->run(l->work, &(span){begin, begin + each + (part < extra), part,
                                   l->scratch ? l->scratch + part * l->scratch_bytes : NULL});
    }
}

#ifdef _OPENMP

/* In seconds: the savings that may be set against later stalls, and the longest rest. */
#define MAX_CREDIT 0.01
#define MAX_REST 1.0
#define MAX_REST_PER_LOSS 256

team gt__team(int requested) {
    const int threads = (int)min64(requested ? requested : omp_get_max_threads(), MAX_THREADS);
    return (team){threads, (int)min64(threads, omp_get_num_procs()), MAX_CREDIT / 2, 1, 0};
}

/* When another process takes a core, the whole team waits out its time slices. So each region is set against what one
 * thread would have taken, and once the team has lost more than it saved lately, the caller works alone for a while.
 * That while starts short, as starting or waking the threads can stall them once. */
static void settle(team *t, double saved, double now) {
    t->credit = fmin(t->credit + saved, MAX_CREDIT);
    if (t->credit == MAX_CREDIT) t->rest_per_loss = 1;
    if (t->credit >= 0) return;
    t->serial_until = now + fmin(t->rest_per_loss * fmax(-t->credit, -saved), MAX_REST);
    t->rest_per_loss = fmin(16 * t->rest_per_loss, MAX_REST_PER_LOSS);
    t->credit = MAX_CREDIT / 20; /* enough to wake the threads */
}

static void run_in_team(team *t, const launch *l) {
    const double start = omp_get_wtime();
    if (t->size < 2 || start < t->serial_until || omp_in_parallel()) {
        run_parts(l, 0, 1);
        return;
    }
    fenv_t callers;
    (void)fegetenv(&callers);
    double quickest = INFINITY; /* part: the one least likely to have been interrupted */
#pragma omp parallel num_threads(t->size) reduction(min : quickest)
    {
        /* Whichever thread runs a part must round and flush as the caller does. */
        const int thread = omp_get_thread_num(), threads = omp_get_num_threads();
        fenv_t own;
        if (thread) (void)fegetenv(&own), (void)fesetenv(&callers);
        const double begun = omp_get_wtime();
        run_parts(l, thread, threads);
        if (thread < l->parts) quickest = (omp_get_wtime() - begun) / (double)ceil_div(l->parts - thread, threads);
        if (thread) (void)fesetenv(&own);
    }
    const double now = omp_get_wtime();
    settle(t, quickest * l->parts - (now - start), now);
}

#else

team gt__team(int requested) { return (team){(int)min64(max64(requested, 1), MAX_THREADS), 1, 0, 0, 0}; }

static void run_in_team(team *t, const launch *l) {
    (void)t;
    run_parts(l, 0, 1);
}

#endif

void gt__run(gt_context *ctx, const kernel *k, const job *work) {
    if (!ok(ctx) || work->items == 0) return;
    launch l = {k, work, parts_of(ctx, work), NULL, k->scratch_bytes ? round_up(k->scratch_bytes(work), POOL_UNIT) : 0};
    /* No allocator has 2^50 bytes for each part, and more could overflow. */
    const size_t bytes = (size_t)(min64(l.scratch_bytes, (int64_t)1 << 50) * l.parts);
    if (bytes) l.scratch = take(ctx, bytes);
    if (!ok(ctx)) return;
    if (l.parts == 1)
        k->run(work, &(span){0, work->items, 0, l.scratch});
    else
        run_in_team(&ctx->team, &l);
    if (bytes) pool_give(&ctx->pool, l.scratch, bytes);
}
