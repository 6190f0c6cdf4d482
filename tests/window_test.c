/* Pooling and convolution: corners and refusals. */
#include "support.h"

static gt_tensor as_plane(gt_tensor x) { return gt_reshape(x, GT_DIMS(1, 1, -1)); }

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
    expect_values(gradient_of_sum(gt_global_max_pool(as_plane(x)), x), 0, 0, 1, 0);
}

TEST(a_window_must_hold_an_element) {
    const gt_window window = {GT_DIMS(2), GT_DIMS(1), GT_DIMS(1), GT_DIMS(2), false};
    expect_error(gt_max_pool(as_plane(VECTOR(1)), window, NULL), GT_ERROR_SHAPE, "holds no input element");
    const gt_window middle = {GT_DIMS(2), GT_DIMS(1), GT_DIMS(3), GT_DIMS(3), false};
    expect_error(gt_max_pool(as_plane(VECTOR(1, 2)), middle, NULL), GT_ERROR_SHAPE, "window 2 along");
}

TEST(ties) {
    const gt_tensor x = LEAF(1, 2, 2, 2), peak = LEAF(0, 9, 0);
    expect_values(gradient_of_sum(pool(x, 4, 4, 0, false), x), 0, 1, 0, 0);
    expect_values(gradient_of_sum(gt_global_max_pool(as_plane(x)), x), 0, 1, 0, 0);
    expect_values(gradient_of_sum(pool(peak, 2, 1, 0, false), peak), 0, 2, 0);
}

TEST(unpooling) {
    const gt_tensor x = LEAF(1, 2), twice = as_plane(INDICES(0, 0));
    const gt_tensor set = gt_max_unpool(as_plane(x), twice, GT_DIMS(2), GT_UNPOOL_SET);
    const gt_tensor add = gt_max_unpool(as_plane(x), twice, GT_DIMS(2), GT_UNPOOL_ADD);
    expect_values(set, 2, 0);
    expect_values(gradient_of_sum(set, x), 0, 1);
    expect_values(add, 3, 0);
    expect_values(gradient_of_sum(add, x), 1, 1);
    expect_error(gt_max_unpool(as_plane(x), as_plane(INDICES(0, 4)), GT_DIMS(4), GT_UNPOOL_SET), GT_ERROR_ARGUMENT,
                 "index 4");
    expect_error(gt_max_unpool(as_plane(x), as_plane(INDICES(-1, 0)), GT_DIMS(4), GT_UNPOOL_ADD), GT_ERROR_ARGUMENT,
                 "index -1");
}

TEST(overlapping_averages) {
    const gt_tensor x = LEAF(1, 2, 3, 4);
    expect_values(gradient_of_sum(gt_avg_pool(as_plane(x), (gt_window){GT_DIMS(3), .stride = GT_DIMS(1)}, true), x),
                  1. / 3, 2. / 3, 2. / 3, 1. / 3);
}

TEST(a_window_may_have_more_taps_than_an_integer_can_count) {
    const gt_tensor x = gt_reshape(VECTOR(1, 2, 3, 8, 4, 5, 6, 7), GT_DIMS(1, 1, 2, 2, 2));
    const gt_window window = {.size = GT_DIMS(INT32_MAX), .padding = GT_DIMS(INT32_MAX / 2)};
    gt_tensor indices;
    expect_values(gt_max_pool(x, window, &indices), 8);
    expect_values(indices, 3);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_max_pool(m, (gt_window){.size = GT_DIMS(1)}, NULL), GT_ERROR_SHAPE, "1 to 3 spatial axes");
    expect_error(gt_global_avg_pool(m), GT_ERROR_SHAPE, "at least one spatial axis");
    expect_error(gt_max_pool(noise(GT_F64, GT_DIMS(1, 1, 0)), (gt_window){.size = GT_DIMS(1)}, NULL), GT_ERROR_SHAPE,
                 "a plane of [0]");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(2), .padding = {.at = {1}}}, NULL),
                 GT_ERROR_ARGUMENT, "write [1] as GT_DIMS(...)");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(2, 2)}, NULL), GT_ERROR_ARGUMENT,
                 "one for each of 1");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(0)}, NULL), GT_ERROR_ARGUMENT,
                 "size is [0]");
    expect_error(gt_max_pool(gt_unsqueeze(m, 0), (gt_window){.size = GT_DIMS(4)}, NULL), GT_ERROR_SHAPE, "spans 4");
    expect_error(gt_max_unpool(m, m, GT_DIMS(1), (gt_unpool_mode)7), GT_ERROR_ARGUMENT, "7 is not");
    expect_error(gt_conv(gt_unsqueeze(m, 0), gt_unsqueeze(m, 2), GT_NONE, (gt_conv_options){0}), GT_ERROR_SHAPE,
                 "does not go with weight");
    expect_error(gt_conv_transpose(gt_unsqueeze(m, 0), gt_unsqueeze(m, 2), GT_NONE, (gt_conv_options){0}, GT_DIMS(1)),
                 GT_ERROR_ARGUMENT, "below the stride");
}
