/* The vector type of one variant, which the build picks with KERNEL_ISA and KERNEL_BITS.
 * Loads and stores take the number of elements left, so a loop's tail runs the same code as its body. */
#ifndef GT_KERNELS_SIMD_VECTOR_H
#define GT_KERNELS_SIMD_VECTOR_H

#include "kernels/kernel.h"

#include <math.h>
#include <string.h>

/* VARIANT(name) is the name that a function has in this variant, such as gt__name_avx2_f32. */
#define PASTE_(a, b, c) a##b##c
#define PASTE(a, b, c) PASTE_(a, b, c)
#define VARIANT(name) PASTE(gt__##name##_, KERNEL_ISA, PASTE(_f, KERNEL_BITS, ))

/* For a loop whose count is a constant once it is inlined. Clang would apply a number before that, and keep the loop.
 */
#ifdef __clang__
#define HOT_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define HOT_UNROLLED _Pragma("GCC unroll 16")
#endif
#ifdef __OPTIMIZE_SIZE__
#define UNROLLED
#else
#define UNROLLED HOT_UNROLLED
#endif

/* This and HOT_UNROLLED hold under -Os too. They are for the few loops in which a microcontroller spends its time. */
#define HOT_INLINE static inline __attribute__((always_inline))

#if KERNEL_BITS == 32
#define REAL_DTYPE GT_F32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_bits;
typedef uint16_t lane_mask; /* of AVX-512 */
#define X86_TYPE _ps
#define WASM_TYPE wasm_f32x4_
#else
#define REAL_DTYPE GT_F64
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_bits;
typedef uint8_t lane_mask;
#define X86_TYPE _pd
#define WASM_TYPE wasm_f64x2_
#endif

/* X86(max) is the intrinsic for this width and dtype, such as _mm256_max_ps. Other processors have no X86.
 * A width needs all of its extensions, and the user's flags may add only some, as -mavx2 does without -mfma. */
#ifdef ONE_LANE
#define VECTOR_BYTES (KERNEL_BITS / 8)
#elif defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__FMA__)
#define VECTOR_BYTES 64
#define X86(name) PASTE(_mm512_, name, X86_TYPE)
#define COMPARE PASTE(_mm512_cmp, X86_TYPE, _mask)
#define FIRST_LANES(count) (((1U << (count)) - 1) & ((1U << LANES) - 1))
#elif defined(__AVX2__) && defined(__FMA__)
#define VECTOR_BYTES 32
#define X86(name) PASTE(_mm256_, name, X86_TYPE)
#else
#define VECTOR_BYTES 16
#ifdef __SSE2__
#define X86(name) PASTE(_mm_, name, X86_TYPE)
#endif
#endif

#ifdef X86
#include "kernels/simd/x86_intrinsics.h"
#elif defined(__wasm_simd128__) && VECTOR_BYTES == 16
#include <wasm_simd128.h>
#define WASM(name) PASTE(WASM_TYPE, name, ) /* such as wasm_f32x4_sqrt */
#endif

#define LANES (VECTOR_BYTES / (KERNEL_BITS / 8))

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef lane_int ivec __attribute__((vector_size(VECTOR_BYTES))); /* also what comparisons give: 0 or -1 */
typedef lane_bits uvec __attribute__((vector_size(VECTOR_BYTES)));
typedef double wide __attribute__((vector_size(LANES * sizeof(double)), aligned(VECTOR_BYTES)));

/* EACH_LANE(f, d) lists f(lane, d): shuffles need their indices as constants. */
#define LANES_2(f, d, i) f((i), d), f((i) + 1, d)
#define LANES_4(f, d, i) LANES_2(f, d, i), LANES_2(f, d, (i) + 2)
#define LANES_8(f, d, i) LANES_4(f, d, i), LANES_4(f, d, (i) + 4)
#if LANES == 1
#define EACH_LANE(f, d) f(0, d)
#elif LANES == 2
#define EACH_LANE(f, d) LANES_2(f, d, 0)
#elif LANES == 4
#define EACH_LANE(f, d) LANES_4(f, d, 0)
#elif LANES == 8
#define EACH_LANE(f, d) LANES_8(f, d, 0)
#else
#define EACH_LANE(f, d) LANES_8(f, d, 0), LANES_8(f, d, 8)
#endif

#ifdef __clang__
#define SHUFFLE(a, b, f, d) __builtin_shufflevector(a, b, EACH_LANE(f, d))
#else
#define SHUFFLE(a, b, f, d) __builtin_shuffle(a, b, (ivec){EACH_LANE(f, d)})
#endif

/* Formulas for EACH_LANE and SHUFFLE */
#define SAME(lane, value) (value)
#define PARTNER(lane, distance) (((lane) ^ (distance)) % LANES)
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define FROM_LANE(lane, first) ((lane) + (first))

