/* Running a batch norm layer. It stands apart, so that a program without one does not link the norms. */
#include "core/call.h"

#include <gradtape/elementwise.h>
#include <gradtape/norm.h>
#include <gradtape/params.h>

/* One more than the count, which is checked here so that writing it back cannot fail. */
static gt_tensor next_count(gt_context *ctx, gt_tensor count) {
    const bool valid = gt__check(ctx, count) && gt__check_writable(ctx, count) &&
                       gt__check_like(ctx, tensor_of(count), GT_I64, 0, NULL, "num_batches_tracked");
    return valid ? gt_add(count, gt_scalar_like(count, 1)) : failed(ctx);
}

gt_tensor gt_apply_batch_norm(gt_tensor x, gt_layer layer, bool training) {
    const double momentum = 0.1;
    const double eps = 1e-5;
    call c;
    gt_context *ctx = ENTER(&c, x);
    const bool counts = ok(ctx) && training && !is_none(layer.num_batches_tracked) && !ctx->tape.recomputing;
    const gt_tensor count = counts ? next_count(ctx, layer.num_batches_tracked) : GT_NONE;
    const gt_tensor result =
        gt_batch_norm(x, layer.running_mean, layer.running_var, layer.weight, layer.bias, training, momentum, eps);
    if (counts) gt_copy(layer.num_batches_tracked, count);
    return gt__leave(&c, result);
}
