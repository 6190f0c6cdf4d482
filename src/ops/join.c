/* Joining tensors into one. */
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/copy.h"
#include "ops/slice.h"

#include <gradtape/shape.h>
#include <limits.h>

static void join_closure(const closure_args *args, gt_tensor *grads) {
    const slice *parts = args->state;
    for (int i = 0; i < args->input_count; i++) {
        if (args->needed[i]) grads[i] = gt__slice(args->ctx, args->grad, &parts[i]);
    }
}

static const op_definition join_op = {.name = "gt_cat", .closure = join_closure};

/* Whether the slices follow each other along one axis, and cover it. */
static bool tile(const int64_t *shape, const slice *parts, int count) {
    int64_t covered = 0;
    for (int i = 0; i < count; i++) {
        if (parts[i].axis != parts[0].axis || parts[i].start != covered || parts[i].step != 1) return false;
        covered += parts[i].length;
    }
    return covered == shape[parts[0].axis];
}

static void put_piece(gt_context *ctx, const tensor *whole, const slice *part, const tensor *piece, bool adds) {
    layout l;
    const tensor region = gt__region(whole, part, &l);
    if (adds) {
        SOLVE(ctx, gt__map, map_problem, {.out = &region, .in = {&region, piece}, .map = &gt__add_map});
    } else {
        SOLVE(ctx, gt__copy, copy_problem, {.out = &region, .x = piece});
    }
}

gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice *parts,
                   int count) {
    if (!ok(ctx)) return failed(ctx);
    const bool adds = !tile(shape, parts, count);
    const gt_tensor result = gt__new(ctx, tensor_of(pieces[0])->dtype, rank, shape);
    if (adds) gt__filled(ctx, result, 0);
    for (int i = 0; i < count && ok(ctx); i++) {
        put_piece(ctx, tensor_of(result), &parts[i], tensor_of(pieces[i]), adds && i > 0);
    }
    const op_record record = {
        .op = &join_op,
        .inputs = pieces,
        .input_count = count,
        .state = parts,
        .state_size = (size_t)count * sizeof *parts,
    };
    return gt__record(ctx, result, &record);
}

typedef enum { ALONG_OWN_AXIS, ALONG_NEW_AXIS } joining;

/* Whether tensor i is like the first, but for the length of `free_axis`, which may be -1. */
static bool check_joinable(gt_context *ctx, const tensor *first, const tensor *t, int64_t i, int free_axis) {
    if (!gt__check_dtype(ctx, t, first->dtype, "a tensor")) return false;
    bool fits = t->rank == first->rank;
    for (int axis = 0; fits && axis < t->rank; axis++) {
        fits = axis == free_axis || t->shape[axis] == first->shape[axis];
    }
    if (fits) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "tensor %" PRId64 " has shape %s, but tensor 0 has %s", i, SHAPE(t),
                  SHAPE(first));
}

static gt_tensor concatenate(gt_context *ctx, const gt_tensor *tensors, int64_t count, int given_axis, joining how) {
    const tensor *first = tensor_of(tensors[0]);
    const bool stacks = how == ALONG_NEW_AXIS;
    gt__check_rank(ctx, first->rank + stacks);
    const int axis = gt__axis(ctx, given_axis, first->rank + stacks);
    gt__check_range(ctx, "the count", (double)count, 1, INT_MAX);
    slice *parts = gt__temporary(ctx, count, sizeof *parts);
    if (!parts) return failed(ctx);
    int64_t length = 0;
    for (int64_t i = 0; i < count && length <= MAX_ELEMENTS; i++) {
        const tensor *t = tensor_of(tensors[i]);
        if (!check_joinable(ctx, first, t, i, stacks ? -1 : axis)) return failed(ctx);
        parts[i] = (slice){
            .start = length, .length = stacks ? 1 : t->shape[axis], .step = 1, .axis = axis, .squeezed = stacks};
        length += parts[i].length;
    }
    layout l = {0};
    append_axes(&l, first, 0, axis);
    append_axis(&l, length, 0);
    append_axes(&l, first, stacks ? axis : axis + 1, first->rank);
    if (gt__count(ctx, l.rank, l.shape) < 0) return failed(ctx);
    return gt__join(ctx, l.rank, l.shape, tensors, parts, (int)count);
}

gt_tensor gt_cat(const gt_tensor *tensors, int64_t count, int axis) {
    call c;
    gt_context *ctx = gt__enter_op(&c, __func__, tensors, count);
    return gt__leave(&c, ok(ctx) ? concatenate(ctx, tensors, count, axis, ALONG_OWN_AXIS) : GT_NONE);
}

gt_tensor gt_stack(const gt_tensor *tensors, int64_t count, int axis) {
    call c;
    gt_context *ctx = gt__enter_op(&c, __func__, tensors, count);
    return gt__leave(&c, ok(ctx) ? concatenate(ctx, tensors, count, axis, ALONG_NEW_AXIS) : GT_NONE);
}
