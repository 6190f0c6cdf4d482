#include "ops/map.h"

#include "ops/direct.h"

#include <gradtape/shape.h>

/* A new tensor of the shape that the inputs broadcast to. */
NEVER_INLINE static gt_tensor new_broadcast(gt_context *ctx, gt_dtype dtype, const gt_tensor *inputs, int count) {
    gt_dims shape = dims_of(tensor_of(inputs[0]));
    for (int i = 1; i < count; i++) {
        const tensor *t = tensor_of(inputs[i]);
        const gt_dims so_far = shape;
        if (!gt__try_broadcast(&shape, t->rank, t->shape)) {
            return FAIL(ctx, GT_ERROR_SHAPE, "shapes %s and %s do not broadcast", DIMS(&so_far), SHAPE(t));
        }
    }
    return gt__new(ctx, dtype, shape.count, shape.at);
}

ALWAYS_INLINE gt_tensor map_to(gt_context *ctx, gt_dtype dtype, const map *m, const gt_tensor *inputs, int count,
                               map_parameters parameters) {
    INVARIANT(count >= 1 && count <= MAX_MAP_INPUTS);
    const tensor *first = tensor_of(inputs[0]);
    map_problem problem = {.in = {first}, .map = m, .parameters = parameters};
    bool like_first = true;
    for (int i = 1; i < count; i++) {
        const tensor *t = tensor_of(inputs[i]);
        problem.in[i] = t;
        like_first = like_first && (t->rank == 0 || has_shape(t, first->rank, first->shape));
    }
    const gt_tensor result = like_first ? new_like(ctx, first, dtype) : new_broadcast(ctx, dtype, inputs, count);
    if (!ok(ctx)) return result;
    problem.out = tensor_of(result);
    solve_map(ctx, &problem);
    return result;
}

gt_tensor gt__map_to(gt_context *ctx, gt_dtype dtype, const map *m, const gt_tensor *inputs, int count,
                     map_parameters parameters) {
    return ok(ctx) ? map_to(ctx, dtype, m, inputs, count, parameters) : failed(ctx);
}

gt_tensor gt__map_gradient(const closure_args *args, const map *m, gt_tensor other, map_parameters parameters) {
    gt_context *ctx = args->ctx;
    INVARIANT(!is_recording(ctx));
    if (!ok(ctx)) return failed(ctx);
    const tensor *grad = tensor_of(args->grad);
    if (!is_unshared(view_of(args->grad))) return map_to(ctx, grad->dtype, m, LIST(args->grad, other), parameters);
    solve_map(ctx, &(map_problem){.out = grad, .in = {grad, tensor_of(other)}, .map = m, .parameters = parameters});
    return args->grad;
}

bool gt__check_same_dtype(gt_context *ctx, gt_tensor a, gt_tensor b) {
    const gt_dtype of_a = tensor_of(a)->dtype;
    const gt_dtype of_b = tensor_of(b)->dtype;
    if (of_a == of_b) return true;
    return REJECT(ctx, GT_ERROR_DTYPE, "dtypes differ: %s and %s; gt_cast converts", gt_dtype_name(of_a),
                  gt_dtype_name(of_b));
}

/* The one of an op's two maps that suits the dtype. NULL, and a report, if it has none. */
ALWAYS_INLINE const map *map_for(gt_context *ctx, gt_dtype dtype, const map *forward, const map *integers) {
    if (is_real(dtype)) return forward;
    if (!integers) gt__check_real(ctx, dtype);
    return integers;
}

/* record_due, for a node that may need no closure. */
ALWAYS_INLINE gt_tensor record_map(gt_context *ctx, gt_tensor result, const op_record *record) {
    INLINE_OR_SHARED(record_due, gt__record)(ctx, result, record);
    if (UNLIKELY(!ok(ctx))) return failed(ctx);
    node *n = value_of(result).node;
    bool has_maps = is_all_maps(n->op);
    for (int i = 0; record->input_count > 1 && i < record->input_count; i++) {
        const node *input = inputs_of(n)[i];
        has_maps = has_maps && (!input || has_shape(tensor_of(result), input->rank, shape_of(input)));
    }
    n->has_maps = has_maps;
    return result;
}

