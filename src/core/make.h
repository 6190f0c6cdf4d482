/* New tensors without a history, as handles in the innermost scope. While an error stands, each gives a failed one. */
#ifndef GT_CORE_MAKE_H
#define GT_CORE_MAKE_H

#include "core/check.h"

/* Contiguous, with unspecified values. The first checks a user's dtype and shape, and the second only the shape's
 * lengths. The third is the quickest. */
gt_tensor gt__new_checked(gt_context *ctx, gt_dtype dtype, const gt_dims *shape);
gt_tensor gt__new(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape);

ALWAYS_INLINE gt_tensor new_like_in_line(gt_context *ctx, const tensor *t, gt_dtype dtype) {
    view *v = ok(ctx) ? gt__allocate_view(ctx, dtype, t->rank, t->shape, t->count) : NULL;
    return v ? adopt(ctx, (value){.view = v}) : failed(ctx);
}

gt_tensor gt__new_like(gt_context *ctx, const tensor *t, gt_dtype dtype);
#define new_like INLINE_OR_SHARED(new_like_in_line, gt__new_like)

/* Sets every element of a new tensor, which may have failed, and returns it. */
gt_tensor gt__filled(gt_context *ctx, gt_tensor fresh, double number);

static inline gt_tensor zeros(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape) {
    return gt__filled(ctx, gt__new(ctx, dtype, rank, shape), 0);
}

/* A contiguous copy. */
gt_tensor gt__duplicate(gt_context *ctx, const tensor *t, gt_dtype dtype);

/* A view of the storage of `owner`, which starts `offset` elements after it. NULL strides are row-major. The shape's
 * lengths are checked. */
gt_tensor gt__view(gt_context *ctx, const view *owner, int rank, const int64_t *shape, const int64_t *stride,
                   int64_t offset);

/* The same for a description that lies within its storage, and so needs no check. */
ALWAYS_INLINE gt_tensor view_like(gt_context *ctx, const tensor *described) {
    view *v = ok(ctx) ? gt__share_view(ctx, described) : NULL;
    return v ? adopt(ctx, (value){.view = v}) : failed(ctx);
}

/* The same elements in a new view, which is no leaf. */
static inline gt_tensor alias(gt_context *ctx, const view *v) { return view_like(ctx, &v->tensor); }

/* Memory for an op's own bookkeeping, such as an array of handles, that ends with the innermost scope. NULL on
 * failure. */
void *gt__temporary(gt_context *ctx, int64_t count, size_t size);

#endif
