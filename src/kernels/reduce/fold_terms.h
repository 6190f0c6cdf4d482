/* What each pass of a fold makes of a vector of elements. Both variants compute on vectors of doubles, and differ only
 * in what they load. So no intermediate of F32 leaves the range, and its sums need no blocking. */
#ifndef GT_KERNELS_REDUCE_FOLD_TERMS_H
#define GT_KERNELS_REDUCE_FOLD_TERMS_H

#include "kernels/reduce/fold_block.h"

#if KERNEL_BITS == 32
#define STORES_FLOATS 1
#define OWN_VARIANT(name) PASTE(gt__##name##_, KERNEL_ISA, _f32)
typedef float stored;
#undef KERNEL_BITS
#define KERNEL_BITS 64
#else
#define STORES_FLOATS 0
#define OWN_VARIANT(name) VARIANT(name)
typedef double stored;
#endif

#include "kernels/simd/vector.h"

#include <float.h>

typedef stored stored_vec __attribute__((vector_size(LANES * sizeof(stored))));

enum { GROUP = 4 }; /* vectors that are combined among themselves before they join a total */

/* ---- Loading */

ALWAYS_INLINE vec load_adjacent(const stored *at) {
#if STORES_FLOATS && VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(at));
#elif STORES_FLOATS && VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(at));
#else
    stored_vec v;
    memcpy(&v, at, sizeof v);
    return __builtin_convertvector(v, vec);
#endif
}

#define CLAMPED_LANE(lane, last) (double)at[min64(lane, last) * step]

__attribute__((unused)) NEVER_INLINE static vec load_apart(const stored *at, int64_t step, int64_t left) {
    const int64_t last = left - 1;
    return (vec){EACH_LANE(CLAMPED_LANE, last)};
}

/* Lanes past `left` are unspecified, and their memory is not touched. */
ALWAYS_INLINE vec load_any(const stored *at, int64_t step, int64_t left) {
    if (step != 1) return load_apart(at, step, left);
    if (left >= LANES) return load_adjacent(at);
#if STORES_FLOATS && VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((lane_mask)FIRST_LANES(left), at));
#elif STORES_FLOATS && VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_maskload_ps(at, _mm_cmpgt_epi32(_mm_set1_epi32((int)left), _mm_setr_epi32(0, 1, 2, 3))));
#elif STORES_FLOATS
    return (vec){(double)at[0]};
#else
    return load(at, left);
#endif
}

/* ---- Terms */

/* The same for several results, or for several terms of one. */
typedef struct {
    vec total, exponent;
    vec origin, centre;
    vec position, nan_sign;
    vec scale;
} lanes;

ALWAYS_INLINE double identity_of(fold_pass pass) {
    switch (pass) {
    case PASS_PRODUCT: return 1;
    case PASS_MAX: return -HUGE_VAL;
    case PASS_MIN:
    case PASS_POSITION: return HUGE_VAL;
    default: return 0;
    }
}

ALWAYS_INLINE vec combined(fold_pass pass, vec a, vec b) {
    switch (pass) {
    case PASS_PRODUCT: return a * b;
    case PASS_MAX: return maximum(a, b);
    case PASS_MIN: return minimum(a, b);
    case PASS_POSITION: return smaller(a, b);
    default: return a + b;
    }
}

/* Moves the power of two of each normal number into the exponent. */
ALWAYS_INLINE vec mantissa_of(vec v, vec *exponent) {
#if VECTOR_BYTES == 64
    enum { ZERO_SUBNORMAL_OR_NOT_FINITE = 0xbf };
    const lane_mask normal = _knot_mask8(_mm512_fpclass_pd_mask(v, ZERO_SUBNORMAL_OR_NOT_FINITE));
    *exponent += _mm512_maskz_getexp_pd(normal, v);
    return _mm512_mask_getmant_pd(v, normal, v, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_src);
#else
    enum { FRACTION = DBL_MANT_DIG - 1, BIAS = DBL_MAX_EXP - 1 };
    const ivec normal = (magnitude(v) >= DBL_MIN) & (magnitude(v) <= DBL_MAX);
    const uvec field = (uvec)v & (uvec)splat(HUGE_VAL);
    const vec shifted = (vec)(field >> FRACTION | (uvec)splat(0x1p52)); /* 2^52 + the biased exponent */
    *exponent += only(normal, shifted - (0x1p52 + BIAS));
    return choose(normal, (vec)(((uvec)v ^ field) | (uvec)splat(1)), v);
#endif
}

/* A group of floats cannot leave the range of doubles. */
ALWAYS_INLINE vec factor_of(vec x, vec *exponent) {
    if (STORES_FLOATS) return x;
    enum { LIFT = 64 };
    const ivec subnormal = magnitude(x) < DBL_MIN;
    *exponent -= only(subnormal, splat(LIFT));
    return mantissa_of(choose(subnormal, x * 0x1p64, x), exponent);
}

ALWAYS_INLINE vec term_of(fold_pass pass, lanes *s, vec x, vec y) {
    switch (pass) {
    case PASS_MAGNITUDES: return magnitude(x);
    case PASS_SQUARES: return x * x;
    case PASS_DOT: return x * y;
    case PASS_OFFSETS: return x - s->origin;
    case PASS_DEVIATIONS: return (x - s->origin - s->centre) * (x - s->origin - s->centre);
    case PASS_PRODUCT: return factor_of(x, &s->exponent);
    case PASS_POSITION:
        return choose(is_nan(x), s->position * s->nan_sign, choose(x == s->origin, s->position, splat(HUGE_VAL)));
    default: return x;
    }
}

ALWAYS_INLINE bool reads_origins(fold_pass pass) {
    return pass == PASS_OFFSETS || pass == PASS_DEVIATIONS || pass == PASS_POSITION;
}

ALWAYS_INLINE lanes first_lanes(fold_pass pass, const fold_block *b) {
    return (lanes){
        .total = splat(identity_of(pass)),
        .position = splat((double)b->first_position),
        .nan_sign = splat(b->last_nan ? -1 : 1),
        .scale = splat(b->scale),
    };
}

/* Calls loop(pass, b), with b's pass as a constant. */
ALWAYS_INLINE void with_pass(const fold_block *b, void (*loop)(fold_pass pass, const fold_block *b)) {
    switch (b->pass) {
    case PASS_SUM: loop(PASS_SUM, b); break;
    case PASS_MAGNITUDES: loop(PASS_MAGNITUDES, b); break;
    case PASS_SQUARES: loop(PASS_SQUARES, b); break;
    case PASS_DOT: loop(PASS_DOT, b); break;
    case PASS_OFFSETS: loop(PASS_OFFSETS, b); break;
    case PASS_DEVIATIONS: loop(PASS_DEVIATIONS, b); break;
    case PASS_PRODUCT: loop(PASS_PRODUCT, b); break;
    case PASS_MAX: loop(PASS_MAX, b); break;
    case PASS_MIN: loop(PASS_MIN, b); break;
    case PASS_POSITION: loop(PASS_POSITION, b); break;
    }
}

#endif
