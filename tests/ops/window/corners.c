/* Pooling, convolution and interpolation: corners, costs and refusals. */
#include "support.h"

#include <float.h>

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
    expect_values(gt_avg_pool(x, window, false), 4.5);
}

TEST_EACH(an_average_is_finite_where_the_sum_is_not, 2) {
    const gt_dtype dtype = (gt_dtype)_i;
    const double most = dtype == GT_F32 ? FLT_MAX : DBL_MAX;
    const double least = dtype == GT_F32 ? FLT_MIN : DBL_MIN;
    const gt_tensor x = gt_cast(VECTOR(most, most, most, most, most, most, -most, -most, least, least, least, least, 1,
                                       INFINITY, 2, 3, 1, NAN, 2, 3),
                                dtype);
    const gt_tensor means = gt_cast(VECTOR(most, 0, least, INFINITY, NAN), dtype);
    const gt_window four = {.size = GT_DIMS(4)};
    expect_close(gt_flatten(gt_avg_pool(as_plane(x), four, true), 0, -1), means, 0);
    expect_close(gt_flatten(gt_avg_pool(gt_reshape(x, GT_DIMS(1, 5, 4)), four, true), 0, -1), means, 0);
}

TEST(a_wide_average_keeps_its_digits) {
    const gt_tensor x = gt_full(ctx, GT_F32, GT_DIMS(1, 1, 300, 300), 0.1);
    expect_close(gt_avg_pool(x, (gt_window){.size = GT_DIMS(300)}, true),
                 gt_full(ctx, GT_F32, GT_DIMS(1, 1, 1, 1), 0.1), 1e-7);
}

TEST(an_average_counts_padding_but_not_what_lies_past_it) {
    const gt_tensor x = as_plane(VECTOR(6, 6, 6, 6));
    const gt_window window = {GT_DIMS(3), GT_DIMS(2), GT_DIMS(1), .ceil_mode = true};
    expect_values(gt_avg_pool(x, window, true), 4, 6, 3);
    expect_values(gt_avg_pool(x, window, false), 6, 6, 6);
}

/* ---- Convolution */

TEST(a_convolution_of_no_channels_gives_its_bias) {
    const gt_tensor x = noise(GT_F64, GT_DIMS(2, 0, 2));
    const gt_tensor bias = VECTOR(3, 4);
    const gt_conv_options plain = {0};
    expect_values(gt_conv(x, noise(GT_F64, GT_DIMS(2, 0, 2)), bias, plain), 3, 4, 3, 4);
    expect_values(gt_conv_transpose(x, noise(GT_F64, GT_DIMS(0, 2, 1)), bias, plain, GT_NO_DIMS), 3, 3, 4, 4, 3, 3, 4,
                  4);
}

TEST(a_window_in_the_padding_gives_the_bias) {
    const gt_tensor y =
        gt_conv(as_plane(VECTOR(1, 2)), as_plane(VECTOR(10)), VECTOR(5), (gt_conv_options){.padding = GT_DIMS(1)});
    expect_values(y, 5, 15, 25, 5);
}

TEST_EACH(a_transposed_convolution_adds_its_bias_by_every_method, 8) {
    static const struct {
        int64_t samples, length, groups, channels, size, stride;
    } cases[] = {
        {2, 64, 2, 3, 3, 2},  {2, 64, 2, 3, 3, 1}, {2, 64, 2, 3, 1, 1}, {2, 64, 5, 1, 3, 2},
        {2, 64, 16, 1, 3, 1}, {2, 64, 2, 9, 3, 3}, {1, 3, 1, 70, 1, 1}, {1, 9000, 1, 1, 2, 1},
    };
    const int64_t channels = cases[_i].groups * cases[_i].channels;
    const gt_tensor x = noise(GT_F64, GT_DIMS(cases[_i].samples, channels, cases[_i].length));
    const gt_tensor weight = noise(GT_F64, GT_DIMS(channels, cases[_i].channels, cases[_i].size));
    const gt_tensor bias = noise(GT_F64, GT_DIMS(channels));
    const gt_conv_options options = {.stride = GT_DIMS(cases[_i].stride), .groups = cases[_i].groups};
    expect_close(gt_conv_transpose(x, weight, bias, options, GT_NO_DIMS),
                 gt_add(gt_conv_transpose(x, weight, GT_NONE, options, GT_NO_DIMS), gt_unsqueeze(bias, 1)), 1e-13);
}

