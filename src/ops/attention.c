/* Scaled dot-product attention: a fused kernel, or plain ops where there is a mask or dropout, or a higher order. */
#include "ops/op.h"

enum { QUERY, KEY, VALUE };

typedef struct {
    double scale;
    bool causal;
} attention_state;

static gt_tensor flipped(gt_tensor t) { return gt_transpose(t, -1, -2); }

/* Adds -inf, so that a hidden score has the gradient that its weight of 0 gives it. */
static gt_tensor hide(gt_tensor scores, gt_tensor seen) {
    return gt_add(scores, gt_where(seen, gt_scalar_like(scores, 0), gt_scalar_like(scores, -INFINITY)));
}

static gt_tensor weights_of(gt_context *ctx, const gt_tensor *x, attention_state state, gt_tensor mask) {
    gt_tensor scores = gt_matmul(gt_scale(x[QUERY], state.scale), flipped(x[KEY]));
    if (!is_none(mask)) scores = tensor_of(mask)->dtype == GT_U8 ? hide(scores, mask) : gt_add(scores, mask);
    if (state.causal && ok(ctx)) {
        const tensor *s = tensor_of(scores);
        const gt_tensor queries = gt_arange(ctx, GT_F64, 0, s->count ? (double)s->shape[s->rank - 2] : 1, 1);
        const gt_tensor keys = gt_arange(ctx, GT_F64, 0, s->count ? (double)s->shape[s->rank - 1] : 1, 1);
        scores = hide(scores, gt_le(keys, gt_unsqueeze(queries, 1)));
    }
    return gt__softmax_rows(ctx, scores, SOFTMAX_OR_ZEROS);
}

/* Forward, into outputs[0], if `grad` is GT_NONE; else the three gradients. Not recorded. */
static void run_fused(gt_context *ctx, const gt_tensor *x, gt_tensor grad, attention_state state, gt_tensor *outputs) {
    const bool backward = !is_none(grad);
    const tensor *t[] = {tensor_of(x[QUERY]), tensor_of(x[KEY]), tensor_of(x[VALUE]),
                         backward ? tensor_of(grad) : NULL};
    attention_job a = {.queries = t[QUERY]->shape[t[QUERY]->rank - 2],
                       .keys = t[KEY]->shape[t[KEY]->rank - 2],
                       .depth = t[KEY]->shape[t[KEY]->rank - 1],
                       .value_depth = t[VALUE]->shape[t[VALUE]->rank - 1],
                       .scale = state.scale,
                       .causal = state.causal,
                       .query = matrix_of(t[QUERY]),
                       .key = matrix_of(t[KEY]),
                       .value = matrix_of(t[VALUE]),
                       .grad = backward ? matrix_of(t[3]) : (matrix){0}};
    gt_dims shape;
    gt__lay_out_batch(ctx, t, backward ? 4 : 3, a.queries, a.value_depth, &a.batch, &shape);
    for (int i = 0; i < (backward ? 3 : 1); i++) {
        for (int back = 1; backward && back <= 2; back++)
            shape.at[shape.count - back] = t[i]->shape[t[i]->rank - back];
        outputs[i] = gt__new(ctx, t[i]->dtype, shape.count, shape.at);
        if (!ok(ctx)) return;
        a.out[i] = tensor_of(outputs[i])->data;
    }
    a.base.items = extent(tensor_of(outputs[0]), 0, a.batch.rank);
    a.base.cost =
        (double)a.base.items * (double)a.queries * (double)a.keys * (4 + (double)(a.depth + a.value_depth) / 5);
    gt__run(ctx, &kernels_for(ctx, t[QUERY])->attention, &a.base);
}

static void attention_backward(const closure_args *args, gt_tensor *grads) {
    const attention_state state = *(const attention_state *)args->state;
    const gt_tensor *x = args->saved;
    gt_context *ctx = args->ctx;
    if (!is_recording(ctx)) {
        run_fused(ctx, x, args->grad, state, grads);
        return;
    }
    const gt_tensor weights = weights_of(ctx, x, state, GT_NONE);
    const gt_tensor scores =
        gt_scale(gt__softmax_gradient(gt_matmul(args->grad, flipped(x[VALUE])), weights, -1), state.scale);
    if (args->needed[QUERY]) grads[QUERY] = gt_matmul(scores, x[KEY]);
    if (args->needed[KEY]) grads[KEY] = gt_matmul(flipped(scores), x[QUERY]);
    if (args->needed[VALUE]) grads[VALUE] = gt_matmul(flipped(weights), args->grad);
}

static const op_definition attention_op = {.name = "gt_attention", .closure = attention_backward};

static bool check_operands(gt_context *ctx, const gt_tensor *x, gt_tensor mask) {
    const tensor *q = tensor_of(x[QUERY]), *k = tensor_of(x[KEY]), *v = tensor_of(x[VALUE]);
    if (!gt__check_real(ctx, q->dtype) || !gt__check_dtype(ctx, k, q->dtype, "the key") ||
        !gt__check_dtype(ctx, v, q->dtype, "the value") || !gt__check_optional(ctx, mask))
        return false;
    if (q->rank < 2 || k->rank < 2 || v->rank < 2 || q->shape[q->rank - 1] != k->shape[k->rank - 1] ||
        k->shape[k->rank - 2] != v->shape[v->rank - 2])
        return REJECT(ctx, GT_ERROR_SHAPE, "takes [..., L, E], [..., S, E] and [..., S, V], not %s, %s and %s",
                      SHAPE(q), SHAPE(k), SHAPE(v));
    batch_layout batch;
    gt_dims scores;
    if (!gt__lay_out_batch(ctx, (const tensor *[]){q, k, v}, 3, q->shape[q->rank - 2], k->shape[k->rank - 2], &batch,
                           &scores))
        return false;
    const tensor *m = is_none(mask) ? NULL : tensor_of(mask);
    return !m || gt__broadcasts_to(m->rank, m->shape, scores.count, scores.at) ||
           REJECT(ctx, GT_ERROR_SHAPE, "a mask of shape %s does not broadcast to the scores, %s", SHAPE(m),
                  DIMS(&scores));
}

static gt_tensor attention(gt_context *ctx, const gt_tensor *x, const gt_attention_options *options) {
    if (!check_operands(ctx, x, options->mask) || !gt__check_range(ctx, "dropout", options->dropout, 0, 1))
        return failed(ctx);
    const tensor *q = tensor_of(x[QUERY]);
    const double depth = (double)max64(q->shape[q->rank - 1], 1);
    const attention_state state = {options->scale == 0 ? 1 / sqrt(depth) : options->scale, options->causal};
    const bool empty = !q->count || !tensor_of(x[KEY])->count || !tensor_of(x[VALUE])->count;
    if (empty || !is_none(options->mask) || options->dropout > 0)
        return gt_matmul(gt_dropout(weights_of(ctx, x, state, options->mask), options->dropout, true), x[VALUE]);
    gt_tensor result;
    run_fused(ctx, x, GT_NONE, state, &result);
    return gt__record(
        ctx, result,
        &(op_record){.op = &attention_op, .inputs = x, .input_count = 3, .saved = x, .saved_count = 3, STATE(state)});
}

gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor values, gt_attention_options options) {
    call c;
    gt_context *ctx = ENTER(&c, query, key, values);
    return gt__leave(&c, ok(ctx) ? attention(ctx, (const gt_tensor[]){query, key, values}, &options) : GT_NONE);
}
