#include "fit.h"
#include "evaluate.h"
#include "noise.h"

enum {
    DEGREE = 5,
    PER_OCTAVE = 3, /* distances from the origin, for each halving of the window */
    DISTANCES = 8,  /* in a window, on each side */
    POINTS = 2 * DISTANCES + 1
};

/* The samples are pairs at +t and -t, the farthest first. */
_Static_assert(MAX_SAMPLES == 2 * (PER_OCTAVE * MAX_WINDOWS + DISTANCES), "the checker has room for every window");

static const double CONFIDENCE = 7; /* standard errors */

sample gt__sample_at(const curve *f, double t) {
    checker *c = f->checker;
    gt__forward_along(c, f->along, t, c->values);
    sample s = {.t = t};
    for (int64_t j = f->first; j < f->end; j++) {
        if (c->seed[j] != 0) s.value += c->seed[j] * (c->values[j] - c->base[j]);
    }
    const int64_t i = f->along.first;
    if (length_of(f->along) == 1) { /* where the entry really went */
        const double x = rounded(storage_of(c, f->along.input), c->origin[i] + t * c->direction[i]);
        s.t = (x - c->origin[i]) / c->direction[i];
    }
    return s;
}

static double distance_at(int index) { return exp2(-(double)index / PER_OCTAVE); }

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int k = 0; k < POINTS; k++) {
        sum += a[k] * b[k];
    }
    return sum;
}

/* Least squares in polynomials that are orthogonal on the samples:
 * p[n+1](t) = (t - a) p[n](t) - b p[n-1](t) (Forsythe, 1957). */
estimate gt__fit_window(const curve *f, int window, double at) {
    const sample *samples = &f->checker->samples[(ptrdiff_t)2 * PER_OCTAVE * window];
    const double width = width_of(window);
    double scale = f->rounding + DBL_MIN;
    for (int k = 0; k < POINTS - 1; k++) {
        if (!isfinite(samples[k].value)) return (estimate){.error = INFINITY};
        scale = fmax(scale, fabs(samples[k].value));
    }
    double t[POINTS] = {0}; /* the last point is the origin */
    double residual[POINTS] = {0};
    for (int k = 0; k < POINTS - 1; k++) {
        t[k] = samples[k].t / width;
        residual[k] = samples[k].value / scale;
    }
    /* The polynomials at the samples, then their value and their slope at `at`. */
    enum { VALUE = POINTS, SLOPE, ENTRIES };
    double p[ENTRIES] = {0};
    double previous[ENTRIES] = {0};
    for (int k = 0; k <= VALUE; k++) {
        p[k] = 1;
    }
    double previous_norm = 1;
    double slope = 0;
    double variance = 0;
    for (int degree = 0; degree <= DEGREE; degree++) {
        const double norm = dot(p, p);
        const double coefficient = dot(p, residual) / norm;
        slope += coefficient * p[SLOPE];
        variance += p[SLOPE] * p[SLOPE] / norm;
        double next[ENTRIES];
        for (int k = 0; k < POINTS; k++) {
            residual[k] -= coefficient * p[k];
            next[k] = t[k] * p[k];
        }
        next[VALUE] = at * p[VALUE];
        next[SLOPE] = at * p[SLOPE] + p[VALUE];
        const double a = dot(next, p) / norm;
        for (int k = 0; k < ENTRIES; k++) {
            next[k] -= a * p[k] + norm / previous_norm * previous[k];
        }
        memcpy(previous, p, sizeof p);
        memcpy(p, next, sizeof p);
        previous_norm = norm;
    }
    const double deviation = fmax(scale * sqrt(dot(residual, residual) / (POINTS - DEGREE - 1)), f->rounding);
    const double error = CONFIDENCE * deviation * sqrt(variance) / width;
    return (estimate){.slope = slope * scale / width, .error = isfinite(error) ? error : (double)INFINITY};
}

int gt__fit_windows(const curve *f, estimate *windows) {
    double best = INFINITY;
    int sampled = 0;
    int count = 0;
    while (count < MAX_WINDOWS && !f->checker->is_stopped) {
        for (; sampled < PER_OCTAVE * count + DISTANCES; sampled++) {
            sample *pair = &f->checker->samples[(ptrdiff_t)2 * sampled];
            pair[0] = gt__sample_at(f, distance_at(sampled));
            pair[1] = gt__sample_at(f, -distance_at(sampled));
        }
        if (f->checker->samples[2 * sampled - 1].t == 0) break;
        windows[count] = gt__fit_window(f, count, 0);
        best = fmin(best, windows[count].error);
        count++;
        const double rounding = f->rounding / width_of(count);
        if (rounding > best && windows[count - 1].error < NOISE_LIKE * rounding) break;
    }
    /* Residuals can be small by chance, so a window is also no better than its agreement with the next. */
    for (int w = 0; w + 1 < count; w++) {
        windows[w].error += fabs(windows[w].slope - windows[w + 1].slope);
    }
    return count - 1;
}

int gt__best_window(const estimate *windows, int count) {
    int best = -1;
    for (int w = 0; w < count; w++) {
        if (!isfinite(windows[w].error)) continue;
        if (best < 0 || windows[w].error < windows[best].error ||
            fabs(windows[w].slope - windows[best].slope) > 2 * (windows[w].error + windows[best].error)) {
            best = w;
        }
    }
    return best;
}
