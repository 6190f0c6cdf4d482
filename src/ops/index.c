/* Indexing. Every op here is a gather or a scatter, and each of the two is the other's closure. */
#include "ops/index.h"

#include "kernels/index/index.h"
#include "ops/parts.h"

#include <gradtape/elementwise.h>
#include <gradtape/index.h>
#include <gradtape/shape.h>

static gt_tensor gather(gt_context *ctx, gt_tensor table, gt_tensor index, indexing how, const gt_dims *shape);
static gt_tensor scatter(gt_context *ctx, gt_tensor list, gt_tensor index, indexing how, const gt_dims *shape);

/* Both save the index, and their state is the indexing. */
static gt_dims shape_of_input(const closure_args *args) {
    return gt__dims(args->inputs[0]->rank, shape_of(args->inputs[0]));
}

static void gather_closure(const closure_args *args, gt_tensor *grads) {
    const gt_dims shape = shape_of_input(args);
    grads[0] = scatter(args->ctx, args->grad, args->saved[0], *(const indexing *)args->state, &shape);
}

static void scatter_closure(const closure_args *args, gt_tensor *grads) {
    const gt_dims shape = shape_of_input(args);
    grads[0] = gather(args->ctx, args->grad, args->saved[0], *(const indexing *)args->state, &shape);
}

static const op_definition index_select_op = {
    .name = "gt_index_select", .closure = gather_closure, .takes_part = &gt__part_methods};
static const op_definition gather_op = {
    .name = "gt_gather", .closure = gather_closure, .takes_part = &gt__part_methods};

/* Pooling reads much of each plane, so its gradient is quicker made whole. */
static const op_definition max_pool_op = {.name = "gt_max_pool", .closure = gather_closure};

static const op_definition *const gather_ops[] = {
    [INDEXES_SLICES] = &index_select_op,
    [INDEXES_ELEMENTS] = &gather_op,
    [INDEXES_PLANES] = &max_pool_op,
};

static const op_definition scatter_op = {.name = "gt_scatter_add", .closure = scatter_closure};

static gt_tensor record(gt_context *ctx, const op_definition *op, gt_tensor result, gt_tensor from, gt_tensor index,
                        indexing how) {
    return gt__record(ctx, result, &(op_record){.op = op, INPUTS(from), SAVED(index), STATE(how)});
}

/* A result for either of the two. */
static gt_tensor new_result(gt_context *ctx, gt_tensor from, gt_tensor index, const gt_dims *shape) {
    if (!ok(ctx) || !gt__check_dtype(ctx, tensor_of(index), GT_I64, "the index")) return failed(ctx);
    return gt__new(ctx, tensor_of(from)->dtype, shape->count, shape->at);
}

static gt_tensor gather(gt_context *ctx, gt_tensor table, gt_tensor index, indexing how, const gt_dims *shape) {
    const gt_tensor list = new_result(ctx, table, index, shape);
    SOLVE(ctx, gt__gather, index_problem,
          {.out = tensor_of(list), .from = tensor_of(table), .index = tensor_of(index), .how = how});
    return record(ctx, gather_ops[how.form], list, table, index, how);
}

static gt_tensor scatter(gt_context *ctx, gt_tensor list, gt_tensor index, indexing how, const gt_dims *shape) {
    const gt_tensor table = new_result(ctx, list, index, shape);
    SOLVE(ctx, gt__scatter, index_problem,
          {.out = tensor_of(table), .from = tensor_of(list), .index = tensor_of(index), .how = how});
    return record(ctx, &scatter_op, table, list, index, how);
}

/* ---- Whole slices */

static gt_tensor index_select(gt_context *ctx, gt_tensor x, int given_axis, gt_tensor index) {
    gt_dims shape = dims_of(tensor_of(x));
    const tensor *ids = tensor_of(index);
    const int axis = gt__axis(ctx, given_axis, shape.count);
    if (!ok(ctx)) return failed(ctx);
    if (ids->rank > 1) return FAIL(ctx, GT_ERROR_SHAPE, "the index must be a vector, not of shape %s", SHAPE(ids));
    shape.at[axis] = ids->count;
    return gather(ctx, x, index, (indexing){.form = INDEXES_SLICES, .axis = axis}, &shape);
}

gt_tensor gt_index_select(gt_tensor x, int axis, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, x, index);
    return gt__leave(&c, ok(ctx) ? index_select(ctx, x, axis, index) : GT_NONE);
}

