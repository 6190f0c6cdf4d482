/* Softmax and its logarithm. Each saves its result. */
#include "ops/softmax.h"

#include "ops/higher_order.h"

#include <gradtape/elementwise.h>
#include <gradtape/norm.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>

typedef struct {
    softmax_form form;
    int axis;
} softmax_state;

/* Forward if `grad` is NULL. Not recorded. */
static gt_tensor solve_softmax(gt_context *ctx, softmax_state state, const tensor *x, const tensor *grad) {
    const gt_tensor result = new_like(ctx, x, x->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, softmax, x->dtype), softmax_problem,
          {.out = tensor_of(result), .x = x, .grad = grad, .form = state.form, .axis = state.axis});
    return result;
}

gt_tensor gt__softmax_gradient(gt_tensor grad, gt_tensor y, int axis) {
    return gt_mul(y, gt_sub(grad, gt_sum(gt_mul(grad, y), GT_DIMS(axis), true)));
}

/* grad - exp(y) * sum(grad) */
static gt_tensor less_its_share(gt_tensor grad, gt_tensor y, int axis) {
    const gt_tensor total = gt_sum(grad, GT_DIMS(axis), true);
    return gt_sub(grad, gt__times_exp(context_of(y), total, y, gt_scalar_like(y, 0)));
}

/* The gradient sums to 0, so the second step only restores the digits that the first loses where exp(y) is near 1. */
gt_tensor gt__log_softmax_gradient(gt_tensor grad, gt_tensor y, int axis) {
    return less_its_share(less_its_share(grad, y, axis), y, axis);
}

void gt__softmax_closure(const closure_args *args, gt_tensor *grads) {
    const softmax_state *state = args->state;
    if (state->form == LOG_SOFTMAX) {
        grads[0] = gt__log_softmax_gradient(args->grad, args->saved[0], state->axis);
    } else {
        grads[0] = gt__softmax_gradient(args->grad, args->saved[0], state->axis);
    }
}

static void softmax_fused(const closure_args *args, gt_tensor *grads) {
    const softmax_state *state = args->state;
    grads[0] = solve_softmax(args->ctx, *state, tensor_of(args->saved[0]), tensor_of(args->grad));
}

static void softmax_closure(const closure_args *args, gt_tensor *grads) {
    higher_order_of(args->ctx)->softmax(args, grads);
}

static const op_definition softmax_op = {.name = "gt_softmax", .closure = softmax_closure, .fused = softmax_fused};

static gt_tensor record_softmax(gt_context *ctx, gt_tensor y, gt_tensor x, softmax_state state) {
    return gt__record(ctx, y, &(op_record){.op = &softmax_op, INPUTS(x), SAVED(y), STATE(state)});
}

static gt_tensor along_axis(gt_context *ctx, gt_tensor x, softmax_state state) {
    return record_softmax(ctx, solve_softmax(ctx, state, tensor_of(x), NULL), x, state);
}

gt_tensor gt__as_log_softmax_of(gt_context *ctx, gt_tensor y, node *x) {
    const gt_tensor stand_in = gt__new_handle(ctx, (value){.view = view_of(y), .node = x}); /* for its history alone */
    const softmax_state state = {.form = LOG_SOFTMAX, .axis = tensor_of(y)->rank - 1};
    return record_softmax(ctx, alias(ctx, view_of(y)), stand_in, state);
}

static gt_tensor softmax_rows(gt_context *ctx, gt_tensor x, softmax_form form) {
    return ok(ctx) ? along_axis(ctx, x, (softmax_state){.form = form, .axis = tensor_of(x)->rank - 1}) : failed(ctx);
}

static gt_tensor softmax(gt_context *ctx, gt_tensor x, int given_axis, softmax_form form) {
    const tensor *t = tensor_of(x);
    if (!gt__check_real(ctx, t->dtype)) return failed(ctx);
    const int axis = axis_of(ctx, given_axis, t);
    if (axis < 0) return failed(ctx);
    if (softmax_fills_lanes(t, axis)) return along_axis(ctx, x, (softmax_state){.form = form, .axis = axis});
    return gt_contiguous(gt_transpose(softmax_rows(ctx, gt_transpose(x, axis, -1), form), axis, -1));
}

gt_tensor gt_softmax(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? softmax(ctx, x, axis, SOFTMAX) : GT_NONE);
}

gt_tensor gt_log_softmax(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? softmax(ctx, x, axis, LOG_SOFTMAX) : GT_NONE);
}
