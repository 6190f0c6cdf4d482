/* Cutting a tensor into slices, and the adjoint: joining pieces into one. */
#include "ops/op.h"

#include <limits.h>
#include <string.h>

/* Cuts an axis that is in range into consecutive parts: of these lengths, or else all of length `each`. */
static void cut(gt_context *ctx, gt_tensor x, int axis, const int64_t *lengths, int64_t each, bool squeezes,
                gt_tensor *parts, int64_t count) {
    for (int64_t i = 0, start = 0; ok(ctx) && i < count; i++) {
        const int64_t length = lengths ? lengths[i] : each;
        parts[i] = gt__slice(ctx, x, &(slice_state){start, length, axis, squeezes});
        start += length;
    }
}

static void unbind(gt_context *ctx, gt_tensor x, int axis, gt_tensor *slices, int64_t count) {
    const tensor *t = tensor_of(x);
    if ((axis = gt__axis(ctx, axis, t->rank)) < 0) return;
    if (count != t->shape[axis])
        gt__report(ctx, GT_ERROR_SHAPE, "the count is %" PRId64 ", but axis %d of %s has length %" PRId64, count, axis,
                   SHAPE(t), t->shape[axis]);
    else if (gt__check_array(ctx, slices, count, "slices"))
        cut(ctx, x, axis, NULL, 1, true, slices, count);
}

gt_status gt_unbind(gt_tensor x, int axis, gt_tensor *slices, int64_t count) {
    gt_context *ctx = BEGIN(x);
    if (!ok(ctx)) return fail_all(ctx, slices, count);
    unbind(ctx, x, axis, slices, count);
    return gt__finish_all(ctx, slices, count);
}

static void split(gt_context *ctx, gt_tensor x, int axis, const int64_t *lengths, gt_tensor *parts, int64_t count) {
    const tensor *t = tensor_of(x);
    if ((axis = gt__axis(ctx, axis, t->rank)) < 0 || !gt__check_array(ctx, parts, count, "parts")) return;
    int64_t left = t->shape[axis];
    for (int64_t i = 0; lengths && i < count && left >= 0; i++)
        left = lengths[i] < 0 ? -1 : left - lengths[i];
    if (lengths && left != 0)
        gt__report(ctx, GT_ERROR_SHAPE, "lengths %s%s are negative or do not add up to axis %d of %s",
                   gt__shape_text((int)min64(count, GT_MAX_RANK), lengths).text, count > GT_MAX_RANK ? "..." : "", axis,
                   SHAPE(t));
    else if (!lengths && (count == 0 || left % count))
        gt__report(ctx, GT_ERROR_SHAPE, "axis %d of %s has no %" PRId64 " equal parts", axis, SHAPE(t), count);
    else
        cut(ctx, x, axis, lengths, lengths ? 0 : left / count, false, parts, count);
}

gt_status gt_split(gt_tensor x, int axis, const int64_t *lengths, gt_tensor *parts, int64_t count) {
    gt_context *ctx = BEGIN(x);
    if (!ok(ctx)) return fail_all(ctx, parts, count);
    split(ctx, x, axis, lengths, parts, count);
    return gt__finish_all(ctx, parts, count);
}

static void join_backward(const gt_backward_args *args, gt_tensor *grads) {
    const slice_state *places = args->state;
    for (int i = 0; i < args->input_count; i++)
        if (args->needed[i]) grads[i] = gt__slice(context_of(args), args->grad, &places[i]);
}

/* Whether the places follow each other along one axis, and cover it. */
static bool tile(const int64_t *shape, const slice_state *places, int count) {
    int64_t covered = 0;
    for (int i = 0; i < count; i++) {
        if (places[i].axis != places[0].axis || places[i].start != covered) return false;
        covered += places[i].length;
    }
    return covered == shape[places[0].axis];
}

/* The part of `whole` that a piece goes to, on the stack; `stride` receives its strides. */
static tensor region(const tensor *whole, const tensor *piece, const slice_state *place, int64_t *stride) {
    tensor part = *piece;
    for (int axis = 0; axis < piece->rank; axis++)
        stride[axis] = whole->stride[axis + (place->squeezed && axis >= place->axis)];
    part.stride = stride;
    part.data = whole->data + place->start * whole->stride[place->axis] * size_of(whole->dtype);
    part.contiguous = extent(whole, 0, place->axis) == 1;
    return part;
}

gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice_state *places,
                   int count) {
    if (!ok(ctx)) return failed(ctx);
    const bool tiles = tile(shape, places, count);
    const gt_tensor result = (tiles ? gt__new : gt__zeros)(ctx, tensor_of(pieces[0])->dtype, rank, shape);
    for (int i = 0; ok(ctx) && i < count; i++) {
        const tensor *piece = tensor_of(pieces[i]);
        if (piece->count == 0) continue;
        int64_t stride[GT_MAX_RANK];
        const tensor part = region(tensor_of(result), piece, &places[i], stride);
        (tiles ? gt__copy : gt__add_into)(ctx, &part, piece);
    }
    return gt__record(ctx, result,
                      &(gt_closure){.backward = join_backward,
                                    .inputs = pieces,
                                    .input_count = count,
                                    .state = places,
                                    .state_size = (size_t)count * sizeof *places});
}

static gt_tensor concatenate(gt_context *ctx, const gt_tensor *tensors, int64_t count, int axis, bool stacks) {
    const tensor *first = tensor_of(tensors[0]);
    const int rank = first->rank + stacks;
    if (!gt__check_rank(ctx, rank) || (axis = gt__axis(ctx, axis, rank)) < 0 ||
        !gt__check_range(ctx, "the count", (double)count, 1, INT_MAX))
        return failed(ctx);
    slice_state *places = gt__scratch(ctx, count, sizeof *places);
    if (!places) return failed(ctx);
    int64_t length = 0, shape[GT_MAX_RANK];
    for (int64_t i = 0; i < count && length <= MAX_ELEMENTS; i++) {
        const tensor *t = tensor_of(tensors[i]);
        bool fits = t->rank == first->rank;
        for (int other = 0; fits && other < t->rank; other++)
            fits = t->shape[other] == first->shape[other] || (!stacks && other == axis);
        if (!gt__check_dtype(ctx, t, first->dtype, "a tensor")) return failed(ctx);
        if (!fits)
            return FAIL(ctx, GT_ERROR_SHAPE, "tensor %" PRId64 " has shape %s, but tensor 0 has %s", i, SHAPE(t),
                        SHAPE(first));
        places[i] = (slice_state){length, stacks ? 1 : t->shape[axis], axis, stacks};
        length += places[i].length;
    }
    for (int i = 0; i < rank; i++)
        shape[i] = i == axis ? length : first->shape[i - (stacks && i > axis)];
    return gt__count(ctx, rank, shape) < 0 ? failed(ctx) : gt__join(ctx, rank, shape, tensors, places, (int)count);
}

gt_tensor gt_cat(const gt_tensor *tensors, int64_t count, int axis) {
    gt_context *ctx = gt__open(gt__enter_list(__func__, tensors, count, false));
    return ok(ctx) ? gt__finish(ctx, concatenate(ctx, tensors, count, axis, false)) : failed(ctx);
}

gt_tensor gt_stack(const gt_tensor *tensors, int64_t count, int axis) {
    gt_context *ctx = gt__open(gt__enter_list(__func__, tensors, count, false));
    return ok(ctx) ? gt__finish(ctx, concatenate(ctx, tensors, count, axis, true)) : failed(ctx);
}

/* `filler` in x's shape, but for the length of one axis. */
static gt_tensor border(gt_tensor filler, gt_tensor x, int axis, int64_t length) {
    gt_dims shape = gt_shape(x);
    shape.at[axis] = max64(length, 0);
    return gt_expand(filler, shape);
}

static gt_tensor pad(gt_context *ctx, gt_tensor x, const gt_dims *before, const gt_dims *after, double number) {
    const tensor *t = tensor_of(x);
    if (!gt__check_dims(ctx, before, "before") || !gt__check_dims(ctx, after, "after")) return failed(ctx);
    if (before->count != after->count || before->count > t->rank)
        return FAIL(ctx, GT_ERROR_SHAPE, "amounts %s and %s do not go with shape %s", DIMS(before), DIMS(after),
                    SHAPE(t));
    const gt_tensor filler = gt_scalar_like(x, number);
    if (before->count == 0) return gt_clone(x);
    for (int i = 0, axis = t->rank - before->count; i < before->count; i++, axis++) {
        const int64_t length = t->shape[axis], front = min64(before->at[i], 0), back = min64(after->at[i], 0);
        if (front < -length || back < -length - front)
            return FAIL(ctx, GT_ERROR_SHAPE, "amounts %s and %s crop more than shape %s has", DIMS(before), DIMS(after),
                        SHAPE(t));
        const gt_tensor kept = gt_narrow(x, axis, -front, length + front + back);
        x = gt_cat(LIST(border(filler, x, axis, before->at[i]), kept, border(filler, x, axis, after->at[i])), axis);
    }
    return x;
}

gt_tensor gt_pad(gt_tensor x, gt_dims before, gt_dims after, double number) {
    gt_context *ctx = BEGIN(x);
    return ok(ctx) ? gt__finish(ctx, pad(ctx, x, &before, &after, number)) : failed(ctx);
}
