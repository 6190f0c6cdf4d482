/* Pooling. To the tape a maximum is a gather at its position, and an average a convolution with ones. */
#include "ops/op.h"

static gt_dims with_planes(const tensor *x, const int64_t *extents) {
    return gt__planes_shape(x->shape[0], x->shape[1], x->rank - 2, extents);
}

static bool holds_input(const geometry *g, int axis, int64_t position) {
    const tap_range taps = taps_inside(g, axis, position);
    return taps.first < taps.end;
}

static bool plan_window(gt_context *ctx, const tensor *x, const gt_window *w, geometry *g) {
    const int rank = x->rank - 2;
    if (!gt__check_planes(ctx, x) || !gt__read_extents(ctx, &w->size, rank, "size", 1, NULL, g->size) ||
        !gt__read_extents(ctx, &w->stride, rank, "stride", 1, g->size, g->stride) ||
        !gt__read_extents(ctx, &w->padding, rank, "padding", 0, (const int64_t[PLANE_RANK]){0}, g->padding) ||
        !gt__read_extents(ctx, &w->dilation, rank, "dilation", 1, (const int64_t[]){1, 1, 1}, g->dilation))
        return false;
    gt__plane_of(x, g->in);
    if (!gt__slide_window(ctx, g, rank, w->ceil_mode)) return false;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        /* Between the first and the last, a window can miss the input only by stepping over it. Those that do not
         * start at different remainders of the dilation, so the remainders repeat within in + 1 windows. */
        const int64_t last = g->out[axis] - 1, more = g->dilation[axis] > g->in[axis] ? min64(g->in[axis], last) : 0;
        for (int64_t i = -1; i <= (x->count ? more : 0); i++)
            if (!holds_input(g, axis, i < 0 ? last : i))
                return REJECT(ctx, GT_ERROR_SHAPE, "window %" PRId64 " along axis %d of %s holds no input element",
                              i < 0 ? last : i, x->rank - PLANE_RANK + axis, SHAPE(x));
    }
    return true;
}

/* Whole planes as the table, for indices of shape `listed`. */
static index_layout within_planes(const gt_dims *table, int64_t length, const gt_dims *listed, int64_t count) {
    return (index_layout){*table, *listed, table->at[0] * table->at[1], length, count, 1, false, false};
}

static bool may_overlap(const geometry *g) {
    for (int axis = 0; axis < PLANE_RANK; axis++)
        if (g->stride[axis] <= g->dilation[axis] * (g->size[axis] - 1)) return true;
    return false;
}

/* outputs[0] receives the maxima and, if they are wanted or needed, outputs[1] their indices. */
static void max_pool(gt_context *ctx, gt_tensor x, const gt_window *window, bool wants_indices, gt_tensor *outputs) {
    const tensor *t = tensor_of(x);
    max_pool_job m = {0};
    if (!plan_window(ctx, t, window, &m.window)) return;
    const gt_dims shape = with_planes(t, m.window.out), before = gt_shape(x);
    const bool indexed = wants_indices || records(ctx, &x, 1);
    outputs[0] = gt__new(ctx, t->dtype, shape.count, shape.at);
    outputs[1] = indexed ? gt__new(ctx, GT_I64, shape.count, shape.at) : GT_NONE;
    m.x = dense_data(ctx, t);
    if (!ok(ctx)) return;
    m.planes = t->shape[0] * t->shape[1];
    m.base = (old_job){ceil_div(m.planes, kernels_for(ctx, t)->lanes), 4 * (double)t->count};
    m.out = tensor_of(outputs[0])->data;
    m.indices = indexed ? (int64_t *)tensor_of(outputs[1])->data : NULL;
    gt__run(ctx, &kernels_for(ctx, t)->max_pool, &m.base);
    index_layout l = within_planes(&before, volume(m.window.in), &shape, volume(m.window.out));
    l.last_wins = !may_overlap(&m.window); /* no index repeats then, and setting is quicker than adding */
    outputs[0] = gt__record_transfer(ctx, outputs[0], x, outputs[1], &l, false);
}

gt_tensor gt_max_pool(gt_tensor x, gt_window window, gt_tensor *indices) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    gt_tensor outputs[] = {failed(ctx), failed(ctx)};
    if (ok(ctx)) max_pool(ctx, x, &window, indices, outputs);
    if (ok(ctx) && c.outermost) passes_anomaly_mode(ctx, outputs[0], NULL);
    gt__leave_with(&c, outputs, indices ? 2 : 1);
    if (indices) *indices = outputs[1];
    return outputs[0];
}