TEST(an_infinite_weight_reaches_only_the_elements_under_it) {
    const gt_tensor x = gt_require_grad(noise(GT_F64, GT_DIMS(64)));
    const gt_tensor y = gt_conv(as_plane(x), as_plane(VECTOR(1, 2, INFINITY)), GT_NONE, (gt_conv_options){0});
    expect_values(gt_narrow(gradient_of_sum(y, x), 0, 0, 3), 1, 3, INFINITY);
}

/* The output and both gradients of its sum, in one vector. */
static gt_tensor convolved_with_gradients(gt_tensor x, gt_tensor weight, gt_conv_options options) {
    x = gt_require_grad(gt_clone(x));
    weight = gt_require_grad(gt_clone(weight));
    const gt_tensor y = gt_conv(x, weight, GT_NONE, options);
    gt_backward(total(y));
    return append(append(gt_flatten(gt_detach(y), 0, -1), gt_grad(x)), gt_grad(weight));
}

static int64_t count_finite(gt_tensor t) {
    const double *values = gt_data(t, GT_F64);
    int64_t count = 0;
    for (int64_t i = 0; i < gt_numel(t); i++) {
        count += isfinite(values[i]) != 0;
    }
    return count;
}

/* Along one axis, how many windows of 3 with a padding of 1 have their first tap inside the input. */
static int64_t first_taps_inside(int64_t length, int64_t stride) { return (length - 1) / stride; }

TEST_EACH(what_is_not_finite_stays_in_its_depthwise_windows, 8) {
    const int64_t channels = _i & 1 ? 19 : 2;
    const int64_t side = _i & 2 ? 21 : 5;
    const int64_t stride = _i & 4 ? 2 : 1;
    const gt_conv_options options = {.stride = GT_DIMS(stride), .padding = GT_DIMS(1), .groups = channels};
    const gt_tensor x = noise(GT_F64, GT_DIMS(3, channels, side, side));
    const gt_tensor weight = noise(GT_F64, GT_DIMS(channels, 1, 3, 3));
    const int64_t all = gt_numel(convolved_with_gradients(x, weight, options));

    const gt_tensor with_nan = gt_clone(x);
    ((double *)gt_mutable_data(with_nan, GT_F64))[side * side - 1] = NAN; /* the first plane's last corner */
    const int64_t windows = stride == 1 ? 4 : 1;                          /* each spoils itself and one tap */
    ck_assert_int_eq(count_finite(convolved_with_gradients(with_nan, weight, options)), all - 2 * windows);

    ((double *)gt_mutable_data(weight, GT_F64))[0] = INFINITY;
    const int64_t products = 3 * first_taps_inside(side, stride) * first_taps_inside(side, stride);
    ck_assert_int_eq(count_finite(convolved_with_gradients(x, weight, options)), all - 2 * products);
}

/* In three axes, with a multiplier of 2. A dense weight that is 0 between groups gives the same. */
TEST_EACH(a_depthwise_convolution_is_a_dense_one_with_zeros, 3) {
    enum { GROUPS = 8 };
    const gt_tensor x = gt_require_grad(noise(GT_F64, GT_DIMS(2, GROUPS, 4, 3, 5)));
    const gt_tensor weight = gt_require_grad(noise(GT_F64, GT_DIMS(GROUPS, 2, 1, 2, 3, 3)));
    const gt_tensor mask = gt_reshape(gt_eye(ctx, GT_F64, GROUPS, GROUPS), GT_DIMS(GROUPS, 1, GROUPS, 1, 1, 1));
    gt_conv_options options = {.stride = _i == 1 ? GT_DIMS(2, 1, 2) : GT_DIMS(1),
                               .padding = GT_DIMS(_i == 2 ? 6 : 1),
                               .dilation = GT_DIMS(_i == 2 ? 6 : 1)};
    const gt_tensor dense = gt_conv(x, gt_flatten(gt_mul(weight, mask), 0, 1), GT_NONE, options);
    options.groups = GROUPS;
    const gt_tensor y = gt_conv(x, gt_flatten(weight, 0, 1), GT_NONE, options);
    expect_close(y, dense, 1e-13);
    gt_backward_with(gt_sub(y, dense), noise(GT_F64, gt_shape(y)), 0);
    expect_close(gt_add_scalar(append(gt_flatten(gt_grad(x), 0, -1), gt_grad(weight)), 1),
                 gt_full(ctx, GT_F64, GT_DIMS(gt_numel(x) + gt_numel(weight)), 1), 1e-12);
}

