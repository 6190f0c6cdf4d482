/* Edge cases that other libraries got wrong. Upstream gradients are ones. */
#include "support.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>

static gt_tensor as_plane(gt_tensor x) { return gt_reshape(x, GT_DIMS(1, 1, -1)); }

static gt_tensor gradient(gt_tensor y, gt_tensor x) {
    gt_tensor grad;
    gt_gradients(total(y), GT_NONE, &x, 1, &grad, 0);
    return grad;
}

static gt_tensor pool(gt_tensor x, int64_t size, int64_t stride, int64_t padding, bool ceil_mode) {
    return gt_max_pool(as_plane(x),
                       (gt_window){GT_DIMS(size), GT_DIMS(stride), GT_DIMS(padding), .ceil_mode = ceil_mode}, NULL);
}

TEST(ceil_mode_starts_no_window_past_the_input) {
    const gt_window window = {GT_DIMS(1), GT_DIMS(2), .ceil_mode = true};
    expect_shape(gt_max_pool(noise(GT_F32, GT_DIMS(1, 1, 6, 7)), window, NULL), 1, 1, 3, 4);
    expect_values(pool(VECTOR(1, 2, 3, 4, 5), 2, 2, 0, false), 2, 4);
    expect_values(pool(VECTOR(1, 2, 3, 4, 5), 2, 2, 0, true), 2, 4, 5);
}

TEST(padding_never_wins) {
    expect_values(pool(VECTOR(-1, -2), 2, 1, 1, false), -1, -1, -2);
    expect_values(pool(VECTOR(-1, -2), 3, 1, 2, false), -1, -1, -1, -2);
    gt_tensor at;
    expect_values(gt_max_pool(as_plane(VECTOR(-INFINITY, -INFINITY)), (gt_window){.size = GT_DIMS(2)}, &at), -INFINITY);
    expect_values(at, 0);
}

TEST(nan_wins_with_its_last_index) {
    gt_tensor at;
    const gt_tensor x = LEAF(NAN, 9, NAN, 1);
    expect_values(gt_max_pool(as_plane(x), (gt_window){.size = GT_DIMS(4)}, &at), NAN);
    expect_values(at, 2);
    expect_values(pool(gt_detach(x), 4, 4, 0, false), NAN);
    expect_values(gradient(gt_global_max_pool(as_plane(x)), x), 0, 0, 1, 0);
    expect_values(gt_argmax(x, 0, false), 0);
    expect_values(gt_min(x, GT_ALL_AXES, false), NAN);
}

TEST(a_window_must_hold_an_element) {
    const gt_window window = {GT_DIMS(2), GT_DIMS(1), GT_DIMS(1), GT_DIMS(2), false};
    expect_error(gt_max_pool(as_plane(VECTOR(1)), window, NULL), GT_ERROR_SHAPE, "holds no input element");
    const gt_window middle = {GT_DIMS(2), GT_DIMS(1), GT_DIMS(3), GT_DIMS(3), false};
    expect_error(gt_max_pool(as_plane(VECTOR(1, 2)), middle, NULL), GT_ERROR_SHAPE, "window 2 along");
}

TEST(ties) {
    const gt_tensor x = LEAF(1, 2, 2, 2), peak = LEAF(0, 9, 0);
    expect_values(gradient(pool(x, 4, 4, 0, false), x), 0, 1, 0, 0);
    expect_values(gradient(gt_global_max_pool(as_plane(x)), x), 0, 1, 0, 0);
    expect_values(gradient(gt_max(x, GT_ALL_AXES, false), x), 0, 1. / 3, 1. / 3, 1. / 3);
    expect_values(gradient(gt_maximum(x, VECTOR(2)), x), 0, 0.5, 0.5, 0.5);
    expect_values(gradient(pool(peak, 2, 1, 0, false), peak), 0, 2, 0);
}

TEST(unpooling) {
    const gt_tensor x = LEAF(1, 2), twice = as_plane(INDICES(0, 0));
    const gt_tensor set = gt_max_unpool(as_plane(x), twice, GT_DIMS(2), GT_UNPOOL_SET);
    const gt_tensor add = gt_max_unpool(as_plane(x), twice, GT_DIMS(2), GT_UNPOOL_ADD);
    expect_values(set, 2, 0);
    expect_values(gradient(set, x), 0, 1);
    expect_values(add, 3, 0);
    expect_values(gradient(add, x), 1, 1);
    expect_error(gt_max_unpool(as_plane(x), as_plane(INDICES(0, 4)), GT_DIMS(4), GT_UNPOOL_SET), GT_ERROR_ARGUMENT,
                 "index 4");
    expect_error(gt_max_unpool(as_plane(x), as_plane(INDICES(-1, 0)), GT_DIMS(4), GT_UNPOOL_ADD), GT_ERROR_ARGUMENT,
                 "index -1");
}

