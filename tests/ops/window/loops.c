/* Convolution, pooling and interpolation of [N, C, H, W]. */
#include "plain.h"

/* Along one spatial axis. */
typedef struct {
    int64_t length, size, stride, padding, dilation;
} extent;

typedef struct {
    extent down, across;
} sweep;

static int64_t output_length(extent e) {
    return (e.length + 2 * e.padding - e.dilation * (e.size - 1) - 1) / e.stride + 1;
}

static int64_t input_plane(sweep s) { return s.down.length * s.across.length; }
static int64_t output_plane(sweep s) { return output_length(s.down) * output_length(s.across); }
static int64_t tap_count(sweep s) { return s.down.size * s.across.size; }

/* The offset in the input's plane that a tap of a window sees, or -1 in the padding. */
static int64_t seen_by(sweep s, int64_t window, int64_t tap) {
    const int64_t columns = output_length(s.across);
    const int64_t row = window / columns * s.down.stride + tap / s.across.size * s.down.dilation - s.down.padding;
    const int64_t column =
        window % columns * s.across.stride + tap % s.across.size * s.across.dilation - s.across.padding;
    const bool inside = row >= 0 && row < s.down.length && column >= 0 && column < s.across.length;
    return inside ? row * s.across.length + column : -1;
}

static extent draw_extent(int64_t length, int64_t most_dilation) {
    extent e = {.length = length};
    e.dilation = pick(1, most_dilation);
    e.size = length > 2 * e.dilation ? pick(1, 3) : 1;
    e.stride = pick(1, 2);
    e.padding = pick(0, e.size / 2);
    return e;
}

static sweep draw_sweep(int64_t height, int64_t width, int64_t most_dilation) {
    const extent down = draw_extent(height, most_dilation);
    return (sweep){down, draw_extent(width, most_dilation)};
}

static gt_window window_of(sweep s) {
    return (gt_window){.size = GT_DIMS(s.down.size, s.across.size),
                       .stride = GT_DIMS(s.down.stride, s.across.stride),
                       .padding = GT_DIMS(s.down.padding, s.across.padding),
                       .dilation = GT_DIMS(s.down.dilation, s.across.dilation)};
}

static void name_sweep(const char *op, gt_tensor x, sweep s, int64_t out, int64_t groups) {
    name_case("%s of %s to %d channels in %d groups, size %dx%d, stride %dx%d, padding %dx%d, dilation %dx%d", op,
              tensor_text(x), (int)out, (int)groups, (int)s.down.size, (int)s.across.size, (int)s.down.stride,
              (int)s.across.stride, (int)s.down.padding, (int)s.across.padding, (int)s.down.dilation,
              (int)s.across.dilation);
}

/* `a` from this offset on. */
static array from(array a, int64_t offset) { return (array){.value = a.value + offset, .grad = a.grad + offset}; }

/* One input plane's share in one output plane. */
static void convolve_plane(sweep s, const int64_t *seen, array x, array w, array y) {
    const int64_t windows = output_plane(s);
    const int64_t taps = tap_count(s);
    for (int64_t window = 0; window < windows; window++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = seen[window * taps + tap];
            if (at < 0) continue;
            y.value[window] += x.value[at] * w.value[tap];
            x.grad[at] += y.grad[window] * w.value[tap];
            w.grad[tap] += y.grad[window] * x.value[at];
        }
    }
}

/* `in` and `out` count the channels of one group. */
static void check_conv_of_batch(int64_t batch, sweep s, int64_t groups, int64_t in, int64_t out) {
    const array x = input(GT_DIMS(batch, groups * in, s.down.length, s.across.length));
    const array w = input(GT_DIMS(groups * out, in, s.down.size, s.across.size));
    const array b = input(GT_DIMS(groups * out));
    name_sweep("conv", x.tensor, s, groups * out, groups);
    const gt_window window = window_of(s);
    const gt_conv_options options = {
        .stride = window.stride, .padding = window.padding, .dilation = window.dilation, .groups = groups};
    const array y = output(gt_conv(x.tensor, w.tensor, b.tensor, options),
                           GT_DIMS(batch, groups * out, output_length(s.down), output_length(s.across)));
    int64_t *seen = gt_mutable_data(gt_empty(ctx, GT_I64, GT_DIMS(output_plane(s), tap_count(s))), GT_I64);
    for (int64_t i = 0; i < output_plane(s) * tap_count(s); i++) {
        seen[i] = seen_by(s, i / tap_count(s), i % tap_count(s));
    }
    for (int64_t plane = 0; plane < batch * groups * out; plane++) {
        const int64_t channel = plane % (groups * out);
        const array y_plane = from(y, plane * output_plane(s));
        for (int64_t i = 0; i < output_plane(s); i++) {
            y_plane.value[i] = b.value[channel];
            b.grad[channel] += y_plane.grad[i];
        }
        for (int64_t c = 0; c < in; c++) {
            convolve_plane(s, seen, from(x, (plane / out * in + c) * input_plane(s)),
                           from(w, (channel * in + c) * tap_count(s)), y_plane);
        }
    }
    expect_as_loop(y, x, w, b);
}

