/* The logarithm of the gamma function, and its derivatives. Both variants compute in double. */
#include "base/platform.h"
#include "kernels/elementwise/functions.h"
#include "kernels/elementwise/slope.h"

static double log_gamma(double x, double unused) {
    (void)unused;
    return gt__log_gamma(x);
}

/* Each works on a whole number of vectors of doubles. */
#define rough_log_gamma PASTE(gt__rough_log_gamma_, KERNEL_ISA, _f64)
#define polygamma_in_place PASTE(gt__polygamma_in_place_, KERNEL_ISA, _f64)
void rough_log_gamma(double *values, int count); /* for x > 0; its error is small, but not relative to the result */
void polygamma_in_place(double *x, int count, int n); /* derivative n of digamma */

#if KERNEL_BITS == 32
/* The rough result is exact enough for a float, except near its zeros. */
ALWAYS_INLINE vec lgamma_of(map_values v) {
    const real near_zero = 0x1p-12F;
    wide x = __builtin_convertvector(choose(v.x > 0, v.x, splat(1)), wide);
    rough_log_gamma((double *)&x, LANES);
    vec result = __builtin_convertvector(x, vec);
    const ivec doubtful = ~(magnitude(result) > near_zero);
    if (!in_any_lane(doubtful)) return result;
    for (int lane = 0; lane < LANES; lane++) {
        if (doubtful[lane]) result[lane] = (real)log_gamma((double)v.x[lane], 0);
    }
    return result;
}
#endif

MAP(lgamma, 40) {
#if KERNEL_BITS == 32
    map_rounding_to_nearest(row, 1, lgamma_of);
#else
    map_in_doubles(row, log_gamma);
#endif
}

ALWAYS_INLINE vec polygamma_of(map_values v) {
    wide x = __builtin_convertvector(v.x, wide);
    polygamma_in_place((double *)&x, LANES, (int)v.p[0]);
    return __builtin_convertvector(x, vec);
}

MAP(polygamma, 40) { map_rounding_to_nearest(row, 1, polygamma_of); }

/* Derivative n of digamma leaves the range of doubles only near 0, where it is -n! / (-x)^(n + 1), and far out, where
 * it is -(n - 1)! / (-x)^n. */
ALWAYS_INLINE vec polygamma_root(map_values v) {
    const int n = (int)v.p[0] + 1;
    const vec power = choose(magnitude(v.y) < 1, v.p + 2, v.p + 1);
    vec factorial = splat(1); /* of power - 1 */
    for (int k = 2; k <= n; k++) {
        factorial *= choose((real)k < power, splat((real)k), splat(1));
    }
    const vec root = fourth_root(factorial) * vec_pow(magnitude(v.y), power * (real)-0.25);
    return n % 2 != 0 ? root : choose(v.y < 0, root, -root);
}

ALWAYS_INLINE vec polygamma_backward_of(map_values v) {
    wide slope = __builtin_convertvector(v.y, wide);
    polygamma_in_place((double *)&slope, LANES, (int)v.p[0] + 1);
    const vec product = __builtin_convertvector(__builtin_convertvector(v.x, wide) * slope, vec);
    if (KERNEL_BITS == 32) return product;
    const ivec is_near_zero = (magnitude(v.y) < (real)0.5) & (v.y != 0);
    const ivec is_far_out = (v.y > 2) & (v.p >= 0);
    const ivec doubtful = is_out_of_range(__builtin_convertvector(slope, vec)) & (is_near_zero | is_far_out);
    return mended(v, product, doubtful, polygamma_root);
}

MAP(polygamma_backward, 40) { map_rounding_to_nearest(row, 2, polygamma_backward_of); }

#if KERNEL_BITS == 64

/* The C library has no polygamma function. The formulas are 6.3.5 to 6.4.11 of Abramowitz and Stegun. */

enum { SERIES_START = 10 }; /* from here on, and further out for higher orders, the series below is exact in double */

