/* One comparison of u . (J v) by finite differences with (J^T u) . v by backward. The direction v moves some entries of
 * one input, and the seed u favours the outputs whose slopes are clear. */
#ifndef GT_GRADCHECK_PROBE_H
#define GT_GRADCHECK_PROBE_H

#include "slopes.h"
#include "steps.h"

/* A difference is suspect from this many of its estimated errors on. */
static const double SUSPECT = 4;

typedef struct {
    range along;
    slope_summary outputs;
    double analytic, numeric;
    double threshold;    /* a larger difference is suspect */
    double tolerance;    /* the most that the options allow, summed over the entries of J that take part */
    double rounding;     /* the least noise that u . y can have */
    double size;         /* the norm of the terms of `analytic` */
    double step;         /* the norm of v */
    double largest_term; /* of `numeric` */
} probe;

static inline double difference_of(const probe *p) { return fabs(p->analytic - p->numeric); }
static inline double suspicion_of(const probe *p) { return difference_of(p) / p->threshold; }
static inline double excess_of(const probe *p) { return difference_of(p) / (p->threshold + p->tolerance); }
static inline bool is_suspect(const probe *p) { return difference_of(p) > p->threshold; }

/* Whether no output gave a slope, though some moved. */
static inline bool is_blocked(const probe *p) {
    return p->outputs.moved == 0 && p->outputs.kinks + p->outputs.lost > 0;
}

/* Leaves its direction, seed, slopes and gradient in the checker. Entries with a flag of `skipped` do not move. */
probe gt__probe(checker *c, range along, aim how, unsigned skipped);

/* The last probe again, with the central differences of the outputs that are at a kink. */
probe gt__probe_kinks(checker *c, const probe *last);

/* gradient . direction */
double gt__analytic_slope(const checker *c, range along);

#endif
