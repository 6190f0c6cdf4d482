/* Contexts share nothing. CI also runs this under ThreadSanitizer. */
#include "models.h"
#include "support.h"

#include <pthread.h>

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
