/* The op behind gt_lstm and gt_gru. Its x is [steps, batch, in], with zeros past each sample's length. Its one result
 * is the `out` of kernels/sequence/recurrent.h, and its state a `recurrence`. */
#ifndef GT_OPS_RECURRENT_H
#define GT_OPS_RECURRENT_H

#include "kernels/sequence/recurrent.h"
#include "ops/slice.h"

/* Its inputs. It saves them in this order, and then what the kernel has kept. */
enum { SEQUENCE, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, FIRST_H, FIRST_C, LENGTHS, RECURRENT_INPUTS };
enum { KEPT_GATES = RECURRENT_INPUTS, KEPT_PREVIOUS, KEPT_INNER, RECURRENT_SAVED };

/* Entry `index` of the first axis, as a recorded view. */
static inline gt_tensor entry_of(gt_context *ctx, gt_tensor t, int64_t index) {
    return gt__slice(ctx, t, &(slice){.start = index, .length = 1, .step = 1, .squeezed = true});
}

/* U8 [steps, batch, 1]: whether a sample has a step. */
gt_tensor gt__within_lengths(gt_context *ctx, gt_tensor lengths, int64_t steps);

/* The closure: it runs the steps again in ordinary ops, and differentiates those. */
closure_function gt__differentiate_steps;

#endif
