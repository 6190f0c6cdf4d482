#include "kernels/elementwise/exponentiation.h"

#include "kernels/elementwise/slope.h"
#include "kernels/simd/exponentials.h"

#define HAS_FUSED (VECTOR_BYTES >= 32) /* multiply-adds */

/* ---- Signs */

#define ALL_WHOLE ((real)((lane_bits)1 << FRACTION_BITS)) /* from here on there are no fractions */

/* Infinities count as whole. */
ALWAYS_INLINE ivec is_whole(vec y) {
    const vec size = magnitude(y);
    return (size >= ALL_WHOLE) | ((size + ALL_WHOLE) - ALL_WHOLE == size);
}

/* x^y, from |x|^y. */
ALWAYS_INLINE vec signed_power(vec x, vec y, vec power) {
    if (!in_any_lane((ivec)x < 0)) return power;
    const ivec is_odd = is_whole(y) & ~is_whole(y * (real)0.5) & (magnitude(y) >= 1);
    const ivec is_complex = (x < 0) & (x >= -LARGEST_FINITE) & ~is_whole(y);
    return choose(is_complex, splat((real)NAN), with_sign_of(only(is_odd, x), power));
}

#if !HAS_FUSED

/* ---- By the C library, whose vector form would take negative bases one at a time */

ALWAYS_INLINE vec power_of(map_values v) {
    return LANES == 1 ? vec_pow(v.x, v.y) : signed_power(v.x, v.y, vec_pow(magnitude(v.x), v.y));
}

void raise_to_powers(const map_row *row) { map_two(row, power_of); }

#else

/* ---- Twice the precision, as the sum of a rounded value and what it lacks. A fused multiply-add rounds only once, and
 * so can tell the error of a product. */

typedef struct {
    vec high, low;
} pair;

ALWAYS_INLINE vec fused(vec a, vec b, vec addend) { return X86(fmadd)(a, b, addend); }

ALWAYS_INLINE pair times(pair a, vec b) {
    const vec high = a.high * b;
    return (pair){high, fused(a.low, b, fused(a.high, b, -high))};
}

ALWAYS_INLINE pair square_of(vec a) {
    const vec high = a * a;
    return (pair){high, fused(a, a, -high)};
}

ALWAYS_INLINE pair squared(pair a) {
    const pair square = square_of(a.high);
    return (pair){square.high, fused(a.low, a.high + a.high, square.low)};
}

/* larger + a b, where the product is less than half of `larger`. */
ALWAYS_INLINE pair plus_product(vec larger, vec a, vec b) {
    const vec high = fused(a, b, larger);
    return (pair){high, fused(a, b, larger - high)};
}

/* ---- Any exponent: exp(y log |x|). The logarithm is a pair, as exp magnifies its error up to 700 times. */

/* Chebyshev fits of (log((2 + t) / (2 - t)) - t - t^3 / 12) / t^5 in t^2, and of (exp(r) - 1 - r) / r^2 in r. */
#if KERNEL_BITS == 32
static const double log_series[] = {0.012500004717798911, 0.0022314233782559857, 0.00045017583602437693};
static const double exp_series[] = {0.5000000013510598,   0.16666666681672973,   0.041666464478050266,
                                    0.008333310875814182, 0.0013933699610442548, 0.00019891045921387787};
#define LN2_LOW (-1.9046543e-9F)
#define TWELFTH_LOW (-2.4835269e-9F)
#else
static const double log_series[] = {0.0125,
                                    0.0022321428571429195,
                                    0.0004340277777666556,
                                    8.877840984423754e-05,
                                    1.8780023055428687e-05,
                                    4.06946069299693e-06,
                                    8.931065723086088e-07,
                                    2.236237919015264e-07};
