/* Views that show all of a tensor's elements, under a new shape or new strides. */
#include "core/record.h"
#include "kernels/elementwise/copy.h"

#include <gradtape/shape.h>

static gt_tensor view_as(gt_context *ctx, gt_tensor x, const layout *l) {
    return gt__view(ctx, view_of(x), l->rank, l->shape, l->stride, 0);
}

/* ---- Axes of length 1. The state of both ops is the axis. */

static void squeeze_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt_unsqueeze(args->grad, *(const int *)args->state);
}

static const op_definition squeeze_op = {.name = "gt_squeeze", .closure = squeeze_closure};

static gt_tensor squeeze(gt_context *ctx, gt_tensor x, int given_axis) {
    const tensor *t = tensor_of(x);
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx)) return failed(ctx);
    if (t->shape[axis] != 1) return FAIL(ctx, GT_ERROR_SHAPE, "axis %d of %s does not have length 1", axis, SHAPE(t));
    layout l = {0};
    append_axes(&l, t, 0, axis);
    append_axes(&l, t, axis + 1, t->rank);
    return gt__record(ctx, view_as(ctx, x, &l), &(op_record){.op = &squeeze_op, INPUTS(x), STATE(axis)});
}

gt_tensor gt_squeeze(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? squeeze(ctx, x, axis) : GT_NONE);
}

static void unsqueeze_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = gt_squeeze(args->grad, *(const int *)args->state);
}

static const op_definition unsqueeze_op = {.name = "gt_unsqueeze", .closure = unsqueeze_closure};

static gt_tensor unsqueeze(gt_context *ctx, gt_tensor x, int given_axis) {
    const tensor *t = tensor_of(x);
    gt__check_rank(ctx, t->rank + 1);
    const int axis = gt__axis(ctx, given_axis, t->rank + 1);
    if (!ok(ctx)) return failed(ctx);
    layout l = {0};
    append_axes(&l, t, 0, axis);
    append_axis(&l, 1, 0);
    append_axes(&l, t, axis, t->rank);
    return gt__record(ctx, view_as(ctx, x, &l), &(op_record){.op = &unsqueeze_op, INPUTS(x), STATE(axis)});
}

gt_tensor gt_unsqueeze(gt_tensor x, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? unsqueeze(ctx, x, axis) : GT_NONE);
}

/* ---- The order of the axes */

static void permute_closure(const closure_args *args, gt_tensor *grads) {
    const gt_dims *inverse = args->state;
    grads[0] = gt_permute(args->grad, *inverse);
}

static const op_definition permute_op = {.name = "gt_permute", .closure = permute_closure};

static gt_tensor permute(gt_context *ctx, gt_tensor x, const gt_dims *axes) {
    if (!gt__check_dims(ctx, axes, "axes")) return failed(ctx);
    const tensor *t = tensor_of(x);
    layout l = {0};
    gt_dims inverse = {.count = t->rank};
    axis_set seen = 0;
    for (int i = 0; i < axes->count; i++) {
        const int axis = gt__axis(ctx, axes->at[i], t->rank);
        if (!ok(ctx)) return failed(ctx);
        seen |= only_axis(axis);
        inverse.at[axis] = i;
        append_axes(&l, t, axis, axis + 1);
    }
    if (axes->count != t->rank || seen != ~axes_from(t->rank)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "%s does not list each axis of %s once", DIMS(axes), SHAPE(t));
    }
    return gt__record(ctx, view_as(ctx, x, &l), &(op_record){.op = &permute_op, INPUTS(x), STATE(inverse)});
}

gt_tensor gt_permute(gt_tensor x, gt_dims axes) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? permute(ctx, x, &axes) : GT_NONE);
}

static gt_tensor transpose(gt_context *ctx, gt_tensor x, int axis_a, int axis_b) {
    const tensor *t = tensor_of(x);
    const int a = axis_of(ctx, axis_a, t);
    const int b = axis_of(ctx, axis_b, t);
    if (!ok(ctx)) return failed(ctx);
    gt_dims axes = {.count = t->rank};
    for (int axis = 0; axis < t->rank; axis++) {
        axes.at[axis] = axis;
    }
    axes.at[a] = b;
    axes.at[b] = a;
    return permute(ctx, x, &axes);
}

gt_tensor gt_transpose(gt_tensor x, int axis_a, int axis_b) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? transpose(ctx, x, axis_a, axis_b) : GT_NONE);
}

/* ---- Broadcasting */

static const op_definition expand_op = {.name = "gt_expand"};

