/* Maps of integers. The variants that are named for F64 take I64, and those for F32 take U8.
 * In a build without the first, the second take both. */
#include "kernels/elementwise/integers.h"

#include "kernels/element.h"
#include "kernels/elementwise/map_loop.h"

ALWAYS_INLINE bool takes_i64(const map_row *row) { return HAS_F64 ? KERNEL_BITS == 64 : row->dtype == GT_I64; }

typedef int64_t integer_formula(int64_t x, int64_t y);

/* With a step of 0, that input is one element. */
ALWAYS_INLINE void map_stepping(const map_row *row, gt_dtype in, gt_dtype out, int64_t x_step, int64_t y_step,
                                integer_formula *formula) {
    const int64_t first_x = get_integer(in, row->in[0]);
    const int64_t first_y = get_integer(in, row->in[1]);
#pragma omp simd
    for (int64_t j = 0; j < row->count; j++) {
        const int64_t x = x_step ? get_integer(in, row->in[0] + j * x_step) : first_x;
        const int64_t y = y_step ? get_integer(in, row->in[1] + j * y_step) : first_y;
        put_integer(out, row->out + j * size_of(out), formula(x, y));
    }
}

/* Dtypes and steps are constants where this is inlined, so that the compiler can vectorize it. */
ALWAYS_INLINE void map_typed(const map_row *shared, gt_dtype in, gt_dtype out, integer_formula *formula) {
    const map_row row = *shared; /* a copy that stores cannot alias */
    const int64_t size = size_of(in);
    if (row.adjacent[0] && row.adjacent[1]) {
        map_stepping(&row, in, out, size, size, formula);
    } else if (row.adjacent[0]) {
        map_stepping(&row, in, out, size, 0, formula);
    } else {
        map_stepping(&row, in, out, 0, row.adjacent[1] ? size : 0, formula);
    }
}

/* `i64_result` is the output's dtype for inputs of I64. */
ALWAYS_INLINE void map_pairs(const map_row *row, gt_dtype i64_result, integer_formula *formula) {
    if (takes_i64(row)) {
        map_typed(row, GT_I64, i64_result, formula);
    } else {
        map_typed(row, GT_U8, GT_U8, formula);
    }
}

/* A map of two inputs, with the parameter p as the second. */
static void map_with_parameter(const map_row *row, map_row_function *of_pairs) {
    any_element parameter = {.i64 = 0};
    put_real(takes_i64(row) ? GT_I64 : GT_U8, (char *)&parameter, row->parameters.p);
    map_row pairs = *row;
    pairs.in[1] = (const char *)&parameter;
    pairs.adjacent[1] = false;
    of_pairs(&pairs);
}

/* ---- Arithmetic */

MAP(integer_add, 1) { map_pairs(row, GT_I64, wrapping_add); }

MAP(integer_sub, 1) { map_pairs(row, GT_I64, wrapping_sub); }

MAP(integer_mul, 2) { map_pairs(row, GT_I64, wrapping_mul); }

MAP(integer_maximum, 2) { map_pairs(row, GT_I64, max64); }

MAP(integer_minimum, 2) { map_pairs(row, GT_I64, min64); }

MAP(integer_shift, 2) { map_with_parameter(row, VARIANT(integer_add)); }

MAP(integer_scale, 2) { map_with_parameter(row, VARIANT(integer_mul)); }

ALWAYS_INLINE int64_t order_of(int64_t x, int64_t y) { return (x > y) - (x < y); }
static void order_row(const map_row *row) { map_pairs(row, GT_I64, order_of); }
MAP(integer_sign, 2) { map_with_parameter(row, order_row); /* which is 0 */ }

/* ---- Masks */

ALWAYS_INLINE int64_t is_equal(int64_t x, int64_t y) { return x == y; }
MAP(integer_equal, 2) { map_pairs(row, GT_U8, is_equal); }

ALWAYS_INLINE int64_t is_unequal(int64_t x, int64_t y) { return x != y; }
MAP(integer_unequal, 2) { map_pairs(row, GT_U8, is_unequal); }

ALWAYS_INLINE int64_t is_less(int64_t x, int64_t y) { return x < y; }
MAP(integer_less, 2) { map_pairs(row, GT_U8, is_less); }

ALWAYS_INLINE int64_t is_at_most(int64_t x, int64_t y) { return x <= y; }
MAP(integer_at_most, 2) { map_pairs(row, GT_U8, is_at_most); }

/* With a mask of bits, as a branch on the condition could not be predicted. */
ALWAYS_INLINE void select_typed(const map_row *shared, gt_dtype dtype) {
    const map_row row = *shared; /* a copy that stores cannot alias */
    const int64_t size = size_of(dtype);
    for (int64_t j = 0; j < row.count; j++) {
        const int64_t x = get_integer(dtype, row.in[0] + j * size * row.adjacent[0]);
        const int64_t y = get_integer(dtype, row.in[1] + j * size * row.adjacent[1]);
        const int64_t mask = -(int64_t)(row.in[2][j * row.adjacent[2]] != 0);
        put_integer(dtype, row.out + j * size, (x & mask) | (y & ~mask));
    }
}

MAP(integer_select, 4) { select_typed(row, takes_i64(row) ? GT_I64 : GT_U8); }
