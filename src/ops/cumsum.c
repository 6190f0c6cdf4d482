/* Running sums. */
#include "ops/op.h"

typedef struct {
    int axis;
    bool reverse;
} cumsum_state;

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state);

/* Sums from one end are the adjoint of sums from the other. */
static void cumsum_backward(const closure_args *args, gt_tensor *grads) {
    const cumsum_state *state = args->state;
    grads[0] = cumsum(args->ctx, args->grad, (cumsum_state){state->axis, !state->reverse});
}

static const op_definition cumsum_op = {.name = "gt_cumsum", .closure = cumsum_backward};

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    const gt_tensor result = new_like(ctx, t, t->dtype);
    const void *data = dense_data(ctx, t);
    if (!ok(ctx)) return failed(ctx);
    const cumsum_job c = {{t->count ? extent(t, 0, state.axis) : 0, 8 * (double)t->count},
                          t->dtype,
                          length_of(t, state.axis),
                          extent(t, state.axis + 1, t->rank),
                          state.reverse,
                          data,
                          tensor_of(result)->data};
    gt__run(ctx, &gt__cumsum_kernel, &c.base);
    return gt__record(ctx, result, &(op_record){.op = &cumsum_op, INPUTS(x), STATE(state)});
}

gt_tensor gt_cumsum(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    if (!ok(ctx)) return gt__leave(&c, GT_NONE);
    const cumsum_state state = {axis_of(ctx, axis, tensor_of(x)), false};
    return gt__leave(&c, cumsum(ctx, tensor_of(x)->dtype == GT_U8 ? gt_cast(x, GT_I64) : x, state));
}
