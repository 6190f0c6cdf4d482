/* det(a) a^-T fails for a singular matrix, and its derivative cancels for a nearly singular one. Elimination with
 * complete pivoting gives P a Q = L D U, where only the diagonal D can be ill conditioned. With E = L^-1 P and
 * F = U^-T Q^T held constant, det a = +-det(E a F^T). So the derivatives are those at a diagonal matrix, which are
 * products of its pivots, between E^T and F. */
#include "linalg/cofactors.h"

#include "linalg/operands.h"
#include "linalg/scaling.h"
#include "linalg/triangular.h"

/* Pivots further apart than this show a low rank or an uneven scale. Those of few random matrices are: 1 in 10,000. */
#define PIVOT_RATIO 0x1p-16

typedef struct {
    int64_t row, col;
} position;

/* Of the largest magnitude in the rows and columns from `start` on. */
static position find_pivot(matrix m, int64_t n, int64_t start) {
    position best = {start, start};
    double largest = 0;
    for (int64_t i = start; i < n; i++) {
        for (int64_t j = start; j < n; j++) {
            if (fabs(*at(m, i, j)) <= largest) continue;
            largest = fabs(*at(m, i, j));
            best = (position){i, j};
        }
    }
    return best;
}

/* Replaces m by L, D and U, without their ones, and identities by P and Q^T. Returns det P det Q. */
static double eliminate(matrix m, int64_t n, matrix p, matrix q_transposed) {
    if (isinf(gt__largest_in(m, n, n))) gt__fill_matrix(m, n, n, NAN);
    double sign = 1;
    for (int64_t step = 0; step < n; step++) {
        const position best = find_pivot(m, n, step);
        gt__exchange_rows(m, n, step, best.row);
        gt__exchange_rows(p, n, step, best.row);
        gt__exchange_rows(flipped(m), n, step, best.col);
        gt__exchange_rows(q_transposed, n, step, best.col);
        if ((best.row != step) != (best.col != step)) sign = -sign;
        double *pivot_row = at(m, step, 0);
        const double pivot = pivot_row[step];
        if (pivot == 0) break; /* and so is all the rest */
        for (int64_t i = step + 1; i < n; i++) {
            double *row = at(m, i, 0);
            const double factor = row[step] / pivot;
            row[step] = factor;
#pragma omp simd
            for (int64_t j = step + 1; j < n; j++) {
                row[j] -= factor * pivot_row[j];
            }
        }
        for (int64_t j = step + 1; j < n; j++) {
            pivot_row[j] /= pivot;
        }
    }
    return sign;
}

/* The factor by which a product of pivots changes when pivot `taken` stands in for the earlier pivot `left_out`. If the
 * earlier is 0, so is the later, and the product holds one of them. */
static double replacing(matrix d, int64_t left_out, int64_t taken) {
    if (left_out == taken) return 1;
    return *at(d, left_out, left_out) == 0 ? 0 : *at(d, taken, taken) / *at(d, left_out, left_out);
}

/* D's cofactors are diagonal: the products without pivot i. `common` is that without the last. */
static void diagonal_cofactors(matrix d, int64_t n, double common, matrix out) {
    for (int64_t i = 0; i < n; i++) {
        *at(out, i, i) = common * replacing(d, i, n - 1);
    }
}

/* Their derivative along h comes from the 2 x 2 minors, each times the product without its pivots i and j. `common` is
 * that without the last two. */
static void diagonal_curvature(matrix d, int64_t n, double common, matrix h, matrix out) {
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = i + 1; j < n; j++) {
            const double product = common * replacing(d, i, n - 2) * replacing(d, j, n - 1);
            *at(out, i, i) += product * *at(h, j, j);
            *at(out, j, j) += product * *at(h, i, i);
            *at(out, i, j) = -product * *at(h, j, i);
            *at(out, j, i) = -product * *at(h, i, j);
        }
    }
}

/* Working copies for the balanced matrices R a C. */
typedef struct {
    gt_tensor packed, e, f; /* [..., n, n] */
    gt_tensor signs;        /* [...] */
    gt_tensor exponents;    /* of R and C */
} reduction;

