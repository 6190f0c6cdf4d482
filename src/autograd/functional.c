/* Jacobians and their products, from backward passes. */
#include "autograd/walk.h"

/* The gradients for `targets` of the first-order gradients of `output`, with `vectors` as their seeds. */
static void differentiate_twice(gt_context *ctx, gt_tensor output, gt_tensor seed, const gt_tensor *inputs,
                                const gt_tensor *vectors, int count, const gt_tensor *targets, int target_count,
                                gt_tensor *results, unsigned flags) {
    if (!ok(ctx) || !gt__check_range(ctx, "the count", count, 1, INFINITY) || !gt__root(ctx, output)) return;
    gt_tensor *grads = gt__scratch(ctx, count, 2 * sizeof *grads);
    gt__gradients(ctx, output, seed, inputs, count, grads, flags | GT_CREATE_GRAPH);
    if (!ok(ctx) || !gt__check_each(ctx, vectors, count, false, "vectors")) return;
    /* A pass starts from one output, so the gradients are joined into one, and the vectors likewise. */
    gt_tensor *seeds = grads + count;
    ctx->scope->recording = true;
    for (int i = 0; i < count; i++) {
        const tensor *t = tensor_of(grads[i]);
        if (!gt__check_like(ctx, tensor_of(vectors[i]), t->dtype, t->rank, t->shape, "a vector")) return;
        grads[i] = gt_cast(gt_flatten(grads[i], 0, -1), GT_F64);
        seeds[i] = gt_cast(gt_flatten(vectors[i], 0, -1), GT_F64);
    }
    gt__gradients(ctx, gt_cat(grads, count, 0), gt_cat(seeds, count, 0), targets, target_count, results,
                  flags | GT_RETAIN_GRAPH | GT_ALLOW_UNUSED);
}

/* The gradient J^T u is linear in the seed u, so its own gradient for u, seeded with v, is J v. */
static gt_tensor jvp(gt_context *ctx, gt_tensor output, const gt_tensor *inputs, const gt_tensor *tangents, int count,
                     unsigned flags) {
    const tensor *y = tensor_of(output);
    const gt_tensor seed = gt_require_grad(gt__zeros(ctx, y->dtype, y->rank, y->shape));
    gt_tensor result = failed(ctx);
    differentiate_twice(ctx, output, seed, inputs, tangents, count, &seed, 1, &result, flags);
    return result;
}

gt_tensor gt_jvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *tangents, int count, unsigned flags) {
    gt_context *ctx = gt__open(enter_with_list(__func__, output, inputs, count));
    return ok(ctx) ? gt__finish(ctx, jvp(ctx, output, inputs, tangents, count, flags)) : failed(ctx);
}

gt_status gt_hvp(gt_tensor output, const gt_tensor *inputs, const gt_tensor *vectors, int count, gt_tensor *products,
                 unsigned flags) {
    gt_context *ctx = gt__open(enter_with_list(__func__, output, inputs, count));
    if (!ok(ctx)) return fail_all(ctx, products, count);
    differentiate_twice(ctx, output, GT_NONE, inputs, vectors, count, inputs, count, products, flags);
    return gt__finish_all(ctx, products, count);
}

static gt_tensor jacobian_row(gt_context *ctx, gt_tensor output, gt_tensor input, const tensor *y, int64_t row,
                              unsigned flags) {
    if (!ok(gt__open(ctx))) return failed(ctx);
    gt_tensor grad = failed(ctx);
    const gt_tensor seed = gt__zeros(ctx, y->dtype, y->rank, y->shape);
    if (ok(ctx) && y->count) put_real(y->dtype, tensor_of(seed)->data + row * size_of(y->dtype), 1);
    gt__gradients(ctx, output, seed, &input, 1, &grad, flags | GT_RETAIN_GRAPH);
    return gt__finish(ctx, grad);
}

static gt_tensor jacobian(gt_context *ctx, gt_tensor output, gt_tensor input, unsigned flags) {
    /* Handles of our own, which no closure can end. */
    output = gt__handle(ctx, value_of(output));
    input = gt__handle(ctx, value_of(input));
    if (!ok(ctx) || !gt__check_rank(ctx, tensor_of(output)->rank + tensor_of(input)->rank) || !gt__root(ctx, output))
        return failed(ctx);
    const tensor *y = tensor_of(output), *x = tensor_of(input);
    gt_dims shape = gt__dims(y->rank, y->shape);
    for (int axis = 0; axis < x->rank; axis++)
        shape.at[shape.count++] = x->shape[axis];
    const int64_t passes = max64(y->count, 1); /* an empty output still has its arguments checked */
    gt_tensor *rows = gt__scratch(ctx, passes, sizeof *rows);
    for (int64_t row = 0; ok(ctx) && row < passes; row++)
        rows[row] = jacobian_row(ctx, output, input, y, row, flags);
    if (!ok(ctx)) return failed(ctx);
    ctx->scope->recording = flags & GT_CREATE_GRAPH;
    return gt_reshape(gt_narrow(gt_stack(rows, passes, 0), 0, 0, y->count), shape);
}

gt_tensor gt_jacobian(gt_tensor output, gt_tensor input, unsigned flags) {
    gt_context *ctx = BEGIN(output, input);
    return ok(ctx) ? gt__finish(ctx, jacobian(ctx, output, input, flags)) : failed(ctx);
}
