/* Storage, and tensors as strided views of it. New handles go to the innermost scope. */
#ifndef GT_CORE_TENSOR_H
#define GT_CORE_TENSOR_H

#include "core/handle.h"
#include "core/shape.h"

/* Contiguous, with unspecified values. The second is quicker, as it need not check the shape. */
gt_tensor gt__new(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape);
gt_tensor gt__new_like(gt_context *ctx, const tensor *t, gt_dtype dtype);
gt_tensor gt__zeros(gt_context *ctx, gt_dtype dtype, int rank, const int64_t *shape);

/* A view of t's storage, `offset` elements on, without history. NULL strides are row-major. The shape is checked. */
gt_tensor gt__view(gt_context *ctx, const tensor *t, int rank, const int64_t *shape, const int64_t *stride,
                   int64_t offset);

static inline gt_tensor alias(gt_context *ctx, const tensor *t) {
    return gt__view(ctx, t, t->rank, t->shape, t->stride, 0);
}

/* A view of a user's memory. The hook is called on failure too. */
gt_tensor gt__borrow(gt_context *ctx, const tensor *layout, void (*release)(void *user), void *user);

/* Describes row-major elements as a tensor on the stack, with t's shape; `stride` receives its strides. */
tensor gt__laid_out(const tensor *t, gt_dtype dtype, void *data, int64_t *stride);

/* A 0-d tensor on the stack. */
static inline tensor scalar_at(gt_dtype dtype, void *data) {
    return (tensor){.data = data, .count = 1, .dtype = dtype, .contiguous = true};
}

/* Memory that ends with the innermost scope; NULL on failure. */
void *gt__scratch(gt_context *ctx, int64_t count, size_t size);

/* The address of an element, counted in row-major order. */
const char *gt__element(const tensor *t, int64_t index);

/* Whether two elements may share an address. */
bool gt__overlaps_itself(const tensor *t);

/* Whether t is contiguous, and all that can see its storage is one reference to t. */
ALWAYS_INLINE bool is_unshared(const tensor *t) {
    return t->refs == 1 && t->storage->refs == 1 && t->contiguous && !t->storage->borrowed;
}

/* Whether a live handle may be written through; reports why not. */
bool gt__check_writable(gt_context *ctx, gt_tensor t);

#endif
