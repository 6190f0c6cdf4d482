/* Clipping by the gradients' joint norm. */
#include "kernels/optim/clip.h"
#include "kernels/inspect.h"
#include "train/optim/optimizer.h"

#include <gradtape/optim.h>
#include <gradtape/shape.h>
#include <math.h>

/* The parameters' gradients, which are NULL where there is none. The array ends with the innermost scope. */
static view **read_gradients(gt_context *ctx, const gt_tensor *params, int count, leaf_action form) {
    view **grads = gt__temporary(ctx, count, sizeof *grads);
    for (int i = 0; i < count && ok(ctx); i++) {
        node *leaf = gt__leaf(ctx, params[i]);
        const leaf_gradient grad = leaf ? gt__gradient_of(ctx, leaf, form) : (leaf_gradient){0};
        grads[i] = grad.values;
        if (!grad.history) continue;
        gt__report(ctx, GT_ERROR_GRAPH, "the gradient of parameter %d has a history, which clipping would outdate", i);
    }
    if (ok(ctx)) gt__check_distinct(ctx, params, count);
    return grads;
}

/* What kernels/optim/clip.h calls `norms`. */
static gt_tensor joint_norms(gt_context *ctx, view *const *grads, int count, double max_norm) {
    if (max_norm != (double)INFINITY) gt__check_range(ctx, "max_norm", max_norm, 0, INFINITY);
    const gt_tensor norms = zeros(ctx, GT_F64, 1, (int64_t[]){NORM_SCALES});
    for (int i = 0; i < count && ok(ctx); i++) {
        if (!grads[i]) continue;
        SOLVE(ctx, gt__add_to_norm, joint_norm_problem, {.norms = tensor_of(norms), .grad = &grads[i]->tensor});
    }
    return norms;
}

static void clip(gt_context *ctx, view *const *grads, int count, gt_tensor norms, double max_norm) {
    for (int i = 0; i < count && ok(ctx) && isfinite(max_norm); i++) {
        const view *grad = grads[i];
        if (!grad) continue;
        SOLVE(ctx, gt__clip, clip_problem, {.grad = &grad->tensor, .norms = tensor_of(norms), .max_norm = max_norm});
        note_write(ctx, grad);
    }
}

gt_tensor gt__clip_grad_norm_tensor(gt_context *ctx, const gt_tensor *params, int count, double max_norm) {
    /* Whole, so that neither the order of the sum nor what a NaN spreads to depends on which rows were looked up. */
    view *const *grads = read_gradients(ctx, params, count, READS_WHOLE);
    const gt_tensor norms = joint_norms(ctx, grads, count, max_norm);
    const gt_tensor norm = gt_select(norms, 0, PLAIN_NORM);
    clip(ctx, grads, count, norms, max_norm);
    return norm;
}

double gt__clip_grad_norm(gt_context *ctx, const gt_tensor *params, int count, double max_norm) {
    view *const *grads = read_gradients(ctx, params, count, READS_ROWS_OR_WHOLE);
    const gt_tensor norms = joint_norms(ctx, grads, count, max_norm);
    if (!ok(ctx)) return NAN;
    note_crossing(ctx, GIVES_NORM);
    const double norm = gt__read_element(tensor_of(norms), PLAIN_NORM);
    if (isnan(norm)) grads = read_gradients(ctx, params, count, READS_WHOLE); /* their zeros become NaN too */
    if (!(norm + NORM_OFFSET <= max_norm)) clip(ctx, grads, count, norms, max_norm);
    return ok(ctx) ? norm : (double)NAN;
}

gt_tensor gt_clip_grad_norm_tensor(const gt_tensor *params, int count, double max_norm) {
    call c;
    gt_context *ctx = gt__enter_parameters(&c, __func__, params, count);
    c.computes = false; /* anomaly mode must not fail a call that has written */
    return gt__leave(&c, gt__clip_grad_norm_tensor(ctx, params, count, max_norm));
}

double gt_clip_grad_norm(const gt_tensor *params, int count, double max_norm) {
    call c;
    const double norm = gt__clip_grad_norm(gt__enter_parameters(&c, __func__, params, count), params, count, max_norm);
    leave_with_status(&c);
    return norm;
}