TEST(overlapping_averages) {
    const gt_tensor x = LEAF(1, 2, 3, 4);
    expect_values(gradient(gt_avg_pool(as_plane(x), (gt_window){GT_DIMS(3), .stride = GT_DIMS(1)}, true), x), 1. / 3,
                  2. / 3, 2. / 3, 1. / 3);
}

TEST(axes) {
    const gt_tensor x = gt_reshape(gt_arange(ctx, GT_F64, 0, 24, 1), GT_DIMS(2, 3, 4));
    const gt_tensor small = gt_reshape(VECTOR(0, 1, 2, 3, 4, 5), GT_DIMS(2, 3));
    expect_close(gt_sum(small, GT_NO_DIMS, false), small, 0);
    expect_values(gt_reduce(VECTOR(-1, 2), GT_REDUCE_L1, GT_NO_DIMS, false, 2), 2, 4);
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, 0), false), GT_ERROR_SHAPE, "twice");
    expect_error(gt_sum(VECTOR(1), GT_DIMS(0, -1), false), GT_ERROR_SHAPE, "twice");
    expect_close(gt_sum(x, GT_DIMS(0, 2), true), gt_reshape(VECTOR(60, 92, 124), GT_DIMS(1, 3, 1)), 0);
}

TEST(empty_extents) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(3, 0, 4));
    const gt_reduction kinds[] = {GT_REDUCE_SUM, GT_REDUCE_MEAN, GT_REDUCE_PROD, GT_REDUCE_LOGSUMEXP};
    const double results[] = {0, NAN, 1, -INFINITY};
    for (int i = 0; i < 4; i++)
        expect_close(gt_reduce(x, kinds[i], GT_DIMS(1), true, 1), gt_full(ctx, GT_F32, GT_DIMS(3, 1, 4), results[i]),
                     0);
    expect_error(gt_max(x, GT_DIMS(1), true), GT_ERROR_SHAPE, "no extreme");
    expect_error(gt_argmax(x, 1, true), GT_ERROR_SHAPE, "no extreme");
    expect_values(gt_linear(noise(GT_F64, GT_DIMS(1, 0)), noise(GT_F64, GT_DIMS(2, 0)), VECTOR(1, 2)), 1, 2);
    expect_values(
        gt_conv(noise(GT_F64, GT_DIMS(1, 0, 2)), noise(GT_F64, GT_DIMS(1, 0, 1)), VECTOR(7), (gt_conv_options){0}), 7,
        7);
}

TEST(gradients_at_zeros_and_infinities) {
    const gt_tensor some = LEAF(0, 2, 3), zeros = LEAF(0, 0), lowest = LEAF(-INFINITY, -INFINITY);
    expect_values(gradient(gt_reduce(some, GT_REDUCE_PROD, GT_ALL_AXES, false, 1), some), 6, 0, 0);
    expect_values(gradient(gt_reduce(zeros, GT_REDUCE_L2, GT_ALL_AXES, false, 1), zeros), 0, 0);
    expect_values(gradient(gt_abs(zeros), zeros), 0, 0);
    expect_values(gt_logsumexp(lowest, GT_ALL_AXES, false), -INFINITY);
    expect_values(gradient(gt_logsumexp(lowest, GT_ALL_AXES, false), lowest), 0, 0);
    expect_values(gt_logsumexp(VECTOR(INFINITY, 0), GT_ALL_AXES, false), INFINITY);
}

TEST(slices) {
    const gt_tensor x = LEAF(1, 2, 3), single = gt_require_grad(noise(GT_F64, GT_DIMS(1, 1)));
    gt_tensor parts[3];
    gt_unbind(x, 0, parts, 3);
    ck_assert_ptr_eq(gt_data(parts[1], GT_F64), (const double *)gt_data(x, GT_F64) + 1);
    expect_values(gradient(parts[1], x), 0, 1, 0);
    expect_shape(gt_narrow(x, 0, 3, 0), 0);
    expect_shape(gradient(gt_squeeze(single, 0), single), 1, 1);
}

static void *chain(void *backward) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = LEAF(1);
    gt_tensor y = gt_clone(x);
    for (int i = 0; i < 1000000; i++) {
        const gt_tensor next = gt_add(y, x);
        gt_release(y);
        y = next;
    }
    if (*(bool *)backward && gt_backward(y) == GT_OK) *(bool *)backward = gt_item(gt_grad(x)) != 1000001;
    gt_scope_end(scope);
    return NULL;
}

TEST_EACH(a_long_chain_needs_no_stack, 2) {
    pthread_attr_t small;
    pthread_t thread;
    bool backward_is_due = _i;
    pthread_attr_init(&small);
    ck_assert_int_eq(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN > 65536 ? PTHREAD_STACK_MIN : 65536), 0);
    ck_assert(pthread_create(&thread, &small, chain, &backward_is_due) == 0 && pthread_join(thread, NULL) == 0);
    ck_assert(!backward_is_due);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

