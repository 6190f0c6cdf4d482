/* Padding. */
#include "kernels/elementwise/copy.h"
#include "ops/slice.h"

#include <gradtape/shape.h>

/* The amounts along each axis of the tensor; a negative one crops. */
typedef struct {
    gt_dims before, after;
} padding;

static bool read_padding(gt_context *ctx, const tensor *t, const gt_dims *before, const gt_dims *after, padding *p) {
    if (!gt__check_dims(ctx, before, "before") || !gt__check_dims(ctx, after, "after")) return false;
    if (before->count != after->count || before->count > t->rank) {
        return REJECT(ctx, GT_ERROR_SHAPE, "amounts %s and %s do not go with shape %s", DIMS(before), DIMS(after),
                      SHAPE(t));
    }
    *p = (padding){.before.count = t->rank, .after.count = t->rank};
    for (int i = 0; i < before->count; i++) {
        const int axis = t->rank - before->count + i;
        const int64_t front = min64(before->at[i], 0);
        if (front < -t->shape[axis] || after->at[i] < -t->shape[axis] - front) {
            return REJECT(ctx, GT_ERROR_SHAPE, "amounts %s and %s crop more than shape %s has", DIMS(before),
                          DIMS(after), SHAPE(t));
        }
        /* More than this is refused as too many elements anyway, and the sums of lengths cannot overflow. */
        p->before.at[axis] = min64(before->at[i], MAX_ELEMENTS + 1);
        p->after.at[axis] = min64(after->at[i], MAX_ELEMENTS + 1);
    }
    return true;
}

/* ---- With a constant */

static gt_tensor pad_constant(gt_context *ctx, gt_tensor x, const padding *p, double number);

/* Cropping is the adjoint of padding, and the other way round. */
static void pad_closure(const closure_args *args, gt_tensor *grads) {
    padding opposite = *(const padding *)args->state;
    for (int axis = 0; axis < opposite.before.count; axis++) {
        opposite.before.at[axis] = -opposite.before.at[axis];
        opposite.after.at[axis] = -opposite.after.at[axis];
    }
    grads[0] = pad_constant(args->ctx, args->grad, &opposite, 0);
}

static bool crops(const padding *p) {
    for (int axis = 0; axis < p->before.count; axis++) {
        if (p->before.at[axis] < 0 || p->after.at[axis] < 0) return true;
    }
    return false;
}

/* Where nothing was cropped, the gradient is a view. */
static void pad_fused(const closure_args *args, gt_tensor *grads) {
    const padding *p = args->state;
    if (crops(p)) {
        pad_closure(args, grads);
        return;
    }
    grads[0] = args->grad;
    for (int axis = 0; axis < p->before.count; axis++) {
        if (p->before.at[axis] == 0 && p->after.at[axis] == 0) continue;
        const slice part = {
            .start = p->before.at[axis], .length = shape_of(args->inputs[0])[axis], .step = 1, .axis = axis};
        grads[0] = gt__slice(args->ctx, grads[0], &part);
    }
}

static const op_definition pad_op = {.name = "gt_pad", .closure = pad_closure, .fused = pad_fused};

/* What is left of t when each amount, times `sign`, is cut off where it is above 0. */
static tensor inner_part(const tensor *t, const padding *p, int sign, layout *l) {
    int64_t offset = 0;
    l->rank = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t front = max64(sign * p->before.at[axis], 0);
        const int64_t back = max64(sign * p->after.at[axis], 0);
        append_axis(l, t->shape[axis] - front - back, t->stride[axis]);
        offset += front * t->stride[axis];
    }
    return gt__part_of(t, offset, l);
}

static gt_tensor pad_constant(gt_context *ctx, gt_tensor x, const padding *p, double number) {
    const tensor *t = tensor_of(x);
    gt_dims shape = dims_of(t);
    for (int axis = 0; axis < t->rank; axis++) {
        shape.at[axis] += p->before.at[axis] + p->after.at[axis];
    }
    const gt_tensor result = gt__new(ctx, t->dtype, shape.count, shape.at);
    if (!ok(ctx)) return result;
    layout of_target;
    layout of_source;
    const tensor target = inner_part(tensor_of(result), p, 1, &of_target);
    const tensor source = inner_part(t, p, -1, &of_source);
    if (target.count < tensor_of(result)->count) gt__filled(ctx, result, number);
    SOLVE(ctx, gt__copy, copy_problem, {.out = &target, .x = &source});
    return gt__record(ctx, result, &(op_record){.op = &pad_op, INPUTS(x), STATE(*p)});
}

