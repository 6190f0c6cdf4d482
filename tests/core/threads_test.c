/* Contexts share nothing. CI also runs this under ThreadSanitizer. */
#include "models.h"
#include "support.h"

#include <math.h>
#include <pthread.h>

#ifndef _WIN32
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

static void *train_alone(void *loss) {
    model own = {.ctx = gt_context_new(&(gt_options){.threads = 1}), .batch = 2, .length = 8};
    build_transformer(&own);
    for (int i = 0; i < 5; i++)
        *(double *)loss = train_step(&own);
    gt_context_free(own.ctx);
    return NULL;
}

TEST(contexts_on_eight_threads_are_independent) {
    if (is_skipped(NEEDS_THREADS)) return;
    pthread_t threads[8];
    double losses[8];
    for (int i = 0; i < 8; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, train_alone, &losses[i]), 0);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    for (int i = 1; i < 8; i++)
        ck_assert(losses[i] == losses[0]);
}

enum { RELEASED = 2000 };

static void *release_all(void *handles) {
    for (int i = 0; i < RELEASED; i++) {
        gt_release_later(((gt_tensor *)handles)[i]);
    }
    return NULL;
}

TEST(other_threads_can_release_kept_handles_while_the_context_works) {
    if (is_skipped(NEEDS_THREADS)) return;
    static gt_tensor kept[2][RELEASED];
    pthread_t threads[2];
    for (int t = 0; t < 2; t++) {
        const gt_scope scope = gt_scope_begin(ctx);
        for (int i = 0; i < RELEASED; i++) {
            kept[t][i] = gt_keep(VECTOR(i));
        }
        gt_scope_end(scope);
        ck_assert_int_eq(pthread_create(&threads[t], NULL, release_all, kept[t]), 0);
    }
    for (int i = 0; i < RELEASED; i++) {
        gt_release(gt_full(ctx, GT_F32, GT_DIMS(4), i));
    }
    for (int t = 0; t < 2; t++) {
        pthread_join(threads[t], NULL);
    }
    gt_release(gt_full(ctx, GT_F32, GT_NO_DIMS, 0));
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

#ifndef _WIN32

enum { SHARED_OUT = 1 << 18, PATIENCE_SECONDS = 60 };

/* The result depends on where the sum is cut into parts. */
static double sum_in_parts(gt_context *own) {
    const gt_scope scope = gt_scope_begin(own);
    const double sum = gt_item(gt_sum(gt_sin(gt_arange(own, GT_F64, 0, SHARED_OUT, 1)), GT_ALL_AXES, false));
    gt_scope_end(scope);
    return sum;
}

static double sum_in_new_context(void) {
    gt_context *own = gt_context_new(&(gt_options){.threads = 2});
    const double sum = sum_in_parts(own);
    gt_context_free(own);
    return sum;
}

static bool succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

static pid_t fork_with_deadline(void) {
    const pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGALRM, SIG_DFL);
        alarm(PATIENCE_SECONDS);
    }
    return child;
}

TEST(a_child_that_is_forked_after_threads_ran_gets_the_same_bits) {
    if (is_skipped(NEEDS_FORK)) return;
    gt_context *inherited = gt_context_new(&(gt_options){.threads = 2});
    const double sum = sum_in_parts(inherited);
    const pid_t child = fork_with_deadline();
    if (child == 0) {
        if (sum_in_new_context() != sum || sum_in_parts(inherited) != sum) _exit(1);
        const pid_t grandchild = fork_with_deadline();
        if (grandchild == 0) _exit(sum_in_new_context() != sum);
        _exit(!succeeds(grandchild));
    }
    ck_assert(succeeds(child));
    gt_context_free(inherited);
}

#ifdef _OPENMP
TEST(a_child_runs_after_the_hosts_own_openmp) {
    int workers = 0;
#pragma omp parallel num_threads(2) reduction(+ : workers)
    workers++;
    ck_assert_int_ge(workers, 1);
    const pid_t child = fork_with_deadline();
    if (child == 0) _exit(!isfinite(sum_in_new_context()));
    ck_assert(succeeds(child));
}
#endif

#endif
