/* Transcendental functions of vectors. Those on the hot paths of training are written here, so that they inline into
 * fused kernels; tests/accuracy_test.c holds them to the stated bounds. The rest come from the C library. */
#ifndef GT_KERNELS_VECTOR_MATH_H
#define GT_KERNELS_VECTOR_MATH_H

#include "kernels/constants.h"
#include "kernels/vector.h"

#if KERNEL_BITS == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, EXP_DEGREE = 7, EXP_LIMIT = 105 };
#define LIBM(name) name##f
#else
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, EXP_DEGREE = 13, EXP_LIMIT = 746 };
#define LIBM(name) name
#endif

/* Adding 1.5 * 2^FRACTION_BITS rounds to a whole number, which then stands in the low bits. */
#define ROUNDER ((real)((lane_bits)3 << (FRACTION_BITS - 1)))

/* 2^n for whole n within the range of exponents. */
ALWAYS_INLINE vec power_of_two(vec n) { return (vec)(((uvec)(n + ROUNDER) + EXPONENT_BIAS) << FRACTION_BITS); }

/* Splits x = n ln 2 + r with |r| <= ln(2) / 2, and returns exp(r) - 1 by its Taylor series. */
ALWAYS_INLINE vec reduced_expm1(vec x, vec *n) {
    static const double inverse_factorial[] = {
        1,         1,          1 / 2.,      1 / 6.,       1 / 24.,       1 / 120.,       1 / 720.,
        1 / 5040., 1 / 40320., 1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.};
    /* ln 2 in two parts; the first is short enough for its product with n to be exact. */
    const real ln2_high = KERNEL_BITS == 32 ? (real)0x1.62e4p-1 : (real)0x1.62e42feep-1;
    const real ln2_low = KERNEL_BITS == 32 ? (real)1.4286068203094172e-6 : (real)1.9082149292705877e-10;
    *n = (x * (real)1.4426950408889634 + ROUNDER) - ROUNDER;
    const vec r = (x - *n * ln2_high) - *n * ln2_low;
    vec series = splat((real)inverse_factorial[EXP_DEGREE]);
    UNROLLED
    for (int power = EXP_DEGREE - 1; power >= 2; power--)
        series = series * r + (real)inverse_factorial[power];
    return series * (r * r) + r;
}

/* Within 2 ulp. */
ALWAYS_INLINE vec vec_exp(vec x) {
    vec n;
    const vec fraction = 1 + reduced_expm1(smaller(splat(EXP_LIMIT), larger(splat(-EXP_LIMIT), x)), &n);
#if VECTOR_BYTES == 64
    return X86(scalef)(fraction, n);
#else
    /* In two steps, so that overflow and gradual underflow come out right. */
    const vec half = (n * (real)0.5 + ROUNDER) - ROUNDER;
    return fraction * power_of_two(half) * power_of_two(n - half);
#endif
}

/* t / (t + 2) with t = exp(2|x|) - 1; within 4 ulp. */
ALWAYS_INLINE vec vec_tanh(vec x) {
    vec n;
    const vec rest = reduced_expm1(smaller(splat(40), 2 * magnitude(x)), &n), scale = power_of_two(n);
    const vec t = scale * rest + (scale - 1);
    return (vec)((ivec)(t / (t + 2)) | ((ivec)x & (ivec)splat(-(real)0)));
}

/* Within 4 ulp, down to where the result is subnormal. */
ALWAYS_INLINE vec vec_sigmoid(vec x) { return 1 / (1 + vec_exp(-x)); }

#ifdef HAVE_LIBMVEC
/* glibc's vector forms, under the names that the x86-64 vector function ABI gives them. */
#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define ABI_CLASS_16 "b"
#define ABI_CLASS_32 "d"
#define ABI_CLASS_64 "e"
#define ABI_LANES_32_16 "4"
#define ABI_LANES_32_32 "8"
#define ABI_LANES_32_64 "16"
#define ABI_LANES_64_16 "2"
#define ABI_LANES_64_32 "4"
#define ABI_LANES_64_64 "8"
#define ABI_PREFIX "_ZGV" PASTE(ABI_CLASS_, VECTOR_BYTES, ) "N" PASTE(ABI_LANES_, KERNEL_BITS, PASTE(_, VECTOR_BYTES, ))
vec vec_log(vec x) __asm__(ABI_PREFIX "v_" QUOTE(LIBM(log)));
vec vec_log1p(vec x) __asm__(ABI_PREFIX "v_" QUOTE(LIBM(log1p)));
vec vec_sin(vec x) __asm__(ABI_PREFIX "v_" QUOTE(LIBM(sin)));
vec vec_cos(vec x) __asm__(ABI_PREFIX "v_" QUOTE(LIBM(cos)));
vec vec_erf(vec x) __asm__(ABI_PREFIX "v_" QUOTE(LIBM(erf)));
vec vec_pow(vec x, vec y) __asm__(ABI_PREFIX "vv_" QUOTE(LIBM(pow)));
#else
static inline vec by_lane(real (*function)(real), vec x) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = function(x[lane]);
    return x;
}

static inline vec vec_log(vec x) { return by_lane(LIBM(log), x); }
static inline vec vec_log1p(vec x) { return by_lane(LIBM(log1p), x); }
static inline vec vec_sin(vec x) { return by_lane(LIBM(sin), x); }
static inline vec vec_cos(vec x) { return by_lane(LIBM(cos), x); }
static inline vec vec_erf(vec x) { return by_lane(LIBM(erf), x); }

static inline vec vec_pow(vec x, vec y) {
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = LIBM(pow)(x[lane], y[lane]);
    return x;
}
#endif

ALWAYS_INLINE vec bell(vec x) { return vec_exp((real)-0.5 * x * x); }

/* The standard normal distribution function; `height` is bell(x). For F32 it is within 3e-7. */
ALWAYS_INLINE vec normal_cdf(vec x, vec height) {
#if KERNEL_BITS == 32
    /* cdf(-a) / bell(a) as a minimax quotient on [0, 15], past which the bell is 0. It is quicker than erf. */
    const vec a = smaller(splat(15), magnitude(x));
    const vec above = (((0.00412198855F * a + 0.0406871662F) * a + 0.183418125F) * a + 0.438577712F) * a + 0.5F;
    const vec below =
        ((((0.0103321793F * a + 0.101993836F) * a + 0.469946653F) * a + 1.20332086F) * a + 1.67504036F) * a + 1;
    const vec tail = height * (above / below);
    return choose(x > 0, 1 - tail, tail);
#else
    (void)height;
    return 0.5 * (1 + vec_erf(x * SQRT_HALF));
#endif
}

#endif
