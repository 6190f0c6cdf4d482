/* Blocked summation, for every kernel that adds up many terms. The rounding error of a plain sum grows with its length.
 * So terms are added in the dtype in short runs only, and each run's sum is then settled into doubles. */
#ifndef GT_KERNELS_SIMD_SUM_H
#define GT_KERNELS_SIMD_SUM_H

#include "kernels/simd/vector.h"

enum { TERMS_PER_RUN = 16 };

/* ---- For sums that a kernel keeps in arrays, and settles by itself after about TERMS_PER_RUN terms */

ALWAYS_INLINE void settle(wide *total, vec run) { *total += __builtin_convertvector(run, wide); }

ALWAYS_INLINE vec narrowed(const wide *total) { return __builtin_convertvector(*total, vec); }

/* totals[i] += runs[i], for this many vectors. */
static inline void settle_all(wide *totals, const real *runs, int64_t vectors) {
    for (int64_t i = 0; i < vectors; i++) {
        settle(&totals[i], load(runs + i * LANES, LANES));
    }
}

/* ---- One sum in each lane, which settles itself. It starts as {0}. */

typedef struct {
    vec run;
    wide settled;
    int64_t terms;
} lane_sums;

ALWAYS_INLINE void add_term(lane_sums *sums, vec term) {
    if (UNLIKELY(sums->terms % TERMS_PER_RUN == 0 && sums->terms > 0)) {
        settle(&sums->settled, sums->run);
        sums->run = splat(0);
    }
    sums->run += term;
    sums->terms++;
}

ALWAYS_INLINE vec lane_totals(const lane_sums *sums) { return sums->run + narrowed(&sums->settled); }

/* Of all lanes together. */
ALWAYS_INLINE double grand_total(const lane_sums *sums) {
    double total = (double)across(sums->run, plus);
    if (sums->terms <= TERMS_PER_RUN) return total;
    const wide settled = sums->settled;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        total += settled[lane];
    }
    return total;
}

#endif
