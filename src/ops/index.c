/* Indexing. Every op here is a gather or a scatter, and each of the two is the other's closure. */
#include "ops/index.h"

#include "ops/op.h"

static void report_bad_index(gt_context *ctx, const index_job *j, int64_t indices) {
    int64_t i = 0;
    while (i + 1 < indices && j->index[i] >= 0 && j->index[i] < j->length)
        i++;
    gt__report(ctx, GT_ERROR_ARGUMENT,
               "index %" PRId64 ", at position %" PRId64 ", is out of range for length %" PRId64, j->index[i], i,
               j->length);
}

gt_tensor gt__transfer(gt_context *ctx, gt_tensor from, gt_tensor index, const index_layout *l, bool scatters) {
    if (!ok(ctx) || !gt__check_dtype(ctx, tensor_of(index), GT_I64, "the index")) return failed(ctx);
    const tensor *source = tensor_of(from);
    const gt_dims *shape = scatters ? &l->table : &l->listed;
    const gt_tensor result = gt__new(ctx, source->dtype, shape->count, shape->at);
    if (!ok(ctx) || (source->count == 0 && tensor_of(result)->count == 0)) return result;
    void *in = dense_data(ctx, source), *out = tensor_of(result)->data;
    _Atomic bool out_of_range = false;
    const double entries = (double)l->outer * (double)l->count * (double)l->inner;
    const index_job j = {
        .base = {l->outer, (l->shared && l->inner > 1 ? 1 : 8) * entries + (double)tensor_of(result)->count},
        .dtype = source->dtype,
        .length = l->length,
        .count = l->count,
        .inner = l->inner,
        .index = dense_data(ctx, tensor_of(index)),
        .shared = l->shared,
        .last_wins = l->last_wins,
        .table = scatters ? out : in,
        .listed = scatters ? in : out,
        .out_of_range = &out_of_range};
    if (entries == 0)
        fill_with(ctx, tensor_of(result), 0);
    else
        gt__run(ctx, scatters ? &gt__scatter_kernel : &gt__gather_kernel, &j.base);
    if (out_of_range) report_bad_index(ctx, &j, tensor_of(index)->count);
    return result;
}

typedef struct {
    index_layout layout;
    bool scatters;
} transfer_state;

static gt_tensor transfer(gt_context *ctx, gt_tensor from, gt_tensor index, const index_layout *l, bool scatters) {
    return gt__record_transfer(ctx, gt__transfer(ctx, from, index, l, scatters), from, index, l, scatters);
}

static void transfer_backward(const closure_args *args, gt_tensor *grads) {
    const transfer_state *state = args->state;
    grads[0] = transfer(args->ctx, args->grad, args->saved[0], &state->layout, !state->scatters);
}

static const op_definition transfer_op = {.name = "gt_transfer", .closure = transfer_backward};

gt_tensor gt__record_transfer(gt_context *ctx, gt_tensor result, gt_tensor from, gt_tensor index, const index_layout *l,
                              bool scatters) {
    const transfer_state state = {*l, scatters};
    return gt__record(ctx, result, &(op_record){.op = &transfer_op, INPUTS(from), SAVED(index), STATE(state)});
}

static index_layout along_axis(const gt_dims *table, int axis, int64_t count, bool shared) {
    index_layout l = {*table, *table, 1, table->at[axis], count, 1, shared, false};
    l.listed.at[axis] = count;
    for (int other = 0; other < table->count; other++)
        if (other != axis) *(other < axis ? &l.outer : &l.inner) *= table->at[other];
    return l;
}

static gt_tensor index_select(gt_context *ctx, gt_tensor x, int axis, gt_tensor index) {
    const gt_dims shape = gt_shape(x);
    if ((axis = gt__axis(ctx, axis, shape.count)) < 0) return failed(ctx);
    if (tensor_of(index)->rank > 1)
        return FAIL(ctx, GT_ERROR_SHAPE, "the index must be a vector, not of shape %s", SHAPE(tensor_of(index)));
    const index_layout l = along_axis(&shape, axis, tensor_of(index)->count, true);
    return transfer(ctx, x, index, &l, false);
}

gt_tensor gt_index_select(gt_tensor x, int axis, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, x, index);
    return gt__leave(&c, ok(ctx) ? index_select(ctx, x, axis, index) : GT_NONE);
}

