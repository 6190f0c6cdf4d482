/* Sums of exponentials, which softmax, logsumexp and the losses share. */
#ifndef GT_KERNELS_SIMD_EXPONENTIALS_H
#define GT_KERNELS_SIMD_EXPONENTIALS_H

#include "kernels/simd/sum.h"
#include "kernels/simd/vector_math.h"

enum {
    SHORT_ROW = 32, /* rows up to this length are turned into columns, as combining lanes would take most of the time */
    EXP_COST = 4,
};

/* ---- exp(x) for an x that is not positive */

/* v * 2^n */
ALWAYS_INLINE vec shifted_by(vec v, vec n) {
#if VECTOR_BYTES == 64
    return X86(scalef)(v, n);
#else
    const vec half = (n * (real)0.5 + ROUNDER) - ROUNDER; /* in two steps, for gradual underflow */
    return v * power_of_two(half) * power_of_two(n - half);
#endif
}

/* vec_exp, less its guard against overflow. */
ALWAYS_INLINE vec small_exp(vec x) {
    vec n;
    const vec fraction = reduced_expm1(larger(splat(-EXP_LIMIT), x), &n);
    return shifted_by(1 + fraction, n);
}

/* exp(x) = whole + rest. Near 0 they are 1 and exp(x) - 1, so a difference from 1 keeps its digits. */
typedef struct {
    vec whole, rest;
} exp_parts;

ALWAYS_INLINE exp_parts exp_in_parts(vec x) {
    vec n;
    const vec fraction = reduced_expm1(larger(splat(-EXP_LIMIT), x), &n);
    const vec whole = shifted_by(splat(1), n);
    return (exp_parts){.whole = whole, .rest = whole * fraction};
}

/* p * total - own, which does not cancel where p is near 1 and `own` is all of `total`. */
ALWAYS_INLINE vec surplus(exp_parts p, vec total, vec own) { return (p.whole * total - own) + p.rest * total; }

/* ---- Lines: either one row, which lies along the lanes, or up to LANES columns, one to a lane.
 * Their vectors start at 0, step, 2 * step and so on, up to `end`. `is_row` is a constant after inlining. */

typedef struct {
    bool is_row;
    int64_t end, step;
    int64_t width; /* the number of columns */
} lines;

ALWAYS_INLINE lines one_row(int64_t length) { return (lines){.is_row = true, .end = length, .step = LANES}; }

ALWAYS_INLINE lines columns(int64_t length, int64_t step, int64_t width) {
    return (lines){.end = length * step, .step = step, .width = width};
}

/* The lanes in use in the vector at j; LANES or more stands for all. */
ALWAYS_INLINE int64_t left_at(lines l, int64_t j) { return l.is_row ? l.end - j : l.width; }

ALWAYS_INLINE vec load_at(lines l, const real *x, int64_t j) { return load(x + j, left_at(l, j)); }
ALWAYS_INLINE void store_at(lines l, real *out, int64_t j, vec v) { store(out + j, v, left_at(l, j)); }

/* Each line's sum, in all of its lanes. */
ALWAYS_INLINE vec line_totals(lines l, const lane_sums *sums) {
    return l.is_row ? splat((real)grand_total(sums)) : lane_totals(sums);
}

/* Each line's largest element, or `peak` if that is larger. A NaN may be missed here, but it reaches the sum. */
ALWAYS_INLINE vec raised_peak(lines l, const real *x, vec peak) {
    int64_t j = 0;
    for (; l.is_row && j + 2 * l.step <= l.end; j += 2 * l.step) { /* two at a time halve the chain of waits */
        peak = larger(larger(load(x + j, LANES), load(x + j + LANES, LANES)), peak);
    }
    for (; j < l.end; j += l.step) {
        peak = larger(l.is_row ? load_or(x + j, l.end - j, -(real)INFINITY) : load_at(l, x, j), peak);
    }
    return l.is_row ? splat(across(peak, larger)) : peak;
}

/* exp(x - peak) for the vector at j, and 0 past the end of a row. */
ALWAYS_INLINE vec term_at(lines l, const real *x, int64_t j, vec peak, vec (*exponential)(vec)) {
    if (!l.is_row || LIKELY(l.end - j >= LANES)) return exponential(load_at(l, x, j) - peak);
    return trimmed(exponential(trimmed(load_at(l, x, j) - peak, l.end - j)), l.end - j);
}

/* ---- sum(exp(x - peak)) - 1. The peak's own term is left out, so that a small remainder keeps its digits. */

typedef struct {
    lane_sums terms;
    vec largest; /* each lane's largest term so far, which `terms` lacks */
} excess_sums;

ALWAYS_INLINE void add_excess(excess_sums *sums, lines l, const real *x, vec peak) {
    for (int64_t j = 0; j < l.end; j += l.step) {
        const vec term = term_at(l, x, j, peak, small_exp);
        add_term(&sums->terms, smaller(sums->largest, term));
        sums->largest = larger(sums->largest, term);
    }
}

/* A peak's term is exactly 1. */
ALWAYS_INLINE vec excess_of(lines l, excess_sums *sums) {
    if (!l.is_row) return line_totals(l, &sums->terms);
    const vec ones = only(sums->largest == 1, splat(1));
    sums->terms.run += sums->largest - ones;
    return line_totals(l, &sums->terms) + (across(ones, plus) - 1);
}

/* log(1 + excess). The second term makes up for the rounding of that sum, which matters only near 1. */
ALWAYS_INLINE vec log_of_sum(bool lanes_are_equal, vec excess) {
    const vec sum = 1 + excess;
    const vec logarithm = lanes_are_equal ? splat(LIBM(log)(sum[0])) : vec_log(sum);
    return logarithm + only(sum < 2, excess - (sum - 1));
}

#endif