static const double exp_series[] = {0.5,
                                    0.1666666666666667,
                                    0.04166666666666667,
                                    0.008333333333326103,
                                    0.0013888888888883726,
                                    0.00019841269874932202,
                                    2.4801587325627418e-05,
                                    2.755725525875986e-06,
                                    2.7557273542102106e-07,
                                    2.5105275841936966e-08,
                                    2.0914728984148772e-09};
#define LN2_LOW 2.3190468138462996e-17
#define TWELFTH_LOW 4.625929269271485e-18
#endif
#define LN2_HIGH ((real)0.6931471805599453)
#define TWELFTH_HIGH ((real)(1.0 / 12))

enum { LOG_TERMS = sizeof log_series / sizeof *log_series, EXP_TERMS = sizeof exp_series / sizeof *exp_series };

/* Two terms at a time halve the chain of waits. The first is added last, so that only one rounding is of its size. */
ALWAYS_INLINE vec polynomial(const double *series, int terms, vec x) {
    int i = terms - 1;
    vec sum = splat((real)series[i]);
    if (i % 2 == 0) sum = sum * x + (real)series[--i];
    UNROLLED
    for (; i > 1; i -= 2) {
        sum = sum * (x * x) + ((real)series[i - 1] * x + (real)series[i - 2]);
    }
    return sum * x + (real)series[0];
}

/* Splits x = m 2^n with m from sqrt(1/2) to sqrt(2), and returns m. */
ALWAYS_INLINE vec mantissa_of(vec x, vec *n) {
    const ivec is_subnormal = x < SMALLEST_NORMAL;
    const uvec bits = (uvec)choose(is_subnormal, x * ALL_WHOLE, x);
    const uvec one = (uvec)splat(1);
    const uvec biased = (bits + (one - (uvec)splat((real)SQRT_HALF))) >> FRACTION_BITS;
    *n = (vec)(biased + (uvec)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS) - only(is_subnormal, splat(FRACTION_BITS));
    return (vec)(bits + one - (biased << FRACTION_BITS));
}

/* log |x| = n log 2 + log((2 + t) / (2 - t)). */
typedef struct {
    vec n; /* is the whole logarithm where that is not finite */
    pair t;
} reduced_base;

ALWAYS_INLINE reduced_base reduce_base(vec x) {
    const vec size = magnitude(x);
    vec n;
    const vec m = mantissa_of(size, &n);
    const vec f = m - 1;
    const vec inverse = 2 / (m + 1);
    const vec t = f * inverse;
    const vec residual = fused(t, f * (real)-0.5, f - t);
    n = choose(size == 0, splat(-(real)INFINITY), choose(size <= LARGEST_FINITE, n, size));
    return (reduced_base){.n = n, .t = {t, residual * inverse}};
}

/* n log 2 + t + t^3 (1/12 + t^2 log_series(t^2)) */
ALWAYS_INLINE pair logarithm(reduced_base x) {
    const vec t = x.t.high;
    const pair square = square_of(t);
    const pair cube = times(square, t);
    const vec z = square.high;
    const pair factor = plus_product(splat(TWELFTH_HIGH), z, polynomial(log_series, LOG_TERMS, z));
    const pair sum = plus_product(t, cube.high, factor.high);
    const vec slope = 1 + z * ((real)0.25 + z * (real)0.0625); /* of the series, at t */
    const vec rest = x.t.low * slope + cube.low * factor.high + cube.high * (factor.low + TWELFTH_LOW) + sum.low;
    const vec high = fused(x.n, splat(LN2_HIGH), sum.high);
    return (pair){high, (fused(x.n, splat(LN2_HIGH), -high) + sum.high) + (x.n * LN2_LOW + rest)};
}

/* y log |x| = n log 2 + r */
typedef struct {
    vec n;
    pair r;
} reduced_power;

