/* What batch norm shares with the other norms. */
#ifndef GT_OPS_NORM_H
#define GT_OPS_NORM_H

#include "core/record.h"
#include "kernels/norm/norm.h"

/* The first inputs of a norm's node, and the first values that it saves. */
enum { NORM_X, NORM_WEIGHT, NORM_BIAS, NORM_INPUTS };
enum { SAVED_X, SAVED_WEIGHT, SAVED_MOMENTS };

typedef struct {
    norm_plan plan;
    int parameter_axis, parameter_rank; /* the weight and the bias have the shape of these axes of x */
} norm_state;

typedef struct {
    gt_tensor y;
    gt_tensor moments; /* GT_NONE, unless it was asked for */
} norm_results;

/* Whether x is F32 or F64, and [N, C, ...]. `per_channel` lists the optional weight, bias and running statistics, whose
 * lengths may show that x has another layout. */
bool gt__check_channels(gt_context *ctx, const tensor *x, const gt_tensor *per_channel, int count);

/* Whether the optional weight and bias among the inputs suit x, and eps is in range. */
bool gt__check_affine(gt_context *ctx, const gt_tensor *inputs, const norm_state *state);

/* Completes a problem, whose plan and running statistics are set, and solves it. Not recorded. */
norm_results gt__solve_norm(gt_context *ctx, const gt_tensor *inputs, norm_problem *problem, bool with_moments);

/* The same, recorded, for statistics that are x's own. */
gt_tensor gt__normalize(gt_context *ctx, const gt_tensor *inputs, norm_problem *problem, const norm_state *state);

/* The gradients of x, the weight and the bias. The node's state is a norm_state. */
closure_function gt__norm_fused;

#endif
