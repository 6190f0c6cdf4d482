/* The inner loops of gt__fold: one pass over a block of terms, for several results at once. */
#ifndef GT_KERNELS_REDUCE_FOLD_BLOCK_H
#define GT_KERNELS_REDUCE_FOLD_BLOCK_H

#include "kernels/kernel.h"

#include <stdlib.h>

/* What a pass does to a result's total, for each element x. Integers have SUM, PRODUCT, MAX, MIN and POSITION. */
typedef enum {
    PASS_SUM,        /* += x */
    PASS_MAGNITUDES, /* += |x| */
    PASS_SQUARES,    /* += x^2 */
    PASS_DOT,        /* += x y */
    PASS_OFFSETS,    /* += x - origin */
    PASS_DEVIATIONS, /* += (x - origin - centre)^2 */
    PASS_PRODUCT,    /* total * 2^exponent *= x; the total's magnitude stays in [1, 2), unless it is 0, inf or NaN */
    PASS_MAX,
    PASS_MIN,
    PASS_POSITION, /* the least position where x is the origin or NaN */
} fold_pass;

typedef union {
    double number; /* for F32 and F64 */
    int64_t whole; /* for integers */
} fold_value;

enum {
    VALUES_PER_VECTOR = WIDEST_VECTOR_BYTES / sizeof(fold_value),
    FEW_TERMS = 4, /* up to which a vector along them is mostly empty */
#ifdef ONE_LANE
    MOST_TERMS = 2048,
#else
    MOST_TERMS = 4096, /* of a block, so that each running sum is short */
#endif
};

/* A value for each result, and room up to a multiple of VALUES_PER_VECTOR. */
typedef struct {
    fold_value *totals, *origins, *centres, *exponents;
} fold_state;

/* Steps count elements. */
typedef struct {
    const char *data;
    int64_t result_step, term_step;
} fold_operand;

typedef struct {
    fold_pass pass;
    gt_dtype dtype;
    int64_t results, terms;
    fold_operand x, y;
    fold_state state;
    int64_t first_position;
    bool last_nan; /* the last NaN wins, so its position may be kept as a negative number */
    double scale;  /* a power of two that x is multiplied by, if it is F64 */
    char *scratch; /* for fold_turned */
} fold_block;

/* Whether a loop is better off running along each result's terms than across the results. */
static inline bool suits_rows(const fold_block *b) {
    if (b->results == 1) return true;
    if (b->terms <= FEW_TERMS) return false;
    const int64_t term_step = max64(llabs(b->x.term_step), llabs(b->y.term_step));
    return term_step <= max64(llabs(b->x.result_step), llabs(b->y.result_step));
}

typedef void block_fold(const fold_block *b);
DECLARE_VARIANTS(block_fold, fold_block);
block_fold gt__fold_integers;

/* A quicker way for short rows of adjacent terms, in any pass but PRODUCT. */
DECLARE_VARIANTS(block_fold, fold_short_rows);

/* A quicker way for a short inner side, of up to MOST_TURNED. It needs 2 * TURNED_BYTES of scratch. */
enum { MOST_TURNED = 32, TURNED_BYTES = 8192 };
DECLARE_VARIANTS(block_fold, fold_turned);

/* A quicker way to MAX, MIN and POSITION, for adjacent terms. */
DECLARE_VARIANTS(block_fold, fold_extremes);

typedef struct {
    double divisor, factor;
    double least_sure; /* total */
    bool takes_root, has_exponents;
} totals_scaling;

/* out[i] = t / divisor * factor, where t is totals[i], its root, or it times 2^exponents[i]. False if a result needs a
 * second look, as its total is less than sure or something is out of range. */
typedef bool totals_writer(const fold_state *state, int64_t count, const totals_scaling *by, char *out);
DECLARE_VARIANTS(totals_writer, write_totals);

/* Sums along the middle axis of a contiguous [outer, terms, inner], each in one step. */
typedef struct {
    char *out;
    const char *x;
    int64_t terms, inner;
    double divisor, factor;
} plain_sums;

/* For `outer` from begin to end - 1. False if a result is not finite. */
typedef bool plain_summer(const plain_sums *m, int64_t begin, int64_t end);
DECLARE_VARIANTS(plain_summer, sum_plainly);

#endif
