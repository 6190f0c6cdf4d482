/* Measures the rounding of the forward and of the backward at the origin. Both overwrite `direction` and `seed`. */
#ifndef GT_GRADCHECK_NOISE_H
#define GT_GRADCHECK_NOISE_H

#include "checker.h"

/* Rounding to nearest leaves at most this standard deviation, in units of epsilon * |value|. */
static const double ROUNDING = 0.3;

/* An error within this many roundings may be noise. A larger one means that the step is still too large. */
static const double NOISE_LIKE = 1000;

/* The epsilon that output j has been rounded to, at the least. A 16-bit kernel may sum its loss in F32. */
static inline double output_epsilon(const checker *c, int64_t j) {
    const bool has_more_digits = is_16_bit(c->precision) && rounded(c->precision, c->base[j]) != c->base[j];
    return has_more_digits ? (double)FLT_EPSILON : c->precision.epsilon;
}

/* Sets `noise`. */
void gt__measure_output_noise(checker *c);

/* Sets `gradient_noise` and each input's `is_only_noise`, unless that is done. Most checks never need them. */
void gt__measure_gradient_noise(checker *c);

#endif