static void check_conv(sweep s, int64_t groups, int64_t in, int64_t out) {
    check_conv_of_batch(pick(1, 2), s, groups, in, out);
}

static extent pointwise(int64_t length) { return (extent){.length = length, .size = 1, .stride = 1, .dilation = 1}; }

static void check_convs(int64_t length) {
    if (length > 300) return;
    check_conv(draw_sweep(3, 6, 2), pick(1, 2), 2, length);
    check_conv(draw_sweep(5, 3, 2), 1, length, pick(2, 5));
    check_conv(draw_sweep(3, length, 2), 1, 2, 3);
    check_conv((sweep){pointwise(2), pointwise(length)}, pick(1, 2), pick(1, 3), pick(2, 7));
}

TEST_EACH(convolution, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_convs);
}

/* Long rows and few channels, in blocks of every height. */
static void check_narrow_convs(int64_t length) {
    if (length > LONGEST_TAIL) return;
    sweep s = draw_sweep(4, 12 + length, 2);
    s.across.stride = 1;
    check_conv(s, pick(1, 2), pick(1, 3), 1 + length % 11);
    s.down.stride = 1;
    check_conv(s, 1, 1 + length % 11, pick(1, 3));
}

TEST_EACH(narrow_convolution, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_narrow_convs);
}

/* The weight's gradient has several tiles, or few tiles and several shares of the samples, and sums that are settled.
 */
TEST_EACH(convolution_in_parts, VARIANTS) {
    if (!begin_variant(_i, 3)) return;
    const extent three = {.length = 3, .size = 3, .stride = 1, .padding = 1, .dilation = 1};
    const extent wide = {.length = 40, .size = 3, .stride = 1, .padding = 1, .dilation = 1};
    check_conv_of_batch(3, (sweep){three, three}, 1, 35, 67);
    check_conv_of_batch(29, (sweep){three, wide}, 1, 3, 5);
    check_conv_of_batch(37, (sweep){three, wide}, 5, 1, 1);
    const extent strided = {.length = 40, .size = 3, .stride = 2, .padding = 1, .dilation = 1};
    check_conv_of_batch(53, (sweep){three, strided}, 1, 3, 5);
    check_conv_of_batch(69, (sweep){three, strided}, 5, 1, 1);
    check_conv_of_batch(1, (sweep){wide, wide}, 1, 17, 1);
}

static void check_depthwise_convs(int64_t length) {
    if (length > 300) return;
    check_conv(draw_sweep(5, 6, 2), length, 1, 1);
    check_conv(draw_sweep(5, length, 2), 3, 1, 1);
}

TEST_EACH(depthwise_convolution, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_depthwise_convs);
}

/* Any window that fits, with a padding that may pass its reach. */
static extent draw_any_extent(int64_t length) {
    extent e = {.length = length, .size = pick(1, 7), .stride = pick(1, 3), .dilation = pick(0, 3) ? 1 : pick(2, 5)};
    const int64_t reach = e.dilation * (e.size - 1) + 1;
    const int64_t least_padding = reach > length ? (reach - length + 1) / 2 : 0;
    e.padding = pick(least_padding, pick(0, 7) ? reach / 2 : reach + 1);
    return e;
}

static extent same_extent(int64_t length, int64_t size, int64_t stride) {
    return (extent){.length = length, .size = size, .stride = stride, .padding = size / 2, .dilation = 1};
}

static sweep same_sweep(int64_t height, int64_t width, int64_t size, int64_t stride) {
    return (sweep){same_extent(height, size, stride), same_extent(width, size, stride)};
}

