/* Softmax and its relatives. Each subtracts the maximum first, so that exp cannot overflow. */
#ifndef GT_KERNELS_REDUCE_SOFTMAX_H
#define GT_KERNELS_REDUCE_SOFTMAX_H

#include "kernels/elementwise/map.h"

typedef enum { SOFTMAX, LOG_SOFTMAX } softmax_form;

enum { FEWEST_SOFTMAX_COLUMNS = 8 }; /* fewer side by side would leave most lanes of a vector idle */

/* Whether the kernel is quick along this axis. If not, it is quicker to move the axis to the end first. */
static inline bool softmax_fills_lanes(const tensor *x, int axis) {
    const int64_t inner = extent(x, axis + 1, x->rank);
    return inner == 1 || inner >= FEWEST_SOFTMAX_COLUMNS;
}

/* out = form(x) along an axis. With `grad`, x is that result instead, and out becomes the gradient of its input. */
typedef struct {
    WRITES(out);
    READS(x, grad); /* grad: optional */
    softmax_form form;
    int axis;
} softmax_problem;
FORM(softmax_problem, NO_EFFECT, form, axis);

typedef void softmax_kernel(gt_context *ctx, const softmax_problem *p);
DECLARE_VARIANTS(softmax_kernel, softmax);

/* The same for LOG_SOFTMAX of a matrix's rows, forward. In a build for size it links a third as much. */
DECLARE_VARIANTS(softmax_kernel, log_softmax_rows);

/* out = log(sum(exp(x))) over the axes = peak + log(sum), where sum = sum(exp(x - peak)). Where that is not finite,
 * peak = out and sum = 1. The three results have any shapes with the right number of elements. */
typedef struct {
    WRITES(out, peak, sum); /* peak, sum: optional, but together */
    READS(x);
    axis_set axes;
} logsumexp_problem;
FORM(logsumexp_problem, NO_EFFECT, axes);

typedef void logsumexp_kernel(gt_context *ctx, const logsumexp_problem *p);
DECLARE_VARIANTS(logsumexp_kernel, logsumexp);

/* Of (grad / sum, x, peak). */
extern const map gt__logsumexp_gradient_map;

#endif
