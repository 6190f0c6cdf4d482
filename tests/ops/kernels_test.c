/* The kernels against each other, at sizes that reach their tails, tiles, blocks and threads. Each family's
 * loops.c compares them with plain loops. */
#include "support.h"

#include <string.h>

static int64_t pick(int64_t least, int64_t most) {
    return (int64_t)gt_item(gt_uniform(ctx, GT_I64, GT_NO_DIMS, (double)least, (double)most + 1));
}

static gt_tensor leaf(gt_dtype dtype, gt_dims shape) { return gt_require_grad(guarded(noise(dtype, shape), false)); }
static gt_tensor dot(gt_tensor a, gt_tensor b) { return total(gt_mul(a, b)); }
static double tolerance(gt_dtype dtype) { return dtype == GT_F32 ? 2e-4 : 1e-11; }

/* y and, for a seed of cosines, the gradients of the inputs. */
static gt_tensor with_gradients(gt_tensor y, const gt_tensor *inputs, int count) {
    gt_tensor grads[3], flat = gt_flatten(y, 0, -1);
    const gt_tensor seed = gt_cast(gt_cos(gt_arange(ctx, GT_F64, 0, (double)gt_numel(y), 1)), gt_dtype_of(y));
    gt_gradients(flat, seed, inputs, count, grads, 0);
    for (int i = 0; i < count; i++)
        flat = append(flat, grads[i]);
    return gt_detach(flat);
}

/* Every kind of vector kernel, on `rows` rows of this length. */
static gt_tensor all_kernels(gt_dtype dtype, int64_t rows, int64_t length) {
    static gt_tensor (*const maps[])(gt_tensor) = {gt_abs,  gt_exp,     gt_sin,      gt_cos,  gt_erf,  gt_relu,
                                                   gt_tanh, gt_sigmoid, gt_softplus, gt_silu, gt_gelu, gt_gelu_tanh};
    const gt_tensor x = leaf(dtype, GT_DIMS(rows, length)), w = leaf(dtype, GT_DIMS(length)),
                    size = gt_add_scalar(gt_abs(gt_detach(x)), 1);
    const gt_tensor planes = gt_reshape(gt_transpose(x, 0, 1), GT_DIMS(1, length, rows)),
                    heads = gt_reshape(x, GT_DIMS(2, -1, length));
    const gt_tensor results[] = {
        gt_div(gt_mul(gt_maximum(x, w), gt_log(size)), gt_add(gt_sqrt(size), gt_pow(size, gt_tanh(w)))),
        gt_sum(x, GT_DIMS(1), false),
        gt_mean(x, GT_DIMS(0), false),
        gt_max(x, GT_DIMS(1), false),
        gt_min(x, GT_DIMS(0), false),
        gt_logsumexp(x, GT_DIMS(1), false),
        gt_softmax(x, 1),
        gt_log_softmax(x, 1),
        gt_cumsum(gt_scale(x, 0.1), 1),
        gt_layer_norm(x, GT_DIMS(length), w, w, 0.1),
        gt_global_max_pool(gt_unsqueeze(x, 0)),
        gt_max_pool(planes, (gt_window){GT_DIMS(3), GT_DIMS(2), .padding = GT_DIMS(1)}, NULL),
        gt_avg_pool(planes, (gt_window){.size = GT_DIMS(2)}, true),
        gt_attention(heads, heads, heads, (gt_attention_options){.causal = true}),
        gt_conv(gt_expand(planes, GT_DIMS(2, -1, -1)),
                gt_scale(gt_expand(gt_unsqueeze(gt_detach(w), 1), GT_DIMS(3, -1, 2)), 0.1), GT_NONE,
                (gt_conv_options){.groups = 1}),
    };
    gt_tensor flat = gt_detach(w);
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        flat = append(flat, with_gradients(results[i], &x, 1));
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++)
        flat = append(flat, with_gradients(maps[i](x), &x, 1));
    gt_set_grad(x, size);
    gt_optimizer_step(gt_adam_new(&x, 1, gt_adam_defaults(0.1)));
    gt_optimizer_step(gt_sgd_new(&x, 1, (gt_sgd_options){0.1, 0.9, 0.1, true}));
    return append(append(flat, gt_detach(x)),
                  gt_scale(with_gradients(gt_rms_norm(x, GT_DIMS(length), w, 0.1), &w, 1), 0.1));
}

