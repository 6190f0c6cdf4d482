/* Sums of exponentials, which softmax, logsumexp and the losses share. */
#ifndef GT_KERNELS_EXPONENTIALS_H
#define GT_KERNELS_EXPONENTIALS_H

#include "kernels/sum.h"
#include "kernels/vector_math.h"

enum {
    SHORT_ROW = 32, /* rows up to this length are turned into columns, as combining lanes would take most of the time */
    EXP_COST = 4,
};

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

/* v with `fill` past the end of a row. */
ALWAYS_INLINE vec padded_at(lines l, int64_t j, vec v, real fill) {
    return !l.is_row || LIKELY(l.end - j >= LANES) ? v : choose(leading(l.end - j), v, splat(fill));
}

/* Each line's sum, in all of its lanes. */
ALWAYS_INLINE vec line_totals(lines l, const lane_sums *sums) {
    return l.is_row ? splat((real)grand_total(sums)) : lane_totals(sums);
}

/* Each line's largest element, or `peak` if that is larger. A NaN may be missed here, but it reaches the sum. */
ALWAYS_INLINE vec raised_peak(lines l, const real *x, vec peak) {
    for (int64_t j = 0; j < l.end; j += l.step) {
        peak = larger(padded_at(l, j, load_at(l, x, j), -(real)INFINITY), peak);
    }
    return l.is_row ? splat(across(peak, larger)) : peak;
}

/* ---- sum(exp(x - peak)) - 1. The peak's own term is left out, so that a small remainder keeps its digits. */

typedef struct {
    lane_sums terms;
    ivec left_out; /* the lanes that have met the peak */
} excess_sums;

ALWAYS_INLINE void add_excess(excess_sums *sums, lines l, const real *x, vec peak) {
    for (int64_t j = 0; j < l.end; j += l.step) {
        const vec shifted = padded_at(l, j, load_at(l, x, j) - peak, -1);
        const ivec is_peak = shifted == 0;
        const vec term = only(~is_peak | sums->left_out, vec_exp(shifted));
        add_term(&sums->terms, padded_at(l, j, term, 0));
        sums->left_out |= is_peak;
    }
}

ALWAYS_INLINE vec excess_of(lines l, const excess_sums *sums) {
    const vec total = line_totals(l, &sums->terms);
    return l.is_row ? total + (across(only(sums->left_out, splat(1)), plus) - 1) : total;
}

/* log(1 + excess). The second term makes up for the rounding of that sum. */
ALWAYS_INLINE vec log_of_sum(lines l, vec excess) {
    const vec sum = 1 + excess;
    const vec logarithm = l.is_row ? splat(LIBM(log)(sum[0])) : vec_log(sum);
    return logarithm + (excess - (sum - 1)) / sum;
}

/* ---- exp(x) = whole + rest, for x <= 0. Near 0 they are 1 and exp(x) - 1, so a difference from 1 keeps its digits. */

typedef struct {
    vec whole, rest;
} exp_parts;

ALWAYS_INLINE exp_parts exp_in_parts(vec x) {
    vec n;
    const vec fraction = reduced_expm1(larger(splat(-EXP_LIMIT), x), &n);
#if VECTOR_BYTES == 64
    const vec whole = X86(scalef)(splat(1), n);
#else
    const vec half = (n * (real)0.5 + ROUNDER) - ROUNDER; /* in two steps, for gradual underflow */
    const vec whole = power_of_two(half) * power_of_two(n - half);
#endif
    return (exp_parts){.whole = whole, .rest = whole * fraction};
}

/* exp(log_p) * total - own, which does not cancel where log_p is near 0 and `own` is all of `total`. */
ALWAYS_INLINE vec surplus(vec log_p, vec total, vec own) {
    const exp_parts p = exp_in_parts(log_p);
    return (p.whole * total - own) + p.rest * total;
}

#endif
