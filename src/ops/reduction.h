/* What the files of the reductions share. */
#ifndef GT_OPS_REDUCTION_H
#define GT_OPS_REDUCTION_H

#include "core/record.h"
#include "kernels/reduce/fold.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

/* result = fold(x) / divisor * factor. It is also the state of their nodes. */
typedef struct {
    gt_dims input, result; /* shapes */
    axis_set axes;
    double divisor, factor;
} reduction;

/* The elements that go into each result. */
static inline int64_t terms_of(const reduction *r) {
    int64_t terms = 1;
    for (int axis = 0; axis < r->input.count; axis++) {
        if (has_axis(r->axes, axis)) terms *= r->input.at[axis];
    }
    return terms;
}

/* The result's shape with keepdims. */
static inline gt_dims kept_shape(const reduction *r) {
    gt_dims shape = r->input;
    for (int axis = 0; axis < shape.count; axis++) {
        if (has_axis(r->axes, axis)) shape.at[axis] = 1;
    }
    return shape;
}

/* A tensor of the result's shape, made to broadcast against the input. */
static inline gt_tensor kept(gt_tensor t, const reduction *r) { return gt_reshape(t, kept_shape(r)); }

static inline gt_tensor scaled(gt_tensor t, double factor) { return factor == 1 ? t : gt_scale(t, factor); }

/* With a divisor and a factor of 1. */
reduction gt__reduction(const tensor *t, axis_set axes, bool keepdims);

/* Not recorded. */
gt_tensor gt__folded(gt_context *ctx, gt_tensor x, const reduction *r, fold_kind kind);

/* Whether there is an extreme among `terms` elements of t. */
bool gt__check_has_extreme(gt_context *ctx, const tensor *t, int64_t terms);

/* Gives a kernel's new `result` the derivatives of `formula`, which is the same function composed from ops. */
gt_tensor gt__record_as(gt_context *ctx, gt_tensor result, gt_tensor formula);

/* GT_REDUCE_PROD, of any dtype. Recorded. */
gt_tensor gt__multiply_out(gt_context *ctx, gt_tensor x, const reduction *r);

#endif