/* Against the narrowest instruction set, on one thread. */
static void expect_as_baseline(const char *isa, int threads, gt_dtype dtype, int64_t rows, int64_t length) {
    name_case("every kernel in a row, on %d rows of %d, against the baseline", (int)rows, (int)length);
    restart((gt_options){.threads = 1}, instruction_sets[0]);
    const gt_tensor plain = all_kernels(dtype, rows, length);
    ck_assert(isfinite(gt_item(total(plain)))); /* NaN would agree with NaN */
    const gt_tensor kept = gt_from_data(gt_context_new(NULL), dtype, gt_shape(plain), gt_data(plain, dtype));
    restart((gt_options){.threads = threads}, isa);
    expect_close(all_kernels(dtype, rows, length), gt_from_data(ctx, dtype, gt_shape(kept), gt_data(kept, dtype)),
                 tolerance(dtype));
    gt_context_free(gt_context_of(kept));
}

TEST_EACH(variants_agree_at_every_tail_length, 4) {
    if (!restart_on(1 + _i / 2, 1)) return;
    if (!can_run(0)) {
        skip_test("this build has only one instruction set");
        return;
    }
    for (int64_t length = 1; length <= 50; length++) {
        expect_as_baseline(instruction_sets[1 + _i / 2], 1, (gt_dtype)(_i % 2), 6, length);
    }
}

TEST(several_threads_agree_with_one) { expect_as_baseline(NULL, 3, GT_F64, 194, 531); }

/* Whole numbers, so that any order of summing is exact. */
TEST_EACH(long_folds_are_shared_among_threads, 8) {
    restart((gt_options){.threads = 2 + _i % 2}, NULL);
    const gt_dims axes[] = {GT_ALL_AXES, GT_DIMS(0), GT_DIMS(0, 1), GT_DIMS(0, 2)};
    const gt_tensor whole = gt_uniform(ctx, GT_I64, GT_DIMS(600, 6, 40), -1000, 1000), x = gt_cast(whole, GT_F64);
    expect_close(gt_sum(x, axes[_i / 2], false), gt_cast(gt_sum(whole, axes[_i / 2], false), GT_F64), 0);
    expect_close(gt_max(x, axes[_i / 2], false), gt_cast(gt_max(whole, axes[_i / 2], false), GT_F64), 0);
}

/* Products and convolutions are checked against these plain compositions, which share no kernel with them. */
static gt_tensor plain_linear(gt_tensor x, gt_tensor w, gt_tensor b) {
    return gt_add(gt_sum(gt_mul(gt_unsqueeze(x, 1), w), GT_DIMS(2), false), b);
}

