/* Pooling and unpooling. */
#include "kernels/pool/pool.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/window.h"

#include <gradtape/index.h>
#include <gradtape/shape.h>
#include <gradtape/window.h>
#include <string.h>

static gt_dims with_planes(const tensor *x, const int64_t *extents) {
    return gt__planes_shape(x->shape[BATCH_AXIS], x->shape[CHANNEL_AXIS], spatial_rank(x), extents);
}

static bool check_window(gt_context *ctx, const tensor *x, const geometry *g, int axis, int64_t position) {
    const tap_range taps = taps_of_window(g, axis, position);
    if (taps.first < taps.end) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "window %" PRId64 " along axis %d of %s holds no input element", position,
                  x->rank - PLANE_RANK + axis, SHAPE(x));
}

/* Between the first and the last, a window can miss the input only by stepping over it. Those that do not start at
 * different remainders of the dilation, so the remainders repeat within in + 1 windows. */
static bool check_windows_along(gt_context *ctx, const tensor *x, const geometry *g, int axis) {
    const int64_t last = g->out[axis] - 1;
    const bool may_step_over = x->count > 0 && g->dilation[axis] > g->in[axis];
    const int64_t last_in_doubt = may_step_over ? min64(g->in[axis], last) : 0;
    if (!check_window(ctx, x, g, axis, last)) return false;
    for (int64_t position = 0; position <= last_in_doubt; position++) {
        if (!check_window(ctx, x, g, axis, position)) return false;
    }
    return true;
}

static bool plan_windows(gt_context *ctx, const tensor *x, const gt_window *w, geometry *g) {
    const int rank = spatial_rank(x);
    if (!gt__check_planes(ctx, x) || !gt__read_extents(ctx, &w->size, rank, "size", 1, g->size) ||
        !gt__read_steps(ctx, &w->stride, &w->padding, &w->dilation, rank, g))
        return false;
    if (w->stride.count == 0) memcpy(g->stride, g->size, sizeof g->stride);
    gt__plane_of(x, g->in);
    if (!gt__slide_window(ctx, g, rank, w->ceil_mode)) return false;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (!check_windows_along(ctx, x, g, axis)) return false;
    }
    return true;
}

/* ---- Maxima. To the tape, each is the element at its index. */

static bool may_overlap(const geometry *g) {
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (g->stride[axis] < reach_of(g, axis)) return true;
    }
    return false;
}

/* *indices is GT_NONE where they are neither wanted nor needed for the gradient. */
static gt_tensor max_pool(gt_context *ctx, gt_tensor x, const gt_window *window, bool wants_indices,
                          gt_tensor *indices) {
    const tensor *t = tensor_of(x);
    geometry g;
    if (!plan_windows(ctx, t, window, &g)) return failed(ctx);
    const gt_dims shape = with_planes(t, g.out);
    const bool recorded = records(ctx, &x, 1);
    const gt_tensor maxima = gt__new(ctx, t->dtype, shape.count, shape.at);
    *indices = wants_indices || recorded ? gt__new(ctx, GT_I64, shape.count, shape.at) : GT_NONE;
    SOLVE(ctx, VARIANT_FOR(ctx, max_pool, t->dtype), max_pool_problem,
          {.out = tensor_of(maxima), .indices = tensor_or_null(*indices), .x = t, .window = g});
    return recorded ? gt__record_picked(ctx, maxima, x, *indices, !may_overlap(&g)) : maxima;
}

gt_tensor gt_max_pool(gt_tensor x, gt_window window, gt_tensor *indices) {
    enum { MAXIMA, INDICES };
    call c;
    gt_context *ctx = ENTER(&c, x);
    gt_tensor results[] = {[MAXIMA] = failed(ctx), [INDICES] = failed(ctx)};
    if (ok(ctx)) results[MAXIMA] = max_pool(ctx, x, &window, indices != NULL, &results[INDICES]);
    if (ok(ctx) && c.outermost) passes_anomaly_mode(ctx, results[MAXIMA], NULL);
    gt__leave_with(&c, results, indices ? 2 : 1);
    if (indices) *indices = results[INDICES];
    return results[MAXIMA];
}

