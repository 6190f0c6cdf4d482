/* Contexts and their errors. */
#include "support.h"

#include <stdlib.h>

static void count_error(void *user, gt_status status, const char *message) {
    ck_assert(status == GT_ERROR_SHAPE && *message);
    ++*(int *)user;
}

TEST(the_first_error_sticks) {
    int errors = 0;
    restart((gt_options){.on_error = count_error, .on_error_user = &errors}, NULL);
    const gt_tensor a = noise(GT_F32, GT_DIMS(64, 784)), b = noise(GT_F32, GT_DIMS(128, 10)),
                    bad = gt_relu(gt_matmul(a, b));
    ck_assert(gt_is_failed(bad) && !gt_is_none(bad) && gt_is_failed(gt_relu(a)) && isnan(gt_item(bad)));
    ck_assert_str_eq(gt_error_message(ctx), "gt_matmul: inner sizes differ: [64, 784] x [128, 10]");
    ck_assert_int_eq(errors, 1);
    expect_error(0, GT_ERROR_SHAPE, "inner sizes");
    ck_assert(gt_is_failed(bad) && !gt_is_failed(gt_relu(a)));
    ck_assert_str_eq(gt_error_message(ctx), "");
}

TEST(calls_without_a_context) {
    const gt_tensor orphan = gt_relu(GT_NONE);
    ck_assert(gt_is_failed(orphan) && gt_is_failed(gt_full(NULL, GT_F32, GT_NO_DIMS, 0)));
    ck_assert(gt_backward(orphan) == GT_ERROR_ARGUMENT && gt_optimizer_step(NULL) == GT_ERROR_ARGUMENT);
    ck_assert(!gt_adam_new(NULL, 0, gt_adam_defaults(1)));
    expect_error(gt_add(orphan, VECTOR(1)), GT_ERROR_ARGUMENT, "a call that failed");
    expect_error(gt_add(VECTOR(1), GT_NONE), GT_ERROR_ARGUMENT, "GT_NONE");
    expect_error(gt_empty(ctx, GT_F32, gt_shape(orphan)), GT_ERROR_ARGUMENT, "count of -2");
    ck_assert_int_ge(strtol(gt_version(), NULL, 10), 1);
}

static void note_refusal(void *user, gt_status status, const char *message) {
    *(gt_status *)user = status;
    log_message(message);
}

static void release_nothing(void *user, void *block, size_t size) { (void)user, (void)block, (void)size; }

TEST_EACH(a_context_that_is_refused_tells_on_error, 3) {
    gt_status status = GT_OK;
    gt_options options =
        (gt_options[]){{.threads = -1}, {.allocator.release = release_nothing}, {.memory_limit = 1}}[_i];
    options.on_error = note_refusal;
    options.on_error_user = &status;
    ck_assert_ptr_null(gt_context_new(&options));
    ck_assert_int_eq(status, _i < 2 ? GT_ERROR_ARGUMENT : GT_ERROR_MEMORY);
}