/* Bundles that are full, short and span samples, with planes of less than a vector and of several chunks. */
TEST_EACH(depthwise_convolution_with_any_window, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for (int draw = 0; draw < 150; draw++) {
        const extent down = draw % 4 == 0 ? pointwise(1) : draw_any_extent(pick(1, 13));
        const sweep s = {down, draw_any_extent(pick(1, draw % 4 == 0 ? 170 : 13))};
        const int64_t batch = pick(1, 3);
        const int64_t groups = pick(1, 18);
        check_conv_of_batch(batch, s, groups, 1, draw % 3 == 0 ? pick(2, 5) : 1);
    }
}

/* Too few planes to fill vectors, in rows that end anywhere in one. */
static void check_few_planes(int64_t length) {
    if (length > LONGEST_TAIL) return;
    for (int64_t stride = 1; stride <= 2; stride++) {
        check_conv(same_sweep(5, 8 + length, 3, stride), 2, 1, 1);
        check_conv(same_sweep(5, 8 + length, pick(4, 5), stride), 1, 1, 1);
        check_conv(same_sweep(4, 24 + length, pick(2, 3), stride), 1, 3, pick(1, 8));
    }
    check_conv((sweep){draw_any_extent(6), draw_any_extent(30 + length)}, 1, pick(1, 2), 1);
}

TEST_EACH(convolution_of_few_planes, VARIANTS) {
    if (!begin_variant(_i, 1)) return;
    for_each_length(check_few_planes);
    check_conv_of_batch(1, same_sweep(130, 130, 3, 3), 1, 1, 1);
}

/* Phases with different numbers of taps, with none, and with pixels that no window reaches. */
TEST_EACH(strided_convolution_of_few_channels, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for (int draw = 0; draw < 60; draw++) {
        sweep s = {draw_any_extent(pick(9, 14)), draw_any_extent(pick(60, 100))};
        s.across.stride = pick(2, 4);
        check_conv(s, pick(1, 2), 1, pick(1, 6));
    }
}

/* Planes of less than a vector and of several, in which a row may start at any lane. */
TEST_EACH(depthwise_convolution_of_flat_planes, VARIANTS) {
    if (!begin_variant(_i, 3)) return;
    for (int64_t width = 1; width <= 35; width++) {
        check_conv_of_batch(pick(1, 2), same_sweep(pick(1, 3), width, 3, 1), pick(1, 3), 1, 1);
        check_conv_of_batch(pick(9, 12), same_sweep(pick(4, 9), width, 3, 1), pick(1, 2), 1, 1);
    }
    check_conv_of_batch(40, same_sweep(5, 7, 3, 1), 9, 1, 1);
}

static void check_convs_of_few_pixels(int64_t length) {
    if (length > 300) return;
    const sweep s = {pointwise(pick(1, 3)), pointwise(pick(1, 5))};
    check_conv_of_batch(1, s, 1, length, pick(2, 9));
    check_conv_of_batch(1, s, 1, pick(2, 9), length);
    if (length > 40) return;
    check_conv_of_batch(1, (sweep){pointwise(1), pointwise(length)}, pick(1, 2), pick(64, 150), pick(16, 23));
}

TEST_EACH(pointwise_convolution_of_few_pixels, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_convs_of_few_pixels);
}

static void check_max_pool(sweep s, int64_t channels) {
    const gt_dims shape = GT_DIMS(1, channels, s.down.length, s.across.length);
    const array x = input_from(gt_cast(gt_uniform(ctx, GT_I64, shape, -9, 9), dtype)); /* with ties */
    name_sweep("max_pool", x.tensor, s, channels, 1);
    gt_tensor indices;
    const gt_tensor with_indices = gt_max_pool(x.tensor, window_of(s), &indices);
    const array y = output(gt_max_pool(x.tensor, window_of(s), NULL),
                           GT_DIMS(1, channels, output_length(s.down), output_length(s.across)));
    double *positions = zeros(gt_numel(y.tensor));
    for (int64_t i = 0; i < channels * output_plane(s); i++) {
        const array plane = from(x, i / output_plane(s) * input_plane(s));
        int64_t best = -1;
        for (int64_t tap = 0; tap < tap_count(s); tap++) {
            const int64_t at = seen_by(s, i % output_plane(s), tap);
            if (at >= 0 && (best < 0 || plane.value[at] > plane.value[best])) best = at;
        }
        positions[i] = (double)best;
        y.value[i] = plane.value[best];
        plane.grad[best] += y.grad[i];
    }
    expect_doubles(indices, positions, true);
    expect_doubles(with_indices, y.value, true);
    expect_as_loop(y, x);
}

