#include "linalg/lu.h"

#include "linalg/batch.h"
#include "linalg/triangular.h"

#include <assert.h>
#include <lapack.h>
#include <math.h>

enum { PANEL_COLS = 16 }; /* columns up to this many go to LAPACK */

static void exchange_rows(matrix m, int64_t cols, int64_t i, int64_t j) {
    if (i == j) return;
    double *one = at(m, i, 0);
    double *other = at(m, j, 0);
#pragma omp simd
    for (int64_t col = 0; col < cols; col++) {
        const double kept = one[col];
        one[col] = other[col];
        other[col] = kept;
    }
}

/* Factors `width` columns of m [n, n] from its diagonal at `start` down, by way of `room`. Exchanges whole rows. */
static void factor_panel(matrix m, int64_t n, int64_t start, int64_t width, int64_t *exchanges, double *room) {
    const int64_t height = n - start;
    const matrix panel = {.data = room, .row_step = 1, .col_step = height};
    bool has_nan = false;
    for (int64_t i = 0; i < height; i++) {
        for (int64_t j = 0; j < width; j++) {
            *at(panel, i, j) = *at(m, start + i, start + j);
            has_nan |= isnan(*at(panel, i, j)) != 0;
        }
    }
    /* A tensor has at most 2^56 elements, so n fits. LAPACKs differ on whether a NaN can be a pivot, so none sees one.
     */
    const lapack_int rows = (lapack_int)height;
    const lapack_int cols = (lapack_int)width;
    lapack_int pivots[PANEL_COLS];
    lapack_int info = 0;
    if (!has_nan) LAPACK_dgetf2(&rows, &cols, room, &rows, pivots, &info);
    assert(info >= 0);
    for (int64_t j = 0; j < width; j++) {
        exchanges[start + j] = start + (has_nan ? j : pivots[j] - 1);
        exchange_rows(m, n, start + j, exchanges[start + j]);
    }
    for (int64_t i = 0; i < height; i++) {
        for (int64_t j = 0; j < width; j++) {
            *at(m, start + i, start + j) = has_nan ? NAN : *at(panel, i, j);
        }
    }
}

static void factor_panels(lu_factors lu, int64_t start, int64_t width) {
    const int64_t n = gt_size(lu.packed, -2);
    double *room = gt__lapack_room(gt_context_of(lu.packed), (n - start) * width);
    int64_t *exchanges = gt_mutable_data(lu.exchanges, GT_I64);
    const batch matrices = gt__batch_of(lu.packed);
    const matrix first = gt__first_matrix(lu.packed);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        factor_panel(matrix_at(first, &matrices, entry), n, start, width, exchanges + entry * n, room);
    }
}

/* Factors `width` columns from `start`, which the columns before them have been eliminated from. */
static void factor_columns(lu_factors lu, int64_t start, int64_t width) {
    const batch matrices = gt__batch_of(lu.packed);
    if (matrices.count == 0) return;
    const gt_scope scope = gt_scope_begin(gt_context_of(lu.packed));
    if (width <= PANEL_COLS) {
        factor_panels(lu, start, width);
    } else {
        const int64_t cut = gt__halfway(width);
        const gt_tensor below = rows_of(lu.packed, start, matrices.rows - start);
        const quarters q = gt__quarters_of(cols_of(below, start, width), cut);
        factor_columns(lu, start, cut);
        gt__substitute(q.top_left, (triangle){.unit = true}, q.top_right);
        gt__subtract_product(q.bottom_right, q.bottom_left, q.top_right);
        factor_columns(lu, start + cut, width - cut);
    }
    gt_scope_end(scope);
}

static void factor_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    const lu_factors lu = {.packed = outputs[0], .exchanges = outputs[1]};
    gt__copy_into(lu.packed, inputs[0]);
    factor_columns(lu, 0, gt_size(lu.packed, -2));
}

