/* The forward pass of elementwise ops: checks, broadcasting and the result. */
#include "ops/op.h"

enum { WORTH_A_COPY = 256 }; /* elements, from which a transposed input is laid out first */

void gt__pass_gradient(const gt_backward_args *args, gt_tensor *input_grads) {
    for (int i = 0; i < args->input_count; i++)
        input_grads[i] = args->grad;
}

static gt_tensor new_result(gt_context *ctx, const gt_tensor *inputs, int count, gt_dtype dtype) {
    const tensor *first = tensor_of(inputs[0]);
    bool alike = true;
    for (int i = 1; i < count; i++) {
        const tensor *t = tensor_of(inputs[i]);
        if (t->dtype != first->dtype)
            return FAIL(ctx, GT_ERROR_DTYPE, "dtypes differ: %s and %s; gt_cast converts", gt_dtype_name(first->dtype),
                        gt_dtype_name(t->dtype));
        alike = alike && (t->rank == 0 || has_shape(t, first->rank, first->shape));
    }
    if (alike) return gt__new_like(ctx, first, dtype);
    gt_dims shape = gt__dims(first->rank, first->shape);
    for (int i = 1; i < count; i++) {
        const tensor *t = tensor_of(inputs[i]);
        const gt_dims before = shape;
        if (!gt__broadcast(&shape, t->rank, t->shape))
            return FAIL(ctx, GT_ERROR_SHAPE, "shapes %s and %s do not broadcast", DIMS(&before), SHAPE(t));
    }
    return gt__new(ctx, dtype, shape.count, shape.at);
}

/* Whether a vector along t's last axis is adjacent elements, or one element. */
static bool suits_vectors(const tensor *t) {
    int last = t->rank - 1;
    while (last >= 0 && t->shape[last] == 1)
        last--;
    return last < 0 || t->stride[last] == 0 || t->stride[last] == 1;
}

gt_tensor gt__map(gt_context *ctx, map_choice map, const gt_tensor *inputs, int count, double p, double q) {
    if (!ok(ctx)) return failed(ctx);
    const gt_dtype dtype = tensor_of(inputs[0])->dtype;
    const gt_tensor result = new_result(ctx, inputs, count, dtype);
    if (!ok(ctx) || !gt__check_real(ctx, dtype)) return abandon(ctx, result);
    const tensor *operands[MAX_OPERANDS] = {tensor_of(result)};
    gt_tensor copies[MAX_OPERANDS];
    int copied = 0;
    for (int i = 0; i < count && ok(ctx); i++) {
        const tensor *t = operands[i + 1] = tensor_of(inputs[i]);
        if (t->count < WORTH_A_COPY || operands[0]->count == 0 || suits_vectors(t)) continue;
        copies[copied] = gt__duplicate(ctx, t, dtype);
        if (ok(ctx)) operands[i + 1] = tensor_of(copies[copied++]);
    }
    gt__loop(ctx, NULL, &(formula){.map = kernel_of(ctx, map, dtype), .parameter = {p, q}}, map.cost, operands,
             count + 1);
    while (copied)
        gt__end_handle(copies[--copied]);
    return ok(ctx) ? result : abandon(ctx, result);
}

gt_tensor gt__map_gradient(gt_context *ctx, const map_choice *map, gt_tensor grad, gt_tensor saved, double p) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *g = tensor_of(grad), *s = tensor_of(saved);
    if (!is_unshared(g) || !has_shape(s, g->rank, g->shape) || !(s->contiguous || suits_vectors(s)))
        return apply_map(ctx, *map, LIST(grad, saved), p, 0);
    map_in_place(ctx, kernel_of(ctx, *map, g->dtype), map->cost, g, s, p);
    return grad;
}

gt_tensor gt__map_of_integers(gt_context *ctx, integer_function function, gt_tensor a, gt_tensor b, gt_dtype dtype) {
    const gt_tensor result = new_result(ctx, LIST(a, b), dtype);
    if (ok(ctx))
        gt__loop(ctx, gt__map_integers, &(formula){.integer = function}, 16,
                 (const tensor *[]){tensor_of(result), tensor_of(a), tensor_of(b)}, 3);
    return result;
}