TEST(shared_and_repeated_paths) {
    const gt_tensor x = LEAF(1), y = gt_scale(x, 3), a = LEAF(1), b = LEAF(2), sum = gt_mul(gt_add(a, b), VECTOR(1));
    expect_values(gradient(gt_add(gt_scale(y, 2), gt_scale(y, 5)), x), 21);
    gt_backward_with(sum, GT_NONE, GT_RETAIN_GRAPH);
    gt_backward(sum);
    expect_values(gt_grad(a), 2);
}

TEST(a_step_invalidates_the_graph) {
    const gt_tensor w = LEAF(2), square = gt_mul(w, w);
    gt_set_grad(w, VECTOR(1));
    gt_optimizer_step(gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 0.1}));
    expect_error(gt_backward(square), GT_ERROR_GRAPH, "written to");
}

TEST(a_saved_result_is_no_cycle) {
    const gt_tensor x = gt_require_grad(noise(GT_F32, GT_DIMS(3)));
    gt_release(gt_exp(x));
    gt_release(x);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, 0);
}

/* Its gradient is the right one times the F64 tensor at `user`. */
static void distorted_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_mul(args->grad, args->saved[0]);
}

static gt_tensor distorted_softmax(const gt_tensor *x, void *user) {
    return gt_softmax(gt_record(x[0], &(gt_closure){"distort", distorted_backward, x, 1, user, .saved_count = 1}), -1);
}

TEST_EACH(gradcheck_finds_wrong_closures, 2) {
    const gt_gradcheck_options options = {.fast = _i};
    const gt_tensor x = noise(GT_F64, GT_DIMS(3, 3));
    gt_tensor factors = VECTOR(1);
    gt_assert_gradcheck(distorted_softmax, TENSORS(gt_transpose(x, 0, 1)), &factors, &options);
    gt_assert_gradcheck(distorted_softmax, TENSORS(gt_expand(VECTOR(1, 2), GT_DIMS(3, 2))), &factors, &options);
    const gt_tensor wrong[] = {VECTOR(-1), VECTOR(0), VECTOR(NAN),
                               gt_reshape(VECTOR(1, 1, 1, 1, 1, 1.1, 1, 1, 1), GT_DIMS(3, 3))};
    gt_gradcheck_report report;
    for (int i = 0; i < 4; i++) {
        factors = wrong[i];
        report = gt_gradcheck(distorted_softmax, &x, 1, &factors, &options);
        ck_assert(!report.passed && report.status == GT_OK);
    }
    ck_assert(report.input == 0 && report.input_element == 5);
    ck_assert_double_eq_tol(report.analytic / report.numeric, 1.1, 1e-6);
    ck_assert_ptr_nonnull(strstr(report.message, "d input 0[1, 2]"));
}

TEST(batch_norm_statistics) {
    const gt_tensor mean = VECTOR(0), variance = VECTOR(1), x = gt_require_grad(gt_unsqueeze(VECTOR(1, 3), 1));
    const gt_tensor pending = gt_add(gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, false, 0.1, 0),
                                     gt_batch_norm(x, VECTOR(0), VECTOR(1), GT_NONE, GT_NONE, true, 0.1, 0));
    gt_batch_norm(x, mean, variance, GT_NONE, GT_NONE, true, 0.1, 1e-5);
    expect_values(mean, 0.2);
    expect_values(variance, 1.1);
    expect_values(gradient(pending, x), 1, 1);
    expect_error(gt_batch_norm(gt_narrow(x, 0, 0, 1), mean, variance, GT_NONE, GT_NONE, true, 0.1, 1e-5),
                 GT_ERROR_SHAPE, "more than one value");
}

TEST(layer_norm_of_a_large_mean) {
    const gt_tensor x = gt_arange(ctx, GT_F32, 40000, 40004, 1);
    expect_close(gt_layer_norm(x, GT_DIMS(4), GT_NONE, GT_NONE, 1e-5),
                 gt_cast(VECTOR(-1.3416, -0.4472, 0.4472, 1.3416), GT_F32), 1e-4);
}

TEST(softmax_of_huge_scores) {
    expect_values(gt_softmax(VECTOR(1000, 1000, -1000), 0), 0.5, 0.5, 0);
    expect_values(gt_log_softmax(VECTOR(-1000, -2000), 0), 0, -1000);
    expect_values(gt_max(gt_softmax(gt_full(ctx, GT_F64, GT_DIMS(40), 1000), 0), GT_ALL_AXES, false), 0.025);
    expect_values(gt_logsumexp(gt_full(ctx, GT_F64, GT_DIMS(40), -INFINITY), GT_ALL_AXES, false), -INFINITY);
}