ALWAYS_INLINE vec splat(real x) { return (vec){EACH_LANE(SAME, x)}; }

/* All bits set in the first `left` lanes. */
ALWAYS_INLINE ivec leading(int64_t left) { return (ivec){EACH_LANE(PARTNER, 0)} < (lane_int)min64(left, LANES); }

ALWAYS_INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
ALWAYS_INLINE vec only(ivec mask, vec a) { return (vec)(mask & (ivec)a); }

/* Whether a comparison holds in any lane. */
ALWAYS_INLINE bool in_any_lane(ivec mask) {
#if VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(X86)
    return X86(movemask)((vec)mask) != 0;
#elif defined(WASM)
    return wasm_v128_any_true((v128_t)mask);
#else
    lane_int bits = 0;
    for (int lane = 0; lane < LANES; lane++) {
        bits |= mask[lane];
    }
    return bits != 0;
#endif
}

ALWAYS_INLINE ivec is_nan(vec x) { return x != x; } /* NOLINT(misc-redundant-expression) */
ALWAYS_INLINE vec magnitude(vec x) { return (vec)((ivec)x & ~(ivec)splat(-(real)0)); }

#if VECTOR_BYTES == 16 && LANES > 2
/* Not inlined, as its branches would double the size of a short kernel. */
__attribute__((unused)) NEVER_INLINE static vec load_few(const real *from, int64_t left) {
    return (vec){from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0};
}
#endif

/* Lanes past `left` are 0, and their memory is not touched. */
ALWAYS_INLINE vec load(const real *from, int64_t left) {
    vec v = {0};
    if (LANES == 1) return (vec){from[0]};
    if (LIKELY(left >= LANES)) {
        memcpy(&v, from, sizeof v);
        return v;
    }
#if VECTOR_BYTES == 64
    return X86(maskz_loadu)(FIRST_LANES(left), from);
#elif VECTOR_BYTES == 32
    return X86(maskload)(from, (__m256i)leading(left));
#elif LANES > 2
    return load_few(from, left);
#else
    return (vec){from[0]};
#endif
}

ALWAYS_INLINE void store(real *to, vec v, int64_t left) {
    if (LANES > 1 && LIKELY(left >= LANES)) {
        memcpy(to, &v, sizeof v);
    } else if (LANES == 1 || left == 1) {
        to[0] = v[0];
    } else {
#if VECTOR_BYTES == 64
        X86(mask_storeu)(to, FIRST_LANES(left), v);
#elif VECTOR_BYTES == 32
        X86(maskstore)(to, (__m256i)leading(left), v);
#elif LANES > 2
        to[0] = v[0];
        to[1] = v[1];
        if (left > 2) to[2] = v[2];
#endif
    }
}

ALWAYS_INLINE vec load_or(const real *from, int64_t left, real fill) {
    return left >= LANES ? load(from, LANES) : choose(leading(left), load(from, left), splat(fill));
}

/* v without the lanes past `left`. */
ALWAYS_INLINE vec trimmed(vec v, int64_t left) { return left >= LANES ? v : only(leading(left), v); }

/* These two give b where either is NaN. */
ALWAYS_INLINE vec larger(vec a, vec b) {
#ifdef X86
    return X86(max)(a, b);
#elif defined(WASM)
    return (vec)WASM(pmax)((v128_t)b, (v128_t)a);
#else
    return choose(a > b, a, b);
#endif
}

ALWAYS_INLINE vec smaller(vec a, vec b) {
#ifdef X86
    return X86(min)(a, b);
#else
    return choose(a < b, a, b);
#endif
}

/* These two give NaN where either is NaN: all bits set is one. */
ALWAYS_INLINE vec maximum(vec a, vec b) { return (vec)((ivec)larger(a, b) | is_nan(a)); }
ALWAYS_INLINE vec minimum(vec a, vec b) { return (vec)((ivec)smaller(a, b) | is_nan(a)); }

ALWAYS_INLINE vec plus(vec a, vec b) { return a + b; }

ALWAYS_INLINE vec square_root(vec x) {
#ifdef X86
    return X86(sqrt)(x);
#elif defined(WASM)
    return (vec)WASM(sqrt)((v128_t)x);
#else
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = KERNEL_BITS == 32 ? (real)sqrtf((float)x[lane]) : (real)sqrt((double)x[lane]);
    }
    return x;
#endif
}

/* Combines all lanes, pairwise. */
ALWAYS_INLINE real across(vec v, vec (*combine)(vec, vec)) {
    if (LANES > 8) v = combine(v, SHUFFLE(v, v, PARTNER, 8));
    if (LANES > 4) v = combine(v, SHUFFLE(v, v, PARTNER, 4));
    if (LANES > 2) v = combine(v, SHUFFLE(v, v, PARTNER, 2));
    if (LANES > 1) v = combine(v, SHUFFLE(v, v, PARTNER, 1));
    return v[0];
}

#endif
