/* The product of elements. Each one's gradient is the product of the others, which is exact with zeros. */
#include "ops/reduction.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

static void prod_fused(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const reduction *r = args->state;
    const tensor *x = tensor_of(args->saved[0]);
    grads[0] = new_like(ctx, x, x->dtype);
    SOLVE(ctx, gt__cofactors, cofactors_problem,
          {
              .out = tensor_of(grads[0]),
              .x = x,
              .grad = tensor_of(args->grad),
              .axes = r->axes,
              .factor = r->factor,
          });
}

/* grad times the product of the other elements, over the axes from `axis` on. It multiplies the two halves of an axis,
 * solves that smaller problem, and gives each half the other's share. Without a division every derivative is exact. */
static gt_tensor times_others(gt_context *ctx, gt_tensor grad, gt_tensor x, axis_set axes, int axis) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    while (axis < t->rank && (!has_axis(axes, axis) || t->shape[axis] == 1)) {
        axis++;
    }
    if (axis == t->rank) return grad;
    const int64_t half = t->shape[axis] / 2;
    const int64_t odd = t->shape[axis] % 2;
    const gt_tensor low = gt_narrow(x, axis, 0, half);
    const gt_tensor high = gt_narrow(x, axis, half, half);
    const gt_tensor pairs = gt_mul(low, high);
    const gt_tensor fewer = odd ? gt_cat(LIST(pairs, gt_narrow(x, axis, -1, 1)), axis) : pairs;
    const gt_tensor of_fewer = times_others(ctx, grad, fewer, axes, axis);
    const gt_tensor of_pairs = gt_narrow(of_fewer, axis, 0, half);
    const gt_tensor parts[] = {gt_mul(of_pairs, high), gt_mul(of_pairs, low), gt_narrow(of_fewer, axis, half, odd)};
    return gt_cat(parts, 2 + odd, axis);
}

/* The values are the kernel's, as the halves may leave the range where the whole does not. For the same reason the
 * higher derivatives of F32 are taken in F64. */
static void prod_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const reduction *r = args->state;
    const gt_tensor x = args->saved[0];
    const gt_tensor grad = kept(args->grad, r);
    if (tensor_of(x)->count == 0) {
        grads[0] = gt_expand(grad, r->input);
        return;
    }
    const gt_tensor wide_grad = scaled(gt_cast(grad, WIDEST_REAL), r->factor);
    const gt_tensor wide = times_others(ctx, wide_grad, gt_cast(x, WIDEST_REAL), r->axes, 0);
    const gt_tensor formula = gt_cast(wide, tensor_of(x)->dtype);
    prod_fused(args, grads);
    grads[0] = gt__record_as(ctx, grads[0], formula);
}

static const op_definition prod_op = {.name = "gt_reduce", .closure = prod_closure, .fused = prod_fused};

gt_tensor gt__multiply_out(gt_context *ctx, gt_tensor x, const reduction *r) {
    const gt_tensor result = gt__folded(ctx, x, r, FOLD_TO_PRODUCT);
    return gt__record(ctx, result, &(op_record){.op = &prod_op, INPUTS(x), SAVED(x), STATE(*r)});
}