/* A factor of 0 gives 0 whatever the other is, as x^0 and 1^y are always 1. */
ALWAYS_INLINE reduced_power reduce_power(pair log, vec y) {
    const pair product = times(log, y);
    const vec high =
        only((y != 0) & (log.high != 0), smaller(splat(EXP_LIMIT), larger(splat(-EXP_LIMIT), product.high)));
    const vec low = only(magnitude(product.high) < EXP_LIMIT, product.low);
    const vec n = (high * (real)LOG2_OF_E + ROUNDER) - ROUNDER;
    return (reduced_power){.n = n, .r = {fused(n, splat(-LN2_HIGH), high), low - n * LN2_LOW}};
}

/* 2^n (1 + r + r^2 exp_series(r)) */
ALWAYS_INLINE vec exponential(reduced_power x) {
    const vec r = x.r.high;
    const vec head = 1 + r;
    const vec tail = (r * r) * polynomial(exp_series, EXP_TERMS, r) + ((1 - head) + r);
    return shifted_by(head + (tail + x.r.low * (head + tail)), x.n);
}

enum { BLOCK_VECTORS = 8, BLOCK = BLOCK_VECTORS * LANES };

/* Each stage has its own loop over a block, so that several vectors overlap in the processor. */
static void take_logarithms(const real *x, int64_t count, pair *logs) {
    reduced_base bases[BLOCK_VECTORS];
    for (int64_t i = 0; i * LANES < count; i++) {
        bases[i] = reduce_base(load(x + i * LANES, count - i * LANES));
    }
    for (int64_t i = 0; i * LANES < count; i++) {
        logs[i] = logarithm(bases[i]);
    }
}

/* A base that stands for the whole row has its logarithm taken once. */
void raise_to_powers(const map_row *shared) {
    const map_row row = *shared;
    const map_values first = first_values(&row, 2);
    pair logs[BLOCK_VECTORS];
    reduced_power powers[BLOCK_VECTORS];
    if (!row.adjacent[0]) take_logarithms((const real *)&first.x, LANES, logs);
    for (int64_t start = 0; start < row.count; start += BLOCK) {
        const int64_t end = min64(start + BLOCK, row.count);
        if (row.adjacent[0]) take_logarithms((const real *)row.in[0] + start, end - start, logs);
        for (int64_t i = 0, j = start; j < end; i++, j += LANES) {
            powers[i] = reduce_power(logs[row.adjacent[0] ? i : 0], values_at(&row, 2, first, j, end - j).y);
        }
        for (int64_t i = 0, j = start; j < end; i++, j += LANES) {
            const map_values v = values_at(&row, 2, first, j, end - j);
            store((real *)row.out + j, signed_power(v.x, v.y, exponential(powers[i])), end - j);
        }
    }
}

NEVER_INLINE static vec general_power(vec x, real exponent) {
    vec power;
    raise_to_powers(&(map_row){
        .count = LANES,
        .out = (char *)&power,
        .in = {(const char *)&x, (const char *)&exponent},
        .adjacent = {true, false},
    });
    return power;
}

/* ---- Whole and half exponents: a power of x, or of its root or their inverses, by squaring and multiplying */

enum {
    LARGEST_MULTIPLIED = 64,
    GROUP = 4, /* vectors that go through the steps together */
    GROUP_LENGTH = GROUP * LANES,
};

#define SMALLEST_PAIR (SMALLEST_NORMAL * ALL_WHOLE * 4) /* below it, the low part loses digits */

typedef struct {
    real exponent;
    bool takes_root, inverts;
    unsigned factors, top_bit; /* how many, and that number's highest bit */
} power_plan;

/* The root, the inverse or both, as rounded, and the relative error of that. */
ALWAYS_INLINE vec factor_of(const power_plan *plan, vec x, vec *error) {
    const vec root = plan->takes_root ? square_root(x + 0) : x; /* the sum turns -0 into 0 */
    const vec inverse = 1 / root;
    *error = plan->takes_root ? fused(-root, root, x) * inverse * (inverse * (real)0.5) : splat(0);
    if (!plan->inverts) return root;
    *error = fused(-root, inverse, splat(1)) - *error;
    return inverse;
}