static gt_tensor max_unpool(gt_context *ctx, gt_tensor values, gt_tensor indices, const gt_dims *size,
                            gt_unpool_mode mode) {
    const tensor *t = tensor_of(values);
    int64_t plane[PLANE_RANK];
    if (mode != GT_UNPOOL_SET && mode != GT_UNPOOL_ADD)
        return FAIL(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_unpool_mode", (int)mode);
    if (!gt__check_planes(ctx, t) || !gt__check_like(ctx, tensor_of(indices), GT_I64, t->rank, t->shape, "indices") ||
        !gt__read_extents(ctx, size, t->rank - 2, "spatial_size", 1, NULL, plane))
        return failed(ctx);
    const gt_dims shape = with_planes(t, plane), listed = gt_shape(values);
    if (gt__count(ctx, shape.count, shape.at) < 0) return failed(ctx);
    index_layout l = within_planes(&shape, volume(plane), &listed, extent(t, 2, t->rank));
    l.last_wins = mode == GT_UNPOOL_SET;
    return gt__record_transfer(ctx, gt__transfer(ctx, values, indices, &l, true), values, indices, &l, true);
}

gt_tensor gt_max_unpool(gt_tensor values, gt_tensor indices, gt_dims spatial_size, gt_unpool_mode mode) {
    call c;
    gt_context *ctx = ENTER(&c, values, indices);
    return gt__leave(&c, ok(ctx) ? max_unpool(ctx, values, indices, &spatial_size, mode) : GT_NONE);
}

/* How many elements each window averages, as an output plane. */
static gt_tensor window_counts(gt_context *ctx, gt_dtype dtype, geometry g, int rank, bool count_padding) {
    for (int axis = 0; count_padding && axis < PLANE_RANK; axis++) {
        g.in[axis] += 2 * g.padding[axis];
        g.padding[axis] = 0;
    }
    const gt_tensor counts = gt__new(ctx, dtype, rank, g.out + PLANE_RANK - rank);
    for (int64_t i = 0; ok(ctx) && i < volume(g.out); i++) {
        int64_t count = 1, rest = i;
        for (int axis = PLANE_RANK - 1; axis >= 0; rest /= g.out[axis--]) {
            const tap_range taps = taps_inside(&g, axis, rest % g.out[axis]);
            count *= taps.end - taps.first;
        }
        put_integer(dtype, tensor_of(counts)->data + i * size_of(dtype), count);
    }
    return counts;
}

static gt_tensor avg_pool(gt_context *ctx, gt_tensor x, const gt_window *window, bool count_padding) {
    const tensor *t = tensor_of(x);
    conv_plan p = {.rank = t->rank - 2, .in_channels = 1, .out_channels = 1, .wanted = CONV_OUTPUT};
    if (!plan_window(ctx, t, window, &p.window)) return failed(ctx);
    p.samples = t->shape[0];
    p.groups = t->shape[1];
    const gt_tensor ones = gt_expand(gt_scalar_like(x, 1), gt__planes_shape(p.groups, 1, p.rank, p.window.size));
    const gt_tensor sums = gt__convolve(ctx, &p, (const gt_tensor[]){x, ones, GT_NONE}, GT_NONE);
    return t->count ? gt_div(sums, window_counts(ctx, t->dtype, p.window, p.rank, count_padding)) : sums;
}

gt_tensor gt_avg_pool(gt_tensor x, gt_window window, bool count_padding) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? avg_pool(ctx, x, &window, count_padding) : GT_NONE);
}

static bool check_global(gt_context *ctx, const tensor *x) {
    return gt__check_real(ctx, x->dtype) &&
           (x->rank >= 3 ||
            REJECT(ctx, GT_ERROR_SHAPE, "takes [N, C] and at least one spatial axis, not %s", SHAPE(x)));
}

gt_tensor gt_global_avg_pool(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    if (!ok(ctx) || !check_global(ctx, tensor_of(x))) return gt__leave(&c, GT_NONE);
    const tensor *t = tensor_of(x);
    return gt__leave(&c, gt__sum_over(ctx, x, ~3U, (double)extent(t, 2, t->rank), 2, t->shape));
}

static gt_tensor global_max_pool(gt_context *ctx, gt_tensor x) {
    if (!check_global(ctx, tensor_of(x))) return failed(ctx);
    const gt_tensor planes = gt_contiguous(gt_flatten(x, 2, -1));
    return gt_squeeze(gt_gather(planes, 2, gt__find_extreme(ctx, planes, 2, false, true)), 2);
}

gt_tensor gt_global_max_pool(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? global_max_pool(ctx, x) : GT_NONE);
}
