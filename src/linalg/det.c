/* The determinant. Its gradient is the matrix of cofactors, which is an op of its own here, as is their derivative. */
#include "linalg/cofactors.h"
#include "linalg/lu.h"
#include "linalg/operands.h"

#include <gradtape/linalg.h>

static gt_tensor cofactors(gt_tensor a, gt_tensor direction);

/* The Hessian is symmetric, so a product with it is its own backward. */
static void cofactors_backward(const gt_backward_args *args, gt_tensor *grads) {
    const bool *has_direction = args->state;
    if (*has_direction && args->needed[0]) {
        gt_fail(gt_context_of(args->grad), GT_ERROR_GRAPH,
                "gt_det: has derivatives up to the second; for more, take the exponential of gt_slogdet");
        return;
    }
    grads[*has_direction ? 1 : 0] = cofactors(args->saved[0], args->grad);
}

static gt_tensor cofactors(gt_tensor a, gt_tensor direction) {
    const bool has_direction = !gt_is_none(direction);
    const gt_closure closure = {
        .name = "gt_det",
        .backward = cofactors_backward,
        INPUTS(a, direction),
        SAVED(a),
        STATE(has_direction),
        .higher_order = true,
    };
    return gt_record(gt__cofactors(a, direction), &closure);
}

static void det_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_mul(gt_unsqueeze(gt_unsqueeze(args->grad, -1), -1), cofactors(args->saved[0], GT_NONE));
}

gt_tensor gt_det(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor d = gt__rounded_to(gt__lu_determinant(gt__lu_factor(a)), gt_dtype_of(a));
    const gt_closure closure = {.name = __func__, .backward = det_backward, INPUTS(a), SAVED(a), .higher_order = true};
    return gt_scope_return(scope, gt_record(d, &closure));
}