static size_t bytes_of(gt_tensor t) { return (size_t)gt_numel(t) * sizeof(float); }

/* The most that a convolution and its backward pass take at once, beyond x and the weight. */
static size_t peak_of_conv(int threads, gt_dims x_shape, gt_dims weight_shape, int64_t groups) {
    restart((gt_options){.threads = threads}, NULL);
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, x_shape, 1));
    const gt_tensor weight = gt_require_grad(gt_full(ctx, GT_F32, weight_shape, 1));
    const size_t before = gt_memory_usage(ctx).live_bytes;
    const gt_conv_options options = {.padding = GT_DIMS(weight_shape.at[2] / 2), .groups = groups};
    ck_assert_int_eq(gt_backward(total(gt_conv(x, weight, GT_NONE, options))), GT_OK);
    return gt_memory_usage(ctx).peak_bytes - before;
}

TEST(threads_share_a_large_weight_and_its_gradient) {
    enum { CHANNELS = 256 };
    const size_t weight_bytes = sizeof(float) * CHANNELS * CHANNELS * 9;
    const gt_dims x = GT_DIMS(16, CHANNELS, 1, 2);
    const gt_dims weight = GT_DIMS(CHANNELS, CHANNELS, 3, 3);
    ck_assert_uint_le(peak_of_conv(1, x, weight, 1), 3 * weight_bytes / 2);
    ck_assert_uint_le(peak_of_conv(16, x, weight, 1), 2 * weight_bytes);
}

TEST(a_depthwise_gradient_is_not_stored_for_each_sample) {
    enum { SAMPLES = 512, CHANNELS = 24, TAPS = 49, BYTES_FOR_EACH_SAMPLE = SAMPLES * CHANNELS * TAPS * 4 };
    ck_assert_uint_le(peak_of_conv(2, GT_DIMS(SAMPLES, CHANNELS, 1, 1), GT_DIMS(CHANNELS, 1, 7, 7), CHANNELS),
                      BYTES_FOR_EACH_SAMPLE / 8);
}

TEST(a_transposed_convolution_adds_its_bias_in_place) {
    restart((gt_options){.threads = 1}, NULL);
    const gt_tensor x = noise(GT_F32, GT_DIMS(32, 2, 8, 8));
    const gt_tensor weight = gt_require_grad(noise(GT_F32, GT_DIMS(2, 8, 2, 2)));
    const gt_tensor bias = gt_require_grad(noise(GT_F32, GT_DIMS(8)));
    const gt_tensor y = gt_conv_transpose(x, weight, bias, (gt_conv_options){.stride = GT_DIMS(2)}, GT_NO_DIMS);
    ck_assert_uint_le(gt_memory_usage(ctx).peak_bytes, 3 * bytes_of(y) / 2);
}

/* Whole numbers, so that every order of summation gives the same result. */
static gt_tensor small_integers(gt_dims shape) {
    return gt_require_grad(gt_cast(gt_uniform(ctx, GT_I64, shape, -3, 4), GT_F32));
}

TEST_EACH(any_number_of_threads_gives_the_same_convolution, 4) {
    static const struct {
        int64_t samples, groups, in, out, size;
    } cases[] = {{7, 1, 35, 70, 3}, {21, 2, 5, 6, 3}, {5, 2, 20, 17, 1}, {45, 19, 1, 1, 3}};
    enum { MOST_VALUES = 1 << 18 };
    static float expected[MOST_VALUES];
    const int threads[] = {1, 3, 64};
    for (int i = 0; i < 3; i++) {
        restart((gt_options){.threads = threads[i]}, NULL);
        const int64_t groups = cases[_i].groups;
        const int64_t size = cases[_i].size;
        const gt_tensor x = small_integers(GT_DIMS(cases[_i].samples, groups * cases[_i].in, 10, size == 1 ? 30 : 11));
        const gt_tensor weight = small_integers(GT_DIMS(groups * cases[_i].out, cases[_i].in, size, size));
        const gt_tensor y =
            gt_conv(x, weight, GT_NONE, (gt_conv_options){.padding = GT_DIMS(size / 2), .groups = groups});
        gt_backward_with(y, small_integers(gt_shape(y)), 0);
        const gt_tensor all = append(append(gt_flatten(gt_detach(y), 0, -1), gt_grad(x)), gt_grad(weight));
        ck_assert_int_le(gt_numel(all), MOST_VALUES);
        if (i == 0) gt_read(all, GT_F32, expected, gt_numel(all));
        name_case("%d threads", threads[i]);
        expect_close(all, gt_from_data(ctx, GT_F32, gt_shape(all), expected), 0);
    }
}

