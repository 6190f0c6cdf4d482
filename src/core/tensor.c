#include "core/tensor.h"

#include <stdlib.h>
#include <string.h>

enum { TINY = 16 }; /* bytes of elements that need not start a cache line */

ALWAYS_INLINE void set_row_major(int rank, const int64_t *shape, int64_t *stride) {
    int64_t step = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        stride[axis] = step;
        step *= max64(shape[axis], 1);
    }
}

static bool is_row_major(const tensor *t) {
    int64_t step = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (t->shape[axis] != 1 && t->stride[axis] != step) return t->count == 0;
        step *= t->shape[axis];
    }
    return true;
}

ALWAYS_INLINE void set_header(tensor *t, storage *s, char *data, gt_dtype dtype, int rank, const int64_t *shape,
                              int64_t count) {
    int64_t *lengths = (int64_t *)(t + 1);
    *t = (tensor){1, 0, s, NULL, data, count, lengths, lengths + rank, dtype, (int16_t)rank, true};
    for (int axis = 0; axis < rank; axis++)
        lengths[axis] = shape[axis];
    set_row_major(rank, shape, lengths + rank);
}

/* With a storage of its own, for `bytes` of elements. NULL on failure. */
ALWAYS_INLINE tensor *new_stored(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count,
                                 size_t bytes) {
    const size_t headers = sizeof(storage) + header_size(rank);
    const size_t start = bytes <= TINY ? headers : (headers + POOL_UNIT - 1) / POOL_UNIT * POOL_UNIT;
    storage *s = take(ctx, start + bytes);
    if (!s) return NULL;
    *s = (storage){.refs = 1, .block_size = start + bytes};
    set_header(first_tensor(s), s, (char *)s + start, dtype, rank, shape, count);
    return first_tensor(s);
}

ALWAYS_INLINE gt_tensor new_tensor(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count) {
    tensor *t = new_stored(ctx, dtype, rank, shape, count, (size_t)(count * size_of(dtype)));
    return t ? adopt(ctx, (value){t, NULL}) : failed(ctx);
}

gt_tensor gt__new(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape) {
    const int64_t count = gt__count(ctx, rank, shape);
    return ok(ctx) ? new_tensor(ctx, dtype, rank, shape, count) : failed(ctx);
}

gt_tensor gt__new_like(gt_context *ctx, const tensor *t, gt_dtype dtype) {
    return ok(ctx) ? new_tensor(ctx, dtype, t->rank, t->shape, t->count) : failed(ctx);
}

gt_tensor gt__zeros(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape) {
    const gt_tensor t = gt__new(ctx, dtype, rank, shape);
    if (ok(ctx)) memset(tensor_of(t)->data, 0, (size_t)(tensor_of(t)->count * size_of(dtype)));
    return t;
}

/* An axis with nothing to step over keeps its row-major stride, so no stride that is kept can be huge. */
static void set_strides(tensor *t, const int64_t *stride) {
    if (!stride || t->count == 0) return;
    for (int axis = 0; axis < t->rank; axis++)
        if (t->shape[axis] > 1) t->stride[axis] = stride[axis];
    t->contiguous = is_row_major(t);
}

gt_tensor gt__view(gt_context *ctx, const tensor *t, int rank, const int64_t *shape, const int64_t *stride,
                   int64_t offset) {
    const int64_t count = gt__count(ctx, rank, shape);
    tensor *view = ok(ctx) ? take(ctx, header_size(rank)) : NULL;
    if (!view) return failed(ctx);
    set_header(view, t->storage, t->data + (count ? offset * size_of(t->dtype) : 0), t->dtype, rank, shape, count);
    set_strides(view, stride);
    view->storage->refs++;
    return adopt(ctx, (value){view, NULL});
}

gt_tensor gt__borrow(gt_context *ctx, const tensor *layout, void (*release)(void *user), void *user) {
    tensor *t =
        ok(ctx) ? new_stored(ctx, layout->dtype, layout->rank, layout->shape, layout->count, sizeof(loan)) : NULL;
    if (!t) {
        gt__run_hook(ctx, release, user);
        return failed(ctx);
    }
    set_strides(t, layout->stride);
    if (layout->data) t->data = layout->data;
    t->storage->borrowed = true;
    *loan_of(t->storage) = (loan){release, user};
    return adopt(ctx, (value){t, NULL});
}

tensor gt__laid_out(const tensor *t, gt_dtype dtype, void *data, int64_t *stride) {
    set_row_major(t->rank, t->shape, stride);
    return (tensor){.data = data,
                    .count = t->count,
                    .shape = t->shape,
                    .stride = stride,
                    .dtype = dtype,
                    .rank = t->rank,
                    .contiguous = true};
}

void *gt__scratch(gt_context *ctx, int64_t count, size_t size) {
    const gt_tensor t = gt__new(ctx, GT_U8, 2, (int64_t[]){count, (int64_t)size});
    return ok(ctx) ? tensor_of(t)->data : NULL;
}

const char *gt__element(const tensor *t, int64_t index) {
    int64_t offset = t->contiguous ? index : 0;
    for (int axis = t->rank - 1; !t->contiguous && axis >= 0; axis--) {
        offset += index % t->shape[axis] * t->stride[axis];
        index /= t->shape[axis];
    }
    return t->data + offset * size_of(t->dtype);
}

/* Elements are apart if each axis steps over all that the axes with smaller strides reach. */
bool gt__overlaps_itself(const tensor *t) {
    for (int axis = 0; !t->contiguous && axis < t->rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < t->rank; other++)
            if (other != axis && llabs(t->stride[other]) <= llabs(t->stride[axis]))
                reach += (t->shape[other] - 1) * llabs(t->stride[other]);
        if (t->shape[axis] > 1 && llabs(t->stride[axis]) <= reach) return true;
    }
    return false;
}

bool gt__check_writable(gt_context *ctx, gt_tensor t) {
    if (value_of(t).node)
        return REJECT(ctx, GT_ERROR_GRAPH, "cannot write to the recorded result of %s", value_of(t).node->name);
    return !gt__overlaps_itself(tensor_of(t)) ||
           REJECT(ctx, GT_ERROR_ARGUMENT, "cannot write to a view of shape %s whose elements overlap",
                  SHAPE(tensor_of(t)));
}
