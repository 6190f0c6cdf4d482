/* Running sums. */
#include "kernels/reduce/cumsum.h"

#include "core/record.h"

#include <gradtape/reduce.h>

typedef struct {
    int axis;
    bool reverse;
} cumsum_state;

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state);

/* Sums from one end are the adjoint of sums from the other. */
static void cumsum_closure(const closure_args *args, gt_tensor *grads) {
    const cumsum_state *state = args->state;
    grads[0] = cumsum(args->ctx, args->grad, (cumsum_state){.axis = state->axis, .reverse = !state->reverse});
}

static const op_definition cumsum_op = {.name = "gt_cumsum", .closure = cumsum_closure};

static gt_tensor cumsum(gt_context *ctx, gt_tensor x, cumsum_state state) {
    const tensor *t = tensor_of(x);
    const gt_tensor result = new_like(ctx, t, is_real(t->dtype) ? t->dtype : GT_I64);
    SOLVE(ctx, gt__cumsum, cumsum_problem,
          {.out = tensor_of(result), .x = t, .axis = state.axis, .reverse = state.reverse});
    return gt__record(ctx, result, &(op_record){.op = &cumsum_op, INPUTS(x), STATE(state)});
}

gt_tensor gt_cumsum(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    const cumsum_state state = {.axis = ok(ctx) ? axis_of(ctx, axis, tensor_of(x)) : 0};
    return gt__leave(&c, ok(ctx) ? cumsum(ctx, x, state) : GT_NONE);
}
