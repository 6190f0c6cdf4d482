#include "base/view.h"

ALWAYS_INLINE int64_t *lengths_of(view *v) { return (int64_t *)(v + 1); }

/* Makes *v a view with one reference. NULL strides are row-major. An axis with nothing to step over gets its row-major
 * stride too, so no stride that is kept can be huge. */
ALWAYS_INLINE void describe(view *v, const tensor *t) {
    INVARIANT(t->rank >= 0 && t->rank <= GT_MAX_RANK && t->count == product_of(t->rank, t->shape));
    int64_t *lengths = lengths_of(v);
    const int rank = t->rank;
    const int64_t *given = t->count > 0 ? t->stride : NULL;
    bool contiguous = true;
    int64_t step = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        const int64_t length = t->shape[axis];
        const int64_t stride = given && length > 1 ? given[axis] : step;
        lengths[axis] = length;
        lengths[rank + axis] = stride;
        contiguous &= stride == step;
        step *= max64(length, 1);
    }
    *v = (view){
        .tensor = {.data = t->data,
                   .count = t->count,
                   .shape = lengths,
                   .stride = lengths + rank,
                   .storage = t->storage,
                   .dtype = t->dtype,
                   .rank = (int16_t)rank,
                   .contiguous = contiguous},
        .refs = 1,
    };
}

/* The first view of a new storage, with the shape and strides of `like`. Its data points to `bytes` at the end of the
 * block, from `start` on. */
ALWAYS_INLINE view *new_storage(gt_context *ctx, tensor like, int64_t start, int64_t bytes) {
    storage *s = take_block(ctx, start + bytes);
    if (!s) return NULL;
    const unsigned bin = class_of(start + bytes);
    *s = (storage){.refs = 1, .bin = bin & BIN_MASK};
    like.storage = s;
    like.data = (char *)s + start;
    describe(first_view(s), &like);
    TELL(ctx, storage_starts, s);
    return first_view(s);
}

NEVER_INLINE static view *allocate_any_view(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape,
                                            int64_t count) {
    const tensor like = {.count = count, .shape = shape, .dtype = dtype, .rank = (int16_t)rank};
    const int64_t bytes = max64(count * size_of(dtype), sizeof(double));
    return new_storage(ctx, like, elements_offset(rank, bytes), bytes);
}

/* Scalar code that is not recorded is mostly this, so it gets a copy in which all sizes are constants, and which makes
 * no call. */
view *gt__allocate_view(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count) {
    const int64_t room = sizeof(double);
    const bool is_quick =
        !SAVES_SPACE && rank == 0 && !ctx->observer && has_small_block(ctx, elements_offset(0, room) + room);
    if (is_quick) return new_storage(ctx, (tensor){.count = 1, .dtype = dtype}, elements_offset(0, room), room);
    return allocate_any_view(ctx, dtype, rank, shape, count);
}

/* A contiguous view has row-major strides already, so they are copied. */
view *gt__allocate_like(gt_context *ctx, const tensor *like) {
    const int rank = like->rank;
    const int64_t bytes = max64(like->count * size_of(like->dtype), sizeof(double));
    const int64_t start = elements_offset(rank, bytes);
    if (UNLIKELY(SAVES_SPACE || !like->contiguous || ctx->observer || !has_small_block(ctx, start + bytes))) {
        return allocate_any_view(ctx, like->dtype, rank, like->shape, like->count);
    }
    const unsigned bin = class_of(start + bytes);
    storage *s = take_cached(&ctx->memory, (size_class)bin, start + bytes);
    *s = (storage){.refs = 1, .bin = bin & BIN_MASK};
    view *v = first_view(s);
    int64_t *lengths = lengths_of(v);
    *v = (view){.tensor = *like, .refs = 1};
    v->tensor.data = (char *)s + start;
    v->tensor.storage = s;
    v->tensor.shape = lengths;
    v->tensor.stride = lengths + rank;
    INVARIANT(like->stride == like->shape + rank);
    copy_lengths(lengths, like->shape, 2 * rank);
    return v;
}

view *gt__share_view(gt_context *ctx, const tensor *described) {
    view *v = take_block(ctx, view_size(described->rank));
    if (!v) return NULL;
    describe(v, described);
    described->storage->refs++;
    return v;
}

view *gt__borrow_view(gt_context *ctx, const tensor *described, void (*release)(void *user), void *user) {
    view *v = new_storage(ctx, *described, size_of_headers(described->rank), release ? sizeof(hook) : 0);
    if (!v) return NULL;
    storage *s = v->tensor.storage;
    s->is_wrapped = true;
    s->exposed_at = ++ctx->tape.clock;
    s->has_hook = release != NULL;
    if (release) *hook_of(s) = (hook){.release = release, .user = user, .block = s, .bin = s->bin};
    if (described->data) v->tensor.data = described->data; /* an empty tensor may have none */
    return v;
}

void gt__drop_view(gt_context *ctx, view *v) { drop_view_in_line(ctx, v); }
