/* Clipping by the gradients' joint norm. */
#include "core/leaf.h"
#include "kernels/arithmetic.h"
#include "optim/optimizer.h"

#include <float.h>
#include <math.h>

/* PyTorch adds this to the norm before it divides. */
static const double norm_offset = 1e-6;

/* Exploding gradients are what clipping is for. Times this, the norm of any finite ones fits their dtype. */
static const double shrink = 0x1p-64;

static bool check_gradients(gt_context *ctx, const gt_tensor *params, int count) {
    for (int i = 0; i < count && ok(ctx); i++) {
        const leaf_state *leaf = gt__leaf(ctx, params[i]);
        if (!leaf || !leaf->grad.node) continue;
        gt__report(ctx, GT_ERROR_GRAPH, "the gradient of parameter %d has a history, which clipping would outdate", i);
    }
    return ok(ctx) && gt__check_distinct(ctx, params, count);
}

/* Of the gradients times `scale`. */
static double joint_norm(gt_context *ctx, const gt_tensor *params, int count, double scale) {
    double norm = 0;
    for (int i = 0; i < count && ok(ctx); i++) {
        const leaf_state *leaf = gt__leaf(ctx, params[i]);
        if (!gradient_of(leaf)) continue;
        scope own;
        open_scope(ctx, &own, false);
        const gt_tensor grad = gt__new_handle(ctx, leaf->grad);
        const gt_tensor scaled = scale == 1 ? grad : gt_scale(grad, scale);
        const double part = gt_item(gt_reduce(scaled, GT_REDUCE_L2, GT_ALL_AXES, false, 1));
        close_scope(ctx, &own);
        norm = isnan(norm + part) ? (double)NAN : hypot(norm, part); /* hypot lets an infinity hide a NaN */
    }
    return norm;
}

static void scale_gradients(gt_context *ctx, const gt_tensor *params, int count, double factor) {
    for (int i = 0; i < count; i++) {
        const view *grad = gradient_of(gt__leaf(ctx, params[i]));
        if (!grad) continue;
        const tensor *t = &grad->tensor;
        SOLVE(ctx, gt__map, &(map_problem){.out = t, .in = {t}, .map = &gt__scale_map, .parameters = {.p = factor}});
        note_write(grad);
    }
}

double gt__clip_grad_norm(gt_context *ctx, const gt_tensor *params, int count, double max_norm) {
    if (!check_gradients(ctx, params, count)) return NAN;
    if (max_norm != (double)INFINITY && !gt__check_range(ctx, "max_norm", max_norm, 0, INFINITY)) return NAN;
    double scale = 1;
    double scaled_norm = joint_norm(ctx, params, count, scale);
    if (isinf(scaled_norm)) {
        scale = shrink;
        scaled_norm = joint_norm(ctx, params, count, scale);
    }
    for (int i = 0; isnan(scaled_norm) && i < count && ok(ctx); i++) {
        gt__make_gradient_whole(ctx, view_of(params[i])->leaf); /* its zeros become NaN too */
    }
    if (!ok(ctx)) return NAN;

    const double divisor = scaled_norm + norm_offset * scale;
    const double factor = max_norm / divisor * scale;
    if (factor < (double)FLT_MIN) { /* it may underflow where its products do not, so it is applied in halves */
        const double root = sqrt(max_norm) / sqrt(divisor) * sqrt(scale);
        scale_gradients(ctx, params, count, root);
        scale_gradients(ctx, params, count, root);
    } else if (!(factor >= 1) && isfinite(max_norm)) {
        scale_gradients(ctx, params, count, factor);
    }
    return scaled_norm / scale;
}

double gt_clip_grad_norm(const gt_tensor *params, int count, double max_norm) {
    call c;
    const double norm = gt__clip_grad_norm(gt__enter_op(&c, __func__, params, count), params, count, max_norm);
    leave_with_status(&c);
    return norm;
}