static gt_tensor embedding(gt_context *ctx, gt_tensor table, gt_tensor index) {
    const tensor *t = tensor_of(table);
    if (t->rank != 2) return FAIL(ctx, GT_ERROR_SHAPE, "the table must be a matrix, not of shape %s", SHAPE(t));
    gt_dims shape = dims_of(tensor_of(index));
    if (!gt__check_rank(ctx, shape.count + 1)) return failed(ctx);
    shape.at[shape.count++] = t->shape[1];
    return gather(ctx, table, index, BY_ROWS, &shape);
}

gt_tensor gt_embedding(gt_tensor table, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, table, index);
    return gt__leave(&c, ok(ctx) ? embedding(ctx, table, index) : GT_NONE);
}

/* ---- Single elements */

static indexing by_element(int axis) { return (indexing){.form = INDEXES_ELEMENTS, .axis = axis}; }

/* Whether the index has t's rank, and is no longer along these axes. */
static bool check_index_fits(gt_context *ctx, const tensor *index, const tensor *t, axis_set axes) {
    bool fits = index->rank == t->rank;
    for (int axis = 0; fits && axis < t->rank; axis++) {
        fits = !has_axis(axes, axis) || index->shape[axis] <= t->shape[axis];
    }
    return fits || REJECT(ctx, GT_ERROR_SHAPE, "an index of shape %s does not fit in shape %s", SHAPE(index), SHAPE(t));
}

static gt_tensor gather_elements(gt_context *ctx, gt_tensor x, int given_axis, gt_tensor index) {
    const int axis = gt__axis(ctx, given_axis, tensor_of(x)->rank);
    if (!ok(ctx) || !check_index_fits(ctx, tensor_of(index), tensor_of(x), all_axes_except(axis))) return failed(ctx);
    const gt_dims shape = dims_of(tensor_of(index));
    return gather(ctx, x, index, by_element(axis), &shape);
}

gt_tensor gt_gather(gt_tensor x, int axis, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, x, index);
    return gt__leave(&c, ok(ctx) ? gather_elements(ctx, x, axis, index) : GT_NONE);
}

gt_tensor gt__record_gathered(gt_context *ctx, gt_tensor gathered, gt_tensor x, int axis, gt_tensor index) {
    return record(ctx, &gather_op, gathered, x, index, by_element(axis));
}

/* The sources are summed among themselves first, so that a large x does not swallow each. */
static gt_tensor scatter_add(gt_context *ctx, gt_tensor x, int given_axis, gt_tensor index, gt_tensor source) {
    const tensor *t = tensor_of(x);
    const tensor *ids = tensor_of(index);
    const tensor *whole_source = tensor_of(source);
    const int axis = gt__axis(ctx, given_axis, t->rank);
    if (!ok(ctx) || !check_index_fits(ctx, ids, t, all_axes_except(axis))) return failed(ctx);
    if (!check_index_fits(ctx, ids, whole_source, EVERY_AXIS)) return failed(ctx);
    for (int i = 0; i < ids->rank; i++) {
        if (ids->shape[i] < whole_source->shape[i]) source = gt_narrow(source, i, 0, ids->shape[i]);
    }
    const gt_dims shape = dims_of(t);
    return gt_add(x, scatter(ctx, source, index, by_element(axis), &shape));
}

gt_tensor gt_scatter_add(gt_tensor x, int axis, gt_tensor index, gt_tensor source) {
    call c;
    gt_context *ctx = ENTER(&c, x, index, source);
    return gt__leave(&c, ok(ctx) ? scatter_add(ctx, x, axis, index, source) : GT_NONE);
}

/* ---- Within planes */

static indexing within_planes(bool last_wins) {
    enum { FIRST_SPATIAL_AXIS = 2 };
    return (indexing){.form = INDEXES_PLANES, .axis = FIRST_SPATIAL_AXIS, .last_wins = last_wins};
}

gt_tensor gt__record_picked(gt_context *ctx, gt_tensor picked, gt_tensor planes, gt_tensor indices, bool distinct) {
    return record(ctx, &max_pool_op, picked, planes, indices, within_planes(distinct));
}

gt_tensor gt__scatter_in_planes(gt_context *ctx, gt_tensor values, gt_tensor indices, const gt_dims *shape,
                                bool last_wins) {
    return scatter(ctx, values, indices, within_planes(last_wins), shape);
}
