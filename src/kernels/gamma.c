#define _DEFAULT_SOURCE /* for lgamma_r: lgamma itself writes to a global variable */
#include "kernels/gamma.h"

#include <math.h>
#include <stdbool.h>

double gt__log_gamma(double x, double unused) {
    (void)unused;
    int sign;
    return lgamma_r(x, &sign);
}

/* The C library has no polygamma function. The formulas are 6.3.5 to 6.4.11 of Abramowitz and Stegun. */

enum { SERIES_START = 10 }; /* from here on, and further out for higher orders, the series below is exact in double */

/* B(2), B(4), ... */
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
enum { SERIES_TERMS = sizeof bernoulli / sizeof *bernoulli };

/* n! / x^(n + 1), without a factor that could leave the range by itself. */
static double pole_term(double x, int n) {
    double term = 1 / x;
    for (int k = 1; k <= n; k++) {
        term *= k / x;
    }
    return term;
}

/* For x > 0, and but for the sign (-1)^(n + 1): the sum of pole_term(x + k, n) over all k >= 0. For n = 0 that
 * diverges, and -log(x) stands for its integral. */
static double sum_of_poles(double x, int n) {
    double sum = 0;
    while (x < SERIES_START + 2 * n) {
        sum += pole_term(x, n);
        x += 1;
    }
    double series = pole_term(x, n) / 2;
    double factor = pole_term(x, n) * (n + 1) / (2 * x); /* (2k + n - 1)! / ((2k)! x^(2k + n)) */
    for (int k = 1; k <= SERIES_TERMS; k++) {
        series += bernoulli[k - 1] * factor;
        factor *= (double)(2 * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return sum + series + (n == 0 ? -log(x) : pole_term(x, n - 1));
}

static double sign_of_order(int n) { return n % 2 == 0 ? -1 : 1; }

/* Derivative n of pi cot(pi x), for a fraction x in (-1/2, 1/2]. Past n = 0 it is a sum over the poles on both sides.
 */
static double cotangent_derivative(double x, int n) {
    if (n == 0) return fabs(x) == 0.5 ? 0 : M_PI / tan(M_PI * x);
    const double above = x > 0 ? x : 1 + x;
    const double below = x > 0 ? 1 - x : -x;
    return -sign_of_order(n) * sum_of_poles(above, n) - sum_of_poles(below, n);
}

double gt__polygamma(double x, double order) {
    const int n = (int)order;
    if (x >= 0) return sign_of_order(n) * sum_of_poles(x, n); /* at 0 and -0, the infinity of that side */
    const double fraction = x - round(x);
    const bool is_pole = fraction == 0;
    if (is_pole) return n % 2 == 0 ? (double)NAN : (double)INFINITY;
    return -sum_of_poles(1 - x, n) - cotangent_derivative(fraction, n);
}
