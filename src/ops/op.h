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

#endif
