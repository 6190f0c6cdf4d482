#include "kernels/integers.h"

#include "kernels/element.h"

typedef int64_t integer_formula(int64_t x, int64_t y);

/* With a step of 0, that input is one element. */
ALWAYS_INLINE void map_stepping(const map_row *row, gt_dtype in, gt_dtype out, int64_t x_step, int64_t y_step,
                                integer_formula *formula) {
    const int64_t first_x = get_integer(in, row->in[0]);
    const int64_t first_y = get_integer(in, row->in[1]);
    if (in == GT_U8) {
#pragma omp simd
        for (int64_t j = 0; j < row->count; j++) {
            const int64_t x = x_step ? get_integer(in, row->in[0] + j) : first_x;
            const int64_t y = y_step ? get_integer(in, row->in[1] + j) : first_y;
            put_integer(out, row->out + j, formula(x, y));
        }
        return;
    }
    /* The baseline's vectors can neither compare nor multiply 64 bits. */
#pragma GCC unroll 4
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
    if (row->dtype == GT_U8) {
        map_typed(row, GT_U8, GT_U8, formula);
    } else {
        map_typed(row, GT_I64, i64_result, formula);
    }
}

/* A map of two inputs, with the parameter p as the second. */
static void map_with_parameter(const map_row *row, map_row_function *of_pairs) {
    any_element parameter;
    put_real(row->dtype, (char *)&parameter, row->parameters.p);
    map_row pairs = *row;
    pairs.in[1] = (const char *)&parameter;
    pairs.adjacent[1] = false;
    of_pairs(&pairs);
}

/* ---- Arithmetic */

static void add_row(const map_row *row) { map_pairs(row, GT_I64, wrapping_add); }
const map gt__integer_add_map = {.plain = add_row, .cost = 1};

static void sub_row(const map_row *row) { map_pairs(row, GT_I64, wrapping_sub); }
const map gt__integer_sub_map = {.plain = sub_row, .cost = 1};

static void mul_row(const map_row *row) { map_pairs(row, GT_I64, wrapping_mul); }
const map gt__integer_mul_map = {.plain = mul_row, .cost = 2};

static void maximum_row(const map_row *row) { map_pairs(row, GT_I64, max64); }
const map gt__integer_maximum_map = {.plain = maximum_row, .cost = 2};

static void minimum_row(const map_row *row) { map_pairs(row, GT_I64, min64); }
const map gt__integer_minimum_map = {.plain = minimum_row, .cost = 2};

static void shift_row(const map_row *row) { map_with_parameter(row, add_row); }
const map gt__integer_shift_map = {.plain = shift_row, .cost = 2};

static void scale_row(const map_row *row) { map_with_parameter(row, mul_row); }
const map gt__integer_scale_map = {.plain = scale_row, .cost = 2};

ALWAYS_INLINE int64_t order_of(int64_t x, int64_t y) { return (x > y) - (x < y); }
static void order_row(const map_row *row) { map_pairs(row, GT_I64, order_of); }
static void sign_row(const map_row *row) { map_with_parameter(row, order_row); /* which is 0 */ }
const map gt__integer_sign_map = {.plain = sign_row, .cost = 2};

/* ---- Masks */

ALWAYS_INLINE int64_t is_equal(int64_t x, int64_t y) { return x == y; }
static void equal_row(const map_row *row) { map_pairs(row, GT_U8, is_equal); }
const map gt__integer_equal_map = {.plain = equal_row, .cost = 2};

ALWAYS_INLINE int64_t is_unequal(int64_t x, int64_t y) { return x != y; }
static void unequal_row(const map_row *row) { map_pairs(row, GT_U8, is_unequal); }
const map gt__integer_unequal_map = {.plain = unequal_row, .cost = 2};

ALWAYS_INLINE int64_t is_less(int64_t x, int64_t y) { return x < y; }
static void less_row(const map_row *row) { map_pairs(row, GT_U8, is_less); }
const map gt__integer_less_map = {.plain = less_row, .cost = 2};

ALWAYS_INLINE int64_t is_at_most(int64_t x, int64_t y) { return x <= y; }
static void at_most_row(const map_row *row) { map_pairs(row, GT_U8, is_at_most); }
const map gt__integer_at_most_map = {.plain = at_most_row, .cost = 2};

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

static void select_row(const map_row *row) {
    if (row->dtype == GT_U8) {
        select_typed(row, GT_U8);
    } else {
        select_typed(row, GT_I64);
    }
}
const map gt__integer_select_map = {.plain = select_row, .cost = 4};
