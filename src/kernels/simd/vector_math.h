/* Transcendental functions of vectors. Those on the hot paths of training are written here, so that they inline into
 * fused kernels; tests/ops/accuracy_test.c holds them to the stated bounds. The rest come from the C library. */
#ifndef GT_KERNELS_SIMD_VECTOR_MATH_H
#define GT_KERNELS_SIMD_VECTOR_MATH_H

#include "kernels/constants.h"
#include "kernels/simd/vector.h"

#include <fenv.h>

#if KERNEL_BITS == 32
enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, EXP_DEGREE = 7, EXP_LIMIT = 105 };
#define LIBM(name) name##f
#define LIBM_SUFFIX "f"
#else
enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023, EXP_DEGREE = 13, EXP_LIMIT = 746 };
#define LIBM(name) name
#define LIBM_SUFFIX ""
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
    *n = (x * (real)LOG2_OF_E + ROUNDER) - ROUNDER;
    const vec r = (x - *n * ln2_high) - *n * ln2_low;
    vec series = splat((real)inverse_factorial[EXP_DEGREE]);
    UNROLLED
    for (int power = EXP_DEGREE - 1; power >= 2; power--) {
        series = series * r + (real)inverse_factorial[power];
    }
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
    const real saturated = 40; /* t / (t + 2) is 1 from there on */
    const vec rest = reduced_expm1(smaller(splat(saturated), 2 * magnitude(x)), &n);
    const vec scale = power_of_two(n);
    const vec t = scale * rest + (scale - 1);
    return (vec)((ivec)(t / (t + 2)) | ((ivec)x & (ivec)splat(-(real)0)));
}

/* Within 4 ulp, down to where the result is subnormal. */
ALWAYS_INLINE vec vec_sigmoid(vec x) { return 1 / (1 + vec_exp(-x)); }

/* ---- From the C library: its vector forms where it has them, and else its plain functions, lane by lane */

static inline vec by_lane(real (*function)(real), vec x) {
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = function(x[lane]);
    }
    return x;
}

static inline vec by_lane_of_two(real (*function)(real, real), vec x, vec y) {
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = function(x[lane], y[lane]);
    }
    return x;
}

/* The vector forms can be far off under any rounding mode but the usual one. newlib for Arm has no others. */
#ifdef FE_TONEAREST
static inline int round_to_nearest(void) {
    const int callers_mode = fegetround();
    if (UNLIKELY(callers_mode != FE_TONEAREST)) (void)fesetround(FE_TONEAREST);
    return callers_mode;
}

static inline void restore_rounding(int callers_mode) {
    if (UNLIKELY(callers_mode != FE_TONEAREST)) (void)fesetround(callers_mode);
}
#else
static inline int round_to_nearest(void) { return 0; }
static inline void restore_rounding(int callers_mode) { (void)callers_mode; }
#endif

#ifdef HAVE_LIBMVEC
/* The x86-64 vector function ABI names them by instruction set, lanes and vector arguments, as in _ZGVdN8v_sinf. */
#if VECTOR_BYTES == 64
#define ABI_CLASS "e"
#elif VECTOR_BYTES == 32
#define ABI_CLASS "d"
#else
#define ABI_CLASS "b"
#endif
#if LANES == 16
#define ABI_LANES "16"
#elif LANES == 8
#define ABI_LANES "8"
#elif LANES == 4
#define ABI_LANES "4"
#else
#define ABI_LANES "2"
#endif
#define ABI_NAME(arguments, name) __asm__("_ZGV" ABI_CLASS "N" ABI_LANES arguments "_" #name LIBM_SUFFIX)
vec vec_expm1(vec x) ABI_NAME("v", expm1);
vec vec_log(vec x) ABI_NAME("v", log);
vec vec_log1p(vec x) ABI_NAME("v", log1p);
vec vec_sin(vec x) ABI_NAME("v", sin);
vec vec_cos(vec x) ABI_NAME("v", cos);
vec vec_tan(vec x) ABI_NAME("v", tan);
vec vec_asin(vec x) ABI_NAME("v", asin);
vec vec_acos(vec x) ABI_NAME("v", acos);
vec vec_atan(vec x) ABI_NAME("v", atan);
vec vec_erf(vec x) ABI_NAME("v", erf);
vec vec_erfc(vec x) ABI_NAME("v", erfc);
vec vec_pow(vec x, vec y) ABI_NAME("vv", pow);
vec vec_atan2(vec y, vec x) ABI_NAME("vv", atan2);
#else
#ifdef __MINGW32__
/* MinGW's pow multiplies a whole exponent out, which loses as many ulp as the exponent is large. Half is taken off. */
static inline real scalar_pow(real x, real y) {
    const bool is_large_and_whole = LIBM(fabs)(y) > 2 && LIBM(fabs)(y) <= (real)INT32_MAX && LIBM(floor)(y) == y;
    if (!is_large_and_whole || !(x > 0) || isinf(x)) return LIBM(pow)(x, y);
    return (real)(powl(x, y - 0.5L) * sqrtl(x));
}
#else
#define scalar_pow LIBM(pow)
#endif
static inline vec vec_expm1(vec x) { return by_lane(LIBM(expm1), x); }
static inline vec vec_log(vec x) { return by_lane(LIBM(log), x); }
static inline vec vec_log1p(vec x) { return by_lane(LIBM(log1p), x); }
static inline vec vec_sin(vec x) { return by_lane(LIBM(sin), x); }
static inline vec vec_cos(vec x) { return by_lane(LIBM(cos), x); }
static inline vec vec_tan(vec x) { return by_lane(LIBM(tan), x); }
static inline vec vec_asin(vec x) { return by_lane(LIBM(asin), x); }
static inline vec vec_acos(vec x) { return by_lane(LIBM(acos), x); }
static inline vec vec_atan(vec x) { return by_lane(LIBM(atan), x); }
static inline vec vec_erf(vec x) { return by_lane(LIBM(erf), x); }
static inline vec vec_erfc(vec x) { return by_lane(LIBM(erfc), x); }
static inline vec vec_pow(vec x, vec y) { return by_lane_of_two(scalar_pow, x, y); }
static inline vec vec_atan2(vec y, vec x) { return by_lane_of_two(LIBM(atan2), y, x); }
#endif

#if VECTOR_BYTES == 64
ALWAYS_INLINE vec vec_floor(vec x) { return X86(roundscale)(x, _MM_FROUND_FLOOR); }
ALWAYS_INLINE vec vec_nearbyint(vec x) { return X86(roundscale)(x, _MM_FROUND_NEARBYINT); }
#elif VECTOR_BYTES == 32
ALWAYS_INLINE vec vec_floor(vec x) { return X86(round)(x, _MM_FROUND_FLOOR); }
ALWAYS_INLINE vec vec_nearbyint(vec x) { return X86(round)(x, _MM_FROUND_NEARBYINT); }
#elif defined(WASM)
ALWAYS_INLINE vec vec_floor(vec x) { return (vec)WASM(floor)((v128_t)x); }
ALWAYS_INLINE vec vec_nearbyint(vec x) { return (vec)WASM(nearest)((v128_t)x); }
#else
ALWAYS_INLINE vec vec_floor(vec x) { return by_lane(LIBM(floor), x); }
ALWAYS_INLINE vec vec_nearbyint(vec x) { return by_lane(LIBM(nearbyint), x); }
#endif

#endif