/* B(2k) / (2k)! from k = 1 on */
static const double scaled_bernoulli[] = {
    1.0 / 6 / 2,           -1.0 / 30 / 24,
    1.0 / 42 / 720,        -1.0 / 30 / 40320,
    5.0 / 66 / 3628800,    -691.0 / 2730 / 479001600,
    7.0 / 6 / 87178291200, -3617.0 / 510 / 20922789888000,
};
enum { SERIES_TERMS = sizeof scaled_bernoulli / sizeof *scaled_bernoulli };

/* Stirling's series (6.1.40), after gamma(x) = gamma(x + 1) / x has moved x far enough out. */
void rough_log_gamma(double *values, int count) {
    for (int j = 0; j < count; j += LANES) {
        vec x = load(values + j, LANES);
        vec product = splat(1);
        while (in_any_lane(x < (real)SERIES_START)) {
            product *= choose(x < (real)SERIES_START, x, splat(1));
            x += only(x < (real)SERIES_START, splat(1));
        }
        const vec inverse = 1 / x;
        vec series = splat(log(2 * M_PI) / 2);
        vec factor = inverse; /* (2k - 2)! / x^(2k - 1) */
        for (int k = 1; k <= SERIES_TERMS; k++) {
            series += scaled_bernoulli[k - 1] * factor;
            factor *= (real)(2 * k - 1) * (2 * k) * (inverse * inverse);
        }
        store(values + j, (x - 0.5) * vec_log(x) - x + series - vec_log(product), LANES);
    }
}

/* n! / x^(n + 1), without a factor that could leave the range by itself. */
static vec pole_term(vec inverse, int n) {
    vec term = inverse;
    for (int k = 1; k <= n; k++) {
        term *= (real)k * inverse;
    }
    return term;
}

/* For x > 0, and but for the sign (-1)^(n + 1): the sum of the pole terms of x + k over all k >= 0. For n = 0 that
 * diverges, and -log(x) stands for its integral. */
static vec sum_of_poles(vec x, int n) {
    const real start = SERIES_START + 2 * n;
    vec sum = splat(0);
    while (in_any_lane(x < start)) {
        sum += only(x < start, pole_term(1 / x, n));
        x += only(x < start, splat(1));
    }
    const vec inverse = 1 / x;
    vec series = pole_term(inverse, n) / 2;
    vec factor = pole_term(inverse, n + 1); /* (2k + n - 1)! / x^(2k + n) */
    for (int k = 1; k <= SERIES_TERMS; k++) {
        series += scaled_bernoulli[k - 1] * factor;
        factor *= (real)(2 * k + n) * (2 * k + n + 1) * (inverse * inverse);
    }
    return sum + series + (n == 0 ? -vec_log(x) : pole_term(inverse, n - 1));
}

static real sign_of_order(int n) { return n % 2 == 0 ? -1 : 1; }

/* Derivative n of pi cot(pi x), for a fraction x in [-1/2, 1/2]. Past n = 0 it sums the poles on both sides. */
static vec cotangent_derivative(vec x, int n) {
    if (n == 0) return only(magnitude(x) != 0.5, M_PI / vec_tan(M_PI * x));
    const vec above = choose(x > 0, x, 1 + x);
    const vec below = choose(x > 0, 1 - x, -x);
    return -sign_of_order(n) * sum_of_poles(above, n) - sum_of_poles(below, n);
}

static vec polygamma(vec x, int n) {
    const ivec is_negative = x < 0;
    const vec sum = sum_of_poles(choose(is_negative, 1 - x, x), n); /* at 0 and -0, the infinity of that side */
    if (!in_any_lane(is_negative)) return sign_of_order(n) * sum;
    const vec fraction = x - vec_nearbyint(x);
    const vec at_pole = splat(n % 2 == 0 ? (real)NAN : (real)INFINITY);
    const vec reflected = choose(fraction == 0, at_pole, -sum - cotangent_derivative(fraction, n));
    return choose(is_negative, reflected, sign_of_order(n) * sum);
}

void polygamma_in_place(double *x, int count, int n) {
    for (int j = 0; j < count; j += LANES) {
        store(x + j, polygamma(load(x + j, LANES), n), LANES);
    }
}

#endif
