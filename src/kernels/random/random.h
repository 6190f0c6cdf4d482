/* Draws from the context's stream. These kernels move it on, unless they fail. */
#ifndef GT_KERNELS_RANDOM_RANDOM_H
#define GT_KERNELS_RANDOM_RANDOM_H

#include "kernels/kernel.h"

/* In [low, high); whole numbers for an integer dtype. */
typedef struct {
    WRITES(out);
    READS_NOTHING;
    double low, high;
} uniform_problem;
FORM(uniform_problem, USES_STREAM, low, high);

void gt__draw_uniform(gt_context *ctx, const uniform_problem *p);

typedef struct {
    WRITES(out);
    READS_NOTHING;
    double mean, std;
} normal_problem;
FORM(normal_problem, USES_STREAM, mean, std);

typedef void normal_kernel(gt_context *ctx, const normal_problem *p);
DECLARE_VARIANTS(normal_kernel, draw_normal);

typedef struct {
    WRITES(out); /* I64 [count] */
    READS_NOTHING;
} permutation_problem;
FORM(permutation_problem, USES_STREAM);

void gt__draw_permutation(gt_context *ctx, const permutation_problem *p);

/* Reports a weight that is negative or not finite, and a row with too few above 0. */
typedef struct {
    WRITES(out);    /* I64 [..., draws] */
    READS(weights); /* [..., classes] */
    bool replacement;
} multinomial_problem;
FORM(multinomial_problem, USES_STREAM | CHECKS_VALUES, replacement);

void gt__draw_multinomial(gt_context *ctx, const multinomial_problem *p);

/* Dropout's mask is U8, with a bit for each element of whole blocks, in an order that only the kernel knows. */
enum { DROPOUT_BLOCK = 2048 };

static inline int64_t dropout_mask_bytes(int64_t count) { return round_up(count, DROPOUT_BLOCK) / 8; }

/* x times 0 with this probability, and else times 1 / (1 - probability). It has one of the two masks. */
typedef struct {
    WRITES(out, drawn); /* drawn: gets the elements that new draws keep */
    READS(kept,         /* as drawn before */
          x);
    double probability;
} dropout_problem;
FORM(dropout_problem, USES_STREAM, probability);

typedef void dropout_kernel(gt_context *ctx, const dropout_problem *p);
DECLARE_VARIANTS(dropout_kernel, dropout);

#endif
