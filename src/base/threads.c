#include "base/threads.h"

#include "base/memory.h"

#ifdef _OPENMP
#include "base/threads_fork.h"

#include <fenv.h>
#include <math.h>
#include <omp.h>
#endif

enum { MAX_THREADS = 256 };

typedef struct {
    const job *work;
    int parts;
    char *scratch;
    int64_t scratch_step; /* from one thread's to the next one's */
} launch;

/* Runs every part that falls to this one of `threads`. */
static void run_parts(const launch *l, int thread, int threads) {
    const int64_t each = l->work->items / l->parts;
    const int64_t longer_parts = l->work->items % l->parts;
    for (int part = thread; part < l->parts; part += threads) {
        const int64_t begin = part * each + min64(part, longer_parts);
        const span share = {
            .begin = begin,
            .end = begin + each + (part < longer_parts),
            .part = part,
            .scratch = l->scratch ? l->scratch + thread * l->scratch_step : NULL,
        };
        l->work->run(l->work, &share);
    }
}

#ifdef _OPENMP

/* In seconds */
#define MAX_CREDIT 0.01                 /* the savings that may be set against later stalls */
#define WAKING_CREDIT (MAX_CREDIT / 20) /* enough to wake the threads after a rest */
#define MAX_REST 1.0
enum { REST_GROWTH = 16, MAX_REST_PER_LOSS = 256 };

thread_team gt__new_team(int requested) {
    const int threads = (int)min64(requested ? requested : omp_get_max_threads(), MAX_THREADS);
    return (thread_team){
        .requested = threads,
        .size = (int)min64(threads, omp_get_num_procs()),
        .credit = MAX_CREDIT / 2,
        .rest_per_loss = 1,
    };
}

/* When another process takes a core, the whole team waits out its time slices. So each job is set against what one
 * thread would have taken, and once the team has lost more than it saved lately, the caller works alone for a while.
 * That rest starts short, as starting or waking the threads can stall them once. */
static void book_saving(thread_team *team, double saved, double now) {
    team->credit = fmin(team->credit + saved, MAX_CREDIT);
    if (team->credit == MAX_CREDIT) team->rest_per_loss = 1;
    if (team->credit >= 0) return;
    const double loss = fmax(-team->credit, -saved);
    team->rest_until = now + fmin(team->rest_per_loss * loss, MAX_REST);
    team->rest_per_loss = fmin(REST_GROWTH * team->rest_per_loss, MAX_REST_PER_LOSS);
    team->credit = WAKING_CREDIT;
}

/* Runs a thread's parts with the caller's rounding and flushing, and returns the seconds that each took. */
static double run_as_worker(const launch *l, const fenv_t *callers_mode) {
    const int thread = omp_get_thread_num();
    const int threads = omp_get_num_threads();
    if (thread >= l->parts) return INFINITY;
    fenv_t own_mode;
    if (thread > 0) {
        (void)fegetenv(&own_mode);
        (void)fesetenv(callers_mode);
    }
    const double start = omp_get_wtime();
    run_parts(l, thread, threads);
    const double seconds = omp_get_wtime() - start;
    if (thread > 0) (void)fesetenv(&own_mode);
    return seconds / (double)ceil_div(l->parts - thread, threads);
}

static void run_in_team(thread_team *team, const launch *l) {
    const double start = omp_get_wtime();
    if (team->size < 2 || start < team->rest_until || omp_in_parallel() || gt__has_lost_its_workers()) {
        run_parts(l, 0, 1);
        return;
    }
    fenv_t callers_mode;
    (void)fegetenv(&callers_mode);
    double quickest_part = INFINITY; /* the one least likely to have been interrupted */
#pragma omp parallel num_threads(team->size) reduction(min : quickest_part)
    quickest_part = run_as_worker(l, &callers_mode);
    const double now = omp_get_wtime();
    book_saving(team, quickest_part * l->parts - (now - start), now);
}

#else

thread_team gt__new_team(int requested) {
    return (thread_team){.requested = (int)min64(max64(requested, 1), MAX_THREADS), .size = 1};
}

static void run_in_team(thread_team *team, const launch *l) {
    (void)team;
    run_parts(l, 0, 1);
}

#endif

void gt__run_job(gt_context *ctx, const job *work) {
    if (!ok(ctx) || work->items == 0) return;
    INVARIANT(work->items > 0 && work->scratch_bytes >= 0);
    launch l = {
        .work = work,
        .parts = parts_for(ctx, work->items, work->cost),
        .scratch_step = round_up(min64(work->scratch_bytes, INT64_MAX / 2), BLOCK_ALIGNMENT),
    };
    const int64_t bytes = saturating_product(l.scratch_step, min64(l.parts, ctx->team.size));
    if (bytes > 0) {
        l.scratch = take_block(ctx, bytes);
        if (!l.scratch) return;
    }
    if (!HAS_THREADS || l.parts == 1) {
        work->run(work, &(span){.end = work->items, .scratch = l.scratch});
    } else {
        run_in_team(&ctx->team, &l);
    }
    if (bytes > 0) give_block(ctx, l.scratch, class_of(bytes));
}
