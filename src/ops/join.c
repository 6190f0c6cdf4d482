/* Joining tensors into one. */
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/copy.h"
#include "ops/slice.h"

#include <gradtape/shape.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static void join_closure(const closure_args *args, gt_tensor *grads) {
    const slice *parts = args->state;
    for (int i = 0; i < args->input_count; i++) {
        if (args->needed[i]) grads[i] = gt__slice(args->ctx, args->grad, &parts[i]);
    }
}

static const op_definition join_op = {.name = "gt_cat", .closure = join_closure};

static bool is_range_of(const slice *part, int axis) { return part->axis == axis && part->step == 1; }

/* Whether the slices follow each other along one axis, with or without gaps. */
static bool ascend(const slice *parts, int count) {
    int64_t end = 0;
    for (int i = 0; i < count; i++) {
        if (!is_range_of(&parts[i], parts[0].axis) || parts[i].start < end) return false;
        end = parts[i].start + parts[i].length;
    }
    return true;
}

static int by_start(const void *a, const void *b) {
    const int64_t first = ((const slice *)a)->start;
    const int64_t second = ((const slice *)b)->start;
    return (first > second) - (first < second);
}

/* The slices in ascending order. NULL if they may overlap. */
static const slice *in_order(gt_context *ctx, const slice *parts, int count) {
    if (ascend(parts, count)) return parts;
    slice *sorted = SAVES_SPACE ? NULL : gt__temporary(ctx, count, sizeof *sorted);
    if (!sorted) return NULL;
    memcpy(sorted, parts, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, by_start);
    return ascend(sorted, count) ? sorted : NULL;
}

/* Clears what ascending slices leave out: from their first gap to their last, or all if that is quicker. */
static void clear_gaps(gt_context *ctx, const tensor *whole, const slice *sorted, int count) {
    slice gaps = {.length = whole->shape[sorted[0].axis], .step = 1, .axis = sorted[0].axis};
    int first = 0;
    for (; first < count && sorted[first].start == gaps.start; first++) {
        gaps.start += sorted[first].length;
        gaps.length -= sorted[first].length;
    }
    for (int i = count - 1; i >= first && sorted[i].start + sorted[i].length == gaps.start + gaps.length; i--) {
        gaps.length -= sorted[i].length;
    }
    if (gaps.length == 0) return;
    layout l;
    const tensor region = gt__region(whole, &gaps, &l);
    SOLVE(ctx, gt__fill, fill_problem, {.out = region.count < whole->count / 2 ? &region : whole});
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

/* How many entries of its first axis to write at a time. Narrow pieces share cache lines, so a large whole goes in
 * bands that stay in the cache, unless threads share each piece. 0: all at once. */
static int64_t band_length(const gt_context *ctx, const tensor *whole, int axis, int count) {
    enum { BAND_BYTES = 128 * 1024, NARROW_PIECE_BYTES = 256 };
    const int64_t size = size_of(whole->dtype);
    if (SAVES_SPACE || axis == 0 || whole->count * size <= 4 * (int64_t)BAND_BYTES) return 0;
    if (extent(whole, axis, whole->rank) * size / count > NARROW_PIECE_BYTES) return 0;
    if (parts_for(ctx, whole->count, (double)whole->count / count) > 1) return 0;
    return BAND_BYTES / (extent(whole, 1, whole->rank) * size);
}

static void copy_pieces(gt_context *ctx, const tensor *whole, const gt_tensor *pieces, const slice *parts, int count) {
    slice band = {.length = band_length(ctx, whole, parts[0].axis, count), .step = 1};
    if (band.length == 0) {
        for (int i = 0; i < count && ok(ctx); i++) {
            put_piece(ctx, whole, &parts[i], tensor_of(pieces[i]), false);
        }
        return;
    }
    for (; band.start < whole->shape[0]; band.start += band.length) {
        band.length = min64(band.length, whole->shape[0] - band.start);
        layout layouts[2];
        const tensor band_of_whole = gt__region(whole, &band, &layouts[0]);
        for (int i = 0; i < count && ok(ctx); i++) {
            const tensor band_of_piece = gt__region(tensor_of(pieces[i]), &band, &layouts[1]);
            put_piece(ctx, &band_of_whole, &parts[i], &band_of_piece, false);
        }
    }
}

gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice *parts,
                   int count) {
    if (!ok(ctx)) return failed(ctx);
    const slice *sorted = in_order(ctx, parts, count);
    const gt_tensor result = gt__new(ctx, tensor_of(pieces[0])->dtype, rank, shape);
    if (!ok(ctx)) return failed(ctx);
    if (sorted) {
        clear_gaps(ctx, tensor_of(result), sorted, count);
        copy_pieces(ctx, tensor_of(result), pieces, parts, count);
    } else {
        gt__filled(ctx, result, 0);
        for (int i = 0; i < count && ok(ctx); i++) {
            put_piece(ctx, tensor_of(result), &parts[i], tensor_of(pieces[i]), i > 0);
        }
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
