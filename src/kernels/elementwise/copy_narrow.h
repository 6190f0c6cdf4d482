/* Copies in which one side has two to four elements, as points and colours do. Shuffles move a vector's worth of them
 * at a time, which is two to four times as quick as a store for each. */
#ifndef GT_KERNELS_ELEMENTWISE_COPY_NARROW_H
#define GT_KERNELS_ELEMENTWISE_COPY_NARROW_H

#include "kernels/elementwise/copy_matrix.h"

enum { NARROWEST = 2, WIDEST_NARROW = 4 };

/* Each of `count` adjacent elements, `times` times. */
#define repeat_each VARIANT(repeat_each)
void repeat_each(const real *from, int64_t count, int64_t times, real *to);

/* Transposes a contiguous [count, width]. */
#define split_columns VARIANT(split_columns)
void split_columns(const real *from, int64_t count, int64_t width, real *to, int64_t to_step);

/* `count` rows that are all the same `width` adjacent elements. That may be anything less than a vector. */
#define repeat_row VARIANT(repeat_row)
void repeat_row(const real *from, int64_t count, int64_t width, real *to);

/* As copy_matrix. False if it is none of those, and then it does nothing. */
ALWAYS_INLINE bool try_copying_narrow(int64_t rows, int64_t cols, const strided_matrix *from, real *to,
                                      int64_t to_step) {
    const bool is_tall = rows >= LANES && cols >= NARROWEST && to_step == cols;
    const bool is_flat = cols >= LANES && rows >= NARROWEST && rows <= WIDEST_NARROW;
    if (is_tall && cols <= WIDEST_NARROW && from->row_step == 1 && from->col_step == 0) {
        repeat_each(from->data, rows, cols, to);
    } else if (is_tall && cols < LANES && from->row_step == 0 && from->col_step == 1) {
        repeat_row(from->data, rows, cols, to);
    } else if (is_flat && from->row_step == 1 && from->col_step == rows) {
        split_columns(from->data, cols, rows, to, to_step);
    } else {
        return false;
    }
    return true;
}

#endif