/* ---- Interpolation */

static gt_tensor nearest(gt_tensor x, int64_t size) {
    return gt_interpolate(as_plane(x), (gt_interpolate_options){.size = GT_DIMS(size)});
}

static gt_tensor linear(gt_tensor x, int64_t size, bool align_corners) {
    const gt_interpolate_options options = {
        .size = GT_DIMS(size), .mode = GT_INTERPOLATE_LINEAR, .align_corners = align_corners};
    return gt_interpolate(as_plane(x), options);
}

TEST(interpolated_positions) {
    const gt_tensor x = LEAF(0, 4, 8);
    expect_values(nearest(x, 5), 0, 0, 4, 4, 8);
    expect_values(linear(x, 6, false), 0, 1, 3, 5, 7, 8);
    expect_values(linear(x, 5, true), 0, 2, 4, 6, 8);
    expect_values(linear(x, 1, false), 4);
    expect_values(linear(x, 1, true), 0);
    expect_values(gradient_of_sum(nearest(x, 2), x), 1, 1, 0);
}

TEST(a_scale_factor_is_used_as_given) {
    const gt_tensor x = as_plane(VECTOR(0, 3, 6));
    const gt_interpolate_options options = {.scale_factor = {1.5}, .mode = GT_INTERPOLATE_LINEAR};
    expect_values(gt_interpolate(x, options), 0, 1.5, 3.5, 5.5);
    expect_values(linear(x, 4, false), 0, 1.875, 4.125, 6);
}

/* Element 41 of 82 is exactly at 1, but 41 * (2.0f / 82) is below it. */
TEST(nearest_rounds_as_pytorch_does) { expect_values(gt_narrow(nearest(VECTOR(0, 1), 82), 2, 41, 2), 0, 1); }

TEST(a_neighbour_of_weight_0_is_not_read) {
    expect_values(linear(VECTOR(1, INFINITY, 3), 5, true), 1, INFINITY, INFINITY, INFINITY, 3);
}

TEST(interpolating_to_the_same_size_copies) {
    const gt_tensor x = VECTOR(1, 2);
    const gt_tensor y = linear(x, 2, false);
    gt_copy(x, VECTOR(0, 0));
    expect_values(y, 1, 2);
}

TEST_EACH(the_gradient_of_a_much_repeated_element_keeps_its_digits, 2) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1, _i ? 5 : 1, 1), 1));
    const gt_tensor y = gt_interpolate(x, (gt_interpolate_options){.size = GT_DIMS(100000)});
    gt_backward_with(y, gt_full(ctx, GT_F32, gt_shape(y), 0.1), 0);
    expect_close(gt_grad(x), gt_full(ctx, GT_F32, gt_shape(x), 10000), 1e-6);
}

TEST(interpolation_shrinks_before_it_grows) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(8, 8, 500, 2));
    gt_interpolate(x, (gt_interpolate_options){.size = GT_DIMS(2, 500)});
    ck_assert_uint_le(gt_memory_usage(ctx).peak_bytes, 3 * bytes_of(x));
}

TEST(bad_interpolations_are_refused) {
    const gt_tensor x = noise(GT_F64, GT_DIMS(1, 1, 2, 3));
    const struct {
        gt_interpolate_options options;
        const char *message;
    } cases[] = {
        {{.mode = GT_INTERPOLATE_LINEAR}, "exactly one of size and scale_factor"},
        {{.size = GT_DIMS(2), .scale_factor = {2}}, "exactly one of size and scale_factor"},
        {{.size = GT_DIMS(2, 0)}, "size is [2, 0]"},
        {{.scale_factor = {2, 2, 2}}, "scale_factor has 3 entries"},
        {{.scale_factor = {0, 2}}, "scale_factor of 0 does not take a length of 2"},
        {{.scale_factor = {0.4}}, "scale_factor of 0.4"},
        {{.scale_factor = {2, 1e300}}, "a length of 3"},
        {{.scale_factor = {NAN}}, "does not take"},
        {{.size = GT_DIMS(2), .align_corners = true}, "needs GT_INTERPOLATE_LINEAR"},
        {{.size = GT_DIMS(2), .mode = (gt_interpolate_mode)7}, "7 is not a gt_interpolate_mode"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expect_error(gt_interpolate(x, cases[i].options), GT_ERROR_ARGUMENT, cases[i].message);
    }
    expect_error(gt_interpolate(x, (gt_interpolate_options){.size = GT_DIMS(1 << 20)}), GT_ERROR_SHAPE, "a plane of");
}

/* ---- Refusals */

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
    expect_error(gt_conv_transpose(gt_unsqueeze(m, 0), gt_unsqueeze(m, 2), GT_NONE, (gt_conv_options){0}, GT_DIMS(1)),
                 GT_ERROR_ARGUMENT, "below the stride");
}

