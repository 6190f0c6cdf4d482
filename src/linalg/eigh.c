/* a = V diag(w) V^T. LAPACK reduces a to a tridiagonal T = Q^T a Q, and finds T's eigenvalues and its eigenvectors Z.
 * Then V = Q Z. That product is the larger part of the work, and is left to gt_matmul. */
#include "linalg/lapack_use.h"
#include "linalg/operands.h"
#include "linalg/spectral.h"
#include "linalg/triangular.h"

#include <gradtape/linalg.h>
#include <inttypes.h>
#include <math.h>

enum {
    BLOCK = 64,        /* reflections that are applied at once */
    MAX_ORDER = 46338, /* dstedc counts its n^2 + 4 n + 1 doubles of workspace in 32 bits */
};

/* LAPACK's arrays, which are column-major. They belong to the scope that was open when this was made. */
typedef struct {
    lapack_int n, work_count, index_count;
    double *a, *diagonal, *off_diagonal, *tau, *work;
    double *z; /* NULL if only eigenvalues are wanted */
    lapack_int *indices;
} workspace;

static workspace new_workspace(gt_context *ctx, int64_t n, bool with_vectors) {
    INVARIANT(n <= MAX_ORDER);
    const int64_t to_reduce = BLOCK * n;
    const int64_t to_solve = with_vectors ? n * n + 4 * n + 1 : 0;
    workspace w = {
        .n = (lapack_int)n,
        .work_count = (lapack_int)(to_reduce > to_solve ? to_reduce : to_solve),
        .index_count = (lapack_int)(5 * n + 3),
    };
    w.a = gt__lapack_room(ctx, n * n);
    w.diagonal = gt__lapack_room(ctx, n);
    w.off_diagonal = gt__lapack_room(ctx, n);
    w.tau = gt__lapack_room(ctx, n);
    w.work = gt__lapack_room(ctx, w.work_count);
    w.z = with_vectors ? gt__lapack_room(ctx, n * n) : NULL;
    w.indices = (lapack_int *)gt__lapack_room(ctx, w.index_count);
    return w;
}

/* Of the lower triangle of a row-major [n, n]; infinite if it holds a NaN. */
static double largest_magnitude(const double *m, int64_t n) {
    double largest = 0;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j <= i; j++) {
            const double magnitude = isnan(m[i * n + j]) ? INFINITY : fabs(m[i * n + j]);
            if (magnitude > largest) largest = magnitude;
        }
    }
    return largest;
}

/* Leaves the eigenvalues of the row-major m in w->diagonal, Z in w->z, and Q in w->a and w->tau. */
static bool try_solve(const workspace *w, const double *m) {
    const int64_t n = w->n;
    const double largest = largest_magnitude(m, n);
    if (isinf(largest)) return false; /* LAPACK might print, or never return */
    /* Scaling by a power of 2 is exact, and keeps LAPACK's products in range. */
    int exponent;
    (void)frexp(largest, &exponent);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j <= i; j++) {
            w->a[j * n + i] = ldexp(m[i * n + j], -exponent);
        }
    }
    lapack_int info = 0;
    const thread_settings settings = gt__begin_one_thread();
    LAPACK_dsytrd("L", &w->n, w->a, &w->n, w->diagonal, w->off_diagonal, w->tau, w->work, &w->work_count, &info);
    INVARIANT(info == 0);
    if (w->z) {
        LAPACK_dstedc("I", &w->n, w->diagonal, w->off_diagonal, w->z, &w->n, w->work, &w->work_count, w->indices,
                      &w->index_count, &info);
    } else {
        LAPACK_dsterf(&w->n, w->diagonal, w->off_diagonal, &info);
    }
    gt__end_one_thread(settings);
    INVARIANT(info >= 0);
    for (int64_t i = 0; i < n; i++) {
        w->diagonal[i] = ldexp(w->diagonal[i], exponent);
    }
    return info == 0;
}

/* Q = H[0] H[1] ... H[n - 2], where H[i] = I - u u^T. This writes each u from its element i + 1 on, before which it is
 * 0, into row i of a row-major [n, n]. LAPACK keeps u / sqrt(tau), without its leading 1. */