gt_tensor gt_pad(gt_tensor x, gt_dims before, gt_dims after, double number) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    padding p;
    const bool valid = ok(ctx) && read_padding(ctx, tensor_of(x), &before, &after, &p) &&
                       gt__check_fits(ctx, tensor_of(x)->dtype, number);
    return gt__leave(&c, valid ? pad_constant(ctx, x, &p, number) : GT_NONE);
}

/* ---- With the tensor's own elements */

typedef enum { FRONT, BACK } side;

/* The `amount` entries that go on one side of an axis. */
static gt_tensor border(gt_context *ctx, gt_tensor x, int axis, side at, int64_t amount, gt_pad_mode mode) {
    const int64_t length = tensor_of(x)->shape[axis];
    slice part = {.length = amount, .step = 1, .axis = axis};
    if (amount == 0) return gt__slice(ctx, x, &part);
    if (mode == GT_PAD_REPLICATE) {
        gt_dims shape = gt_shape(x);
        shape.at[axis] = amount;
        return gt_expand(gt_narrow(x, axis, at == FRONT ? 0 : length - 1, 1), shape);
    }
    if (mode == GT_PAD_REFLECT) {
        part.start = at == FRONT ? amount : length - 2;
        part.step = -1;
    } else {
        part.start = at == FRONT ? length - amount : 0;
    }
    return gt__slice(ctx, x, &part);
}

static int64_t longest_border(int64_t length, gt_pad_mode mode) {
    if (length == 0) return 0;
    if (mode == GT_PAD_REPLICATE) return INT64_MAX;
    return mode == GT_PAD_REFLECT ? length - 1 : length;
}

static gt_tensor cropped(gt_tensor x, int axis, int64_t before, int64_t after) {
    const int64_t front = max64(-before, 0);
    return gt_narrow(x, axis, front, gt_size(x, axis) - front - max64(-after, 0));
}

/* As in PyTorch, a circular axis is cropped before it wraps around, and the others afterwards. */
static gt_tensor pad_axis(gt_context *ctx, gt_tensor x, int axis, int64_t before, int64_t after, gt_pad_mode mode) {
    if (mode == GT_PAD_CIRCULAR) x = cropped(x, axis, before, after);
    if (!ok(ctx)) return failed(ctx);
    const int64_t longest = longest_border(tensor_of(x)->shape[axis], mode);
    if (max64(before, after) > longest) {
        return FAIL(ctx, GT_ERROR_SHAPE, "axis %d of %s gives a border of %" PRId64 " at most, not %" PRId64, axis,
                    SHAPE(tensor_of(x)), longest, max64(before, after));
    }
    const gt_tensor front = border(ctx, x, axis, FRONT, max64(before, 0), mode);
    const gt_tensor back = border(ctx, x, axis, BACK, max64(after, 0), mode);
    const gt_tensor padded = gt_cat(LIST(front, x, back), axis);
    return mode == GT_PAD_CIRCULAR ? padded : cropped(padded, axis, before, after);
}

static gt_tensor pad_with(gt_context *ctx, gt_tensor x, const gt_dims *before, const gt_dims *after, gt_pad_mode mode) {
    if ((unsigned)mode > GT_PAD_CIRCULAR) return FAIL(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_pad_mode", (int)mode);
    padding p;
    if (!read_padding(ctx, tensor_of(x), before, after, &p)) return failed(ctx);
    if (mode == GT_PAD_ZEROS || before->count == 0) return pad_constant(ctx, x, &p, 0);
    gt_tensor padded = x;
    for (int axis = p.before.count - before->count; axis < p.before.count; axis++) {
        padded = pad_axis(ctx, padded, axis, p.before.at[axis], p.after.at[axis], mode);
    }
    return gt_contiguous(padded);
}

gt_tensor gt_pad_with(gt_tensor x, gt_dims before, gt_dims after, gt_pad_mode mode) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? pad_with(ctx, x, &before, &after, mode) : GT_NONE);
}
