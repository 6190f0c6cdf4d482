/* Keeping eliminations away from both ends of the range. Rows and columns are scaled by powers of 2, which is exact,
 * and only where they are extreme, so that other matrices keep their pivots and their bits.
 *
 * Exponents are I64 [..., 1, count], one for each row or column; GT_NONE stands for zeros. */
#ifndef GT_LINALG_SCALING_H
#define GT_LINALG_SCALING_H

#include "linalg/batch.h"

#include <math.h>

typedef struct {
    int lowest, highest;
} exponent_range;

/* Products and quotients of a few such numbers are far from both ends. */
#define MODERATE ((exponent_range){.lowest = -128, .highest = 128})
#define NOT_TINY ((exponent_range){.lowest = -128, .highest = DBL_MAX_EXP})

static inline double times_power_of_two(double x, int64_t exponent) {
    const int64_t enough = 4 * (int64_t)DBL_MAX_EXP; /* to take any double past either end */
    if (exponent > enough) exponent = enough;
    if (exponent < -enough) exponent = -enough;
    return ldexp(x, (int)exponent);
}

/* The exponents for each matrix of a batch, to which they broadcast. */
typedef struct {
    batch lists;
    const int64_t *first; /* NULL for GT_NONE */
} exponent_lists;

exponent_lists gt__exponent_lists(gt_tensor exponents, gt_tensor matrices);

static inline const int64_t *list_at(const exponent_lists *e, int64_t entry) {
    return e->first ? e->first + gt__entry_offset(&e->lists, entry) : NULL;
}

static inline int64_t exponent_at(const int64_t *list, int64_t i) { return list ? list[i] : 0; }
static inline gt_tensor opposite(gt_tensor exponents) { return gt_scale(exponents, -1); }

/* For each column of the F64 x, with its rows scaled: the exponent nearest to 0 that brings its largest finite element
 * into the range. */
gt_tensor gt__column_exponents(gt_tensor x, gt_tensor row_exponents, exponent_range range);

/* x[i][j] *= 2^(row_exponents[i] + col_exponents[j]), in a working copy. */
void gt__scale(gt_tensor x, gt_tensor row_exponents, gt_tensor col_exponents);

/* Whether an element on the diagonal of the F64 `a` is below NOT_TINY. */
bool gt__has_tiny_diagonal(gt_tensor a);

/* Replaces the working copy of a square `a` by R a C, for diagonal R and C that make the largest element of each row
 * and column MODERATE. `exponents` is I64 [..., 2, n], and gets those of R and then those of C. */
void gt__balance(gt_tensor a, gt_tensor exponents);

typedef struct {
    gt_tensor rows, cols;
} balancing;

balancing gt__balancing_of(gt_tensor exponents);

/* Scales the rows of a working copy of right-hand sides, and its columns where they would then be extreme. Returns the
 * exponents that undo the latter in the solution. */
gt_tensor gt__scale_sides(gt_tensor x, gt_tensor row_exponents);

/* fraction * 2^exponent: a long product whose partial products may be out of range. */
typedef struct {
    double fraction;
    int64_t exponent;
} wide_number;

wide_number gt__wide_product(wide_number x, double factor);

/* 1 over the product of the powers of 2 with these exponents. */
wide_number gt__inverse_scale(const int64_t *exponents, int64_t count);

#endif
