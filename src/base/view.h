/* Storages and views: who owns a tensor's elements. Both are reference-counted. */
#ifndef GT_BASE_VIEW_H
#define GT_BASE_VIEW_H

#include "base/hook.h"
#include "base/observer.h"
#include "base/tensor.h"

enum { BIN_BITS = 9, BIN_MASK = (1 << BIN_BITS) - 1 };

_Static_assert((int)SIZE_CLASSES <= (int)BIN_MASK, "a storage holds its class");

/* One block holds a storage, then its first view, and then the elements or, if they are the user's, any hook. */
typedef struct storage {
    int32_t refs; /* one for each view */
    uint16_t bin : BIN_BITS;
    uint16_t is_wrapped : 1;
    uint16_t has_hook : 1;
    uint16_t read_only : 1;
    uint16_t is_outdated : 1; /* it is read-only as it was a leaf's gradient, and no longer is */
    uint16_t has_leaf : 1;    /* one of its views is or was one */
    uint16_t holds_copy : 1;  /* see core/copies.h */

    /* See tape/saved.h. Times are the tape's clock, and 0 is never. */
    uint16_t is_relied_on : 1; /* a node has saved it */
    uint16_t checked_in;       /* the pass that last found `digest` to be right */
    uint64_t written_at;       /* by the library */
    uint64_t exposed_at;       /* since when the user can reach its elements with a pointer */
    uint32_t digest;           /* of all of them, if something relied on them by then */

    uint32_t serial; /* see replay/trace.h */
} storage;

/* A tensor on a storage. Its shape and strides follow it in the same block, and never change. */
typedef struct view {
    tensor tensor;            /* its storage is referenced */
    int32_t refs;             /* from handles, saved values and gradients */
    uint32_t is_detached : 1; /* see core/copies.h */
    uint32_t handles : 31;    /* how many of the references are handles */
    struct node *leaf;        /* referenced, from gt_require_grad until the last handle ends */
} view;

ALWAYS_INLINE int64_t view_size(int rank) { return (int64_t)(sizeof(view) + 2 * (size_t)rank * sizeof(int64_t)); }

/* Ranks are so low that a call of memcpy, which a plain loop becomes, would take longer. */
ALWAYS_INLINE void copy_lengths(int64_t *to, const int64_t *from, int count) {
    for (int i = 0; i < count; i++) {
        ((volatile int64_t *)to)[i] = from[i];
    }
}

ALWAYS_INLINE view *first_view(storage *s) { return (view *)(s + 1); }

ALWAYS_INLINE int64_t size_of_headers(int rank) { return (int64_t)sizeof(storage) + view_size(rank); }

/* Where a storage's own elements start in its block. */
ALWAYS_INLINE int64_t elements_offset(int rank, int64_t bytes) {
    enum { TINY = 16 }; /* bytes that need not start a cache line */
    return bytes <= TINY ? size_of_headers(rank) : round_up(size_of_headers(rank), BLOCK_ALIGNMENT);
}

/* Each of the next four returns a view with one reference, or reports and returns NULL. The shape has been checked,
 * and `count` is its number of elements. NULL strides are row-major. */

/* On a new storage, with unspecified values. */
view *gt__allocate_view(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count);

/* The same, with the dtype and shape of a view's tensor. */
view *gt__allocate_like(gt_context *ctx, const tensor *like);

/* With the storage, data, shape and strides of `described`; it works out whether that is contiguous. */
view *gt__share_view(gt_context *ctx, const tensor *described);

/* On a user's memory. `release` is queued when the storage ends, and so never if this fails. */
view *gt__borrow_view(gt_context *ctx, const tensor *described, void (*release)(void *user), void *user);

ALWAYS_INLINE hook *hook_of(storage *s) {
    INVARIANT(s->has_hook);
    return (hook *)((char *)first_view(s) + view_size(first_view(s)->tensor.rank));
}

/* A reference to a storage. The first view lies in the storage's own block, so it can always be taken up again. */
static inline view *hold_storage(storage *s) {
    if (first_view(s)->refs++ == 0) s->refs++;
    return first_view(s);
}

ALWAYS_INLINE void drop_view_in_line(gt_context *ctx, view *v) {
    INVARIANT(v->refs > (int32_t)v->handles);
    if (--v->refs > 0) return;
    INVARIANT(!v->leaf && v->tensor.storage->refs > 0);
    storage *s = v->tensor.storage;
    if (v != first_view(s)) give_block(ctx, v, class_of(view_size(v->tensor.rank)));
    if (--s->refs > 0) return;
    if (UNLIKELY(s->has_hook)) {
        queue_hook(ctx, hook_of(s));
    } else {
        give_block(ctx, s, s->bin);
    }
}

void gt__drop_view(gt_context *ctx, view *v);
#define drop_view INLINE_OR_SHARED(drop_view_in_line, gt__drop_view)

/* Tells the tape, so that a backward pass refuses the values that were saved before. */
static inline void note_write(gt_context *ctx, const view *v) {
    storage *s = v->tensor.storage;
    INVARIANT(!s->read_only || s->is_outdated); /* which may still be a parameter of its own */
    if (UNLIKELY(s->holds_copy) && s->written_at < ctx->tape.step_start) s->holds_copy = false;
    s->written_at = ++ctx->tape.clock;
}

ALWAYS_INLINE bool is_written_since(const view *v, uint64_t time) { return v->tensor.storage->written_at > time; }

/* Whether a callback that began at this time gave memory that outlasts it, and that it may refill unseen. */
static inline bool may_be_refilled(const view *v, uint64_t time) {
    const storage *s = v->tensor.storage;
    return s->is_wrapped || (s->exposed_at && s->exposed_at <= time);
}

/* For a view whose elements do not overlap. */
static inline bool covers_storage(const view *v) {
    return v->tensor.count == first_view(v->tensor.storage)->tensor.count;
}

/* Whether v is contiguous, and its one reference is all that can see its elements. Then they may be written over. */
ALWAYS_INLINE bool is_unshared(const view *v) {
    return v->refs == 1 && v->tensor.storage->refs == 1 && v->tensor.contiguous && !v->tensor.storage->exposed_at;
}

#endif
