/* Reductions. Sum, the extremes and logsumexp have kernels, and the other kinds are built on them. */
#include "kernels/fold.h"
#include "ops/op.h"

typedef struct {
    gt_dims input, kept, result; /* `kept` is the result's shape with keepdims */
    axis_set axes;
    double length; /* elements that go into each result */
} reduction;

static reduction describe(const tensor *t, axis_set axes, bool keepdims) {
    reduction r = {.input = gt__dims(t->rank, t->shape), .kept.count = t->rank, .axes = axes, .length = 1};
    for (int axis = 0; axis < t->rank; axis++) {
        r.kept.at[axis] = has_axis(axes, axis) ? 1 : t->shape[axis];
        if (has_axis(axes, axis)) r.length *= (double)t->shape[axis];
        if (keepdims || !has_axis(axes, axis)) r.result.at[r.result.count++] = r.kept.at[axis];
    }
    return r;
}

const void *gt__dense_with_last(gt_context *ctx, const tensor *t, axis_set axes) {
    int64_t shape[GT_MAX_RANK], stride[GT_MAX_RANK];
    int rank = 0;
    for (int last = 0; last < 2; last++)
        for (int axis = 0; axis < t->rank; axis++)
            if (has_axis(axes, axis) == last) shape[rank] = t->shape[axis], stride[rank++] = t->stride[axis];
    layout l = {.rank = rank};
    for (int i = 0; i < rank; i++)
        l.shape[i] = shape[i], l.stride[i] = stride[i];
    const tensor moved = gt__tensor_at(t->dtype, t->data, &l);
    return dense_data(ctx, &moved);
}

/* How much of a run of `length` a pass folds. One with too few results for the threads leaves a row for each. */
static int64_t pass_length(const gt_context *ctx, int64_t count, int64_t length, int64_t inner) {
    const int64_t parts = parts_of(ctx, &(old_job){length / 2, (double)count});
    return count / (length * inner) * ceil_div(inner, FOLD_COLUMNS) < parts && length % parts == 0 ? length / parts
                                                                                                   : length;
}

/* A pass for each run of neighbouring reduced axes, from the innermost. Not recorded. */
static gt_tensor fold_axes(gt_context *ctx, const tensor *t, axis_set axes, fold kind, double divisor, int rank,
                           const int64_t *shape) {
    const gt_tensor result = gt__new(ctx, t->dtype, rank, shape);
    if (!ok(ctx) || tensor_of(result)->count == 0) return result;
    if (t->count == 0) {
        fill_with(ctx, tensor_of(result), 0 / divisor);
        return result;
    }
    gt_tensor held = t->contiguous ? GT_NONE : gt__duplicate(ctx, t, t->dtype); /* what a pass reads, if not t */
    int64_t inner = 1, run = 1, count = t->count;
    for (int axis = t->rank - 1; ok(ctx);) {
        for (; run == 1 && axis >= 0 && (!has_axis(axes, axis) || t->shape[axis] == 1); axis--)
            inner *= t->shape[axis];
        for (; axis >= 0 && (has_axis(axes, axis) || t->shape[axis] == 1); axis--)
            run *= t->shape[axis];
        const int64_t length = pass_length(ctx, count, run, inner), left = count / length;
        const bool last = left == tensor_of(result)->count;
        const gt_tensor next = last ? result : gt__new(ctx, t->dtype, 1, &left);
        if (!ok(ctx)) break;
        /* A mean's earlier passes divide too, and exactly, so that their sums stay in range. */
        const double own_divisor = last || divisor == 1 ? divisor : ldexp(2, ilogb((double)length));
        const fold_job f = {{left / inner * ceil_div(inner, FOLD_COLUMNS), (double)count},
                            kind,
                            length,
                            inner,
                            own_divisor,
                            is_none(held) ? t->data : tensor_of(held)->data,
                            tensor_of(next)->data};
        gt__run(ctx, &kernels_for(ctx, t)->fold, &f.base);
        if (last) break;
        gt__end_handle(held);
        held = next;
        count = left;
        run /= length;
        divisor /= own_divisor;
    }
    gt__end_handle(held);
    return ok(ctx) ? result : failed(ctx);
}

/* A tensor of the result's shape, made to broadcast against the input. */
static gt_tensor kept(gt_tensor t, const reduction *r) { return gt_reshape(t, r->kept); }

typedef struct {
    reduction r;
    double divisor;
} sum_state;

static void sum_backward(const closure_args *args, gt_tensor *grads) {
    const sum_state *state = args->state;
    /* Scaling by the 1 / 0 of an empty mean would turn the next order's 0 into NaN. */
    const gt_tensor grad =
        state->divisor == 1 || state->r.length == 0 ? args->grad : gt_scale(args->grad, 1 / state->divisor);
    grads[0] = gt_expand(kept(grad, &state->r), state->r.input);
}

