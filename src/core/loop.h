/* The iterator under every elementwise op and copy. It broadcasts the operands, merges the axes that it can, and hands
 * a kernel blocks of rows and columns. It allocates nothing and cannot fail; while an error stands it does nothing. */
#ifndef GT_CORE_LOOP_H
#define GT_CORE_LOOP_H

#include "core/run.h"
#include "core/tensor.h"

/* operands[0] is the output, and the others broadcast to its shape. `cost` is an element's; a simple pass is 1.
 * `apply` gets blocks with any steps, or is NULL for the formula's map. */
void gt__loop(gt_context *ctx, block_kernel apply, const formula *f, double cost, const tensor *const *operands,
              int count);

/* Whether a pass with this result is too small for threads, and not empty. */
ALWAYS_INLINE bool is_small(const tensor *t) { return (uint64_t)(t->count - 1) < SMALLEST_PART / 8; }

/* A map of one or two inputs, where all operands are contiguous, of one shape and small. */
ALWAYS_INLINE void map_small(map_kernel map, const tensor *out, const tensor *x, const tensor *y, double p, double q) {
    const bool several = out->count > 1;
    map(&(map_row){out->count, {out->data, x->data, y->data}, {several, several, several, several}, {p, q}});
}

/* to = map(to, other), for two tensors of one shape. */
ALWAYS_INLINE void map_in_place(gt_context *ctx, map_kernel map, double cost, const tensor *to, const tensor *other,
                                double p) {
    if (is_small(to) && to->contiguous && other->contiguous)
        map_small(map, to, to, other, p, 0);
    else
        gt__loop(ctx, NULL, &(formula){.map = map, .parameter = {p}}, cost, (const tensor *[]){to, to, other}, 3);
}

/* Converts and broadcasts `from` into `to`; they must not overlap. */
void gt__copy(gt_context *ctx, const tensor *to, const tensor *from);

/* to += from, for two F32 or F64 tensors of one shape. */
void gt__add_into(gt_context *ctx, const tensor *to, const tensor *from);

void gt__fill(gt_context *ctx, const tensor *to, double number);

/* A contiguous copy without history. */
gt_tensor gt__duplicate(gt_context *ctx, const tensor *t, gt_dtype dtype);

/* t's elements in row-major order: its own, or a copy that ends with the innermost scope. NULL on failure. */
void *gt__dense(gt_context *ctx, const tensor *t);

#endif
