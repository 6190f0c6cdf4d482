/* Views that show part of one axis. */
#include "ops/slice.h"

#include "ops/parts.h"

#include <gradtape/shape.h>

/* The diagonal is the last axis. */
static int64_t lay_out_diagonal(const tensor *t, const slice *part, layout *l) {
    const int64_t rows = t->shape[part->axis];
    const int64_t cols = t->shape[part->col_axis];
    const int64_t offset = min64(max64(part->start, -rows), cols);
    const int64_t first_row = max64(-offset, 0);
    const int64_t first_col = max64(offset, 0);
    l->rank = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (axis != part->axis && axis != part->col_axis) append_axes(l, t, axis, axis + 1);
    }
    append_axis(l, min64(rows - first_row, cols - first_col), t->stride[part->axis] + t->stride[part->col_axis]);
    if (product_of(l->rank, l->shape) == 0) return 0;
    return first_row * t->stride[part->axis] + first_col * t->stride[part->col_axis];
}

/* The shape and strides of a slice. Returns how many elements after t's first one it starts. */
ALWAYS_INLINE int64_t lay_out_slice(const tensor *t, const slice *part, layout *l) {
    INVARIANT(part->length >= 0 && (!part->squeezed || part->length == 1));
    const int64_t stride = t->stride[part->axis];
    l->rank = 0;
    append_axes(l, t, 0, part->axis);
    if (!part->squeezed) append_axis(l, part->length, part->length > 1 ? part->step * stride : stride);
    append_axes(l, t, part->axis + 1, t->rank);
    return part->start * stride;
}

tensor gt__region(const tensor *t, const slice *part, layout *l) {
    const int64_t offset = part->is_diagonal ? lay_out_diagonal(t, part, l) : lay_out_slice(t, part, l);
    return gt__part_of(t, offset, l);
}

/* It has no closure: the backward pass gathers the gradients of a tensor's slices, so that many cost one buffer. */
static const op_definition slice_op = {.name = "gt_narrow", .takes_part = &gt__part_methods};

gt_tensor gt__slice(gt_context *ctx, gt_tensor x, const slice *part) {
    if (!ok(ctx)) return failed(ctx);
    layout l;
    const tensor region = gt__region(tensor_of(x), part, &l);
    const gt_tensor result = view_like(ctx, &region);
    return gt__record(ctx, result, &(op_record){.op = &slice_op, INPUTS(x), STATE(*part)});
}

/* ---- One slice */

static gt_tensor narrow(gt_context *ctx, gt_tensor x, int given_axis, int64_t start, int64_t length) {
    const tensor *t = tensor_of(x);
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx)) return failed(ctx);
    const int64_t whole = t->shape[axis];
    const slice part = {.start = start < 0 ? start + whole : start, .length = length, .step = 1, .axis = axis};
    if (part.start < 0 || length < 0 || length > whole - part.start) {
        return FAIL(ctx, GT_ERROR_SHAPE, "start %" PRId64 " and length %" PRId64 " do not fit axis %d of %s", start,
                    length, axis, SHAPE(t));
    }
    return gt__slice(ctx, x, &part);
}

gt_tensor gt_narrow(gt_tensor x, int axis, int64_t start, int64_t length) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? narrow(ctx, x, axis, start, length) : GT_NONE);
}

/* A bound that counts from the end if negative, brought into [lowest, highest]. */
static int64_t bound_within(int64_t bound, int64_t length, int64_t lowest, int64_t highest) {
    return min64(max64(bound < 0 ? bound + length : bound, lowest), highest);
}

bool gt__read_range(gt_context *ctx, const tensor *t, int given_axis, int64_t start, int64_t end, int64_t given_step,
                    slice *part) {
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx)) return false;
    if (given_step == 0) return REJECT(ctx, GT_ERROR_ARGUMENT, "the step is 0; 1 takes every entry");
    const int64_t length = t->shape[axis];
    const int64_t step = min64(max64(given_step, -MAX_ELEMENTS), MAX_ELEMENTS);
    const int64_t lowest = step > 0 ? 0 : -1;
    const int64_t first = bound_within(start, length, lowest, lowest + length);
    const int64_t past = bound_within(end, length, lowest, lowest + length);
    const int64_t count = step > 0 ? ceil_div(max64(past - first, 0), step) : ceil_div(max64(first - past, 0), -step);
    *part = (slice){.start = count > 0 ? first : 0, .length = count, .step = step, .axis = axis};
    return true;
}