static reduction reduce(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    const int64_t n = gt_size(a, -1);
    reduction r = {.packed = gt__working_copy(a)};
    r.e = gt__working_copy(gt__identities_like(a));
    r.f = gt_clone(r.e);
    r.signs = gt_empty(ctx, GT_F64, gt__without_axes(a, 2));
    r.exponents = gt_empty(ctx, GT_I64, gt__with_matrices(a, 2, n));
    gt__balance(r.packed, r.exponents);
    double *packed = gt_mutable_data(r.packed, GT_F64);
    double *e = gt_mutable_data(r.e, GT_F64);
    double *f = gt_mutable_data(r.f, GT_F64);
    double *signs = gt_mutable_data(r.signs, GT_F64);
    const int64_t count = gt__batch_of(a).count;
    for (int64_t entry = 0; entry < count; entry++) {
        signs[entry] =
            eliminate(dense_matrix(packed, entry, n, n), n, dense_matrix(e, entry, n, n), dense_matrix(f, entry, n, n));
    }
    gt__substitute(r.packed, (triangle){.unit = true}, r.e);
    gt__substitute(transposed(r.packed), (triangle){.unit = true}, r.f);
    return r;
}

/* Fills `out`, which is zeros, with the derivative at D: along h, unless that is GT_NONE. Leaves out a power of 2 for
 * each matrix, whose exponent it adds to those of R, as the result is scaled by both. */
static void differentiate_at_diagonal(const reduction *r, gt_tensor factor, gt_tensor h, gt_tensor out) {
    const int64_t n = gt_size(out, -1);
    const int64_t order = gt_is_none(h) ? 1 : 2;
    double *packed = gt_mutable_data(r->packed, GT_F64);
    double *directions = order == 2 ? gt_mutable_data(h, GT_F64) : NULL;
    double *results = gt_mutable_data(out, GT_F64);
    int64_t *all_exponents = gt_mutable_data(r->exponents, GT_I64);
    const double *signs = gt_data(r->signs, GT_F64);
    const double *factors = doubles_of(factor);
    const int64_t count = gt__batch_of(out).count;
    for (int64_t entry = 0; entry < count; entry++) {
        const matrix d = dense_matrix(packed, entry, n, n);
        int64_t *exponents = all_exponents + entry * 2 * n;
        wide_number common = gt__wide_product(gt__inverse_scale(exponents, 2 * n), signs[entry] * factors[entry]);
        for (int64_t i = 0; i < n - order; i++) {
            common = gt__wide_product(common, *at(d, i, i));
        }
        const matrix result = dense_matrix(results, entry, n, n);
        if (directions) {
            diagonal_curvature(d, n, common.fraction, dense_matrix(directions, entry, n, n), result);
        } else {
            diagonal_cofactors(d, n, common.fraction, result);
        }
        for (int64_t i = 0; i < n; i++) {
            exponents[i] += common.exponent;
        }
    }
}

static void cofactors_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    if (gt_numel(inputs[0]) == 0) return;
    const reduction r = reduce(inputs[0]);
    const gt_tensor row_exponents = rows_of(r.exponents, 0, 1);
    const gt_tensor col_exponents = rows_of(r.exponents, 1, 1);
    gt_tensor h = GT_NONE;
    if (!gt_is_none(inputs[2])) {
        const gt_tensor direction = gt__working_copy(inputs[2]);
        gt__scale(direction, row_exponents, col_exponents);
        h = gt_matmul(r.e, gt_matmul(direction, transposed(r.f)));
    }
    const gt_tensor middle = gt_full(gt_context_of(outputs[0]), GT_F64, gt_shape(outputs[0]), 0);
    differentiate_at_diagonal(&r, inputs[1], h, middle);
    gt_copy(outputs[0], gt_matmul(transposed(r.e), gt_matmul(middle, r.f)));
    gt__scale(outputs[0], row_exponents, col_exponents);
}

gt_tensor gt__cofactor_matrix(gt_tensor a, gt_tensor factor, gt_tensor direction) {
    const gt_tensor result = gt__working_room(a);
    gt_run_raw_kernel(gt_context_of(a),
                      &(gt_raw_kernel){.run = cofactors_kernel, OUTPUTS(result), INPUTS(a, factor, direction)});
    return gt__rounded_to(result, gt_dtype_of(a));
}

