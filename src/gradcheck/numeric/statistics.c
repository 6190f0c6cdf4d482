#include "statistics.h"

#include <stdlib.h>

enum { SAMPLES = 64 };

/* The spread is at most this many times the lower quartile's size, so that a mask of -1e9 does not set it. */
static const double WIDEST_SPREAD = 64;

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a;
    const double y = *(const double *)b;
    return (x > y) - (x < y);
}

double gt__median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static double largest_of(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i]) && fabs(values[i]) > largest) largest = fabs(values[i]);
    }
    return largest;
}

double gt__largest_size(const double *vector, const part *p) { return largest_of(vector + p->first, p->count); }

double gt__norm(const double *values, int64_t count) {
    const double unit = largest_of(values, count); /* its square might leave the range */
    double sum = 0;
    for (int64_t i = 0; i < count && unit > 0; i++) {
        if (isfinite(values[i])) sum += (values[i] / unit) * (values[i] / unit);
    }
    return unit * sqrt(sum);
}

double gt__range(const double *values, int64_t count) {
    double low = INFINITY;
    double high = -(double)INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) continue;
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
    }
    return high - low;
}

/* Takes up to SAMPLES values, evenly spaced, and returns their number. */
static int64_t take_sample(const double *vector, const part *p, double *sample) {
    int64_t usable = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        usable += isnormal(vector[i]) != 0;
    }
    int64_t seen = 0;
    int64_t count = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (!isnormal(vector[i])) continue;
        if (seen * SAMPLES >= count * usable) sample[count++] = vector[i];
        seen++;
    }
    return count;
}

static void sort_sizes(double *sample, int64_t count) {
    for (int64_t k = 0; k < count; k++) {
        sample[k] = fabs(sample[k]);
    }
    (void)gt__median(sample, count);
}

double gt__typical_size(const double *vector, const part *p) {
    double sample[SAMPLES];
    const int64_t count = take_sample(vector, p, sample);
    if (count == 0) return 0;
    sort_sizes(sample, count);
    return sample[(count - 1) / 2];
}

double gt__spread(const double *vector, const part *p) {
    double sample[SAMPLES];
    const int64_t count = take_sample(vector, p, sample);
    if (count == 0) return 1;
    const double median = gt__median(sample, count);
    const double spread = sample[3 * count / 4] - sample[count / 4];
    sort_sizes(sample, count);
    return fmin(isnormal(spread) ? spread : fabs(median), WIDEST_SPREAD * sample[count / 4]);
}
