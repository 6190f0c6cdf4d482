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
    pthread_t threads[8];
    double losses[8];
    for (int i = 0; i < 8; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, train_alone, &losses[i]), 0);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    for (int i = 1; i < 8; i++)
        ck_assert(losses[i] == losses[0]);
}
