/* Summing the gradients that reach a node. While the walk is being recorded, so is this. */
#include "autograd/walk.h"

/* `grad` is new, and made from the visit's gradient. */
static void replace(gt_context *ctx, visit *v, gt_tensor grad) {
    if (!ok(ctx) || !check_unwritten(ctx, v->grad, v->version)) return;
    value old = v->grad;
    set_gradient(v, held(value_of(grad)));
    gt__end_handle(grad);
    gt__drop(ctx, &old);
}

static gt_tensor unbroadcast(gt_context *ctx, gt_tensor grad, const node *n) {
    const tensor *g = tensor_of(grad);
    axis_set axes = 0;
    for (int axis = 0, own = n->rank - g->rank; axis < g->rank; axis++, own++)
        if (own < 0 || shape_of(n)[own] != g->shape[axis]) axes |= 1U << axis;
    return gt__sum_over(ctx, grad, axes, 1, n->rank, shape_of(n));
}

void gt__accumulate(gt_context *ctx, visit *v, gt_tensor grad) {
    if (!has_shape(tensor_of(grad), v->node->rank, shape_of(v->node))) grad = unbroadcast(ctx, grad, v->node);
    if (ok(ctx) && !accumulates_in_place(ctx, v, value_of(grad)))
        replace(ctx, v, gt_add(gt__handle(ctx, v->grad), grad));
}

void gt__join_pieces(gt_context *ctx, visit *v) {
    if (!ok(gt__open(ctx))) return;
    gt_tensor *grads = gt__scratch(ctx, v->piece_count, sizeof *grads + sizeof(slice_state));
    if (grads) {
        slice_state *places = (slice_state *)(grads + v->piece_count);
        int count = 0;
        for (const piece *p = v->pieces; p; p = p->next, count++) {
            check_unwritten(ctx, p->grad, p->version);
            grads[count] = gt__handle(ctx, p->grad);
            places[count] = p->place;
        }
        const gt_tensor whole = gt__join(ctx, v->node->rank, shape_of(v->node), grads, places, count);
        if (ok(ctx)) gt__accumulate(ctx, v, whole);
        gt__drop_pieces(ctx, v);
    }
    gt__close_sealed(ctx, GT_NONE);
}

/* Pieces wait until they add up to the whole's size. So a join costs no more than its pieces did, slices that tile
 * the whole are copied once, and overlapping ones cannot pile up. */
void gt__accumulate_piece(gt_context *ctx, visit *v, value grad, const slice_state *place) {
    piece *p = take(ctx, sizeof *p);
    if (!p) return;
    *p = (piece){held(grad), grad.tensor->storage->version, *place, v->pieces};
    v->pieces = p;
    v->piece_count++;
    v->piece_elements += p->grad.tensor->count;
    if (v->piece_elements >= gt__count(ctx, v->node->rank, shape_of(v->node))) gt__join_pieces(ctx, v);
}

void gt__unshare(gt_context *ctx, visit *v) {
    if (ok(ctx) && check_unwritten(ctx, v->grad, v->version) && !is_unshared(v->grad.tensor))
        replace(ctx, v, gt_clone(gt__handle(ctx, v->grad)));
}
