/* a = Q R, by LAPACK's reflections. For a tall [m, k], one node records Q above R, as [m + k, k]. */
#include "linalg/lapack_use.h"
#include "linalg/operands.h"
#include "linalg/scaling.h"
#include "linalg/triangular.h"

#include <gradtape/linalg.h>
#include <inttypes.h>

enum {
    BLOCK = 64,           /* reflections that LAPACK may apply at once */
    PIVOT_ROUNDINGS = 64, /* a pivot within this many roundings of its column leaves the gradient about 1% off */
};

/* LAPACK's arrays. They belong to the scope that was open when this was made. */
typedef struct {
    lapack_int m, k, work_count;
    matrix a;
    double *tau, *work;
} workspace;

/* Replaces the matrix in q by Q, and fills r. */
static void factor(const workspace *w, matrix q, matrix r) {
    if (isinf(gt__largest_in(q, w->m, w->k))) {
        gt__fill_matrix(q, w->m, w->k, NAN);
        gt__fill_matrix(r, w->k, w->k, NAN);
        return;
    }
    gt__copy_matrix(w->a, q, w->m, w->k);
    lapack_int info = 0;
    const thread_settings settings = gt__begin_one_thread();
    LAPACK_dgeqrf(&w->m, &w->k, w->a.data, &w->m, w->tau, w->work, &w->work_count, &info);
    INVARIANT(info == 0);
    for (int64_t i = 0; i < w->k; i++) {
        for (int64_t j = 0; j < w->k; j++) {
            *at(r, i, j) = j >= i ? *at(w->a, i, j) : 0;
        }
    }
    LAPACK_dorgqr(&w->m, &w->k, &w->k, w->a.data, &w->m, w->tau, w->work, &w->work_count, &info);
    INVARIANT(info == 0);
    gt__end_one_thread(settings);
    gt__copy_matrix(q, w->a, w->m, w->k);
}

/* For a diagonal C, the factors of a C are Q and R C. */
static void qr_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    if (gt_numel(inputs[0]) == 0) return;
    gt_context *ctx = gt_context_of(inputs[0]);
    const int64_t m = gt_size(inputs[0], -2);
    const int64_t k = gt_size(inputs[0], -1);
    const gt_tensor q = rows_of(outputs[0], 0, m);
    const gt_tensor r = rows_of(outputs[0], m, k);
    gt_copy(q, in_f64(inputs[0]));
    const gt_tensor exponents = gt__column_exponents(q, GT_NONE, MODERATE);
    gt__scale(q, GT_NONE, exponents);
    workspace w = {.m = (lapack_int)m, .k = (lapack_int)k, .work_count = (lapack_int)(BLOCK * k)};
    w.a = lapack_matrix(ctx, m, k);
    w.tau = gt__lapack_room(ctx, k);
    w.work = gt__lapack_room(ctx, w.work_count);
    const batch matrices = gt__batch_of(q); /* whose strides are r's too */
    const matrix first_q = gt__first_matrix(q);
    const matrix first_r = gt__first_matrix(r);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        factor(&w, matrix_at(first_q, &matrices, entry), matrix_at(first_r, &matrices, entry));
    }
    gt__scale(r, GT_NONE, opposite(exponents));
}

/* Backward divides by R's diagonal. Where that is only rounding, the result would be finite and wrong. */
static void rank_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)outputs;
    (void)state;
    const double rounding = PIVOT_ROUNDINGS * epsilon_of(gt_dtype_of(inputs[0]));
    const gt_tensor r = in_f64(inputs[0]);
    const batch matrices = gt__batch_of(r);
    const matrix first = gt__first_matrix(r);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        for (int64_t j = 0; j < matrices.cols; j++) {
            const double largest = gt__largest_in(from(m, 0, j), j + 1, 1);
            if (isinf(largest) || fabs(*at(m, j, j)) > rounding * largest) continue;
            gt_fail(gt_context_of(r), GT_ERROR_ARGUMENT,
                    "gt_qr: there is no gradient, as column %" PRId64 " of %s is a combination of those before it", j,
                    gt__entry_name(&matrices, entry).text);
            return;
        }
    }
}

/* grad a = (grad Q + Q S) R^-T, where S is symmetric and has the lower triangle of R (grad R)^T - (grad Q)^T Q. */
static void qr_backward(const gt_backward_args *args, gt_tensor *grads) {
    const int64_t k = gt_size(args->grad, -1);
    const int64_t m = gt_size(args->grad, -2) - k;
    const gt_tensor q = rows_of(args->saved[0], 0, m);
    const gt_tensor r = rows_of(args->saved[0], m, k);
    const gt_tensor grad_q = rows_of(args->grad, 0, m);
    const gt_tensor grad_r = gt_triu(rows_of(args->grad, m, k), 0);
    gt_run_raw_kernel(gt_context_of(r), &(gt_raw_kernel){.run = rank_kernel, INPUTS(r)});
    const gt_tensor whole = gt_sub(gt_matmul(r, transposed(grad_r)), gt_matmul(transposed(grad_q), q));
    const gt_tensor s = gt_add(gt_tril(whole, 0), transposed(gt_tril(whole, -1)));
    const gt_tensor rows = gt_add(grad_q, gt_matmul(q, s));
    grads[0] = transposed(gt__solve_triangle(r, (triangle){.upper = true}, transposed(rows)));
}

static gt_tensor q_above_r(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    const int64_t k = gt_size(a, -1);
    const gt_tensor work = gt_empty(ctx, GT_F64, gt__with_matrices(a, gt_size(a, -2) + k, k));
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = qr_kernel, OUTPUTS(work), INPUTS(a)});
    const gt_tensor both = gt__rounded_to(work, gt_dtype_of(a));
    const gt_closure closure = {.name = "gt_qr", .backward = qr_backward, INPUTS(a), SAVED(both), .higher_order = true};
    return gt_record(both, &closure);
}

gt_tensor gt_qr(gt_tensor a, gt_tensor *q) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_matrices(ctx, __func__, a)) return both_failed(ctx, q);
    const gt_scope scope = gt_scope_begin(ctx);
    const int64_t m = gt_size(a, -2);
    const int64_t n = gt_size(a, -1);
    const int64_t k = m < n ? m : n;
    const gt_tensor both = q_above_r(cols_of(a, 0, k));
    const gt_tensor basis = gt_contiguous(rows_of(both, 0, m));
    gt_tensor r = rows_of(both, m, k);
    /* The rest of a wide matrix is only written in that basis. */
    if (n > k) r = gt_cat((gt_tensor[]){r, gt_matmul(transposed(basis), cols_of(a, k, n - k))}, 2, -1);
    r = gt_contiguous(r);
    if (q) *q = gt_error(ctx) ? failed(ctx) : gt_escape(scope, basis);
    return gt_scope_return(scope, r);
}