lu_factors gt__lu_factor(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    lu_factors lu = {.packed = gt__working_room(a)};
    lu.exchanges = gt_empty(ctx, GT_I64, gt__with_matrices(a, 1, gt_size(a, -2)));
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = factor_kernel, OUTPUTS(lu.packed, lu.exchanges), INPUTS(a)});
    return lu;
}

/* x = P x, or with `undo` P^T x. */
static void apply_exchanges(gt_tensor exchanges, bool undo, gt_tensor x) {
    const batch unknowns = gt__batch_of(x);
    if (unknowns.count == 0) return;
    const int64_t n = unknowns.rows;
    const gt_tensor expanded = gt_expand(exchanges, gt__with_matrices(x, 1, n));
    const batch lists = gt__batch_of(expanded);
    const int64_t *first_list = gt_strided_data(expanded, GT_I64);
    const matrix first = gt__first_matrix(x);
    for (int64_t entry = 0; entry < lists.count; entry++) {
        const int64_t *partners = first_list + gt__entry_offset(&lists, entry);
        const matrix m = matrix_at(first, &unknowns, entry);
        for (int64_t step = 0; step < n; step++) {
            const int64_t i = undo ? n - 1 - step : step;
            exchange_rows(m, unknowns.cols, i, partners[i]);
        }
    }
}

static void solve_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const lu_factors lu = {.packed = inputs[0], .exchanges = inputs[1]};
    const gt_tensor x = outputs[0];
    const bool *transpose = state;
    gt__copy_into(x, inputs[2]);
    if (*transpose) {
        /* a^T = U^T L^T P */
        gt__substitute(transposed(lu.packed), (triangle){.upper = false}, x);
        gt__substitute(transposed(lu.packed), (triangle){.upper = true, .unit = true}, x);
        apply_exchanges(lu.exchanges, true, x);
    } else {
        apply_exchanges(lu.exchanges, false, x);
        gt__substitute(lu.packed, (triangle){.unit = true}, x);
        gt__substitute(lu.packed, (triangle){.upper = true}, x);
    }
}

gt_tensor gt__lu_solve(lu_factors lu, bool transpose, gt_tensor columns) {
    gt_context *ctx = gt_context_of(lu.packed);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = gt__working_room(columns);
    gt_run_raw_kernel(
        ctx,
        &(gt_raw_kernel){.run = solve_kernel, OUTPUTS(x), INPUTS(lu.packed, lu.exchanges, columns), STATE(transpose)});
    return gt_scope_return(scope, gt__rounded_to(x, gt_dtype_of(columns)));
}

/* The product of U's diagonal, negated for each exchange. */
static void determinant_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)state;
    const lu_factors lu = {.packed = inputs[0], .exchanges = inputs[1]};
    double *signs = gt_mutable_data(outputs[0], GT_F64);
    double *logs = gt_mutable_data(outputs[1], GT_F64);
    const int64_t *exchanges = gt_data(lu.exchanges, GT_I64);
    const batch matrices = gt__batch_of(lu.packed);
    const matrix first = gt__first_matrix(lu.packed);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        int sign = 1;
        for (int64_t i = 0; i < matrices.rows; i++) {
            const double pivot = *at(m, i, i);
            sign *= (pivot > 0) - (pivot < 0);
            if (exchanges[entry * matrices.rows + i] != i) sign = -sign;
            logs[entry] += log(fabs(pivot));
        }
        signs[entry] = sign;
    }
}

determinant gt__lu_determinant(lu_factors lu) {
    gt_context *ctx = gt_context_of(lu.packed);
    const gt_dims shape = gt__without_axes(lu.packed, 2);
    const determinant d = {.sign = gt_full(ctx, GT_F64, shape, 1), .log_abs = gt_full(ctx, GT_F64, shape, 0)};
    gt_run_raw_kernel(
        ctx, &(gt_raw_kernel){.run = determinant_kernel, OUTPUTS(d.sign, d.log_abs), INPUTS(lu.packed, lu.exchanges)});
    return d;
}
