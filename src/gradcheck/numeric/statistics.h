/* Random weights, and measures of the size of one part of a vector. */
#ifndef GT_GRADCHECK_STATISTICS_H
#define GT_GRADCHECK_STATISTICS_H

#include "subject.h"

/* Random number `index`: of either sign, and from 0.5 to 1 in size so that nothing that it weighs can hide. F32 holds
 * it exactly. The bits are SplitMix64's (Steele, Lea and Flood, 2014). */
static inline double weight_at(uint64_t index) {
    uint64_t z = (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    const double centred = (double)(int64_t)(z >> 41) * 0x1p-23 - 0.5;
    return centred + copysign(0.5, centred);
}

/* The median of `count` values, which it sorts. */
double gt__median(double *values, int64_t count);

/* These leave out what is not finite. */
double gt__largest_size(const double *vector, const part *p);
double gt__norm(const double *values, int64_t count);
double gt__range(const double *values, int64_t count); /* the largest less the smallest */

/* These take a sample without zeros, which say nothing of a scale. */
double gt__typical_size(const double *vector, const part *p); /* the lower median; or 0 */
double gt__spread(const double *vector, const part *p);       /* the quartiles' distance; else the size; else 1 */

#endif
