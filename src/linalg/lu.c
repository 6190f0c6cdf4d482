#include "linalg/lu.h"

#include "linalg/scaling.h"
#include "linalg/triangular.h"

#include <math.h>

enum { PANEL_COLS = 16 }; /* columns up to this many are not halved */

/* One step on a column-major panel. It divides by the pivot, whose reciprocal may overflow. Returns the pivot's row. */
static int64_t eliminate_column(matrix panel, int64_t height, int64_t width, int64_t j) {
    double *column = at(panel, 0, j);
    int64_t best = j;
    double largest = fabs(column[j]);
    for (int64_t i = j + 1; i < height; i++) {
        if (fabs(column[i]) <= largest) continue;
        best = i;
        largest = fabs(column[i]);
    }
    if (largest == 0) return j;
    gt__exchange_rows(panel, width, j, best);
    const double pivot = column[j];
#pragma omp simd
    for (int64_t i = j + 1; i < height; i++) {
        column[i] /= pivot;
    }
    for (int64_t later = j + 1; later < width; later++) {
        double *other = at(panel, 0, later);
        const double factor = other[j];
#pragma omp simd
        for (int64_t i = j + 1; i < height; i++) {
            other[i] -= factor * column[i];
        }
    }
    return best;
}

/* Factors `width` columns of m [n, n] from its diagonal at `start` down, by way of `room`. Exchanges whole rows. */
static void factor_panel(matrix m, int64_t n, int64_t start, int64_t width, int64_t *exchanges, double *room) {
    const int64_t height = n - start;
    const matrix block = from(m, start, start);
    const matrix panel = {.data = room, .row_step = 1, .col_step = height};
    gt__copy_matrix(panel, block, height, width);
    bool has_nan = false;
    for (int64_t i = 0; i < height * width; i++) {
        has_nan |= isnan(room[i]) != 0;
    }
    /* So that a matrix with a NaN has NaN for pivots, and is not called singular. */
    if (has_nan) gt__fill_matrix(panel, height, width, NAN);
    for (int64_t j = 0; j < width; j++) {
        exchanges[start + j] = start + eliminate_column(panel, height, width, j);
        gt__exchange_rows(m, n, start + j, exchanges[start + j]);
    }
    gt__copy_matrix(block, panel, height, width);
}

static void factor_panels(lu_factors lu, int64_t start, int64_t width) {
    const int64_t n = gt_size(lu.packed, -2);
    double *room = gt_mutable_data(gt_empty(gt_context_of(lu.packed), GT_F64, GT_DIMS(width, n - start)), GT_F64);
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
    const lu_factors lu = factors_among(outputs);
    gt__copy_into(lu.packed, inputs[0]);
    gt__balance(lu.packed, lu.exponents);
    factor_columns(lu, 0, gt_size(lu.packed, -2));
}

lu_factors gt__lu_factor(gt_tensor a) {
    gt_context *ctx = gt_context_of(a);
    const int64_t n = gt_size(a, -2);
    lu_factors lu = {.packed = gt__working_room(a)};
    lu.exchanges = gt_empty(ctx, GT_I64, gt__with_matrices(a, 1, n));
    lu.exponents = gt_empty(ctx, GT_I64, gt__with_matrices(a, 2, n));
    gt_run_raw_kernel(
        ctx, &(gt_raw_kernel){.run = factor_kernel, OUTPUTS(lu.packed, lu.exchanges, lu.exponents), INPUTS(a)});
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
            gt__exchange_rows(m, unknowns.cols, i, partners[i]);
        }
    }
}

static void solve_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const lu_factors lu = factors_among(inputs);
    const gt_tensor x = outputs[0];
    const bool *transpose = state;
    const balancing scales = gt__balancing_of(lu.exponents);
    gt__copy_into(x, inputs[3]);
    const gt_tensor undoing = gt__scale_sides(x, *transpose ? scales.cols : scales.rows);
    if (*transpose) {
        /* a^-T = R P^T L^-T U^-T C */
        gt__substitute(transposed(lu.packed), (triangle){.upper = false}, x);
        gt__substitute(transposed(lu.packed), (triangle){.upper = true, .unit = true}, x);
        apply_exchanges(lu.exchanges, true, x);
    } else {
        /* a^-1 = C U^-1 L^-1 P R */
        apply_exchanges(lu.exchanges, false, x);
        gt__substitute(lu.packed, (triangle){.unit = true}, x);
        gt__substitute(lu.packed, (triangle){.upper = true}, x);
    }
    gt__scale(x, *transpose ? scales.rows : scales.cols, undoing);
}

gt_tensor gt__lu_solve(lu_factors lu, bool transpose, gt_tensor columns) {
    gt_context *ctx = gt_context_of(lu.packed);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = gt__working_room(columns);
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = solve_kernel,
                                            OUTPUTS(x),
                                            INPUTS(lu.packed, lu.exchanges, lu.exponents, columns),
                                            STATE(transpose)});
    return gt_scope_return(scope, gt__rounded_to(x, gt_dtype_of(columns)));
}

/* Each determinant is the product of U's diagonal, negated for each exchange, over those of R and C. The outputs are
 * its value, or else its sign and its logarithm. */
static void determinant_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const bool *as_logarithm = state;
    const lu_factors lu = factors_among(inputs);
    double *results = gt_mutable_data(outputs[0], GT_F64);
    double *logs = *as_logarithm ? gt_mutable_data(outputs[1], GT_F64) : NULL;
    const int64_t *exchanges = gt_data(lu.exchanges, GT_I64);
    const int64_t *exponents = gt_data(lu.exponents, GT_I64);
    const batch matrices = gt__batch_of(lu.packed);
    const int64_t n = matrices.rows;
    const matrix first = gt__first_matrix(lu.packed);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        wide_number product = gt__inverse_scale(exponents + entry * 2 * n, 2 * n);
        if (logs) logs[entry] = (double)product.exponent * log(2);
        for (int64_t i = 0; i < n; i++) {
            const double pivot = *at(m, i, i);
            product = gt__wide_product(product, exchanges[entry * n + i] == i ? pivot : -pivot);
            if (logs) logs[entry] += log(fabs(pivot));
        }
        const int sign = (product.fraction > 0) - (product.fraction < 0);
        results[entry] = logs || product.fraction == 0 ? sign : times_power_of_two(product.fraction, product.exponent);
    }
}

static void find_determinants(lu_factors lu, gt_tensor results, gt_tensor logs) {
    const bool as_logarithm = !gt_is_none(logs);
    gt_run_raw_kernel(gt_context_of(lu.packed), &(gt_raw_kernel){.run = determinant_kernel,
                                                                 OUTPUTS(results, logs),
                                                                 INPUTS(lu.packed, lu.exchanges, lu.exponents),
                                                                 STATE(as_logarithm)});
}

gt_tensor gt__lu_determinant(lu_factors lu) {
    const gt_tensor d = gt_full(gt_context_of(lu.packed), GT_F64, gt__without_axes(lu.packed, 2), 1);
    find_determinants(lu, d, GT_NONE);
    return d;
}

log_determinant gt__lu_log_determinant(lu_factors lu) {
    gt_context *ctx = gt_context_of(lu.packed);
    const gt_dims shape = gt__without_axes(lu.packed, 2);
    const log_determinant d = {.sign = gt_full(ctx, GT_F64, shape, 1), .log_abs = gt_full(ctx, GT_F64, shape, 0)};
    find_determinants(lu, d.sign, d.log_abs);
    return d;
}