/* An overflow gives NaN, which is not sure either. */
ALWAYS_INLINE ivec is_sure(vec power) { return magnitude(power) >= SMALLEST_PAIR; }

/* Redoes the lanes that have left the range. For a base of 0, the plain product `high` is right. */
ALWAYS_INLINE vec mended_power(vec x, real exponent, vec high, vec power) {
    const ivec doubtful = ~is_sure(power) & (x != 0);
    power = choose(x == 0, high, power);
    if (LIKELY(!in_any_lane(doubtful))) return power;
    return choose(doubtful, general_power(x, exponent), power);
}

/* `vectors` is a constant, and so is `is_natural`, which says that the factor is x itself. */
ALWAYS_INLINE void multiply_out(const power_plan *plan, bool is_natural, const real *x, real *out, int vectors,
                                int64_t left) {
    vec factors[GROUP];
    vec errors[GROUP];
    pair powers[GROUP];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        factors[v] = load_or(x + v * LANES, left, 1);
        if (!is_natural) factors[v] = factor_of(plan, factors[v], &errors[v]);
        powers[v] = square_of(factors[v]);
    }
    for (unsigned bit = plan->top_bit / 2;; bit /= 2) {
        if (plan->factors & bit) {
            UNROLLED
            for (int v = 0; v < vectors; v++) {
                powers[v] = times(powers[v], factors[v]);
            }
        }
        if (bit == 1) break;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            powers[v] = squared(powers[v]);
        }
    }
    vec results[GROUP];
    ivec all_sure = leading(LANES);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        if (!is_natural) powers[v].low += powers[v].high * (errors[v] * (real)plan->factors);
        results[v] = powers[v].high + powers[v].low;
        all_sure &= is_sure(results[v]);
    }
    if (UNLIKELY(in_any_lane(~all_sure))) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            results[v] = mended_power(load_or(x + v * LANES, left, 1), plan->exponent, powers[v].high, results[v]);
        }
    }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        store(out + v * LANES, results[v], left);
    }
}

ALWAYS_INLINE void multiply_row_out(const power_plan *plan, bool is_natural, const real *x, real *out, int64_t count) {
    int64_t j = 0;
    for (; j + GROUP_LENGTH <= count; j += GROUP_LENGTH) {
        multiply_out(plan, is_natural, x + j, out + j, GROUP, LANES);
    }
    for (; j < count; j += LANES) {
        multiply_out(plan, is_natural, x + j, out + j, 1, count - j);
    }
}

static bool try_multiplying_out(const map_row *row) {
    const real exponent = (real)row->parameters.p;
    const real size = LIBM(fabs)(exponent);
    if (!(size > 1 && size <= LARGEST_MULTIPLIED) || 2 * size != LIBM(floor)(2 * size)) return false;
    power_plan plan = {.exponent = exponent, .takes_root = size != LIBM(floor)(size), .inverts = exponent < 0};
    plan.factors = (unsigned)(plan.takes_root ? 2 * size : size);
    for (plan.top_bit = 1; 2 * plan.top_bit <= plan.factors;) {
        plan.top_bit *= 2;
    }
    const real *x = (const real *)row->in[0];
    real *out = (real *)row->out;
    const int64_t count = row->adjacent[0] ? row->count : 1;
    if (plan.takes_root || plan.inverts) {
        multiply_row_out(&plan, false, x, out, count);
    } else {
        multiply_row_out(&plan, true, x, out, count);
    }
    for (int64_t j = count; j < row->count; j++) {
        out[j] = out[0];
    }
    return true;
}

#endif

void raise_to_parameter(const map_row *row) {
#if HAS_FUSED
    if (try_multiplying_out(row)) return;
#endif
    const real exponent = (real)row->parameters.p;
    map_row with_exponent = *row;
    with_exponent.in[1] = (const char *)&exponent;
    with_exponent.adjacent[1] = false;
    raise_to_powers(&with_exponent);
}
