/* The numerical check. It knows nothing of tensors.
 *
 *   contract.c  what holds for any backward, whatever its Jacobian: finite, repeatable, linear in the seed
 *   ladder.c    the slope of every output along one direction v, each with its error, from a ladder of halving steps
 *   probe.c     chooses v, and then a seed u that favours the clear outputs; compares u . (J v) with (J^T u) . v
 *   search.c    probes all entries, singly or in groups, and halves a suspect group down to one entry
 *   verdict.c   measures a suspect again, slowly and by another method; only this can call a gradient wrong
 *   evidence.c  whether enough was seen for a pass
 *   integral.c  more evidence where that is short: the backward, integrated along v, against the forward's change
 *   report.c    the words */
#ifndef GT_GRADCHECK_CHECKER_H
#define GT_GRADCHECK_CHECKER_H

#include "subject.h"

#include <float.h>
#include <math.h>

/* Entries [first, end) of the vector of inputs, all in one array. */
typedef struct {
    int input;
    int64_t first, end;
} span;

/* The wrong entries of one array. */
typedef struct {
    int64_t found, count;                        /* seen one by one; and in all, which is an estimate if it is more */
    bool incomplete;                             /* there may be more than `count` */
    bool unconfined;                             /* some may lie outside the box */
    int64_t low[GT_MAX_RANK], high[GT_MAX_RANK]; /* the box around them, inclusive */
    double least_factor, greatest_factor;        /* the values of analytic / numeric that fit them all */
    int64_t zeros, at_zeros;                     /* those whose gradient is 0, and those whose input is */
} pattern;

typedef struct {
    int64_t input, output; /* indices into the vectors; `output` is -1 for a weighted sum of the outputs */
    int64_t entries;       /* above 1: so many inputs from `input` on, moved together */
    double analytic, numeric;
    double excess; /* the difference over what is allowed; 0 where there is no mismatch */
} mismatch;

/* What is known of one input. */
typedef struct {
    double spread;      /* of its values */
    double step;        /* the top of its ladder */
    bool keeps_sign;    /* its domain ends at 0, so each entry's step is also less than the entry */
    bool is_only_noise; /* its gradient is no larger than the backward's rounding */
    bool is_flat;       /* noise hides its gradient, but that is as good as 0 */
    pattern wrong;
    mismatch worst;
    int64_t kinks, unjudged;
    double sensitivity; /* 0 where the gradient is too small to have one */
    bool lacks_evidence;
} findings;

/* An entry is judged if an error of this share of its gradient, or of its array's typical one, would have shown. */
static const double CLEAR = 0.05;

/* A difference is suspect from this many of its estimated errors on. */
static const double SUSPECT = 4;

/* An error within this many roundings may be noise. A larger one means that the step is still too large. */
enum { NOISE_LIKE = 1000 };

/* Flags of an input entry. */
enum { ENTRY_JUDGED = 1, ENTRY_KINK = 2, ENTRY_EXAMINED = 4, ENTRY_WRONG = 8 };

/* What the ladder made of an output. */
typedef enum { OUTPUT_OPEN, OUTPUT_STILL, OUTPUT_SMOOTH, OUTPUT_KINK, OUTPUT_LOST } output_state;

typedef struct {
    double t, value;
} trial_point;

enum { MAX_SAMPLES = 352 };

/* Every array is in the caller's workspace. */
typedef struct {
    const subject *subject;
    bool stopped;     /* by an error; every later evaluation gives NaN */
    bool elsewhere;   /* the origin is no longer the user's */
    uint64_t draws;   /* random numbers so far */
    double epsilon;   /* of the coarsest dtype */
    findings *found;  /* per input array */
    span closest;     /* an entry of the probe that came closest to failing, */
    double closeness; /* and its difference over what is allowed */

    /* Per input entry. Between evaluations, `point` equals `origin`. */
    double *origin, *point, *direction;
    double *gradient, *plain_gradient; /* for the present seed, and for the plain one */
    double *gradient_noise;            /* how far rounding moves the plain one */
    double *resolution, *magnitude;    /* the least error that its probe would have shown; its gradient there */
    uint8_t *flags;

    /* Per output entry. */
    double *base, *noise; /* the value at the origin, and the standard deviation of its rounding */
    double *values, *seed;
    double *slope, *error;
    double *central[2], *gap[2]; /* the ladder's last two rungs, the older first */
    uint8_t *states;

    trial_point *samples; /* of the comparison on trial: pairs at +t and -t, the farthest first */
} checker;

typedef struct {
    int64_t moved, kinks, lost; /* outputs that are OUTPUT_SMOOTH, OUTPUT_KINK and OUTPUT_LOST */
    int depth;                  /* the rung at which half of the outputs had settled; 2 is the first at which any can */
    bool left_domain;
} ladder_summary;

/* u . (J v), both ways. */
typedef struct {
    span along;
    ladder_summary outputs;
    double analytic, numeric;
    double threshold;    /* a larger difference is suspect */
    double tolerance;    /* the most that the options allow, summed over the entries of J that take part */
    double rounding;     /* the least noise that u . y can have */
    double size;         /* the norm of the terms of `analytic` */
    double largest_term; /* of `numeric` */
} probe;

/* ---- Small things that all the files use */

static inline const part *part_of(const checker *c, int input) { return &c->subject->inputs.parts[input]; }

static inline span whole(const checker *c, int input) {
    const part *p = part_of(c, input);
    return (span){.input = input, .first = p->first, .end = p->first + p->count};
}

