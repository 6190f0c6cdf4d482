/* What a check finds, as numbers. report.c puts it into words. */
#ifndef GT_GRADCHECK_FINDINGS_H
#define GT_GRADCHECK_FINDINGS_H

#include "subject.h"

typedef enum {
    FAULT_NONE,
    /* Of the forward. These end the check. */
    FAULT_OUTPUT_NOT_FINITE,
    FAULT_FORWARD_VARIES,
    FAULT_FORWARD_IS_WRONG,
    FAULT_INPUTS_UNUSED,
    /* Of one input's gradient. The others are still checked. */
    FAULT_GRADIENT_NOT_FINITE,
    FAULT_BACKWARD_VARIES,
    FAULT_STALE,
    FAULT_IGNORES_SEED,
    FAULT_NOT_LINEAR,
    FAULT_CLIPS,
    FAULT_FLUSHES,
    FAULT_IGNORES_STRIDES,
    FAULT_ADDS,
    FAULT_OVERWRITES,
    FAULT_LEAVES_UNWRITTEN
} fault_kind;

/* Any fault but a wrong Jacobian. */
typedef struct {
    fault_kind kind;
    int64_t entry, count; /* one entry that shows it, in the vector of outputs or of inputs; and how many do */
    double value, expected;
    double given; /* the input for a gradient that is not finite, and otherwise the seed's factor */
} fault;

/* The wrong entries of one array. */
typedef struct {
    int64_t found, count;                        /* seen one by one; and in all, which is an estimate if it is more */
    bool is_incomplete;                          /* there may be more than `count` */
    bool is_unconfined;                          /* some may lie outside the box */
    int64_t low[GT_MAX_RANK], high[GT_MAX_RANK]; /* the box around them, inclusive */
    double least_factor, greatest_factor;        /* the values of analytic / numeric that fit them all */
    int64_t zeros, at_zeros;                     /* those whose gradient is 0, and those whose input is */
} pattern;

typedef struct {
    int64_t input, output; /* indices into the vectors; `output` is -1 for a weighted sum of the outputs */
    int64_t entries;       /* above 1: so many inputs from `input` on, moved together; 0: there is no mismatch */
    double analytic, numeric;
    double excess; /* the difference over what is allowed */
} mismatch;

/* What is known of one input. */
typedef struct {
    fault fault;
    mismatch worst;
    pattern wrong;
    bool is_at_second_point; /* where those two were found */
    bool is_unchanged;       /* the gradient there is that at the given point */
    bool fits_16_bits;       /* its gradient has no more digits than F16 */
    /* The largest differences seen: as a share of the entry's own gradient, and as they are. */
    double relative_error, absolute_error;
    double typical_gradient;
    int64_t kinks, unjudged;
    double sensitivity; /* 0 where the gradient is too small to have one */
    bool lacks_evidence;
    double step_over_stairs; /* a step that would help, where the forward is a staircase; or 0 */
} findings;

static inline bool has_mismatch(const findings *f) { return f->worst.entries > 0; }
static inline bool is_wrong(const findings *f) { return f->fault.kind != FAULT_NONE || has_mismatch(f); }

/* The whole result. */
typedef struct {
    fault forward;
    findings *inputs;
    mismatch closest; /* in a pass, the entry that came closest to failing */
    bool lacks_second_point;
    precision precision;
} diagnosis;

/* Adds element `element` of p, which holds `input`, to the pattern. `error` is that of `numeric`. */
void gt__note_wrong(pattern *wrong, const part *p, int64_t element, double input, double analytic, double numeric,
                    double error);

bool gt__is_in_box(const pattern *wrong, const part *p, int64_t element);

#endif