static gt_tensor conv_of_shapes(gt_dims x, gt_dims weight, int64_t groups) {
    return gt_conv(noise(GT_F32, x), noise(GT_F32, weight), GT_NONE, (gt_conv_options){.groups = groups});
}

TEST(a_convolution_names_the_cause_of_a_mismatch) {
    const gt_dims weight = GT_DIMS(8, 3, 2, 2);
    expect_error(conv_of_shapes(GT_DIMS(1, 3, 5, 5, 5), weight, 0), GT_ERROR_SHAPE,
                 "has 5 axes and the weight [8, 3, 2, 2] has 4");
    expect_error(conv_of_shapes(GT_DIMS(3, 5, 5), weight, 0), GT_ERROR_SHAPE, "lacks the batch axis");
    expect_error(conv_of_shapes(GT_DIMS(3, 5), GT_DIMS(8, 3, 2), 0), GT_ERROR_SHAPE, "lacks the batch axis");
    expect_error(conv_of_shapes(GT_DIMS(1, 12, 5, 5), weight, 0), GT_ERROR_SHAPE, "with .groups = 4, not 1");
    expect_error(conv_of_shapes(GT_DIMS(1, 5, 5, 3), weight, 0), GT_ERROR_SHAPE, "channels last");
    expect_error(conv_of_shapes(GT_DIMS(1, 6, 6, 3), weight, 0), GT_ERROR_SHAPE, "channels last");
    expect_error(conv_of_shapes(GT_DIMS(1, 9, 5, 5), weight, 3), GT_ERROR_SHAPE, "does not divide into 3 groups");
    expect_error(conv_of_shapes(GT_DIMS(1, 4, 5, 5), weight, 0), GT_ERROR_SHAPE, "has 4 channels, but the weight");
    const gt_tensor x = noise(GT_F32, GT_DIMS(1, 3, 5, 5));
    expect_error(gt_conv_transpose(x, noise(GT_F32, weight), GT_NONE, (gt_conv_options){0}, GT_NO_DIMS), GT_ERROR_SHAPE,
                 "which is [in, out / groups, size...], takes 8");
    expect_error(gt_conv(x, noise(GT_F64, weight), GT_NONE, (gt_conv_options){0}), GT_ERROR_DTYPE,
                 "F64 where F32 is needed; gt_cast");
}

TEST(other_layers_name_a_wrong_layout) {
    const gt_tensor image = noise(GT_F32, GT_DIMS(3, 8, 8));
    const gt_tensor channels_last = noise(GT_F32, GT_DIMS(2, 8, 8, 3));
    const gt_tensor weight = noise(GT_F32, GT_DIMS(3));
    expect_error(gt_avg_pool(image, (gt_window){.size = GT_DIMS(2, 2)}, true), GT_ERROR_ARGUMENT,
                 "lacks the batch axis");
    expect_error(gt_interpolate(image, (gt_interpolate_options){.scale_factor = {2, 2}}), GT_ERROR_ARGUMENT,
                 "lacks the batch axis");
    expect_error(gt_max_pool(channels_last, (gt_window){.size = GT_DIMS(4)}, NULL), GT_ERROR_SHAPE,
                 "on axis 3 of x; the layout is [N, C, spatial...]");
    expect_error(gt_group_norm(image, 1, weight, GT_NONE, 1e-5), GT_ERROR_SHAPE, "lacks the batch axis");
    expect_error(gt_batch_norm(channels_last, weight, weight, GT_NONE, GT_NONE, false, 0.1, 1e-5), GT_ERROR_SHAPE,
                 "channels last");
}