TEST_EACH(products_of_many_shapes, 6) {
    if (!restart_on(_i / 2, 2)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    for (int round = 0; round < 150; round++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const int64_t m = pick(1, round % 5 ? 20 : 70), n = pick(1, round % 3 ? 20 : 140),
                      k = pick(1, round % 7 ? 20 : 300);
        const gt_tensor x = round & 1 ? leaf(dtype, GT_DIMS(m, k)) : gt_transpose(leaf(dtype, GT_DIMS(k, m)), 0, 1);
        const gt_tensor w = round & 2 ? leaf(dtype, GT_DIMS(n, k)) : gt_transpose(leaf(dtype, GT_DIMS(k, n)), 0, 1);
        const gt_tensor b = leaf(dtype, GT_DIMS(n));
        name_case("linear of %s and %s", tensor_text(x), tensor_text(w));
        expect_close(with_gradients(gt_linear(x, w, b), TENSORS(x, w, b)),
                     with_gradients(plain_linear(x, w, b), TENSORS(x, w, b)), tolerance(dtype));
        gt_scope_end(scope);
    }
}

TEST(deep_products_are_cut_along_k) {
    restart((gt_options){.threads = 2}, NULL);
    const gt_tensor x = noise(GT_F64, GT_DIMS(33, 1000)), w = noise(GT_F64, GT_DIMS(21, 1000));
    expect_close(gt_linear(x, w, GT_NONE), plain_linear(x, w, VECTOR(0)), 1e-12);
}

static gt_tensor tap_of(gt_tensor x, int axis, int64_t first, int64_t count, int64_t stride) {
    return gt_index_select(x, axis,
                           gt_arange(ctx, GT_I64, (double)first, (double)(first + count * stride), (double)stride));
}

static gt_tensor plain_conv(gt_tensor x, gt_tensor w, gt_conv_options o, gt_dims out) {
    const gt_dims size = gt_shape(w);
    gt_tensor sum = gt_scalar_like(x, 0);
    x = gt_pad(x, o.padding, o.padding, 0);
    for (int64_t i = 0; i < size.at[2]; i++)
        for (int64_t j = 0; j < size.at[3]; j++) {
            const gt_tensor seen = tap_of(tap_of(x, 2, i * o.dilation.at[0], out.at[2], o.stride.at[0]), 3,
                                          j * o.dilation.at[1], out.at[3], o.stride.at[1]);
            const gt_tensor weight =
                gt_reshape(gt_narrow(gt_narrow(w, 2, i, 1), 3, j, 1), GT_DIMS(o.groups, -1, size.at[1], 1));
            sum = gt_add(sum, gt_sum(gt_mul(gt_reshape(seen, GT_DIMS(out.at[0], o.groups, 1, size.at[1], -1)), weight),
                                     GT_DIMS(3), false));
        }
    return sum;
}

static void expect_plain_conv(gt_tensor x, gt_tensor w, gt_conv_options o) {
    const gt_tensor y = gt_conv(x, w, GT_NONE, o);
    name_case("conv of %s and %s", tensor_text(x), tensor_text(w));
    expect_close(with_gradients(y, TENSORS(x, w)), with_gradients(plain_conv(x, w, o, gt_shape(y)), TENSORS(x, w)),
                 tolerance(gt_dtype_of(x)));
}

TEST_EACH(convolutions_of_many_shapes, 6) {
    if (!restart_on(_i / 2, 2)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    for (int round = 0; round < 24; round++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const bool depthwise = round % 4 == 0;
        const gt_conv_options o = {GT_DIMS(pick(1, 3), pick(1, 2)), GT_DIMS(pick(0, 2), pick(0, 2)),
                                   GT_DIMS(pick(1, 2), pick(1, 2)), pick(1, depthwise ? 20 : 2)};
        const int64_t in = depthwise ? 1 : pick(1, 24), out = depthwise ? 1 : pick(1, round % 5 ? 20 : 70);
        const gt_tensor x = leaf(dtype, GT_DIMS(pick(1, 3), in * o.groups, pick(5, 13), pick(5, 13)));
        const gt_tensor w = leaf(dtype, GT_DIMS(out * o.groups, in, pick(1, 3), pick(1, 3)));
        expect_plain_conv(x, w, o);
        gt_scope_end(scope);
    }
}

TEST_EACH(depthwise_3_by_3_convolutions_at_every_edge, 6) {
    if (!restart_on(_i / 2, 2)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    for (int64_t stride = 1; stride <= 2; stride++) {
        for (int64_t width = 1; width <= 34 * stride; width++) {
            const gt_scope scope = gt_scope_begin(ctx);
            const int64_t height = width % 8 == 3 ? pick(17, 35) : pick(1, 4);
            const gt_conv_options o = {GT_DIMS(stride, stride), GT_DIMS(1, 1), GT_DIMS(1, 1), 2};
            expect_plain_conv(leaf(dtype, GT_DIMS(2, 2, height, width)), leaf(dtype, GT_DIMS(2, 1, 3, 3)), o);
            gt_scope_end(scope);
        }
    }
}

/* The top left tap of the first row of windows is in the padding, and never meets the last row of the input. */
TEST(an_infinite_depthwise_weight_reaches_only_what_it_meets) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1, 1, 4, 32), 1));
    const gt_tensor w = gt_cast(gt_reshape(VECTOR(INFINITY, 1, 1, 1, 1, 1, 1, 1, 1), GT_DIMS(1, 1, 3, 3)), GT_F32);
    const gt_tensor y = gt_conv(x, w, GT_NONE, (gt_conv_options){.stride = GT_DIMS(2), .padding = GT_DIMS(1)});
    gt_backward(total(y));
    expect_values(total(gt_narrow(y, 2, 0, 1)), 4 + 15 * 6);
    expect_values(total(gt_narrow(gt_grad(x), 2, 3, 1)), 2 + 15 * 3);
}