gt_tensor gt_slice(gt_tensor x, int axis, int64_t start, int64_t end, int64_t step) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    slice part;
    const bool valid = ok(ctx) && gt__read_range(ctx, tensor_of(x), axis, start, end, step, &part);
    return gt__leave(&c, valid ? gt__slice(ctx, x, &part) : GT_NONE);
}

bool gt__read_entry(gt_context *ctx, const tensor *t, int given_axis, int64_t index, slice *part) {
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx)) return false;
    const int64_t length = t->shape[axis];
    if (index < -length || index >= length) {
        return REJECT(ctx, GT_ERROR_SHAPE, "entry %" PRId64 " is out of range for axis %d of %s", index, axis,
                      SHAPE(t));
    }
    *part =
        (slice){.start = index < 0 ? index + length : index, .length = 1, .step = 1, .axis = axis, .squeezed = true};
    return true;
}

gt_tensor gt_select(gt_tensor x, int axis, int64_t index) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    slice part;
    const bool valid = ok(ctx) && gt__read_entry(ctx, tensor_of(x), axis, index, &part);
    return gt__leave(&c, valid ? gt__slice(ctx, x, &part) : GT_NONE);
}

/* ---- Consecutive slices */

static void unbind(gt_context *ctx, gt_tensor x, int given_axis, gt_tensor *slices, int64_t count) {
    const tensor *t = tensor_of(x);
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx)) return;
    if (count != t->shape[axis]) {
        gt__report(ctx, GT_ERROR_SHAPE, "the count is %" PRId64 ", but axis %d of %s has length %" PRId64, count, axis,
                   SHAPE(t), t->shape[axis]);
    }
    gt__check_array(ctx, slices, count, "slices");
    for (int64_t i = 0; i < count && ok(ctx); i++) {
        slices[i] = gt__slice(ctx, x, &(slice){.start = i, .length = 1, .step = 1, .axis = axis, .squeezed = true});
    }
}

gt_status gt_unbind(gt_tensor x, int axis, gt_tensor *slices, int64_t count) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    if (ok(ctx)) unbind(ctx, x, axis, slices, count);
    return gt__leave_with(&c, slices, count);
}

static bool add_up_to(int64_t whole, const int64_t *lengths, int64_t count) {
    int64_t left = whole;
    for (int64_t i = 0; i < count; i++) {
        if (lengths[i] < 0 || lengths[i] > left) return false;
        left -= lengths[i];
    }
    return left == 0;
}

static bool check_lengths(gt_context *ctx, const tensor *t, int axis, const int64_t *lengths, int64_t count) {
    if (!lengths) {
        if (count > 0 && t->shape[axis] % count == 0) return true;
        return REJECT(ctx, GT_ERROR_SHAPE, "axis %d of %s has no %" PRId64 " equal parts", axis, SHAPE(t), count);
    }
    if (add_up_to(t->shape[axis], lengths, count)) return true;
    const shape_text first_lengths = gt__shape_text((int)min64(count, GT_MAX_RANK), lengths);
    return REJECT(ctx, GT_ERROR_SHAPE, "lengths %s%s are negative or do not add up to axis %d of %s",
                  first_lengths.text, count > GT_MAX_RANK ? "..." : "", axis, SHAPE(t));
}

static void split(gt_context *ctx, gt_tensor x, int given_axis, const int64_t *lengths, gt_tensor *parts,
                  int64_t count) {
    const tensor *t = tensor_of(x);
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx) || !gt__check_array(ctx, parts, count, "parts") || !check_lengths(ctx, t, axis, lengths, count)) {
        return;
    }
    slice part = {.step = 1, .axis = axis};
    for (int64_t i = 0; i < count && ok(ctx); i++) {
        part.length = lengths ? lengths[i] : t->shape[axis] / count;
        parts[i] = gt__slice(ctx, x, &part);
        part.start += part.length;
    }
}

gt_status gt_split(gt_tensor x, int axis, const int64_t *lengths, gt_tensor *parts, int64_t count) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    if (ok(ctx)) split(ctx, x, axis, lengths, parts, count);
    return gt__leave_with(&c, parts, count);
}
