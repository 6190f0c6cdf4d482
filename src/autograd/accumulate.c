#include "autograd/accumulate.h"

#include "ops/reduce.h"
#include "ops/slice.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>
#include <limits.h>

void gt__replace_waiting(gt_context *ctx, visit *v, gt_tensor grad) {
    if (!ok(ctx)) return;
    value old = v->grad.value;
    if (old.view && !check_unwritten(ctx, &v->grad)) return;
    v->grad = start_waiting(ctx, value_of(grad));
    gt__end_handle(grad);
    gt__drop_value(ctx, &old);
}

void gt__accumulate(gt_context *ctx, visit *v, gt_tensor grad) {
    grad = sum_to(ctx, grad, v->node->rank, shape_of(v->node));
    if (!ok(ctx) || try_accumulating_in_place(ctx, v, value_of(grad))) return;
    gt__replace_waiting(ctx, v, gt_add(gt__new_handle(ctx, v->grad.value), grad));
}

static gt_tensor joined_pieces(gt_context *ctx, const visit *v) {
    gt_tensor *grads = gt__temporary(ctx, v->piece_count, sizeof *grads);
    slice *parts = gt__temporary(ctx, v->piece_count, sizeof *parts);
    const piece *p = v->pieces;
    for (int i = 0; i < v->piece_count && ok(ctx); i++) {
        check_unwritten(ctx, &p->grad);
        grads[i] = gt__new_handle(ctx, p->grad.value);
        parts[i] = p->part;
        p = p->next;
    }
    return gt__join(ctx, v->node->rank, shape_of(v->node), grads, parts, v->piece_count);
}

void gt__join_pieces(gt_context *ctx, visit *v) {
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    const gt_tensor whole = joined_pieces(ctx, v);
    if (ok(ctx)) gt__accumulate(ctx, v, whole);
    gt__drop_pieces(ctx, v);
    close_scope(ctx, &own);
}

/* Pieces wait until they add up to the whole's size. So a join costs no more than its pieces did, slices that tile
 * the whole are copied once, and overlapping ones cannot pile up. */
void gt__accumulate_piece(gt_context *ctx, visit *v, value grad, const slice *part) {
    piece *p = take_block(ctx, sizeof *p);
    if (!p) return;
    *p = (piece){.grad = start_waiting(ctx, grad), .part = *part, .next = v->pieces};
    v->pieces = p;
    v->piece_count++;
    v->piece_elements += grad.view->tensor.count;
    const int64_t whole = product_of(v->node->rank, shape_of(v->node));
    if (v->piece_elements >= whole || v->piece_count == INT_MAX) gt__join_pieces(ctx, v);
}

void gt__unshare(gt_context *ctx, visit *v) {
    const node *n = v->node;
    const value grad = v->grad.value;
    if (!grad.view) {
        gt__replace_waiting(ctx, v, zeros(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n)));
    } else if (ok(ctx) && check_unwritten(ctx, &v->grad) && !is_unshared(grad.view)) {
        gt__replace_waiting(ctx, v, gt_clone(gt__new_handle(ctx, grad)));
    }
}