static const op_definition sum_op = {.name = "gt_sum", .closure = sum_backward};

gt_tensor gt__sum_over(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, int rank, const int64_t *shape) {
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor result = fold_axes(ctx, tensor_of(x), axes, FOLD_SUM, divisor, rank, shape);
    if (!records(ctx, &x, 1)) return result;
    const sum_state state = {describe(tensor_of(x), axes, true), divisor};
    return gt__record(ctx, result, &(op_record){.op = &sum_op, INPUTS(x), STATE(state)});
}

static gt_tensor sum(gt_context *ctx, gt_tensor x, const reduction *r, double divisor) {
    return gt__sum_over(ctx, x, r->axes, divisor, r->result.count, r->result.at);
}

/* Reduces by halves with an op of two tensors. For a product, that makes every derivative exact with zeros. */
static gt_tensor fold_halves(gt_context *ctx, gt_tensor x, const reduction *r,
                             gt_tensor (*combine)(gt_tensor, gt_tensor)) {
    for (int axis = 0; axis < r->input.count; axis++)
        for (int64_t length = r->input.at[axis]; ok(ctx) && has_axis(r->axes, axis) && length > 1;
             length -= length / 2) {
            const int64_t half = length / 2;
            const gt_tensor pairs = combine(gt_narrow(x, axis, 0, half), gt_narrow(x, axis, half, half));
            x = length % 2 ? gt_cat(LIST(pairs, gt_narrow(x, axis, -1, 1)), axis) : pairs;
        }
    return gt_clone(gt_reshape(x, r->result));
}

/* Records a reduction whose closure reads its input and its result. */
static gt_tensor record_with_both(gt_context *ctx, gt_tensor result, gt_tensor x, const reduction *r,
                                  const op_definition *op) {
    return gt__record(ctx, result, &(op_record){.op = op, INPUTS(x), SAVED(x, result), STATE(*r)});
}

static void extreme_backward(const closure_args *args, gt_tensor *grads) {
    const reduction *r = args->state;
    gt_context *ctx = args->ctx;
    const gt_tensor ties =
        apply_map(ctx, &gt__ties_map, LIST(args->saved[0], kept(args->saved[1], r)), (map_parameters){.p = 0});
    grads[0] = gt_mul(kept(gt_div(args->grad, sum(ctx, ties, r, 1)), r), ties);
}

static const op_definition extreme_op = {.name = "gt_reduce", .closure = extreme_backward};

bool gt__check_extreme(gt_context *ctx, const tensor *t, double length) {
    return length > 0 || REJECT(ctx, GT_ERROR_SHAPE, "an empty axis of %s has no extreme", SHAPE(t));
}

static gt_tensor extreme(gt_context *ctx, gt_tensor x, const reduction *r, fold kind) {
    const tensor *t = tensor_of(x);
    if (!gt__check_extreme(ctx, t, r->length)) return failed(ctx);
    if (!is_real(t->dtype)) return fold_halves(ctx, x, r, kind == FOLD_MAX ? gt_maximum : gt_minimum);
    return record_with_both(ctx, fold_axes(ctx, t, r->axes, kind, 1, r->result.count, r->result.at), x, r, &extreme_op);
}

static void l2_backward(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0], norm = kept(args->saved[1], args->state);
    const gt_tensor positive = gt_ne(norm, gt_scalar_like(x, 0));
    const gt_tensor direction = gt_div(x, gt_where(positive, norm, gt_scalar_like(x, 1)));
    grads[0] = gt_mul(kept(args->grad, args->state), only_where(positive, direction));
}

static const op_definition l2_op = {.name = "gt_reduce", .closure = l2_backward};

static gt_tensor l2(gt_context *ctx, gt_tensor x, const reduction *r) {
    return record_with_both(ctx, gt_sqrt(sum(ctx, gt_pow_scalar(gt_detach(x), 2), r, 1)), x, r, &l2_op);
}

/* In F64, as the halves of an F32 product may leave its range where the whole does not. */
static gt_tensor multiply_out(gt_context *ctx, gt_tensor x, const reduction *r) {
    if (r->length == 0) return gt_add_scalar(sum(ctx, x, r, 1), 1);
    return gt_cast(fold_halves(ctx, gt_cast(x, GT_F64), r, gt_mul), tensor_of(x)->dtype);
}

static gt_tensor reduce_integers(gt_context *ctx, gt_tensor x, const reduction *r, bool multiplies) {
    if (r->length == 0) return gt_full(ctx, GT_I64, r->result, multiplies);
    return fold_halves(ctx, gt_cast(x, GT_I64), r, multiplies ? gt_mul : gt_add);
}

