/* a = V diag(w) V^T. The two results have a node each, so that a gradient of w alone never divides by the differences
 * of the eigenvalues. */
#include "linalg/operands.h"
#include "linalg/spectrum.h"

#include <gradtape/linalg.h>
#include <inttypes.h>

/* grad a = V diag(grad) V^T. */
static void values_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor v = args->saved[0];
    grads[0] = symmetric_part(gt_matmul(gt_mul(v, gt_unsqueeze(args->grad, -2)), transposed(v)));
}

static gt_tensor record_values(gt_tensor a, gt_tensor w, gt_tensor recorded_v) {
    const gt_closure closure = {
        .name = "gt_eigh",
        .backward = values_backward,
        .inputs = &a,
        .input_count = 1,
        .saved = &recorded_v,
        .saved_count = 1,
        .higher_order = true,
    };
    return gt_record(w, &closure);
}

/* grad a = V C V^T, with C[i][j] = S[i][j] / (w[j] - w[i]) and S the antisymmetric part of V^T grad. */
static void vectors_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor v = args->saved[2];
    /* Two nodes cannot save each other, so w was saved without its history, and gets one here. */
    const gt_tensor w = record_values(args->saved[0], args->saved[1], v);
    const gt_tensor product = gt_matmul(transposed(v), args->grad);
    const gt_tensor identities = gt__identities_like(v);
    const gt_tensor difference = gt_scale(gt_sub(product, transposed(product)), 0.5);
    /* S has zeros on its diagonal, even where that is inf - inf. Ones in the divisor keep them so. */
    const gt_tensor s = gt_masked_fill(difference, gt_cast(identities, GT_U8), 0);
    const gt_tensor gaps = gt_sub(gt_unsqueeze(w, -2), gt_unsqueeze(w, -1));
    const gt_tensor c = gt_div(s, gt_add(gaps, identities));
    grads[0] = symmetric_part(gt_matmul(v, gt_matmul(c, transposed(v))));
}

static gt_tensor record_vectors(gt_tensor a, gt_tensor w, gt_tensor v) {
    const gt_closure closure = {
        .name = "gt_eigh",
        .backward = vectors_backward,
        .inputs = &a,
        .input_count = 1,
        .saved = (gt_tensor[]){a, w, v},
        .saved_count = 3,
        .higher_order = true,
    };
    return gt_record(v, &closure);
}

gt_tensor gt_eigh(gt_tensor a, gt_tensor *vectors) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return both_failed(ctx, vectors);
    const int64_t n = gt_size(a, -2);
    if (n > MAX_SPECTRUM_ORDER) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: n is %" PRId64 ", but LAPACK's integers allow at most %d", __func__, n,
                MAX_SPECTRUM_ORDER);
        return both_failed(ctx, vectors);
    }
    const gt_scope scope = gt_scope_begin(ctx);
    const bool with_vectors = vectors || (gt_is_recording(ctx) && gt_requires_grad(a));
    const spectrum s = gt__spectrum_of(a, with_vectors);
    const gt_dtype dtype = gt_dtype_of(a);
    const gt_tensor w = gt__rounded_to(s.values, dtype);
    const gt_tensor v = with_vectors ? record_vectors(a, w, gt__rounded_to(s.vectors, dtype)) : GT_NONE;
    const gt_tensor recorded_w = record_values(a, w, v);
    if (vectors) *vectors = gt_error(ctx) ? failed(ctx) : gt_escape(scope, v);
    return gt_scope_return(scope, recorded_w);
}
