/* The product of a gradient and a slope that may be too large or too small for the dtype, though the product is not.
 * Such a slope has a fourth root that is in range, and each multiplication by that root moves the gradient towards the
 * product. So no step can leave the range. */
#ifndef GT_KERNELS_ELEMENTWISE_SLOPE_H
#define GT_KERNELS_ELEMENTWISE_SLOPE_H

#include "kernels/elementwise/map_loop.h"

#include <float.h>

#if KERNEL_BITS == 32
#define SMALLEST_NORMAL FLT_MIN
#define LARGEST_FINITE FLT_MAX
enum { TAIL_OF_EXP = -87 }; /* below this, exp is about to be subnormal */
#else
#define SMALLEST_NORMAL DBL_MIN
#define LARGEST_FINITE DBL_MAX
enum { TAIL_OF_EXP = -708 };
#endif

/* 0, subnormal or infinite. */
ALWAYS_INLINE ivec is_out_of_range(vec x) { return (magnitude(x) < SMALLEST_NORMAL) | (magnitude(x) > LARGEST_FINITE); }

ALWAYS_INLINE vec with_sign_of(vec sign, vec x) {
    return (vec)((ivec)magnitude(x) | ((ivec)sign & (ivec)splat(-(real)0)));
}

/* Fourth roots, with the sign of what they are the root of. */
ALWAYS_INLINE vec fourth_root(vec x) { return with_sign_of(x, square_root(square_root(magnitude(x)))); }
ALWAYS_INLINE vec fourth_root_of_exp(vec x) { return vec_exp(x * (real)0.25); }

ALWAYS_INLINE vec times_fourth_power(vec x, vec root) {
    const vec size = magnitude(root);
    return x * root * size * size * size;
}

/* `product` is the gradient v.x times the slope, by the quick formula. This redoes its `doubtful` lanes. */
ALWAYS_INLINE vec mended(map_values v, vec product, ivec doubtful, map_formula *fourth_root_of_slope) {
    if (LIKELY(!in_any_lane(doubtful))) return product;
    return choose(doubtful, times_fourth_power(v.x, fourth_root_of_slope(v)), product);
}

/* The same for `sum`, which is factor * exp(x) + addend, with an x that is not positive. Masked logits lie in the tail
 * too, so it first asks whether the factor could bring anything back. */
ALWAYS_INLINE vec mended_exp(vec sum, vec factor, vec x, vec addend) {
    const ivec doubtful = (x < TAIL_OF_EXP) & (magnitude(factor) > 1);
    if (LIKELY(!in_any_lane(doubtful))) return sum;
    return choose(doubtful, times_fourth_power(factor, fourth_root_of_exp(x)) + addend, sum);
}

#endif