static gt_tensor reduce_by_kind(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind) {
    const gt_dtype dtype = tensor_of(x)->dtype;
    if (kind == GT_REDUCE_MAX || kind == GT_REDUCE_MIN)
        return extreme(ctx, x, r, kind == GT_REDUCE_MAX ? FOLD_MAX : FOLD_MIN);
    if (!is_real(dtype) && (kind == GT_REDUCE_SUM || kind == GT_REDUCE_PROD))
        return reduce_integers(ctx, x, r, kind == GT_REDUCE_PROD);
    if (!gt__check_real(ctx, dtype)) return failed(ctx);
    switch (kind) {
    case GT_REDUCE_SUM: return sum(ctx, x, r, 1);
    case GT_REDUCE_MEAN: return sum(ctx, x, r, r->length);
    case GT_REDUCE_ASUM:
    case GT_REDUCE_L1: return sum(ctx, gt_abs(x), r, 1);
    case GT_REDUCE_SUMSQ: return sum(ctx, gt_pow_scalar(x, 2), r, 1);
    case GT_REDUCE_L2: return l2(ctx, x, r);
    case GT_REDUCE_LOGSUM: return gt_log(sum(ctx, x, r, 1));
    case GT_REDUCE_LOGSUMEXP: return gt__logsumexp(ctx, x, r->axes, r->result.count, r->result.at);
    case GT_REDUCE_PROD: return multiply_out(ctx, x, r);
    default: return FAIL(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_reduction", (int)kind);
    }
}

static gt_tensor reduce(const char *op, gt_tensor x, gt_reduction kind, const gt_dims *axes, bool keepdims,
                        double coeff) {
    call c;
    gt_context *ctx = gt__enter_op(&c, op, &x, 1);
    axis_set set;
    if (!ok(ctx) || !gt__read_axes(ctx, tensor_of(x), axes, &set)) return gt__leave(&c, GT_NONE);
    const reduction r = describe(tensor_of(x), set, keepdims);
    const gt_tensor result = reduce_by_kind(ctx, x, &r, kind);
    return gt__leave(&c, coeff == 1 ? result : gt_scale(result, coeff));
}

gt_tensor gt_reduce(gt_tensor x, gt_reduction kind, gt_dims axes, bool keepdims, double coeff) {
    return reduce(__func__, x, kind, &axes, keepdims, coeff);
}

gt_tensor gt_sum(gt_tensor x, gt_dims axes, bool keepdims) {
    return reduce(__func__, x, GT_REDUCE_SUM, &axes, keepdims, 1);
}

gt_tensor gt_mean(gt_tensor x, gt_dims axes, bool keepdims) {
    return reduce(__func__, x, GT_REDUCE_MEAN, &axes, keepdims, 1);
}

gt_tensor gt_max(gt_tensor x, gt_dims axes, bool keepdims) {
    return reduce(__func__, x, GT_REDUCE_MAX, &axes, keepdims, 1);
}

gt_tensor gt_min(gt_tensor x, gt_dims axes, bool keepdims) {
    return reduce(__func__, x, GT_REDUCE_MIN, &axes, keepdims, 1);
}

gt_tensor gt_logsumexp(gt_tensor x, gt_dims axes, bool keepdims) {
    return reduce(__func__, x, GT_REDUCE_LOGSUMEXP, &axes, keepdims, 1);
}

static gt_tensor variance(gt_context *ctx, gt_tensor x, const gt_dims *axes, bool keepdims, double correction) {
    axis_set set;
    if (!gt__read_axes(ctx, tensor_of(x), axes, &set)) return failed(ctx);
    const reduction r = describe(tensor_of(x), set, keepdims);
    return sum(ctx, gt_pow_scalar(gt_sub(x, gt_mean(x, *axes, true)), 2), &r, fmax(r.length - correction, 0));
}

gt_tensor gt_var(gt_tensor x, gt_dims axes, bool keepdims, double correction) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? variance(ctx, x, &axes, keepdims, correction) : GT_NONE);
}

void gt__sum_stack(gt_context *ctx, const tensor *out, const void *stack, int64_t layers) {
    const old_job work = {ceil_div(out->count, FOLD_COLUMNS), (double)(layers * out->count)};
    const fold_job f = {work, FOLD_SUM, layers, out->count, 1, stack, out->data};
    gt__run(ctx, &kernels_for(ctx, out)->fold, &f.base);
}

gt_tensor gt__sum_of_products(gt_context *ctx, gt_tensor a, gt_tensor b, int rank, const int64_t *shape) {
    const gt_tensor products = apply_map(ctx, &gt__mul_map, LIST(a, b), NO_PARAMETERS);
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(products);
    axis_set axes = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        const int own = axis - (t->rank - rank);
        if (own < 0 || shape[own] != t->shape[axis]) axes |= only_axis(axis);
    }
    return gt__sum_over(ctx, products, axes, 1, rank, shape);
}
