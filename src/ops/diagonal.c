/* Diagonals and triangles of matrices. */
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/copy.h"
#include "ops/map.h"

#include <gradtape/elementwise.h>
#include <gradtape/shape.h>

/* ---- Diagonals */

typedef struct {
    gt_dims whole; /* the shape that the diagonal lies in */
    int64_t offset;
    int row_axis, col_axis;
} diagonal_state;

/* The shape and strides of a diagonal of t. Returns how many elements after t's first one it starts. */
static int64_t lay_out_diagonal(const tensor *t, const diagonal_state *d, layout *l) {
    const int64_t rows = t->shape[d->row_axis];
    const int64_t cols = t->shape[d->col_axis];
    const int64_t offset = min64(max64(d->offset, -rows), cols);
    const int64_t first_row = max64(-offset, 0);
    const int64_t first_col = max64(offset, 0);
    l->rank = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (axis != d->row_axis && axis != d->col_axis) append_axes(l, t, axis, axis + 1);
    }
    append_axis(l, min64(rows - first_row, cols - first_col), t->stride[d->row_axis] + t->stride[d->col_axis]);
    if (product_of(l->rank, l->shape) == 0) return 0;
    return first_row * t->stride[d->row_axis] + first_col * t->stride[d->col_axis];
}

/* The result points into `l`. */
static tensor diagonal_of(const tensor *t, const diagonal_state *d, layout *l) {
    const int64_t start = lay_out_diagonal(t, d, l);
    return gt__part_of(t, start, l);
}

static void embed_closure(const closure_args *args, gt_tensor *grads) {
    const diagonal_state *d = args->state;
    grads[0] = gt_diagonal(args->grad, d->offset, d->row_axis, d->col_axis);
}

static const op_definition embed_op = {.name = "gt_diagonal", .closure = embed_closure};

/* The adjoint of taking a diagonal: zeros, with x broadcast onto it. */
static gt_tensor embed(gt_context *ctx, gt_tensor x, const diagonal_state *d) {
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor whole = zeros(ctx, tensor_of(x)->dtype, d->whole.count, d->whole.at);
    if (!ok(ctx)) return whole;
    layout l;
    const tensor diagonal = diagonal_of(tensor_of(whole), d, &l);
    SOLVE(ctx, gt__copy, copy_problem, {.out = &diagonal, .x = tensor_of(x)});
    return gt__record(ctx, whole, &(op_record){.op = &embed_op, INPUTS(x), STATE(*d)});
}

static void diagonal_closure(const closure_args *args, gt_tensor *grads) {
    grads[0] = embed(args->ctx, args->grad, args->state);
}

static void add_diagonal_gradient(const closure_args *args, const tensor *sum) {
    layout l;
    const tensor diagonal = diagonal_of(sum, args->state, &l);
    SOLVE(args->ctx, gt__map, map_problem,
          {.out = &diagonal, .in = {&diagonal, tensor_of(args->grad)}, .map = &gt__add_map});
}

static const op_definition diagonal_op = {
    .name = "gt_diagonal",
    .closure = diagonal_closure,
    .add_gradient = add_diagonal_gradient,
};

static gt_tensor diagonal(gt_context *ctx, gt_tensor x, int64_t offset, int row_axis, int col_axis) {
    const tensor *t = tensor_of(x);
    diagonal_state d = {.whole = dims_of(t), .offset = offset};
    d.row_axis = gt__axis(ctx, row_axis, t->rank);
    d.col_axis = gt__axis(ctx, col_axis, t->rank);
    if (!ok(ctx)) return failed(ctx);
    if (d.row_axis == d.col_axis) {
        return FAIL(ctx, GT_ERROR_SHAPE, "a diagonal needs two axes, and both are axis %d of %s", d.row_axis, SHAPE(t));
    }
    layout l;
    const int64_t start = lay_out_diagonal(t, &d, &l);
    const gt_tensor result = gt__view(ctx, view_of(x), l.rank, l.shape, l.stride, start);
    return gt__record(ctx, result, &(op_record){.op = &diagonal_op, INPUTS(x), STATE(d)});
}

gt_tensor gt_diagonal(gt_tensor x, int64_t offset, int row_axis, int col_axis) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? diagonal(ctx, x, offset, row_axis, col_axis) : GT_NONE);
}

gt_tensor gt_eye(gt_context *ctx, gt_dtype dtype, int64_t rows, int64_t cols) {
    call c;
    enter(&c, __func__, ctx);
    const diagonal_state main_diagonal = {.whole = GT_DIMS(rows, cols), .row_axis = 0, .col_axis = 1};
    return gt__leave(&c, embed(ctx, gt_full(ctx, dtype, GT_NO_DIMS, 1), &main_diagonal));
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