static gt_tensor max_unpool(gt_context *ctx, gt_tensor values, gt_tensor indices, const gt_dims *size,
                            gt_unpool_mode mode) {
    if (mode != GT_UNPOOL_SET && mode != GT_UNPOOL_ADD)
        return FAIL(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_unpool_mode", (int)mode);
    const tensor *t = tensor_of(values);
    int64_t plane[PLANE_RANK];
    if (!gt__check_planes(ctx, t) || !gt__check_like(ctx, tensor_of(indices), GT_I64, t->rank, t->shape, "indices") ||
        !gt__read_extents(ctx, size, spatial_rank(t), "spatial_size", 1, plane))
        return failed(ctx);
    const gt_dims shape = with_planes(t, plane);
    if (gt__count(ctx, shape.count, shape.at) < 0) return failed(ctx);
    return gt__scatter_in_planes(ctx, values, indices, &shape, mode == GT_UNPOOL_SET);
}

gt_tensor gt_max_unpool(gt_tensor values, gt_tensor indices, gt_dims spatial_size, gt_unpool_mode mode) {
    call c;
    gt_context *ctx = ENTER(&c, values, indices);
    return gt__leave(&c, ok(ctx) ? max_unpool(ctx, values, indices, &spatial_size, mode) : GT_NONE);
}

/* ---- Means. Averaging and its adjoint are each other's gradient. */

static gt_tensor average(gt_context *ctx, gt_tensor x, const averaging *how);

static void avg_pool_closure(const closure_args *args, gt_tensor *grads) {
    averaging how = *(const averaging *)args->state;
    how.adjoint = !how.adjoint;
    grads[0] = average(args->ctx, args->grad, &how);
}

static const op_definition avg_pool_op = {.name = "gt_avg_pool", .closure = avg_pool_closure};

static gt_tensor average(gt_context *ctx, gt_tensor x, const averaging *how) {
    const tensor *t = tensor_of(x);
    const gt_dims shape = with_planes(t, how->adjoint ? how->window.in : how->window.out);
    const gt_tensor result = gt__new(ctx, t->dtype, shape.count, shape.at);
    SOLVE(ctx, VARIANT_FOR(ctx, avg_pool, t->dtype), avg_pool_problem, {.out = tensor_of(result), .x = t, .how = *how});
    return gt__record(ctx, result, &(op_record){.op = &avg_pool_op, INPUTS(x), STATE(*how)});
}

static gt_tensor avg_pool(gt_context *ctx, gt_tensor x, const gt_window *window, bool count_padding) {
    averaging how = {.count_padding = count_padding};
    return plan_windows(ctx, tensor_of(x), window, &how.window) ? average(ctx, x, &how) : failed(ctx);
}

gt_tensor gt_avg_pool(gt_tensor x, gt_window window, bool count_padding) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? avg_pool(ctx, x, &window, count_padding) : GT_NONE);
}

/* ---- Over whole planes */

static bool check_global(gt_context *ctx, const tensor *x) {
    if (!gt__check_real(ctx, x->dtype)) return false;
    if (spatial_rank(x) >= 1) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "takes [N, C] and at least one spatial axis, not %s%s", SHAPE(x),
                  spatial_rank(x) == 0 ? BATCH_AXIS_HINT : "");
}

static gt_tensor global_avg_pool(gt_context *ctx, gt_tensor x) {
    const tensor *t = tensor_of(x);
    if (!check_global(ctx, t)) return failed(ctx);
    const double pixels = (double)extent(t, FIRST_SPATIAL_AXIS, t->rank);
    return gt__sum_over(ctx, x, axes_from(FIRST_SPATIAL_AXIS), pixels, FIRST_SPATIAL_AXIS, t->shape);
}

gt_tensor gt_global_avg_pool(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? global_avg_pool(ctx, x) : GT_NONE);
}

static gt_tensor global_max_pool(gt_context *ctx, gt_tensor x) {
    if (!check_global(ctx, tensor_of(x))) return failed(ctx);
    const gt_tensor planes = gt_contiguous(gt_flatten(x, FIRST_SPATIAL_AXIS, -1));
    const gt_tensor at = gt__find_extreme(ctx, planes, FIRST_SPATIAL_AXIS, /* smallest */ false, /* last_nan */ true);
    return gt_squeeze(gt_gather(planes, FIRST_SPATIAL_AXIS, at), FIRST_SPATIAL_AXIS);
}

gt_tensor gt_global_max_pool(gt_tensor x) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? global_max_pool(ctx, x) : GT_NONE);
}
