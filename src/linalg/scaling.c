#include "linalg/scaling.h"

#include <string.h>

/* Right-hand sides are scaled down no further than sums need, as that costs their smallest elements digits. */
#define SIDES_RANGE ((exponent_range){.lowest = -500, .highest = 1000})

/* Whether each element of a working copy is 0, or in the range. One quick pass spares most batches all other work. */
static bool is_all_within(gt_tensor x, exponent_range range) {
    const double *elements = gt_data(x, GT_F64);
    const int64_t count = elements ? gt_numel(x) : 0;
    const double low = ldexp(1, range.lowest);
    const double high = ldexp(1, range.highest);
    double outside = 0;
#pragma omp simd reduction(+ : outside)
    for (int64_t i = 0; i < count; i++) {
        const double magnitude = fabs(elements[i]);
        outside += ((magnitude < low) | (magnitude > high)) ? magnitude : 0;
    }
    return outside == 0;
}

static bool are_zeros(const int64_t *list, int64_t count) {
    int64_t bits = 0;
    for (int64_t i = 0; list && i < count; i++) {
        bits |= list[i];
    }
    return bits == 0;
}

exponent_lists gt__exponent_lists(gt_tensor exponents, gt_tensor matrices) {
    if (gt_is_none(exponents)) return (exponent_lists){.first = NULL};
    const gt_tensor expanded = gt_expand(exponents, gt__with_matrices(matrices, 1, gt_size(exponents, -1)));
    return (exponent_lists){.lists = gt__batch_of(expanded), .first = gt_strided_data(expanded, GT_I64)};
}

static int64_t column_exponent(matrix m, int64_t rows, int64_t col, const int64_t *row_list, exponent_range range) {
    int64_t top = INT64_MIN;
    double largest_unscaled = 0; /* saves most calls of ilogb */
    for (int64_t i = 0; i < rows; i++) {
        const double magnitude = fabs(*at(m, i, col));
        const int64_t shift = exponent_at(row_list, i);
        if (magnitude <= (shift ? 0 : largest_unscaled) || !isfinite(magnitude)) continue;
        if (!shift) largest_unscaled = magnitude;
        const int64_t exponent = ilogb(magnitude) + shift;
        if (exponent > top) top = exponent;
    }
    if (top == INT64_MIN) return 0;
    if (top < range.lowest) return range.lowest - top;
    return top > range.highest ? range.highest - top : 0;
}

gt_tensor gt__column_exponents(gt_tensor x, gt_tensor row_exponents, exponent_range range) {
    const gt_tensor exponents = gt_full(gt_context_of(x), GT_I64, gt__with_matrices(x, 1, gt_size(x, -1)), 0);
    int64_t *found = gt_mutable_data(exponents, GT_I64);
    const exponent_lists of_rows = gt__exponent_lists(row_exponents, x);
    const batch matrices = gt__batch_of(x);
    const matrix first = gt__first_matrix(x);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        for (int64_t j = 0; j < matrices.cols; j++) {
            found[entry * matrices.cols + j] = column_exponent(m, matrices.rows, j, list_at(&of_rows, entry), range);
        }
    }
    return exponents;
}

void gt__scale(gt_tensor x, gt_tensor row_exponents, gt_tensor col_exponents) {
    if (gt_is_none(row_exponents) && gt_is_none(col_exponents)) return;
    const exponent_lists of_rows = gt__exponent_lists(row_exponents, x);
    const exponent_lists of_cols = gt__exponent_lists(col_exponents, x);
    const batch matrices = gt__batch_of(x);
    const matrix first = gt__first_matrix(x);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        const int64_t *row_list = list_at(&of_rows, entry);
        const int64_t *col_list = list_at(&of_cols, entry);
        if (are_zeros(row_list, matrices.rows) && are_zeros(col_list, matrices.cols)) continue;
        for (int64_t i = 0; i < matrices.rows; i++) {
            for (int64_t j = 0; j < matrices.cols; j++) {
                *at(m, i, j) = times_power_of_two(*at(m, i, j), exponent_at(row_list, i) + exponent_at(col_list, j));
            }
        }
    }
}

bool gt__has_tiny_diagonal(gt_tensor a) {
    const double low = ldexp(1, NOT_TINY.lowest);
    const batch matrices = gt__batch_of(a);
    const matrix first = gt__first_matrix(a);
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        const matrix m = matrix_at(first, &matrices, entry);
        for (int64_t i = 0; i < matrices.rows; i++) {
            if (fabs(*at(m, i, i)) < low) return true;
        }
    }
    return false;
}

void gt__balance(gt_tensor a, gt_tensor exponents) {
    if (is_all_within(a, MODERATE)) {
        int64_t *zeros = gt_mutable_data(exponents, GT_I64);
        if (zeros) memset(zeros, 0, (size_t)gt_numel(exponents) * sizeof *zeros);
        return;
    }
    const gt_tensor of_rows = gt__column_exponents(transposed(a), GT_NONE, MODERATE);
    const gt_tensor of_cols = gt__column_exponents(a, of_rows, MODERATE);
    gt__scale(a, of_rows, of_cols);
    gt_copy(exponents, gt_cat((gt_tensor[]){of_rows, of_cols}, 2, -2));
}

balancing gt__balancing_of(gt_tensor exponents) {
    if (are_zeros(gt_data(exponents, GT_I64), gt_numel(exponents))) return (balancing){GT_NONE, GT_NONE};
    return (balancing){.rows = rows_of(exponents, 0, 1), .cols = rows_of(exponents, 1, 1)};
}

gt_tensor gt__scale_sides(gt_tensor x, gt_tensor row_exponents) {
    if (gt_is_none(row_exponents) && is_all_within(x, SIDES_RANGE)) return GT_NONE;
    const gt_tensor col_exponents = gt__column_exponents(x, row_exponents, SIDES_RANGE);
    gt__scale(x, row_exponents, col_exponents);
    return opposite(col_exponents);
}

wide_number gt__wide_product(wide_number x, double factor) {
    if (!isfinite(x.fraction) || !isfinite(factor)) return (wide_number){.fraction = x.fraction * factor};
    int of_factor, of_product;
    const double fraction = frexp(x.fraction * frexp(factor, &of_factor), &of_product);
    return (wide_number){.fraction = fraction, .exponent = x.exponent + of_factor + of_product};
}

wide_number gt__inverse_scale(const int64_t *exponents, int64_t count) {
    wide_number x = {.fraction = 1};
    for (int64_t i = 0; i < count; i++) {
        x.exponent -= exponents[i];
    }
    return x;
}
