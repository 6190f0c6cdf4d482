#include "core/view.h"

ALWAYS_INLINE int64_t *lengths_of(view *v) { return (int64_t *)(v + 1); }

/* Makes *v a contiguous view with one reference. */
ALWAYS_INLINE void describe(view *v, storage *s, char *data, gt_dtype dtype, int rank, const int64_t *shape,
                            int64_t count) {
    INVARIANT(rank >= 0 && rank <= GT_MAX_RANK && count == product_of(rank, shape));
    int64_t *lengths = lengths_of(v);
    *v = (view){
        .tensor = {.data = data,
                   .count = count,
                   .shape = lengths,
                   .stride = lengths + rank,
                   .storage = s,
                   .dtype = dtype,
                   .rank = (int16_t)rank,
                   .contiguous = true},
        .refs = 1,
    };
    for (int axis = 0; axis < rank; axis++) {
        lengths[axis] = shape[axis];
    }
    set_row_major(rank, shape, lengths + rank);
}

/* An axis with nothing to step over keeps its row-major stride, so no stride that is kept can be huge. */
static void set_strides(view *v, const int64_t *stride) {
    tensor *t = &v->tensor;
    if (!stride || t->count == 0) return;
    int64_t *own = lengths_of(v) + t->rank;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] > 1) own[axis] = stride[axis];
    }
    t->contiguous = gt__is_row_major(t);
}

/* The first view of a new storage, whose data points to `bytes` at the end of the block. */
ALWAYS_INLINE view *new_storage(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count,
                                int64_t bytes) {
    const int64_t start = elements_offset(rank, bytes);
    storage *s = take_block(ctx, start + bytes);
    if (!s) return NULL;
    *s = (storage){.refs = 1, .bin = class_of(start + bytes)};
    describe(first_view(s), s, (char *)s + start, dtype, rank, shape, count);
    if (UNLIKELY(ctx->observer)) ctx->observer->storage_starts(ctx, s);
    return first_view(s);
}

view *gt__allocate_view(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count) {
    return new_storage(ctx, dtype, rank, shape, count, count * size_of(dtype));
}

view *gt__share_view(gt_context *ctx, const view *owner, const tensor *described) {
    view *v = take_block(ctx, view_size(described->rank));
    if (!v) return NULL;
    describe(v, owner->tensor.storage, described->data, described->dtype, described->rank, described->shape,
             described->count);
    set_strides(v, described->stride);
    v->tensor.storage->refs++;
    return v;
}

view *gt__borrow_view(gt_context *ctx, const tensor *described, void (*release)(void *user), void *user) {
    view *v = new_storage(ctx, described->dtype, described->rank, described->shape, described->count, sizeof(hook));
    if (!v) return NULL;
    storage *s = v->tensor.storage;
    s->loan = (hook *)v->tensor.data;
    *s->loan = (hook){.release = release, .user = user, .block = s, .bin = s->bin};
    if (described->data) v->tensor.data = described->data; /* an empty tensor may have none */
    set_strides(v, described->stride);
    return v;
}
