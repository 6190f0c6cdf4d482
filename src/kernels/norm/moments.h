/* The mean and variance that a norm divides by, right at any offset and at both ends of the range. */
#ifndef GT_KERNELS_NORM_MOMENTS_H
#define GT_KERNELS_NORM_MOMENTS_H

#include "kernels/norm/norm.h"
#include "kernels/simd/sum.h"

#include <float.h>

/* `runs` runs of `length` adjacent elements, whose starts are `step` apart. */
typedef struct {
    const real *x;
    int64_t runs, step, length;
} block;

ALWAYS_INLINE block one_run(const real *x, int64_t length) { return (block){.x = x, .runs = 1, .length = length}; }

/* ---- Measuring. It takes two passes, as sum(x^2) - sum(x)^2 / n cancels when the mean is large. The first sums the
 * offsets from a pivot, which is the first element, so that the mean of equal elements is exact. */

/* Of x * scale, whose exact mean is mean + rest. */
typedef struct {
    real scale, mean;
    double rest, variance;
    double offset; /* of the mean from the pivot */
} statistics;

/* x * scale - center, or its square. */
ALWAYS_INLINE vec deviation_at(const real *x, int64_t left, real scale, vec center, bool squared) {
    const vec deviation = trimmed(load(x, left) * scale - center, left);
    return squared ? deviation * deviation : deviation;
}

ALWAYS_INLINE void add_deviations(lane_sums *sums, block b, real scale, vec center, bool squared) {
    enum { AT_ONCE = 4 * LANES }; /* make one term, so that the sum waits for fewer additions */
    for (int64_t run = 0; run < b.runs; run++) {
        const real *x = b.x + run * b.step;
        int64_t j = 0;
        for (; j + AT_ONCE <= b.length; j += AT_ONCE) {
            vec term = deviation_at(x + j, LANES, scale, center, squared);
            UNROLLED
            for (int k = LANES; k < AT_ONCE; k += LANES) {
                term += deviation_at(x + j + k, LANES, scale, center, squared);
            }
            add_term(sums, term);
        }
        if (j == b.length) continue;
        vec rest = splat(0);
        for (; j + LANES <= b.length; j += LANES) {
            rest += deviation_at(x + j, LANES, scale, center, squared);
        }
        if (j < b.length) rest += deviation_at(x + j, b.length - j, scale, center, squared);
        add_term(sums, rest);
    }
}

/* `mean` is pivot + offset, rounded. */
ALWAYS_INLINE statistics with_mean(real scale, real mean, real pivot, double offset) {
    return (statistics){.scale = scale, .mean = mean, .rest = (double)pivot - (double)mean + offset, .offset = offset};
}

ALWAYS_INLINE void set_variance(statistics *s, double mean_square) { s->variance = mean_square - s->rest * s->rest; }

/* `share` is 1 over the number of elements. */
ALWAYS_INLINE statistics measure_from(block b, bool centered, double share, real scale, real pivot) {
    statistics s = {.scale = scale};
    if (centered) {
        lane_sums offsets = {0};
        add_deviations(&offsets, b, scale, splat(pivot), false);
        const double offset = grand_total(&offsets) * share;
        s = with_mean(scale, (real)((double)pivot + offset), pivot, offset);
    }
    lane_sums squares = {0};
    add_deviations(&squares, b, scale, splat(s.mean), true);
    set_variance(&s, grand_total(&squares) * share);
    return s;
}

/* False if squares have overflowed, if their underflow may matter, or if the pivot was too far out to give the mean. */
ALWAYS_INLINE bool is_sound(const statistics *s, double eps) {
    enum { FARTHEST_PIVOT = 8 }; /* in standard deviations */
    const double least = KERNEL_BITS == 32 ? (double)(FLT_MIN / FLT_EPSILON) : DBL_MIN / DBL_EPSILON;
    const double total = s->variance + eps;
    return total >= least && total <= DBL_MAX && s->offset * s->offset <= FARTHEST_PIVOT * FARTHEST_PIVOT * total;
}

/* Scales the elements into the middle of the range, and takes a first mean as the pivot. */
#define measure_carefully VARIANT(measure_carefully)
RARELY_CALLED statistics measure_carefully(const block *b, bool centered, double eps);

ALWAYS_INLINE statistics measure(block b, bool centered, double share, double eps) {
    const statistics quick = measure_from(b, centered, share, 1, b.x[0]);
    if (LIKELY(is_sound(&quick, eps))) return quick;
    const block again = b; /* so that b itself can stay in registers */
    return measure_carefully(&again, centered, eps);
}

/* ---- Applying */

/* The fields that kernels/norm/norm.h lists. */
typedef struct {
    real scale, mean, inverse, shift;
} moments;

_Static_assert(sizeof(moments) == MOMENT_FIELDS * sizeof(real), "a tensor holds an array of them");

ALWAYS_INLINE moments moments_of(const statistics *s, double eps) {
    const double inverse = 1 / sqrt(s->variance + eps * (double)s->scale * (double)s->scale);
    return (moments){.scale = s->scale, .mean = s->mean, .inverse = (real)inverse, .shift = (real)(-s->rest * inverse)};
}

typedef struct {
    vec scale, mean, inverse, shift;
} lane_moments;

ALWAYS_INLINE lane_moments in_all_lanes(moments m) {
    return (lane_moments){
        .scale = splat(m.scale),
        .mean = splat(m.mean),
        .inverse = splat(m.inverse),
        .shift = splat(m.shift),
    };
}

/* h */
ALWAYS_INLINE vec standardized(const lane_moments *m, vec x) {
    return (x * m->scale - m->mean) * m->inverse + m->shift;
}

/* x's gradient, from g = grad * weight and the means of g and of g * h. */
ALWAYS_INLINE vec input_gradient(const lane_moments *m, vec h, vec g, vec mean_g, vec mean_gh) {
    return (g - mean_g - h * mean_gh) * (m->inverse * m->scale);
}

#endif
