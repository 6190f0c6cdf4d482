/* Views: new shapes and strides on the same storage. */
#include "ops/op.h"

typedef struct {
    int rank;
    int64_t shape[GT_MAX_RANK], stride[GT_MAX_RANK];
} layout;

static void append(layout *l, int64_t length, int64_t stride) {
    l->shape[l->rank] = length;
    l->stride[l->rank++] = stride;
}

static void append_axes(layout *l, const tensor *t, int first, int end) {
    for (int axis = first; axis < end; axis++)
        append(l, t->shape[axis], t->stride[axis]);
}

typedef void closure_function(const gt_backward_args *args, gt_tensor *input_grads);

static gt_tensor view(gt_context *ctx, gt_tensor x, const layout *l, int64_t offset, closure_function *backward,
                      const void *state, size_t state_size) {
    const gt_tensor result = gt__view(ctx, tensor_of(x), l->rank, l->shape, l->stride, offset);
    if (!needs_record(ctx, &x, 1)) return result;
    return gt__record(ctx, result,
                      &(gt_closure){.backward = backward, INPUTS(x), .state = state, .state_size = state_size});
}

gt_tensor gt__slice(gt_context *ctx, gt_tensor x, const slice_state *place) {
    const tensor *t = tensor_of(x);
    layout l;
    l.rank = 0;
    append_axes(&l, t, 0, place->axis);
    if (!place->squeezed) append(&l, place->length, t->stride[place->axis]);
    append_axes(&l, t, place->axis + 1, t->rank);
    /* No closure: the walk itself gathers the gradients of slices, so that many of them cost one buffer. */
    const gt_tensor result = view(ctx, x, &l, place->start * t->stride[place->axis], NULL, place, sizeof *place);
    if (ok(ctx) && value_of(result).node) value_of(result).node->kind = NODE_SLICE;
    return result;
}

gt_tensor gt_narrow(gt_tensor x, int axis, int64_t start, int64_t length) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx) || (axis = gt__axis(ctx, axis, tensor_of(x)->rank)) < 0) return failed(ctx);
    const tensor *t = tensor_of(x);
    const int64_t whole = t->shape[axis];
    const slice_state slice = {start < 0 ? start + whole : start, length, axis, false};
    if (slice.start < 0 || length < 0 || length > whole - slice.start)
        return FAIL(ctx, GT_ERROR_SHAPE, "start %" PRId64 " and length %" PRId64 " do not fit axis %d of %s", start,
                    length, axis, SHAPE(t));
    return gt__slice(ctx, x, &slice);
}

static void squeeze_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_unsqueeze(args->grad, *(const int *)args->state);
}

gt_tensor gt_squeeze(gt_tensor x, int axis) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx) || (axis = gt__axis(ctx, axis, tensor_of(x)->rank)) < 0) return failed(ctx);
    const tensor *t = tensor_of(x);
    if (t->shape[axis] != 1) return FAIL(ctx, GT_ERROR_SHAPE, "axis %d of %s does not have length 1", axis, SHAPE(t));
    layout l;
    l.rank = 0;
    append_axes(&l, t, 0, axis);
    append_axes(&l, t, axis + 1, t->rank);
    return view(ctx, x, &l, 0, squeeze_backward, &axis, sizeof axis);
}

static void unsqueeze_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_squeeze(args->grad, *(const int *)args->state);
}

gt_tensor gt_unsqueeze(gt_tensor x, int axis) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    if (!gt__check_rank(ctx, t->rank + 1) || (axis = gt__axis(ctx, axis, t->rank + 1)) < 0) return failed(ctx);
    layout l;
    l.rank = 0;
    append_axes(&l, t, 0, axis);
    append(&l, 1, 0);
    append_axes(&l, t, axis, t->rank);
    return view(ctx, x, &l, 0, unsqueeze_backward, &axis, sizeof axis);
}

static void permute_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_permute(args->grad, *(const gt_dims *)args->state);
}

static gt_tensor permute(gt_context *ctx, gt_tensor x, const gt_dims *axes) {
    const tensor *t = tensor_of(x);
    layout l = {0};
    gt_dims inverse = {{0}, t->rank};
    axis_set seen = 0;
    for (int i = 0; i < axes->count; i++) {
        const int axis = gt__axis(ctx, axes->at[i], t->rank);
        if (axis < 0) return failed(ctx);
        seen |= 1U << axis;
        inverse.at[axis] = i;
        append(&l, t->shape[axis], t->stride[axis]);
    }
    if (axes->count != t->rank || seen + 1 != 1U << t->rank)
        return FAIL(ctx, GT_ERROR_SHAPE, "%s does not list each axis of %s once", DIMS(axes), SHAPE(t));
    return view(ctx, x, &l, 0, permute_backward, &inverse, sizeof inverse);
}

