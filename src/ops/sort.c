/* Sorting. To the tape the sorted values are a gather at their positions. */
#include "kernels/index/sort.h"

#include "ops/index.h"

#include <gradtape/index.h>

enum { VALUES, POSITIONS, OUTPUTS };

/* The first k along an axis; all of them for a NULL k. */
static void sort(gt_context *ctx, gt_tensor x, const int64_t *k, int given_axis, bool descending, gt_tensor *outputs) {
    const tensor *t = tensor_of(x);
    const int axis = axis_of(ctx, given_axis, t);
    if (!ok(ctx)) return;
    const int64_t length = length_of(t, axis);
    const int64_t least = t->rank == 0; /* a 0-d result cannot be empty */
    if (k && (*k < least || *k > length)) {
        gt__report(ctx, GT_ERROR_ARGUMENT,
                   "k is %" PRId64 ", but must be from %" PRId64 " to %" PRId64 " for axis %d of %s", *k, least, length,
                   axis, SHAPE(t));
        return;
    }
    gt_dims shape = dims_of(t);
    if (k) shape.at[axis] = *k;
    const gt_tensor values = gt__new(ctx, t->dtype, shape.count, shape.at);
    outputs[POSITIONS] = gt__new(ctx, GT_I64, shape.count, shape.at);
    SOLVE(ctx, gt__sort, sort_problem,
          {
              .values = tensor_of(values),
              .positions = tensor_of(outputs[POSITIONS]),
              .x = t,
              .axis = axis,
              .descending = descending,
          });
    outputs[VALUES] = gt__record_gathered(ctx, values, x, axis, outputs[POSITIONS]);
}

static gt_tensor enter_and_sort(const char *function, gt_tensor x, const int64_t *k, int axis, bool descending,
                                gt_tensor *indices) {
    call c;
    gt_context *ctx = gt__enter_op(&c, function, &x, 1);
    gt_tensor outputs[OUTPUTS] = {failed(ctx), failed(ctx)};
    if (ok(ctx)) sort(ctx, x, k, axis, descending, outputs);
    if (ok(ctx) && c.outermost) passes_anomaly_mode(ctx, outputs[VALUES], NULL);
    gt__leave_with(&c, outputs, indices ? OUTPUTS : 1);
    if (indices) *indices = outputs[POSITIONS];
    return outputs[VALUES];
}

gt_tensor gt_sort(gt_tensor x, int axis, bool descending, gt_tensor *indices) {
    return enter_and_sort(__func__, x, NULL, axis, descending, indices);
}

gt_tensor gt_topk(gt_tensor x, int64_t k, int axis, bool largest, gt_tensor *indices) {
    return enter_and_sort(__func__, x, &k, axis, largest, indices);
}
