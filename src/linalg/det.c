/* The determinant. Its gradient is the matrix of cofactors, which is an op of its own here, as is their derivative. */
#include "linalg/cofactors.h"
#include "linalg/operands.h"

#include <gradtape/linalg.h>

enum { MATRIX, FACTOR, DIRECTION }; /* the inputs of `cofactors`, which it also saves */

static gt_tensor cofactors(gt_tensor a, gt_tensor factor, gt_tensor direction);

/* The Hessian is symmetric, so a product with it is its own backward. */
static void cofactors_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor *saved = args->saved;
    const bool has_direction = !gt_is_none(saved[DIRECTION]);
    if (has_direction && args->needed[MATRIX]) {
        gt_fail(gt_context_of(args->grad), GT_ERROR_GRAPH,
                "gt_det: has derivatives up to the second; for more, take the exponential of gt_slogdet");
        return;
    }
    const int varied = has_direction ? DIRECTION : MATRIX;
    if (args->needed[varied]) grads[varied] = cofactors(saved[MATRIX], saved[FACTOR], args->grad);
    if (!args->needed[FACTOR]) return;
    const gt_tensor ones = gt_expand(gt_scalar_like(args->grad, 1), gt_shape(saved[FACTOR]));
    const gt_tensor unscaled = cofactors(saved[MATRIX], ones, saved[DIRECTION]);
    grads[FACTOR] = gt_sum(gt_mul(args->grad, unscaled), GT_DIMS(-2, -1), false);
}

static gt_tensor record_cofactors(gt_tensor result, gt_tensor a, gt_tensor factor, gt_tensor direction) {
    const gt_closure closure = {
        .name = "gt_det",
        .backward = cofactors_backward,
        INPUTS(a, factor, direction),
        SAVED(a, factor, direction),
        .higher_order = true,
    };
    return gt_record(result, &closure);
}

static gt_tensor cofactors(gt_tensor a, gt_tensor factor, gt_tensor direction) {
    return record_cofactors(gt__cofactor_matrix(a, factor, direction), a, factor, direction);
}

enum { SAVED_A, SAVED_DETERMINANT, SAVED_FACTORS };

static void det_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[SAVED_A];
    const lu_factors lu = factors_among(&args->saved[SAVED_FACTORS]);
    const gt_tensor result = gt__cofactors_by_inverse(a, lu, args->saved[SAVED_DETERMINANT], args->grad);
    grads[0] = record_cofactors(result, a, args->grad, GT_NONE);
}

gt_tensor gt_det(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    const lu_factors lu = gt__lu_factor(a);
    const gt_tensor d = gt__lu_determinant(lu);
    const gt_closure closure = {
        .name = __func__,
        .backward = det_backward,
        INPUTS(a),
        SAVED(a, d, lu.packed, lu.exchanges, lu.exponents),
        .higher_order = true,
    };
    return gt_scope_return(scope, gt_record(gt__rounded_to(d, gt_dtype_of(a)), &closure));
}