static gt_tensor embedding(gt_context *ctx, gt_tensor table, gt_tensor index) {
    const gt_dims shape = gt_shape(table);
    const tensor *ids = tensor_of(index);
    if (shape.count != 2) return FAIL(ctx, GT_ERROR_SHAPE, "the table must be a matrix, not of shape %s", DIMS(&shape));
    if (!gt__check_rank(ctx, ids->rank + 1)) return failed(ctx);
    index_layout l = along_axis(&shape, 0, ids->count, true);
    l.listed = gt__dims(ids->rank, ids->shape);
    l.listed.at[l.listed.count++] = shape.at[1];
    return transfer(ctx, table, index, &l, false);
}

gt_tensor gt_embedding(gt_tensor table, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, table, index);
    return gt__leave(&c, ok(ctx) ? embedding(ctx, table, index) : GT_NONE);
}

/* The corner of x that has the index's lengths, on all axes but `spared`. */
static gt_tensor corner(gt_context *ctx, gt_tensor x, const tensor *index, int spared) {
    const tensor *t = tensor_of(x);
    for (int axis = 0; axis < t->rank || axis < index->rank; axis++) {
        if (index->rank != t->rank || (axis != spared && index->shape[axis] > t->shape[axis]))
            return FAIL(ctx, GT_ERROR_SHAPE, "an index of shape %s does not fit in shape %s", SHAPE(index), SHAPE(t));
        if (axis != spared && index->shape[axis] < t->shape[axis]) x = gt_narrow(x, axis, 0, index->shape[axis]);
    }
    return x;
}

static gt_tensor gather(gt_context *ctx, gt_tensor x, int axis, gt_tensor index) {
    if ((axis = gt__axis(ctx, axis, tensor_of(x)->rank)) < 0) return failed(ctx);
    x = corner(ctx, x, tensor_of(index), axis);
    if (!ok(ctx)) return failed(ctx);
    const gt_dims shape = gt_shape(x);
    const index_layout l = along_axis(&shape, axis, tensor_of(index)->shape[axis], false);
    return transfer(ctx, x, index, &l, false);
}

gt_tensor gt_gather(gt_tensor x, int axis, gt_tensor index) {
    call c;
    gt_context *ctx = ENTER(&c, x, index);
    return gt__leave(&c, ok(ctx) ? gather(ctx, x, axis, index) : GT_NONE);
}

static gt_tensor scatter_add(gt_context *ctx, gt_tensor x, int axis, gt_tensor index, gt_tensor source) {
    const tensor *t = tensor_of(x);
    if ((axis = gt__axis(ctx, axis, t->rank)) < 0) return failed(ctx);
    const gt_dims reached = gt_shape(corner(ctx, x, tensor_of(index), axis));
    source = corner(ctx, source, tensor_of(index), -1);
    if (!ok(ctx)) return failed(ctx);
    const index_layout l = along_axis(&reached, axis, tensor_of(index)->shape[axis], false);
    gt_tensor sums = transfer(ctx, source, index, &l, true);
    if (!has_shape(t, reached.count, reached.at)) {
        gt_dims rest = reached;
        for (int other = 0; other < t->rank; other++)
            rest.at[other] = t->shape[other] - reached.at[other];
        sums = gt_pad(sums, (gt_dims){{0}, t->rank}, rest, 0);
    }
    return gt_add(x, sums);
}

gt_tensor gt_scatter_add(gt_tensor x, int axis, gt_tensor index, gt_tensor source) {
    call c;
    gt_context *ctx = ENTER(&c, x, index, source);
    return gt__leave(&c, ok(ctx) ? scatter_add(ctx, x, axis, index, source) : GT_NONE);
}

static index_layout in_planes(const gt_dims *table, const tensor *listed, bool last_wins) {
    return (index_layout){*table, dims_of(listed), table->at[0] * table->at[1], product_of(table->count - 2, table->at + 2), extent(listed, 2, listed->rank), 1, false, last_wins};
}

gt_tensor gt__record_picked(gt_context *ctx, gt_tensor picked, gt_tensor planes, gt_tensor indices, bool distinct) {
    if (!records(ctx, &planes, 1)) return picked;
    const gt_dims shape = dims_of(tensor_of(planes));
    const index_layout l = in_planes(&shape, tensor_of(indices), distinct);
    return gt__record_transfer(ctx, picked, planes, indices, &l, false);
}

gt_tensor gt__scatter_in_planes(gt_context *ctx, gt_tensor values, gt_tensor indices, const gt_dims *shape,
                                bool last_wins) {
    if (!ok(ctx)) return failed(ctx);
    const index_layout l = in_planes(shape, tensor_of(values), last_wins);
    return transfer(ctx, values, indices, &l, true);
}
