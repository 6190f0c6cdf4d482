/* The ops on an LU factorization. Their closures use the forward pass's factors again. Those are constants, so each
 * closure also saves `a`, and records its solves as functions of it: that makes the higher orders right. */
#include "linalg/lu.h"
#include "linalg/operands.h"

#include <gradtape/linalg.h>
#include <string.h>

enum { SAVED_A, SAVED_PACKED, SAVED_EXCHANGES, SAVED_EXPONENTS, SAVED_SOLUTION };

static gt_tensor solve(gt_tensor a, lu_factors lu, bool transpose, gt_tensor columns);

/* For x = a^-1 b: grad b = a^-T grad, and grad a = -(grad b) x^T. For x = a^-T b, both have a^T in place of a. */
static void solve_backward(const gt_backward_args *args, gt_tensor *grads) {
    const bool transpose = *(const bool *)args->state;
    grads[1] = solve(args->saved[SAVED_A], factors_among(&args->saved[SAVED_PACKED]), !transpose, args->grad);
    if (!args->needed[0]) return;
    const gt_tensor product = gt_matmul(gt_neg(grads[1]), transposed(args->saved[SAVED_SOLUTION]));
    grads[0] = transpose ? transposed(product) : product;
}

static gt_tensor solve(gt_tensor a, lu_factors lu, bool transpose, gt_tensor columns) {
    const gt_tensor x = gt__lu_solve(lu, transpose, columns);
    const gt_closure closure = {
        .name = "gt_solve",
        .backward = solve_backward,
        .inputs = (gt_tensor[]){a, columns},
        .input_count = 2,
        SAVED(a, lu.packed, lu.exchanges, lu.exponents, gt_requires_grad(a) ? x : GT_NONE),
        .state = &transpose,
        .state_size = sizeof transpose,
        .higher_order = true,
    };
    return gt_record(x, &closure);
}

static bool holds_vectors(gt_dims a, gt_dims b) {
    return b.count == 1 || (b.count == a.count - 1 && memcmp(a.at, b.at, (size_t)b.count * sizeof *b.at) == 0);
}

gt_tensor gt_solve(gt_tensor a, gt_tensor b) {
    gt_context *ctx = context_of_either(a, b);
    if (!gt__check_system(ctx, __func__, a, b)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    const sides_layout layout = holds_vectors(gt_shape(a), gt_shape(b)) ? SIDES_VECTORS : SIDES_COLUMNS;
    const sides s = gt__arrange_sides(__func__, a, b, layout);
    const lu_factors lu = gt__lu_factor(a);
    gt__check_pivots(__func__, lu.packed);
    return gt_scope_return(scope, gt__arrange_solution(&s, solve(a, lu, false, s.columns)));
}

/* For y = a^-1: grad a = -y^T grad y^T. */
static void inverse_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor y_t = transposed(args->saved[0]);
    grads[0] = gt_neg(gt_matmul(y_t, gt_matmul(args->grad, y_t)));
}

gt_tensor gt_inverse(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return failed(ctx);
    const gt_scope scope = gt_scope_begin(ctx);
    const lu_factors lu = gt__lu_factor(a);
    gt__check_pivots(__func__, lu.packed);
    const gt_tensor y = gt__lu_solve(lu, false, gt__identities_like(a));
    const gt_closure closure = {
        .name = __func__,
        .backward = inverse_backward,
        INPUTS(a),
        SAVED(y),
        .higher_order = true,
    };
    return gt_scope_return(scope, gt_record(y, &closure));
}

/* grad a = a^-T (grad I), which may be in range where a^-T is not. */
static void slogdet_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[SAVED_A];
    grads[0] = solve(a, factors_among(&args->saved[SAVED_PACKED]), true, gt__diagonals_like(a, args->grad));
}

gt_tensor gt_slogdet(gt_tensor a, gt_tensor *sign) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return both_failed(ctx, sign);
    const gt_scope scope = gt_scope_begin(ctx);
    const lu_factors lu = gt__lu_factor(a);
    const log_determinant d = gt__lu_log_determinant(lu);
    const gt_closure closure = {
        .name = __func__,
        .backward = slogdet_backward,
        .inputs = &a,
        .input_count = 1,
        SAVED(a, lu.packed, lu.exchanges, lu.exponents),
        .higher_order = true,
    };
    const gt_tensor log_abs = gt_record(gt__rounded_to(d.log_abs, gt_dtype_of(a)), &closure);
    if (sign) *sign = gt_escape(scope, gt__rounded_to(d.sign, gt_dtype_of(a)));
    return gt_scope_return(scope, gt_error(ctx) ? failed(ctx) : log_abs);
}
