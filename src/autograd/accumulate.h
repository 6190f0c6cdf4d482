/* Summing the gradients that reach a node. While the pass is being recorded, so is this. These functions leave
 * temporary handles in the innermost scope. */
#ifndef GT_AUTOGRAD_ACCUMULATE_H
#define GT_AUTOGRAD_ACCUMULATE_H

#include "autograd/walk.h"
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/run_map.h"

/* Takes new references to `grad`. It keeps its history only in a pass that is being recorded. */
ALWAYS_INLINE waiting_gradient start_waiting(const gt_context *ctx, value grad) {
    const value kept = {.view = grad.view, .node = is_recording(ctx) ? grad.node : NULL};
    return (waiting_gradient){.value = held(kept), .version = grad.view->tensor.storage->version};
}

ALWAYS_INLINE bool check_unwritten(gt_context *ctx, const waiting_gradient *grad) {
    const view *v = grad->value.view;
    if (v->tensor.storage->version == grad->version) return true;
    return REJECT(ctx, GT_ERROR_GRAPH, "a gradient of shape %s was written to while the pass still needed it",
                  SHAPE(&v->tensor));
}

/* Adds a gradient of the node's shape to the visit's, if that takes no new tensor. */
ALWAYS_INLINE bool try_accumulating_in_place(gt_context *ctx, visit *v, value grad) {
    const view *sum = v->grad.value.view;
    if (!sum) {
        v->grad = start_waiting(ctx, grad);
        return true;
    }
    if (is_recording(ctx) || !is_unshared(sum)) return false;
    solve_map(ctx, &(map_problem){.out = &sum->tensor, .in = {&sum->tensor, &grad.view->tensor}, .map = &gt__add_map});
    return true;
}

/* Adds a live handle's values to the visit's gradient. It has the node's shape, or one that the node's broadcasts to.
 */
void gt__accumulate(gt_context *ctx, visit *v, gt_tensor grad);

/* Adds the gradient of a slice of the node's result. */
void gt__accumulate_piece(gt_context *ctx, visit *v, value grad, const slice *part);

/* Adds any pieces that wait, which completes the gradient. */
void gt__join_pieces(gt_context *ctx, visit *v);

/* Makes `grad` the visit's gradient in place of the one that it has, and ends that handle. */
void gt__replace_waiting(gt_context *ctx, visit *v, gt_tensor grad);

/* Makes the visit's gradient contiguous and the only user of its storage; zeros, if it has none yet. */
void gt__unshare(gt_context *ctx, visit *v);

#endif
