/* The careful way to a norm's statistics, for the few blocks whose quick ones are in doubt. */
#include "kernels/norm/moments.h"

#if KERNEL_BITS == 32
enum { LARGEST_SHIFT = FLT_MAX_EXP - 2 }; /* 2 to this power and its inverse are both normal numbers */
#else
enum { LARGEST_SHIFT = DBL_MAX_EXP - 2 };
#endif

/* max(|x - center|), which may overflow. */
static real spread_of(const block *b, real center) {
    vec spread = splat(0);
    for (int64_t run = 0; run < b->runs; run++) {
        const real *x = b->x + run * b->step;
        for (int64_t j = 0; j < b->length; j += LANES) {
            spread = larger(magnitude(load_or(x + j, b->length - j, center) - center), spread);
        }
    }
    return across(spread, larger);
}

/* The power of two that brings the larger of the spread and sqrt(eps) near 1. Equal elements need none. */
static real scale_for(real spread, double eps) {
    if (spread == 0) return 1;
    const int exponent = ilogb(fmin(fmax((double)spread, sqrt(eps)), DBL_MAX));
    return (real)ldexp(1, (int)-max64(-LARGEST_SHIFT, min64(exponent, LARGEST_SHIFT)));
}

statistics measure_carefully(const block *b, bool centered, double eps) {
    const double share = 1 / (double)(b->runs * b->length);
    const real scale = scale_for(spread_of(b, centered ? b->x[0] : 0), eps);
    statistics s = {.mean = b->x[0] * scale};
    for (int round = 0; round < (centered ? 2 : 1); round++) {
        s = measure_from(*b, centered, share, scale, s.mean);
    }
    return s;
}
