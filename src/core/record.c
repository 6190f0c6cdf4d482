#include "core/record.h"

bool gt__check_fence(gt_context *ctx, const node *n) {
    if (!n || n->number > ctx->tape.fence) return true;
    return REJECT(ctx, GT_ERROR_GRAPH,
                  "a checkpointed function uses a tensor of shape %s that requires a gradient but is not one of its "
                  "inputs",
                  gt__shape_text(n->rank, shape_of(n)).text);
}

gt_tensor gt__record(gt_context *ctx, gt_tensor result, const op_record *record) {
    if (!ok(ctx)) return failed(ctx);
    if (!records(ctx, record->inputs, record->input_count) || !is_real(tensor_of(result)->dtype)) return result;
    return record_due(ctx, result, record);
}

static void constant_closure(const closure_args *args, gt_tensor *grads) {
    (void)args;
    (void)grads;
}

static const op_definition constant_op = {.name = "a constant", .closure = constant_closure};

gt_tensor gt__record_constant(gt_context *ctx, gt_tensor result, gt_tensor x) {
    return gt__record(ctx, result, &(op_record){.op = &constant_op, INPUTS(x)});
}