/* The k-th of `groups` nearly equal stretches of an input. */
static inline span group_of(const checker *c, int input, int64_t k, int64_t groups) {
    const part *p = part_of(c, input);
    return (span){
        .input = input, .first = p->first + k * p->count / groups, .end = p->first + (k + 1) * p->count / groups};
}

static inline double rounded(gt_dtype dtype, double x) { return dtype == GT_F32 ? (double)(float)x : x; }
static inline double epsilon_of(gt_dtype dtype) { return dtype == GT_F32 ? (double)FLT_EPSILON : DBL_EPSILON; }
static inline double tiniest(gt_dtype dtype) { return dtype == GT_F32 ? (double)FLT_MIN : DBL_MIN; }

/* The spacing of numbers at a finite x. */
static inline double ulp(gt_dtype dtype, double x) {
    return ldexp(epsilon_of(dtype), ilogb(fmax(fabs(x), tiniest(dtype))));
}

/* Random number `index`: of either sign, and from 0.5 to 1 in size so that nothing that it weighs can hide. F32 holds
 * it exactly. The bits are SplitMix64's (Steele, Lea and Flood, 2014). */
static inline double weight_at(uint64_t index) {
    uint64_t z = (index + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    const double centred = (double)(int64_t)(z >> 41) * 0x1p-23 - 0.5;
    return centred + copysign(0.5, centred);
}

static inline double next_weight(checker *c) { return weight_at(~c->draws++); }

static inline double difference_of(const probe *p) { return fabs(p->analytic - p->numeric); }

/* ---- check.c */

checker gt__new_checker(const subject *s, void *workspace);

/* The mean of the absolute values at the origin. */
double gt__mean_size(const checker *c, span all);

/* The outputs, or the gradient for c->seed, at origin + t * direction; only the entries of `along` move. */
void gt__forward_at(checker *c, span along, double t, double *y);
void gt__backward_at(checker *c, span along, double t);

/* The gradient with every input nearer to 0 by so many roundings, which keeps ties and zeros. */
void gt__backward_shrunk(checker *c, int roundings);

/* ---- contract.c */

/* The same random seed every time, times `factor`. */
void gt__set_plain_seed(checker *c, double factor);

/* Sets `base` and `plain_gradient`, and leaves the plain seed in `seed`. Returns whether both are usable. */
bool gt__evaluate_origin(checker *c);

void gt__measure_gradient_noise(checker *c);

/* Calls those two. Reports the failure if it returns false. */
bool gt__check_contract(checker *c, gt_gradcheck_report *out);

/* ---- ladder.c */

void gt__measure_noise(checker *c);

/* Sets `slope`, `error` and `states` for the present direction. Overwrites `seed`. */
ladder_summary gt__descend_ladder(checker *c, span along);

/* ---- probe.c */

typedef enum {
    AIM_RANDOM,
    AIM_UPHILL, /* with the gradient's signs, so that an error common to all entries adds up */
    AIM_LEVEL   /* all entries alike, so that ties stay tied */
} aim;

/* The lower median size in one part of `vector`, without zeros and infinities; or 0. */
double gt__typical_size(const double *vector, const part *p);

void gt__choose_step(checker *c, int input);

/* Entries with one of the flags `skipped` stay where they are. */
void gt__set_direction(checker *c, span along, aim how, unsigned skipped);
probe gt__probe(checker *c, span along, aim how, unsigned skipped);

/* The last probe again, with the central differences of the outputs that are at a kink. */
probe gt__probe_kinks(checker *c, const probe *last);

/* gradient . direction */
double gt__analytic_slope(const checker *c, span along);

/* ---- verdict.c */

/* Whether the last probe's difference is real. If so, describes it in `m`; if not, raises the probe's threshold to
 * what could be told. Overwrites `seed`. */
bool gt__convict(checker *c, probe *p, mismatch *m);

/* The entry of the Jacobian that agrees least, for one entry of the inputs. */
mismatch gt__compare_entry(checker *c, span entry);

/* ---- search.c */

void gt__search(checker *c, int input);

/* ---- evidence.c */

/* Whether any output moves when the inputs are set to very different values. */
bool gt__uses_inputs(checker *c);

/* Sets `unjudged`, `sensitivity` and `lacks_evidence` for every input. */
void gt__weigh_evidence(checker *c);

/* The largest less the smallest, at the origin. */
double gt__range_of_outputs(const checker *c);

/* The median of `count` values, which it sorts. */
double gt__median(double *values, int64_t count);

/* ---- integral.c */

/* Lowers `resolution`, and sets ENTRY_JUDGED, for entries that are neither judged nor at a kink. */
void gt__integrate(checker *c, int input);

/* ---- report.c */

typedef struct {
    char text[128];
} entry_name;

/* Such as "weight[2, 5]". */
entry_name gt__name_entry(const layout *l, int64_t index);

/* "gradcheck", or "gradcheck of order 2". */
const char *gt__title(const subject *s);

/* Adds element `element` of p to the pattern. `error` is that of `numeric`. */
void gt__note_wrong(pattern *wrong, const part *p, int64_t element, double input, double analytic, double numeric,
                    double error);

bool gt__is_in_box(const pattern *wrong, const part *p, int64_t element);

/* `source` is what gave the numeric values, such as "finite differences". */
void gt__report_findings(const checker *c, const char *source, gt_gradcheck_report *out);

/* Names an entry in the report, once its message is written. */
void gt__blame(const subject *s, const mismatch *m, gt_gradcheck_report *out);

#endif
