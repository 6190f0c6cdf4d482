/* Ops that walk along one axis: the position of an extreme, and running sums. */
#include "ops/op.h"

gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    if (!gt__check_extreme(ctx, t, (double)length_of(t, axis))) return failed(ctx);
    gt_dims shape = gt__dims(t->rank, t->shape);
    shape.at[axis] = 1;
    const gt_tensor result = gt__new(ctx, GT_I64, shape.count, shape.at);
    const void *rows = gt__dense_with_last(ctx, t, 1U << axis);
    if (!ok(ctx)) return failed(ctx);
    const argmax_job a = {{tensor_of(result)->count, 2 * (double)t->count},
                          length_of(t, axis),
                          smallest,
                          last_nan,
                          rows,
                          (int64_t *)tensor_of(result)->data};
    gt__run(ctx, &kernels_for(ctx, t)->argmax, &a.base);
    return result;
}

static gt_tensor position(gt_context *ctx, gt_tensor x, int axis, bool keepdims, bool smallest) {
    const tensor *t = tensor_of(x);
    if ((axis = axis_of(ctx, axis, t)) < 0) return failed(ctx);
    if (!is_real(t->dtype)) { /* a float could not hold every integer, but it can mark the extremes */
        x = gt_cast(gt_eq(x, (smallest ? gt_min : gt_max)(x, GT_DIMS(axis), true)), GT_F32);
        smallest = false;
    }
    const gt_tensor found = gt__find_extreme(ctx, x, axis, smallest, false);
    return keepdims || t->rank == 0 ? found : gt_squeeze(found, axis);
}

gt_tensor gt_argmax(gt_tensor x, int axis, bool keepdims) {
    gt_context *ctx = BEGIN(x);
    return ok(ctx) ? gt__finish(ctx, position(ctx, x, axis, keepdims, false)) : failed(ctx);
}

gt_tensor gt_argmin(gt_tensor x, int axis, bool keepdims) {
    gt_context *ctx = BEGIN(x);
    return ok(ctx) ? gt__finish(ctx, position(ctx, x, axis, keepdims, true)) : failed(ctx);
}

typedef struct {
    int axis;
    bool reverse;
} cumsum_state;

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state);

/* Sums from one end are the adjoint of sums from the other. */
static void cumsum_backward(const gt_backward_args *args, gt_tensor *grads) {
    const cumsum_state *state = args->state;
    grads[0] = cumsum(context_of(args), args->grad, (cumsum_state){state->axis, !state->reverse});
}

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    const gt_tensor result = gt__new_like(ctx, t, t->dtype);
    const void *data = gt__dense(ctx, t);
    if (!ok(ctx)) return failed(ctx);
    const cumsum_job c = {{t->count ? extent(t, 0, state.axis) : 0, 8 * (double)t->count},
                          t->dtype,
                          length_of(t, state.axis),
                          extent(t, state.axis + 1, t->rank),
                          state.reverse,
                          data,
                          tensor_of(result)->data};
    gt__run(ctx, &gt__cumsum_kernel, &c.base);
    return gt__record(ctx, result, &(gt_closure){.backward = cumsum_backward, INPUTS(x), STATE(state)});
}

gt_tensor gt_cumsum(gt_tensor x, int axis) {
    gt_context *ctx = BEGIN(x);
    if (!ok(ctx)) return failed(ctx);
    const cumsum_state state = {axis_of(ctx, axis, tensor_of(x)), false};
    return gt__finish(ctx, cumsum(ctx, tensor_of(x)->dtype == GT_U8 ? gt_cast(x, GT_I64) : x, state));
}
