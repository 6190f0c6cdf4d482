/* Storages and views: who owns a tensor's elements. Both are reference-counted. */
#ifndef GT_CORE_VIEW_H
#define GT_CORE_VIEW_H

#include "base/hook.h"
#include "base/observer.h"
#include "base/tensor.h"

/* One block holds a storage, then its first view, and then the elements or, if they are the user's, a hook. */
typedef struct storage {
    int32_t refs; /* one for each view */
    size_class bin;
    uint16_t read_only : 1;
    uint16_t active_leaves : 15; /* how many of its views are leaves that are not frozen; it wraps around */
    uint64_t version;            /* raised by every write that the library knows of */
    hook *loan;                  /* NULL, unless the elements are the user's */
    struct storage **watcher;    /* the observer's pointer to it, if any, which becomes NULL when it ends */
} storage;

/* A tensor on a storage. Its shape and strides follow it in the same block, and never change. */
typedef struct {
    tensor tensor;     /* its storage is referenced */
    int32_t refs;      /* from handles, saved values and gradients */
    int32_t handles;   /* how many of those are handles */
    struct node *leaf; /* referenced, from gt_require_grad until the last handle ends */
} view;

ALWAYS_INLINE int64_t view_size(int rank) { return (int64_t)(sizeof(view) + 2 * (size_t)rank * sizeof(int64_t)); }
ALWAYS_INLINE view *first_view(storage *s) { return (view *)(s + 1); }

/* Where a storage's own elements start in its block. */
ALWAYS_INLINE int64_t elements_offset(int rank, int64_t bytes) {
    enum { TINY = 16 }; /* bytes that need not start a cache line */
    const int64_t headers = (int64_t)sizeof(storage) + view_size(rank);
    return bytes <= TINY ? headers : round_up(headers, BLOCK_ALIGNMENT);
}

/* Each of the next three returns a view with one reference, or reports and returns NULL. The shape has been checked,
 * and `count` is its number of elements. NULL strides are row-major. */

/* On a new storage, with unspecified values. */
view *gt__allocate_view(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape, int64_t count);

/* With the storage, data, shape and strides of `described`; it works out whether that is contiguous. */
view *gt__share_view(gt_context *ctx, const tensor *described);

/* On a user's memory. `release` is queued when the storage ends, and so never if this fails. */
view *gt__borrow_view(gt_context *ctx, const tensor *described, void (*release)(void *user), void *user);

ALWAYS_INLINE void drop_view(gt_context *ctx, view *v) {
    INVARIANT(v->refs > v->handles && v->handles >= 0);
    if (--v->refs > 0) return;
    INVARIANT(!v->leaf && v->tensor.storage->refs > 0);
    storage *s = v->tensor.storage;
    if (v != first_view(s)) give_block(ctx, v, class_of(view_size(v->tensor.rank)));
    if (--s->refs > 0) return;
    if (UNLIKELY(s->watcher)) *s->watcher = NULL;
    if (s->loan) {
        queue_hook(ctx, s->loan);
    } else {
        give_block(ctx, s, s->bin);
    }
}

/* Tells the tape, so that a backward pass refuses the values that were saved before. */
static inline void note_write(const view *v) {
    INVARIANT(!v->tensor.storage->read_only);
    v->tensor.storage->version++;
}

/* Whether v is contiguous, and its one reference is all that can see its elements. Then they may be written over. */
ALWAYS_INLINE bool is_unshared(const view *v) {
    return v->refs == 1 && v->tensor.storage->refs == 1 && v->tensor.contiguous && !v->tensor.storage->loan;
}

#endif
