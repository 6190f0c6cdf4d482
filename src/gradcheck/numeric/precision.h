/* The floating-point formats of the arrays that are checked. The check itself computes in double. */
#ifndef GT_GRADCHECK_PRECISION_H
#define GT_GRADCHECK_PRECISION_H

#include <float.h>
#include <gradtape/gradcheck.h>
#include <math.h>

typedef struct {
    double epsilon;
    double least_normal;
    double underflow; /* what a tiny result may lose: all of a subnormal, except in F16, which needs them */
} precision;

/* Of a gt_dtype or a gt_array_dtype. */
static inline precision precision_of(int dtype) {
    switch (dtype) {
    case GT_F16: return (precision){.epsilon = 0x1p-10, .least_normal = 0x1p-14, .underflow = 0x1p-24};
    case GT_BF16: return (precision){.epsilon = 0x1p-7, .least_normal = FLT_MIN, .underflow = FLT_MIN};
    case GT_F32: return (precision){.epsilon = FLT_EPSILON, .least_normal = FLT_MIN, .underflow = FLT_MIN};
    default: return (precision){.epsilon = DBL_EPSILON, .least_normal = DBL_MIN, .underflow = DBL_MIN};
    }
}

static inline precision coarser(precision a, precision b) {
    return (precision){.epsilon = fmax(a.epsilon, b.epsilon),
                       .least_normal = fmax(a.least_normal, b.least_normal),
                       .underflow = fmax(a.underflow, b.underflow)};
}

static inline bool is_f64(precision p) { return p.epsilon == DBL_EPSILON; }
static inline bool is_16_bit(precision p) { return p.epsilon > (double)FLT_EPSILON; }

/* The spacing of numbers at a finite x. */
static inline double ulp(precision p, double x) { return ldexp(p.epsilon, ilogb(fmax(fabs(x), p.least_normal))); }

/* To the nearest. Only F32 overflows here. */
static inline double rounded(precision p, double x) {
    if (is_f64(p) || !isfinite(x)) return x;
    if (!is_16_bit(p)) return (double)(float)x;
    const double spacing = ulp(p, x);
    return spacing * rint(x / spacing);
}

#endif
