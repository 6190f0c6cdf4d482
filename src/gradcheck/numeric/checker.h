/* The state of a check, and its memory. */
#ifndef GT_GRADCHECK_CHECKER_H
#define GT_GRADCHECK_CHECKER_H

#include "findings.h"
#include "statistics.h"

#include <string.h>

/* Entries [first, end) of the vector of inputs, all in one array. */
typedef struct {
    int input;
    int64_t first, end;
} range;

/* What the check has learnt of one input at the present point. */
typedef struct {
    double spread;      /* of its values */
    double step;        /* the largest that it is moved by */
    double variation;   /* how far two right backwards may differ, by the order of their sums */
    double fingerprint; /* a random sum of its plain gradient */
    bool keeps_sign;    /* its domain ends at 0, so each entry's step is also less than the entry */
    bool is_only_noise; /* its gradient is no larger than the backward's rounding */
    bool is_confirmed;  /* a probe has clearly agreed with its gradient, which is then more than noise */

} input_state;

/* Flags of an input entry. */
enum {
    ENTRY_JUDGED = 1,
    ENTRY_KINK = 2, /* every output that it moves has a kink */
    ENTRY_EXAMINED = 4,
    ENTRY_WRONG = 8,
    ENTRY_IN_BOX = 16,
    ENTRY_HIDDEN = 32 /* by a kink or by noise, at least in part; this alone is kept for the second point */
};

/* What slopes.c made of an output. */
typedef enum { OUTPUT_OPEN, OUTPUT_STILL, OUTPUT_SMOOTH, OUTPUT_KINK, OUTPUT_LOST } output_state;

/* The value of a function of one variable at t. */
typedef struct {
    double t, value;
} sample;

/* What a probe that disagreed gave; see probe.h. */
typedef struct {
    range along;
    double analytic, numeric, threshold, excess;
    double error; /* the difference, for a step of 1 */
} suspect;

enum {
    MAX_SAMPLES = 352, /* see fit.c */
    MAX_SUSPECTS = 64, /* see search.c */
    BATCH = 4          /* seeds; see evaluate.c */
};

/* Every array is in the caller's workspace. */
typedef struct {
    const subject *subject;
    gt_gradcheck_options options; /* with rtol filled in */
    precision precision;          /* the coarsest of the arrays' and the stated one */
    diagnosis diagnosis;
    input_state *inputs;
    double *output_variation; /* per output array: how far two right forwards may differ */
    bool is_stopped;          /* by an error, or a fault of the forward; every later evaluation gives NaN */
    bool is_at_second_point;
    bool has_gradient_noise;
    uint64_t draws;   /* random numbers so far */
    range closest;    /* an entry of the probe that came closest to failing, */
    double closeness; /* and its difference over what is allowed */
    int batch_size;
    int64_t backwards; /* so far */

    /* Per input entry. Between evaluations, `point` equals `origin`. */
    double *origin, *point, *direction;
    double *gradient, *plain_gradient; /* for the present seed, and for the plain one */
    double *earlier_gradient;          /* of a call that is being repeated */
    double *left_gradient;             /* just beside the origin; see confirm.c */
    double *batch_sum;                 /* of the gradients for the batch's seeds */
    double *gradient_noise;            /* how far rounding moves the plain one */
    double *resolution, *magnitude;    /* the least error that its probe would have shown; its gradient there */
    uint8_t *flags;

    /* Per output entry. */
    double *base, *noise; /* the value at the origin, and the standard deviation of its rounding */
    double *values, *seed;
    double *probe_seed; /* kept while single outputs are tried */
    double *batch_seeds[BATCH + 1];
    double *slope, *error;
    double *central[2], *gap[2]; /* at the last two steps, the larger first */
    uint8_t *states;

    sample samples[MAX_SAMPLES];
    suspect suspects[MAX_SUSPECTS]; /* of the input that is being searched, in the order of their entries */
    int suspect_count;
} checker;

/* The check needs this many bytes, aligned as malloc's are. */
int64_t gt__workspace_size(const subject *s);

/* The checker itself is in the workspace too. */
checker *gt__new_checker(const subject *s, void *workspace);

bool gt__any_wrong(const checker *c);

static inline const part *part_of(const checker *c, int input) { return &c->subject->inputs.parts[input]; }
static inline findings *findings_of(const checker *c, int input) { return &c->diagnosis.inputs[input]; }
static inline precision storage_of(const checker *c, int input) { return precision_of(part_of(c, input)->dtype); }

/* An F32 array beside 16-bit ones is likely to be rounded to 16 bits too, so it moves by their steps. */
static inline precision grid_of(const checker *c, int input) {
    return is_16_bit(c->precision) ? c->precision : storage_of(c, input);
}

static inline int64_t length_of(range r) { return r.end - r.first; }
static inline range single(int input, int64_t i) { return (range){.input = input, .first = i, .end = i + 1}; }

/* The k-th of `groups` nearly equal stretches of an input. */
static inline range group_of(const checker *c, int input, int64_t k, int64_t groups) {
    const part *p = part_of(c, input);
    return (range){
        .input = input, .first = p->first + k * p->count / groups, .end = p->first + (k + 1) * p->count / groups};
}

static inline range whole(const checker *c, int input) { return group_of(c, input, 0, 1); }

static inline double next_weight(checker *c) { return weight_at(~c->draws++); }
static inline double next_uniform(checker *c) { return 2 * fabs(next_weight(c)) - 1; }

/* An entry is judged if an error of this share of its gradient, or of its array's typical one, would have shown.
 * The best that 16 bits can show grows as the root of their epsilon: this gives 12% for F16, and 35% for BF16. */
static inline double clear_share(const checker *c) { return fmax(0.05, 4 * sqrt(c->precision.epsilon)); }

static inline void copy_values(double *to, const double *from, int64_t count) {
    memcpy(to, from, (size_t)count * sizeof *to);
}

static inline void fill_values(double *to, double value, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to[i] = value;
    }
}

#endif
