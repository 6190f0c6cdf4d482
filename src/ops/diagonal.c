/* Diagonals and triangles of matrices. */
#include "ops/map.h"
#include "ops/slice.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

/* ---- Diagonals */

static gt_tensor diagonal(gt_context *ctx, gt_tensor x, int64_t offset, int given_row_axis, int given_col_axis) {
    const tensor *t = tensor_of(x);
    const int row_axis = gt__axis(ctx, given_row_axis, t->rank);
    const int col_axis = gt__axis(ctx, given_col_axis, t->rank);
    if (!ok(ctx)) return failed(ctx);
    if (row_axis == col_axis) {
        return FAIL(ctx, GT_ERROR_SHAPE, "a diagonal needs two axes, and both are axis %d of %s", row_axis, SHAPE(t));
    }
    return gt__slice(ctx, x,
                     &(slice){.start = offset, .axis = row_axis, .is_diagonal = true, .col_axis = (uint8_t)col_axis});
}

gt_tensor gt_diagonal(gt_tensor x, int64_t offset, int row_axis, int col_axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? diagonal(ctx, x, offset, row_axis, col_axis) : GT_NONE);
}

gt_tensor gt_eye(gt_context *ctx, gt_dtype dtype, int64_t rows, int64_t cols) {
    call c;
    enter(&c, __func__, ctx);
    const gt_tensor eye = gt_full(ctx, dtype, GT_DIMS(rows, cols), 0);
    gt__filled(ctx, gt_diagonal(eye, 0, 0, 1), 1);
    return gt__leave(&c, eye);
}

/* ---- Triangles */

/* Keeps the entries for which keeps(column, row + offset). It chooses and does not multiply, so a NaN stays out. */
static gt_tensor triangle(gt_context *ctx, gt_tensor x, int64_t given_offset,
                          gt_tensor (*keeps)(gt_tensor, gt_tensor)) {
    const tensor *t = tensor_of(x);
    if (t->rank < 2) return FAIL(ctx, GT_ERROR_SHAPE, "takes matrices [..., rows, columns], not %s", SHAPE(t));
    if (t->count == 0) return gt_clone(x);
    const double rows = (double)t->shape[t->rank - 2];
    const double cols = (double)t->shape[t->rank - 1];
    const double offset = (double)min64(max64(given_offset, -t->shape[t->rank - 2]), t->shape[t->rank - 1]);
    const gt_tensor edges = gt_unsqueeze(gt_arange(ctx, GT_I64, offset, offset + rows, 1), 1);
    return only_where(keeps(gt_arange(ctx, GT_I64, 0, cols, 1), edges), x);
}

gt_tensor gt_tril(gt_tensor x, int64_t offset) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? triangle(ctx, x, offset, gt_le) : GT_NONE);
}

gt_tensor gt_triu(gt_tensor x, int64_t offset) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? triangle(ctx, x, offset, gt_ge) : GT_NONE);
}