static void copy_reflections(const workspace *w, double *rows) {
    const int64_t n = w->n;
    for (int64_t i = 0; i + 1 < n; i++) {
        const double scale = sqrt(w->tau[i]);
        double *u = rows + i * n;
        for (int64_t j = 0; j <= i; j++) {
            u[j] = 0;
        }
        u[i + 1] = scale;
        for (int64_t j = i + 2; j < n; j++) {
            u[j] = scale * w->a[i * n + j];
        }
    }
}

/* Finds the values and, if wanted, Z and the reflections, which replace the matrices of the working copy. */
static void solve_tridiagonal(gt_tensor work, spectrum s) {
    gt_context *ctx = gt_context_of(work);
    const bool with_vectors = !gt_is_none(s.left);
    const gt_scope scope = gt_scope_begin(ctx);
    const batch matrices = gt__batch_of(work);
    const int64_t n = matrices.rows;
    const workspace w = new_workspace(ctx, n, with_vectors);
    double *all_matrices = gt_mutable_data(work, GT_F64);
    double *all_values = gt_mutable_data(s.values, GT_F64);
    double *all_vectors = with_vectors ? gt_mutable_data(s.left, GT_F64) : NULL;
    for (int64_t entry = 0; !gt_error(ctx) && entry < matrices.count; entry++) {
        double *m = all_matrices + entry * n * n;
        const bool solved = try_solve(&w, m);
        for (int64_t i = 0; i < n; i++) {
            all_values[entry * n + i] = solved ? w.diagonal[i] : NAN;
        }
        if (!with_vectors) continue;
        if (solved) copy_reflections(&w, m);
        double *z = all_vectors + entry * n * n;
        for (int64_t i = 0; i < n; i++) {
            for (int64_t j = 0; j < n; j++) {
                z[i * n + j] = solved ? w.z[j * n + i] : NAN;
            }
        }
    }
    gt_scope_end(scope);
}

/* z = H[start] ... H[start + count - 1] z. With their u as the rows of U, that product is I - U^T R^-1 U, where R is
 * the upper triangle of U U^T with ones on its diagonal. */
static void reflect(gt_tensor reflections, int64_t start, int64_t count, gt_tensor z) {
    const gt_scope scope = gt_scope_begin(gt_context_of(z));
    const int64_t length = gt_size(z, -2) - (start + 1);
    const gt_tensor u = cols_of(rows_of(reflections, start, count), start + 1, length);
    const gt_tensor changed = rows_of(z, start + 1, length);
    const gt_tensor amounts = gt_matmul(u, changed);
    gt__substitute(gt_matmul(u, transposed(u)), (triangle){.upper = true, .unit = true}, amounts);
    gt__subtract_product(changed, transposed(u), amounts);
    gt_scope_end(scope);
}

static void spectrum_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    const spectrum s = {.values = outputs[0], .left = outputs[1]};
    const batch matrices = gt__batch_of(inputs[0]);
    if (matrices.count == 0) return;
    const gt_tensor work = gt__working_copy(inputs[0]);
    solve_tridiagonal(work, s);
    for (int64_t end = matrices.rows - 1; !gt_is_none(s.left) && end > 0; end -= BLOCK) {
        const int64_t count = end < BLOCK ? end : BLOCK;
        reflect(work, end - count, count, s.left);
    }
}

gt_tensor gt_eigh(gt_tensor a, gt_tensor *vectors) {
    gt_context *ctx = gt_context_of(a);
    if (!gt__check_square(ctx, __func__, a)) return both_failed(ctx, vectors);
    const int64_t n = gt_size(a, -2);
    if (n > MAX_ORDER) {
        gt_fail(ctx, GT_ERROR_SHAPE, "%s: n is %" PRId64 ", but LAPACK's integers allow at most %d", __func__, n,
                MAX_ORDER);
        return both_failed(ctx, vectors);
    }
    const gt_scope scope = gt_scope_begin(ctx);
    spectrum found = {.values = gt_empty(ctx, GT_F64, gt__without_axes(a, 1))};
    if (vectors || is_differentiated(a)) found.left = gt__working_room(a);
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = spectrum_kernel, OUTPUTS(found.values, found.left), INPUTS(a)});
    const spectrum s = gt__spectral_results(a, found, (spectral_op){.symmetric = true, .gives_vectors = vectors});
    if (vectors) *vectors = gt_error(ctx) ? failed(ctx) : gt_escape(scope, s.left);
    return gt_scope_return(scope, gt_error(ctx) ? failed(ctx) : s.values);
}