void gt__flat_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor nothing = gt_expand(gt_scalar_like(args->grad, 0), gt_shape(args->grad));
    for (int i = 0; i < args->input_count; i++) {
        grads[i] = nothing;
    }
}

/* ---- Ops of one tensor */

ALWAYS_INLINE gt_tensor unary(gt_context *ctx, const unary_op *op, gt_tensor x, map_parameters parameters) {
    const gt_dtype dtype = tensor_of(x)->dtype;
    const map *m = map_for(ctx, dtype, op->forward, op->integers);
    if (!m || (!is_real(dtype) && !gt__check_fits(ctx, dtype, parameters.p))) return failed(ctx);
    const gt_tensor y = map_to(ctx, dtype, m, &x, 1, parameters);
    if (!records(ctx, &x, 1)) return y;
    const op_record record = {
        .op = &op->op,
        INPUTS(x),
        .saved = op->saves == SAVES_INPUT ? &x : &y,
        .saved_count = op->saves == SAVES_NOTHING ? 0 : 1,
        STATE(parameters),
    };
    return record_map(ctx, y, &record);
}

NEVER_INLINE static gt_tensor call_unary(const unary_op *op, gt_tensor x, map_parameters parameters) {
    call c;
    gt_context *ctx = INLINE_OR_SHARED(enter_op, gt__enter_op)(&c, op->op.name, &x, 1);
    return INLINE_OR_SHARED(leave, gt__leave)(&c, ok(ctx) ? unary(ctx, op, x, parameters) : GT_NONE);
}

gt_tensor gt__unary(const unary_op *op, gt_tensor x, map_parameters parameters) {
    const direct_op direct = {
        .op = &op->op,
        .forward = op->forward,
        .count = 1,
        .parameters = &parameters,
        .reads = {op->saves == SAVES_NOTHING ? 0 : OPERAND_A},
        .saves_result = op->saves == SAVES_RESULT,
    };
    gt_tensor result;
    return try_directly(&direct, x, x, &result) ? result : call_unary(op, x, parameters);
}

/* ---- Ops of two tensors */

ALWAYS_INLINE gt_tensor binary(gt_context *ctx, const binary_op *op, gt_tensor a, gt_tensor b) {
    if (!gt__check_same_dtype(ctx, a, b)) return failed(ctx);
    const gt_dtype dtype = tensor_of(a)->dtype;
    const map *m = map_for(ctx, dtype, op->forward, op->integers);
    if (!m) return failed(ctx);
    const gt_tensor result = map_to(ctx, dtype, m, LIST(a, b), NO_PARAMETERS);
    if (!records(ctx, LIST(a, b))) return result;
    const unsigned read = (is_tracked(a) ? op->op.reads[0] : 0) | (is_tracked(b) ? op->op.reads[1] : 0);
    const gt_tensor saved[] = {read & OPERAND_A ? a : GT_NONE, read & OPERAND_B ? b : GT_NONE};
    return record_map(ctx, result,
                      &(op_record){.op = &op->op, INPUTS(a, b), .saved = saved, .saved_count = read ? 2 : 0});
}

NEVER_INLINE gt_tensor gt__call_binary(const binary_op *op, gt_tensor a, gt_tensor b) {
    call c;
    gt_context *ctx = INLINE_OR_SHARED(enter_op, gt__enter_op)(&c, op->op.name, LIST(a, b));
    return INLINE_OR_SHARED(leave, gt__leave)(&c, ok(ctx) ? binary(ctx, op, a, b) : GT_NONE);
}

gt_tensor gt__binary(const binary_op *op, gt_tensor a, gt_tensor b) { return binary_in_line(op, a, b); }
