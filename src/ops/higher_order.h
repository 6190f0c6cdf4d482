/* What only a recorded backward pass needs. The calls that can start one give this to the context, and all other code
 * finds it there, so that a static program that takes only first derivatives links none of it. */
#ifndef GT_OPS_HIGHER_ORDER_H
#define GT_OPS_HIGHER_ORDER_H

#include "core/handle.h"

typedef struct higher_order {
    /* For adding up gradients. */
    gt_tensor (*add)(gt_tensor a, gt_tensor b);
    gt_tensor (*clone)(gt_tensor x);
    gt_tensor (*undo_broadcasting)(gt_context *ctx, gt_tensor x, int rank, const int64_t *shape);

    /* The closures of ops whose fused ones serve all other passes, where they call many ops that those do not. */
    closure_function *cross_entropy, *softmax, *logsumexp, *recurrent;
} higher_order;

extern const higher_order gt__higher_order;

closure_function gt__cross_entropy_closure, gt__softmax_closure, gt__logsumexp_closure, gt__recurrent_closure;

static inline const higher_order *higher_order_of(const gt_context *ctx) {
    INVARIANT(is_recording(ctx) && ctx->tape.higher_order);
    return ctx->tape.higher_order;
}

#endif