static gt_tensor expand(gt_context *ctx, gt_tensor x, const gt_dims *shape) {
    if (!gt__check_dims(ctx, shape, "the shape")) return failed(ctx);
    const tensor *t = tensor_of(x);
    const int new_axes = shape->count - t->rank;
    layout l = {0};
    for (int i = 0; i < shape->count; i++) {
        const int own = i - new_axes;
        const bool keeps_length = own >= 0 && shape->at[i] == -1;
        const bool repeats = own < 0 || t->shape[own] == 1;
        append_axis(&l, keeps_length ? t->shape[own] : shape->at[i], repeats ? 0 : t->stride[own]);
    }
    if (!gt__broadcasts_to(t->rank, t->shape, l.rank, l.shape)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "shape %s does not expand to %s", SHAPE(t), DIMS(shape));
    }
    return gt__record(ctx, view_as(ctx, x, &l), &(op_record){.op = &expand_op, INPUTS(x)});
}

gt_tensor gt_expand(gt_tensor x, gt_dims shape) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? expand(ctx, x, &shape) : GT_NONE);
}

/* ---- Reshaping */

/* Sets the strides that show t's elements in l's shape. That works if each run of t's axes that steps evenly through
 * memory is a whole number of the new axes. */
static bool try_finding_strides(const tensor *t, layout *l) {
    int next = l->rank - 1;
    int axis = t->rank - 1;
    while (axis >= 0) {
        const int64_t step = t->stride[axis];
        int64_t run = t->shape[axis];
        axis--;
        if (run == 1) continue;
        for (; axis >= 0 && (t->shape[axis] == 1 || t->stride[axis] == step * run); axis--) {
            run *= t->shape[axis];
        }
        int64_t covered = 1;
        for (; covered < run; next--) {
            l->stride[next] = step * covered;
            covered *= l->shape[next];
        }
        if (covered != run) return false;
    }
    return true;
}

static gt_tensor reshaped_copy(gt_context *ctx, const tensor *t, const layout *l) {
    const gt_tensor result = gt__new(ctx, t->dtype, l->rank, l->shape);
    if (!ok(ctx)) return result;
    int64_t stride[GT_MAX_RANK];
    tensor in_old_shape = gt__row_major_like(t, t->dtype, tensor_of(result)->data, stride);
    in_old_shape.storage = tensor_of(result)->storage;
    SOLVE(ctx, gt__copy, copy_problem, {.out = &in_old_shape, .x = t});
    return result;
}

static void reshape_closure(const closure_args *args, gt_tensor *grads) {
    const node *input = args->inputs[0];
    grads[0] = gt_reshape(args->grad, gt__dims(input->rank, shape_of(input)));
}

static const op_definition reshape_op = {.name = "gt_reshape", .closure = reshape_closure};

/* l has the new shape, of as many elements. */
static gt_tensor reshape_to(gt_context *ctx, gt_tensor x, layout *l) {
    const tensor *t = tensor_of(x);
    gt_tensor result;
    if (t->contiguous) {
        result = gt__view(ctx, view_of(x), l->rank, l->shape, NULL, 0);
    } else if (try_finding_strides(t, l)) {
        result = view_as(ctx, x, l);
    } else {
        result = reshaped_copy(ctx, t, l);
    }
    return gt__record(ctx, result, &(op_record){.op = &reshape_op, INPUTS(x)});
}

static gt_tensor reshape(gt_context *ctx, gt_tensor x, const gt_dims *shape) {
    if (!gt__check_dims(ctx, shape, "the shape")) return failed(ctx);
    const tensor *t = tensor_of(x);
    layout l = {0};
    int open_axis = -1; /* the one whose length is to be found */
    for (int axis = 0; axis < shape->count; axis++) {
        if (shape->at[axis] == -1 && open_axis < 0) open_axis = axis;
        append_axis(&l, axis == open_axis ? 1 : shape->at[axis], 0);
    }
    const int64_t known = gt__count(ctx, l.rank, l.shape);
    if (!ok(ctx)) return failed(ctx);
    const bool fits = open_axis < 0 ? known == t->count : known > 0 && t->count % known == 0;
    if (!fits) return FAIL(ctx, GT_ERROR_SHAPE, "shape %s cannot become %s", SHAPE(t), DIMS(shape));
    if (open_axis >= 0) l.shape[open_axis] = t->count / known;
    return reshape_to(ctx, x, &l);
}

gt_tensor gt_reshape(gt_tensor x, gt_dims shape) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? reshape(ctx, x, &shape) : GT_NONE);
}

static gt_tensor flatten(gt_context *ctx, gt_tensor x, int given_first, int given_last) {
    const tensor *t = tensor_of(x);
    const int first = axis_of(ctx, given_first, t);
    const int last = axis_of(ctx, given_last, t);
    if (!ok(ctx)) return failed(ctx);
    if (first > last) return FAIL(ctx, GT_ERROR_SHAPE, "the first axis, %d, comes after the last, %d", first, last);
    layout l = {0};
    append_axes(&l, t, 0, first);
    append_axis(&l, t->rank ? extent(t, first, last + 1) : 1, 0);
    append_axes(&l, t, last + 1, t->rank);
    return reshape_to(ctx, x, &l);
}

gt_tensor gt_flatten(gt_tensor x, int first, int last) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? flatten(ctx, x, first, last) : GT_NONE);
}
