/* Draws from the context's stream. These kernels move it on, unless they fail. */
#ifndef GT_KERNELS_RANDOM_H
#define GT_KERNELS_RANDOM_H

#include "kernels/kernel.h"

/* In [low, high); whole numbers for an integer dtype. */
typedef struct {
    const tensor *out;
    double low, high;
} uniform_problem;

void gt__draw_uniform(gt_context *ctx, const uniform_problem *p);

typedef struct {
    const tensor *out;
    double mean, std;
} normal_problem;

typedef void normal_kernel(gt_context *ctx, const normal_problem *p);
DECLARE_VARIANTS(normal_kernel, draw_normal);

typedef struct {
    const tensor *out; /* I64 [count] */
} permutation_problem;

void gt__draw_permutation(gt_context *ctx, const permutation_problem *p);

/* Reports a weight that is negative or not finite, and a row with too few above 0. */
typedef struct {
    const tensor *out;     /* I64 [..., draws] */
    const tensor *weights; /* [..., classes] */
    bool replacement;
} multinomial_problem;

void gt__draw_multinomial(gt_context *ctx, const multinomial_problem *p);

/* 0 with this probability, and else 1 / (1 - probability). */
typedef struct {
    const tensor *out;
    double probability;
} dropout_problem;

typedef void dropout_kernel(gt_context *ctx, const dropout_problem *p);
DECLARE_VARIANTS(dropout_kernel, draw_dropout);

#endif