/* ---- Most matrices are far from singular, and det(a) a^-T serves. That makes a step 2 to 6 times as quick. */

static bool has_even_pivots(matrix u, int64_t n) {
    const matrix pivots = {.data = u.data, .col_step = u.row_step + u.col_step};
    const double least = PIVOT_RATIO * gt__largest_in(pivots, 1, n);
    for (int64_t i = 0; i < n; i++) {
        if (fabs(*at(pivots, 0, i)) < least) return false;
    }
    return true;
}

/* The I64 list of the batch entries for which it does not serve, as `results` shows or their factors do. */
static gt_tensor doubtful_entries(lu_factors lu, gt_tensor determinant, gt_tensor factor, gt_tensor results) {
    const batch matrices = gt__batch_of(results);
    const int64_t n = matrices.rows;
    const gt_tensor list = gt_empty(gt_context_of(results), GT_I64, GT_DIMS(matrices.count));
    int64_t *entries = gt_mutable_data(list, GT_I64);
    const double *determinants = doubles_of(determinant);
    const double *factors = doubles_of(factor);
    const matrix first_u = gt__first_matrix(lu.packed);
    const matrix first_result = gt__first_matrix(results);
    if (gt_error(gt_context_of(results))) return list;
    int64_t count = 0;
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const double d = determinants[entry];
        const bool is_in_range = isnormal(d) && (factors[entry] == 0 || isnormal(d * factors[entry])) &&
                                 isfinite(gt__largest_in(matrix_at(first_result, &matrices, entry), n, n));
        if (!is_in_range || !has_even_pivots(matrix_at(first_u, &matrices, entry), n)) entries[count++] = entry;
    }
    return gt_narrow(list, 0, 0, count);
}

/* Replaces the listed matrices of `results` by their cofactors from complete pivoting. */
static void redo_entries(gt_tensor list, gt_tensor a, gt_tensor factor, gt_tensor results) {
    const int64_t n = gt_size(a, -1);
    const gt_tensor matrices = gt_index_select(gt_reshape(a, GT_DIMS(-1, n, n)), 0, list);
    const gt_tensor factors = gt_index_select(gt_reshape(factor, GT_DIMS(-1)), 0, list);
    const gt_tensor redone = gt__cofactor_matrix(in_f64(matrices), factors, GT_NONE);
    const int64_t *entries = gt_data(list, GT_I64);
    double *all = gt_mutable_data(results, GT_F64);
    const batch sources = gt__batch_of(redone);
    const matrix first = gt__first_matrix(redone);
    for (int64_t i = 0; i < sources.count; i++) {
        gt__copy_matrix(dense_matrix(all, entries[i], n, n), matrix_at(first, &sources, i), n, n);
    }
}

static void by_inverse_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    const lu_factors lu = factors_among(inputs);
    const gt_tensor determinant = inputs[3];
    const gt_tensor a = inputs[4];
    const gt_tensor factor = inputs[5];
    if (gt_numel(a) == 0) return;
    const gt_tensor diagonals = gt__diagonals_like(lu.packed, gt_mul(determinant, in_f64(factor)));
    gt_copy(outputs[0], gt__lu_solve(lu, true, diagonals));
    const gt_tensor doubtful = doubtful_entries(lu, determinant, factor, outputs[0]);
    if (gt_numel(doubtful) > 0) redo_entries(doubtful, a, factor, outputs[0]);
}

gt_tensor gt__cofactors_by_inverse(gt_tensor a, lu_factors lu, gt_tensor determinant, gt_tensor factor) {
    const gt_tensor result = gt__working_room(a);
    const gt_raw_kernel kernel = {
        .run = by_inverse_kernel,
        OUTPUTS(result),
        INPUTS(lu.packed, lu.exchanges, lu.exponents, determinant, a, factor),
    };
    gt_run_raw_kernel(gt_context_of(a), &kernel);
    return gt__rounded_to(result, gt_dtype_of(a));
}
