/* A product as dot products, with vectors along k. Nothing is packed, but each result must add up its lanes. */
#ifndef GT_KERNELS_MATMUL_DOTS_H
#define GT_KERNELS_MATMUL_DOTS_H

#include "kernels/matmul/tile.h"

/* Whether that takes less time, for so many rows or columns, than transposing the other operand for tiles would. */
ALWAYS_INLINE bool suits_dots(int64_t lines, int64_t k) {
    enum { ALWAYS_FEW = 2, MOST_LINES = 9, LEAST_VECTORS = 8 };
    if (lines <= ALWAYS_FEW) return k >= LANES;
    return lines <= MOST_LINES && k >= max64(lines, LEAST_VECTORS) * LANES;
}

/* The rows of a and the columns of b must be adjacent elements. */
#define multiply_by_dots VARIANT(multiply_by_dots)
void multiply_by_dots(const product *p);

#endif
