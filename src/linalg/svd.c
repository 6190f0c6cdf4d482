/* a = U diag(s) V^T, by LAPACK's divide and conquer. A wide matrix is the transpose of a tall one. */
#include "linalg/lapack_use.h"
#include "linalg/operands.h"
#include "linalg/spectral.h"

#include <gradtape/linalg.h>
#include <math.h>

/* LAPACK's arrays. They belong to the scope that was open when this was made. */
typedef struct {
    lapack_int m, k, work_count;
    bool with_vectors;
    matrix a, u, v_transposed;
    double *values, *work;
    lapack_int *indices;
} workspace;

/* With a work_count of -1, LAPACK only puts the count that it wants in work[0]. Returns whether it converged. */
static bool call_lapack(const workspace *w) {
    lapack_int info = 0;
    const thread_settings settings = gt__begin_one_thread();
    LAPACK_dgesdd(w->with_vectors ? "S" : "N", &w->m, &w->k, w->a.data, &w->m, w->values, w->u.data, &w->m,
                  w->v_transposed.data, &w->k, w->work, &w->work_count, w->indices, &info);
    gt__end_one_thread(settings);
    INVARIANT(info >= 0);
    return info == 0;
}

static workspace new_workspace(gt_context *ctx, int64_t m, int64_t k, bool with_vectors) {
    enum { INDICES_PER_VALUE = 8 };
    workspace w = {.m = (lapack_int)m, .k = (lapack_int)k, .work_count = -1, .with_vectors = with_vectors};
    w.a = lapack_matrix(ctx, m, k);
    w.u = lapack_matrix(ctx, m, with_vectors ? k : 0);
    w.v_transposed = lapack_matrix(ctx, k, with_vectors ? k : 0);
    w.values = gt__lapack_room(ctx, k);
    w.indices = (lapack_int *)gt__lapack_room(ctx, INDICES_PER_VALUE * k);
    w.work = gt__lapack_room(ctx, 1);
    if (gt_error(ctx)) return w;
    call_lapack(&w);
    w.work_count = (lapack_int)w.work[0];
    w.work = gt__lapack_room(ctx, w.work_count);
    return w;
}

static void decompose(const workspace *w, matrix a) {
    gt__copy_matrix(w->a, a, w->m, w->k);
    /* With a NaN or an infinity, LAPACK might print, or never return. */
    if (isfinite(gt__largest_in(a, w->m, w->k)) && call_lapack(w)) return;
    gt__fill_matrix(dense_matrix(w->values, 0, 1, w->k), 1, w->k, NAN);
    if (!w->with_vectors) return;
    gt__fill_matrix(w->u, w->m, w->k, NAN);
    gt__fill_matrix(w->v_transposed, w->k, w->k, NAN);
}

static void svd_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    if (gt_numel(inputs[0]) == 0) return;
    const int64_t m = gt_size(inputs[0], -2);
    const int64_t k = gt_size(inputs[0], -1);
    const gt_tensor a = in_f64(inputs[0]);
    const workspace w = new_workspace(gt_context_of(a), m, k, !gt_is_none(outputs[1]));
    double *values = gt_mutable_data(outputs[0], GT_F64);
    double *left = w.with_vectors ? gt_mutable_data(outputs[1], GT_F64) : NULL;
    double *right = w.with_vectors ? gt_mutable_data(outputs[2], GT_F64) : NULL;
    const batch matrices = gt__batch_of(a);
    const matrix first = gt__first_matrix(a);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        decompose(&w, matrix_at(first, &matrices, entry));
        gt__copy_matrix(dense_matrix(values, entry, 1, k), dense_matrix(w.values, 0, 1, k), 1, k);
        if (!w.with_vectors) continue;
        gt__copy_matrix(dense_matrix(left, entry, m, k), w.u, m, k);
        gt__copy_matrix(dense_matrix(right, entry, k, k), flipped(w.v_transposed), k, k);
    }
}

static spectrum svd_of_tall(gt_tensor a, bool gives_vectors) {
    gt_context *ctx = gt_context_of(a);
    const int64_t k = gt_size(a, -1);
    spectrum found = {.values = gt_squeeze(gt_empty(ctx, GT_F64, gt__with_matrices(a, 1, k)), -2)};
    if (gives_vectors || is_differentiated(a)) {
        found.left = gt__working_room(a);
        found.right = gt_empty(ctx, GT_F64, gt__with_matrices(a, k, k));
    }
    gt_run_raw_kernel(ctx,
                      &(gt_raw_kernel){.run = svd_kernel, OUTPUTS(found.values, found.left, found.right), INPUTS(a)});
    return gt__spectral_results(a, found, (spectral_op){.gives_vectors = gives_vectors});
}

gt_tensor gt_svd(gt_tensor a, gt_tensor *u, gt_tensor *vh) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_matrices(ctx, __func__, a)) {
        if (u) *u = failed(ctx);
        return both_failed(ctx, vh);
    }
    const gt_scope scope = gt_scope_begin(ctx);
    const bool is_wide = gt_size(a, -2) < gt_size(a, -1);
    const spectrum s = svd_of_tall(is_wide ? transposed(a) : a, u || vh);
    const gt_tensor rows = vh ? gt_contiguous(transposed(is_wide ? s.left : s.right)) : GT_NONE;
    if (u) *u = gt_error(ctx) ? failed(ctx) : gt_escape(scope, is_wide ? s.right : s.left);
    if (vh) *vh = gt_error(ctx) ? failed(ctx) : gt_escape(scope, rows);
    return gt_scope_return(scope, gt_error(ctx) ? failed(ctx) : s.values);
}
