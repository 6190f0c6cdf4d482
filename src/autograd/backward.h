/* gt_gradients for functions that have entered a call already. */
#ifndef GT_AUTOGRAD_BACKWARD_H
#define GT_AUTOGRAD_BACKWARD_H

#include "core/record.h"

/* The context of a function's output or, if that has none to report to, of its inputs. */
static inline gt_context *context_of_graph(gt_tensor output, const gt_tensor *inputs, int count) {
    return output.slot ? context_of(output) : context_among(inputs, count);
}

/* `output` is live, and if it has no history it is a constant, which depends on no input. The rest is checked. The
 * gradients go to the innermost scope. */
void gt__gradients(gt_context *ctx, gt_tensor output, gt_tensor seed, const gt_tensor *inputs, int count,
                   gt_tensor *grads, unsigned flags);

#endif
