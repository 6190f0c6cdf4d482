/* A slow and careful slope of one number, phi(t) = u . y(origin + t v). It is sampled densely at every scale, and a
 * polynomial is fitted to each window of samples. A fit's residuals measure whatever disturbs it at that scale:
 * rounding, curvature or kinks. */
#ifndef GT_GRADCHECK_FIT_H
#define GT_GRADCHECK_FIT_H

#include "checker.h"

enum { MAX_WINDOWS = 56 };

/* phi, less its value at 0. The seed u and the direction v are the checker's. */
typedef struct {
    checker *checker;
    range along;
    int64_t first, end; /* the outputs outside which the seed is 0 */
    double rounding;    /* the least noise that phi can have */
} curve;

typedef struct {
    double slope, error;
} estimate;

/* A window reaches this far to either side. */
static inline double width_of(int window) { return ldexp(1, -window); }

sample gt__sample_at(const curve *f, double t);

/* Fits ever smaller windows, until rounding alone is more than the best error. Returns their number. */
int gt__fit_windows(const curve *f, estimate *windows);

/* The window with the least error that no smaller one contradicts, or -1. */
int gt__best_window(const estimate *windows, int count);

/* After gt__fit_windows: the slope at `at` times the window's width. */
estimate gt__fit_window(const curve *f, int window, double at);

#endif
