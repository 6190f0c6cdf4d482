/* What the op families that have no header of their own offer each other. */
#ifndef GT_OPS_OP_H
#define GT_OPS_OP_H

#include "core/leaf.h"
#include "kernels/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/element.h"
#include "kernels/kernels.h"
#include "ops/activation.h"
#include "ops/map.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

#include <math.h>

const kernel_set *gt__kernel_set(const gt_context *ctx, gt_dtype dtype);
static inline const kernel_set *kernels_for(const gt_context *ctx, const tensor *t) {
    return gt__kernel_set(ctx, is_real(t->dtype) ? t->dtype : GT_F64);
}
static inline int parts_of(const gt_context *ctx, const old_job *work) {
    return parts_for(ctx, work->items, work->cost);
}
void gt__run(gt_context *ctx, const kernel *k, const old_job *work);

static inline void *dense_data(gt_context *ctx, const tensor *t) {
    if (t->contiguous) return t->data;
    const gt_tensor copy = gt__duplicate(ctx, t, t->dtype);
    return ok(ctx) ? tensor_of(copy)->data : NULL;
}
static inline void *dense_or_null(gt_context *ctx, gt_tensor t) {
    return is_none(t) ? NULL : dense_data(ctx, tensor_of(t));
}
static inline void copy_into(gt_context *ctx, const tensor *out, const tensor *x) {
    SOLVE(ctx, gt__copy, &(copy_problem){.out = out, .x = x});
}
static inline void fill_with(gt_context *ctx, const tensor *out, double number) {
    SOLVE(ctx, gt__fill, &(fill_problem){.out = out, .number = number});
}

/* Whether there is an extreme among `length` elements of t. */
bool gt__check_extreme(gt_context *ctx, const tensor *t, double length);

/* gt__dense with these axes moved to the end. */
const void *gt__dense_with_last(gt_context *ctx, const tensor *t, axis_set axes);

/* ---- argmax.c */

/* gt_argmax or gt_argmin of a live F32 or F64 tensor, along an axis that is in range; the axis is kept. */
gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan);

/* ---- index.c */

/* A table and a list of its entries, each seen as [outer, its own length, inner]; see index_job. */
typedef struct {
    gt_dims table, listed; /* the shapes that they really have */
    int64_t outer, length, count, inner;
    bool shared, last_wins;
} index_layout;

/* The list from the table, or with `scatters` the table from the list. Not recorded. */
gt_tensor gt__transfer(gt_context *ctx, gt_tensor from, gt_tensor index, const index_layout *l, bool scatters);

/* Records `result` as what gt__transfer gives for these arguments. */
gt_tensor gt__record_transfer(gt_context *ctx, gt_tensor result, gt_tensor from, gt_tensor index, const index_layout *l,
                              bool scatters);

#endif