static void check_avg_pool(sweep s, int64_t channels) {
    const array x = input(GT_DIMS(1, channels, s.down.length, s.across.length));
    name_sweep("avg_pool", x.tensor, s, channels, 1);
    const array y = output(gt_avg_pool(x.tensor, window_of(s), true),
                           GT_DIMS(1, channels, output_length(s.down), output_length(s.across)));
    for (int64_t i = 0; i < channels * output_plane(s); i++) {
        const array plane = from(x, i / output_plane(s) * input_plane(s));
        for (int64_t tap = 0; tap < tap_count(s); tap++) {
            const int64_t at = seen_by(s, i % output_plane(s), tap);
            if (at < 0) continue;
            y.value[i] += plane.value[at] / (double)tap_count(s);
            plane.grad[at] += y.grad[i] / (double)tap_count(s);
        }
    }
    expect_as_loop(y, x);
}

static void check_pools(int64_t length) {
    if (length > 300) return;
    const extent pairs = {.length = length + 1, .size = 2, .stride = 2, .dilation = 1}; /* has a kernel of its own */
    check_max_pool((sweep){draw_extent(5, 1), pairs}, 2);
    check_max_pool(draw_sweep(5, length, 2), 2);
    check_max_pool(draw_sweep(4, 5, 1), length);
    check_avg_pool(draw_sweep(5, length, 1), 2);
    check_avg_pool(draw_sweep(4, 5, 1), length);
}

TEST_EACH(pooling, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_pools);
}

/* The weight of input element j in output element i. */
static double weight_along(int64_t in, int64_t out, int64_t i, int64_t j, gt_interpolate_mode mode) {
    if (mode == GT_INTERPOLATE_NEAREST) {
        const float at = (float)i * ((float)in / (float)out);
        return j == (int64_t)at;
    }
    const double at = fmin(fmax(((double)i + 0.5) * (double)in / (double)out - 0.5, 0), (double)(in - 1));
    return fmax(1 - fabs(at - (double)j), 0);
}

static void check_interpolation(int64_t channels, gt_dims in, gt_dims out) {
    const gt_interpolate_mode mode = pick(0, 1) ? GT_INTERPOLATE_LINEAR : GT_INTERPOLATE_NEAREST;
    const array x = input(GT_DIMS(1, channels, in.at[0], in.at[1]));
    name_case("interpolate of %s to %dx%d in mode %d", tensor_text(x.tensor), (int)out.at[0], (int)out.at[1], mode);
    const array y = output(gt_interpolate(x.tensor, (gt_interpolate_options){.size = out, .mode = mode}),
                           GT_DIMS(1, channels, out.at[0], out.at[1]));
    const int64_t in_plane = in.at[0] * in.at[1];
    const int64_t out_plane = out.at[0] * out.at[1];
    for (int64_t i = 0; i < out_plane; i++) {
        for (int64_t j = 0; j < in_plane; j++) {
            const double weight = weight_along(in.at[0], out.at[0], i / out.at[1], j / in.at[1], mode) *
                                  weight_along(in.at[1], out.at[1], i % out.at[1], j % in.at[1], mode);
            for (int64_t channel = 0; weight != 0 && channel < channels; channel++) {
                y.value[channel * out_plane + i] += weight * x.value[channel * in_plane + j];
                x.grad[channel * in_plane + j] += weight * y.grad[channel * out_plane + i];
            }
        }
    }
    expect_as_loop(y, x);
}

static void check_interpolations(int64_t length) {
    if (length > LONGEST_TAIL) return;
    check_interpolation(2, GT_DIMS(2, pick(1, 9)), GT_DIMS(3, length));
    check_interpolation(3, GT_DIMS(3, length), GT_DIMS(2, pick(1, 9)));
    check_interpolation(length, GT_DIMS(1, 3), GT_DIMS(1, 7));
    check_interpolation(2, GT_DIMS(1, length), GT_DIMS(1, pick(1, 40)));
}

TEST_EACH(interpolation, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_interpolations);
}