gt_tensor gt_permute(gt_tensor x, gt_dims axes) {
    gt_context *ctx = ENTER(x);
    return ok(ctx) && gt__check_dims(ctx, &axes, "axes") ? permute(ctx, x, &axes) : failed(ctx);
}

gt_tensor gt_transpose(gt_tensor x, int axis_a, int axis_b) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx)) return failed(ctx);
    const int a = axis_of(ctx, axis_a, tensor_of(x)), b = axis_of(ctx, axis_b, tensor_of(x));
    gt_dims axes = {{0}, tensor_of(x)->rank};
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = i == a ? b : i == b ? a : i;
    return ok(ctx) ? permute(ctx, x, &axes) : failed(ctx);
}

gt_tensor gt_expand(gt_tensor x, gt_dims shape) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx) || !gt__check_dims(ctx, &shape, "the shape")) return failed(ctx);
    const tensor *t = tensor_of(x);
    layout l = {0};
    for (int i = 0, axis = t->rank - shape.count; i < shape.count; i++, axis++)
        append(&l, axis >= 0 && shape.at[i] == -1 ? t->shape[axis] : shape.at[i],
               axis >= 0 && t->shape[axis] != 1 ? t->stride[axis] : 0);
    if (!gt__broadcasts_to(t->rank, t->shape, l.rank, l.shape))
        return FAIL(ctx, GT_ERROR_SHAPE, "shape %s does not expand to %s", SHAPE(t), DIMS(&shape));
    return view(ctx, x, &l, 0, gt__pass_gradient, NULL, 0);
}

/* Sets the strides that show t's elements in l's shape. Each run of t's axes that steps evenly through memory must be
 * a whole number of the new axes. */
static bool find_strides(const tensor *t, layout *l) {
    int next = l->rank - 1;
    for (int axis = t->rank - 1; axis >= 0;) {
        const int64_t step = t->stride[axis];
        int64_t run = t->shape[axis--];
        if (run == 1) continue;
        while (axis >= 0 && (t->shape[axis] == 1 || t->stride[axis] == step * run))
            run *= t->shape[axis--];
        int64_t covered = 1;
        for (; covered < run; covered *= l->shape[next--])
            l->stride[next] = step * covered;
        if (covered != run) return false;
    }
    return true;
}

static void reshape_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = gt_reshape(args->grad, *(const gt_dims *)args->state);
}

static gt_tensor reshape(gt_context *ctx, gt_tensor x, layout *l) {
    const tensor *t = tensor_of(x);
    gt_tensor result;
    if (t->contiguous || find_strides(t, l)) {
        result = gt__view(ctx, t, l->rank, l->shape, t->contiguous ? NULL : l->stride, 0);
    } else {
        result = gt__new(ctx, t->dtype, l->rank, l->shape);
        if (!ok(ctx)) return result;
        const tensor target = gt__laid_out(t, t->dtype, tensor_of(result)->data, l->stride);
        gt__copy(ctx, &target, t);
    }
    if (!needs_record(ctx, &x, 1)) return result;
    const gt_dims before = gt__dims(t->rank, t->shape);
    return gt__record(ctx, result, &(gt_closure){.backward = reshape_backward, INPUTS(x), STATE(before)});
}

gt_tensor gt_reshape(gt_tensor x, gt_dims shape) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx) || !gt__check_dims(ctx, &shape, "the shape")) return failed(ctx);
    const tensor *t = tensor_of(x);
    layout l = {0};
    int open = -1; /* the axis whose length is to be found */
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] == -1 && open < 0) open = axis;
        append(&l, axis == open ? 1 : shape.at[axis], 0);
    }
    const int64_t known = gt__count(ctx, l.rank, l.shape);
    if (known < 0) return failed(ctx);
    if (open < 0 ? known != t->count : known == 0 || t->count % known)
        return FAIL(ctx, GT_ERROR_SHAPE, "shape %s cannot become %s", SHAPE(t), DIMS(&shape));
    if (open >= 0) l.shape[open] = t->count / known;
    return reshape(ctx, x, &l);
}

gt_tensor gt_flatten(gt_tensor x, int first, int last) {
    gt_context *ctx = ENTER(x);
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    first = axis_of(ctx, first, t);
    last = axis_of(ctx, last, t);
    if (!ok(ctx)) return failed(ctx);
    if (first > last) return FAIL(ctx, GT_ERROR_SHAPE, "the first axis, %d, comes after the last, %d", first, last);
    layout l = {0};
    append_axes(&l, t, 0, first);
    append(&l, t->rank ? extent(t, first, last + 1) : 1, 0);
    append_axes(&l, t, last + 1, t->rank);
    return reshape(ctx, x, &l);
}