TEST_EACH(pointwise_convolutions_to_fewer_channels, 6) {
    if (!restart_on(_i / 2, 2)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    for (int64_t groups = 1; groups <= 3; groups++) {
        const gt_conv_options o = {GT_DIMS(1, 1), GT_DIMS(0, 0), GT_DIMS(1, 1), groups};
        expect_plain_conv(leaf(dtype, GT_DIMS(2, 47 * groups, 5, 7)), leaf(dtype, GT_DIMS(5 * groups, 47, 1, 1)), o);
    }
}

/* A last axis of length 1 makes the same pooling take the general kernel. */
TEST_EACH(pooling_by_pairs_agrees_with_the_general_kernel, 6) {
    if (!restart_on(_i / 2, 1)) return;
    for (int64_t width = 2; width <= 70; width++) {
        const gt_tensor levels = gt_cast(gt_uniform(ctx, GT_I64, GT_DIMS(1, 3, 5, width), -1, 9), (gt_dtype)(_i % 2));
        const gt_tensor x = guarded(gt_log(levels), false); /* with ties, -inf and NaN */
        name_case("max_pool of %s", tensor_text(x));
        gt_tensor at, general_at;
        const gt_tensor y = gt_max_pool(x, (gt_window){GT_DIMS(3, 2), GT_DIMS(2), .padding = GT_DIMS(1, 0)}, &at);
        const gt_tensor general = gt_max_pool(
            gt_unsqueeze(x, 4), (gt_window){GT_DIMS(3, 2, 1), GT_DIMS(2), .padding = GT_DIMS(1, 0, 0)}, &general_at);
        expect_close(y, gt_squeeze(general, 4), 0);
        expect_close(at, gt_squeeze(general_at, 4), 0);
    }
}

/* Columns take one kernel, and rows another. */
TEST_EACH(softmax_of_columns_agrees_with_that_of_rows, 6) {
    if (!restart_on(_i / 2, 1)) return;
    const gt_dtype dtype = (gt_dtype)(_i % 2);
    for (int64_t inner = 6; inner <= 35; inner++) {
        gt_tensor (*const op)(gt_tensor, int) = inner % 2 ? gt_softmax : gt_log_softmax;
        const gt_tensor x = leaf(dtype, GT_DIMS(2, 40, inner));
        name_case("%s of %s", inner % 2 ? "softmax" : "log_softmax", tensor_text(x));
        expect_close(with_gradients(op(x, 1), &x, 1),
                     with_gradients(gt_transpose(op(gt_transpose(x, 1, 2), 2), 1, 2), &x, 1), tolerance(dtype));
    }
}

/* <A x, u> = <x, A^T u> */
TEST(linear_ops_match_their_adjoints) {
    for (int round = 0; round < 20; round++) {
        const gt_dims shape = GT_DIMS(pick(1, 3), pick(2, 20), pick(3, 9), pick(3, 40));
        const gt_tensor x = leaf(GT_F64, shape), index = gt_uniform(ctx, GT_I64, shape, 0, 2), list = INDICES(1, 0, 1);
        const gt_tensor w = noise(GT_F64, GT_DIMS(shape.at[1], 3, 2, 3)), zeros = gt_full(ctx, GT_F64, shape, 0);
        const gt_tensor images[] = {
            gt_sum(x, GT_DIMS(0, 2), false),
            gt_mean(x, GT_DIMS(1), true),
            gt_cumsum(x, (int)pick(0, 3)),
            gt_permute(x, GT_DIMS(3, 0, 2, 1)),
            gt_narrow(x, 3, 1, 2),
            gt_expand(gt_unsqueeze(x, 2), GT_DIMS(-1, -1, 3, -1, -1)),
            gt_pad(x, GT_DIMS(2, -1), GT_DIMS(0, 1), 0),
            gt_cat(TENSORS(x, x), 2),
            gt_stack(TENSORS(x, x), 4),
            gt_gather(x, 1, index),
            gt_scatter_add(zeros, 2, index, x),
            gt_index_select(x, 1, list),
            gt_max_unpool(x, index, GT_DIMS(2), GT_UNPOOL_SET),
            gt_max_unpool(x, index, GT_DIMS(2), GT_UNPOOL_ADD),
            gt_global_avg_pool(x),
            gt_avg_pool(x, (gt_window){GT_DIMS(3), GT_DIMS(2), GT_DIMS(1), .ceil_mode = true}, round & 1),
            gt_conv_transpose(x, w, GT_NONE, (gt_conv_options){.stride = GT_DIMS(2)}, GT_DIMS(1)),
            gt_matmul(x, noise(GT_F64, GT_DIMS(shape.at[3], 5))),
        };
        for (size_t i = 0; i < sizeof images / sizeof *images; i++) {
            gt_tensor u = noise(GT_F64, gt_shape(images[i])), back;
            gt_gradients(images[i], u, &x, 1, &back, 0);
            expect_close(dot(x, back), dot(images[i], u), 1e-11);
        }
    }
}

TEST(views_act_as_their_copies) {
    for (int round = 0; round < 60; round++) {
        const gt_dtype dtype = (gt_dtype)(round % 4);
        const gt_dims shape = GT_DIMS(pick(1, 40), pick(1, 4), pick(1, 40));
        const gt_tensor x = gt_cast(gt_uniform(ctx, GT_I64, shape, 0, 100), dtype); /* sums are exact in any order */
        const gt_tensor turned = gt_transpose(gt_contiguous(gt_transpose(x, 0, 2)), 0, 2);
        const gt_tensor views[] = {turned, guarded(x, true),
                                   gt_narrow(gt_pad(x, GT_DIMS(1), GT_DIMS(2), 0), 2, 1, gt_shape(x).at[2])};
        for (int i = 0; i < 3; i++) {
            expect_close(gt_clone(views[i]), x, 0);
            expect_close(gt_mul(views[i], turned), gt_mul(x, x), 0);
            expect_close(gt_sum(views[i], GT_DIMS(0, 2), false), gt_sum(x, GT_DIMS(0, 2), false), 0);
            expect_close(gt_reshape(views[i], GT_DIMS(-1, gt_shape(x).at[2])), gt_flatten(x, 0, 1), 0);
        }
    }
}
