/* a = V diag(w) V^T. The two results have a node each, so that a gradient of w alone never divides by the differences
 * of the eigenvalues. */
#include "linalg/operands.h"

#include <assert.h>
#include <gradtape/linalg.h>
#include <inttypes.h>
#include <lapack.h>
#include <math.h>

enum { MAX_ORDER = 32766 }; /* dsyevd counts its 2 n^2 + 6 n + 1 doubles of workspace in 32 bits */

/* dsyevd's arguments. The arrays belong to the scope that was open when it was made. */
typedef struct {
    const char *job;
    lapack_int n, work_count, index_count;
    double *a, *values, *work;
    lapack_int *indices;
} eigensolver;

static eigensolver new_solver(gt_context *ctx, int64_t n, bool with_vectors) {
    enum { BLOCK_COLS = 64 }; /* beyond the least workspace, this much lets LAPACK work by blocks */
    const int64_t least = with_vectors ? 2 * n * n + 6 * n + 1 : 2 * n + 1;
    const int64_t ample = least + BLOCK_COLS * n;
    eigensolver s = {
        .job = with_vectors ? "V" : "N",
        .n = (lapack_int)n,
        .work_count = (lapack_int)(ample <= INT32_MAX ? ample : least),
        .index_count = (lapack_int)(5 * n + 3),
    };
    s.a = gt__lapack_room(ctx, n * n);
    s.values = gt__lapack_room(ctx, n);
    s.work = gt__lapack_room(ctx, s.work_count);
    s.indices = (lapack_int *)gt__lapack_room(ctx, s.index_count);
    return s;
}

/* Solves for the lower triangle of the row-major `m`. LAPACK may print or never return on what is not finite. */
static bool try_decompose(const eigensolver *s, const double *m) {
    const int64_t n = s->n;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j <= i; j++) {
            if (!isfinite(m[i * n + j])) return false;
            s->a[j * n + i] = m[i * n + j];
        }
    }
    lapack_int info = 0;
    LAPACK_dsyevd(s->job, "L", &s->n, s->a, &s->n, s->values, s->work, &s->work_count, s->indices, &s->index_count,
                  &info);
    assert(info >= 0);
    return info == 0;
}

/* Copies, or fills with NaN if there is no `from`. */
static void deliver(double *to, const double *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to[i] = from ? from[i] : NAN;
    }
}

/* Fills `values`, and with `with_vectors` turns each matrix of the working copy into V^T. */
static void decompose(gt_tensor work, gt_tensor values, bool with_vectors) {
    gt_context *ctx = gt_context_of(work);
    const batch matrices = gt__batch_of(work);
    if (matrices.count == 0) return;
    const int64_t n = matrices.rows;
    const gt_scope scope = gt_scope_begin(ctx);
    const eigensolver s = new_solver(ctx, n, with_vectors);
    double *all_matrices = gt_mutable_data(work, GT_F64);
    double *all_values = gt_mutable_data(values, GT_F64);
    for (int64_t entry = 0; !gt_error(ctx) && entry < matrices.count; entry++) {
        double *m = all_matrices + entry * n * n;
        const bool solved = try_decompose(&s, m);
        deliver(all_values + entry * n, solved ? s.values : NULL, n);
        if (with_vectors) deliver(m, solved ? s.a : NULL, n * n);
    }
    gt_scope_end(scope);
}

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
    const gt_tensor s = gt_scale(gt_sub(product, transposed(product)), 0.5);
    const gt_tensor gaps = gt_sub(gt_unsqueeze(w, -2), gt_unsqueeze(w, -1));
    /* S has zeros on its diagonal, which ones keep so. */
    const gt_tensor c = gt_div(s, gt_add(gaps, gt__identities_like(v)));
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
    const int64_t n = gt__batch_of(a).rows;
    if (n > MAX_ORDER) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: n is %" PRId64 ", but LAPACK's integers allow at most %d", __func__, n,
                MAX_ORDER);
        return both_failed(ctx, vectors);
    }
    const gt_scope scope = gt_scope_begin(ctx);
    const bool with_vectors = vectors || (gt_is_recording(ctx) && gt_requires_grad(a));
    const gt_tensor work = gt__working_copy(a);
    const gt_tensor values = gt_empty(ctx, GT_F64, gt__without_axes(a, 1));
    decompose(work, values, with_vectors);
    const gt_dtype dtype = gt_dtype_of(a);
    const gt_tensor w = gt__rounded_to(values, dtype);
    const gt_tensor v = with_vectors ? record_vectors(a, w, gt__rounded_to(transposed(work), dtype)) : GT_NONE;
    const gt_tensor recorded_w = record_values(a, w, v);
    if (vectors) *vectors = gt_error(ctx) ? failed(ctx) : gt_escape(scope, v);
    return gt_scope_return(scope, recorded_w);
}
