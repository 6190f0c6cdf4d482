/* Division that rounds down, for F32 and F64. */
#include "kernels/elementwise/division.h"
#include "kernels/elementwise/slope.h"

typedef struct {
    vec quotient, remainder;
} division;

/* Without the instruction, the C library's fma is slow, and MinGW's rounds twice. */
#if VECTOR_BYTES > 16 || defined(__aarch64__) || defined(__FP_FAST_FMA)
enum { HAS_FMA = true };
#else
enum { HAS_FMA = false };
#endif

/* a - quotient * b, rounded once. */
ALWAYS_INLINE vec rest_of(vec a, vec b, vec quotient) {
#if VECTOR_BYTES > 16
    return X86(fnmadd)(quotient, b, a);
#else
    for (int lane = 0; lane < LANES; lane++) {
        a[lane] = LIBM(fma)(-quotient[lane], b[lane], a[lane]);
    }
    return a;
#endif
}

/* From fmod, which is exact for any operands, and slow. */
NEVER_INLINE static division divide_carefully(vec dividends, vec divisors, division d, ivec doubtful) {
    for (int lane = 0; lane < LANES; lane++) {
        if (!doubtful[lane]) continue;
        const double a = (double)dividends[lane];
        const double b = (double)divisors[lane];
        const double rest = b == 0 ? (double)NAN : fmod(a, b);
        const bool rounds_down = rest != 0 && (rest < 0) != (b < 0);
        d.remainder[lane] = (real)(rounds_down ? rest + b : rest);
        d.quotient[lane] = (real)(b == 0 ? a / b : copysign(round((a - rest) / b) - rounds_down, a / b));
    }
    return d;
}

/* floor(a / b) is one too high where the division rounds up to a whole number. The remainder's sign then shows it. */
ALWAYS_INLINE division divide(vec a, vec b) {
    if (!HAS_FMA) return divide_carefully(a, b, (division){.quotient = a, .remainder = a}, ~(ivec){0});
    const real most_sure = (real)((lane_bits)1 << FRACTION_BITS); /* up to here every whole number is a float */
    const vec guess = vec_floor(a / b);
    const vec rest = rest_of(a, b, guess);
    const ivec too_high = (rest != 0) & ((rest < 0) ^ (b < 0));
    const vec quotient = choose(too_high, guess - 1, guess);
    const vec zero = (vec)((ivec)a & (ivec)splat(-(real)0)); /* with the dividend's sign, as from fmod */
    const division d = {.quotient = quotient, .remainder = choose(rest == 0, zero, rest_of(a, b, quotient))};
    const ivec doubtful = ~(magnitude(guess) < most_sure) | is_nan(rest);
    return UNLIKELY(in_any_lane(doubtful)) ? divide_carefully(a, b, d, doubtful) : d;
}

ALWAYS_INLINE vec floor_divide_of(map_values v) { return divide(v.x, v.y).quotient; }
MAP(floor_divide, 4) { map_two(row, floor_divide_of); }

ALWAYS_INLINE vec remainder_of(map_values v) { return divide(v.x, v.y).remainder; }
MAP(remainder, 4) { map_two(row, remainder_of); }

ALWAYS_INLINE vec remainder_root(map_values v) { return -fourth_root(v.y) / fourth_root(v.z); }

ALWAYS_INLINE vec remainder_backward_of(map_values v) {
    const vec slope = -divide(v.y, v.z).quotient;
    return mended(v, v.x * slope, magnitude(slope) > LARGEST_FINITE, remainder_root);
}
MAP(remainder_backward, 4) { map_three(row, remainder_backward_of); }
