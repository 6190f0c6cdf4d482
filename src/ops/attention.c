/* Scaled dot-product attention. The result and its gradients come straight from kernels. A backward pass that is being
 * recorded builds on a second op instead, which gives all of the weights. */
#include "kernels/sequence/attention.h"

#include "kernels/batch.h"
#include "ops/map.h"
#include "ops/softmax.h"

#include <gradtape/attention.h>
#include <gradtape/elementwise.h>
#include <gradtape/layers.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>
#include <math.h>

/* Both ops save their inputs in their order, and then one more tensor. */
enum { STREAM = ATTENTION_INPUTS, WEIGHTS = ATTENTION_INPUTS };

static attention_problem problem_of(const gt_tensor *x, gt_tensor stream, const attention_settings *settings) {
    attention_problem p = {.stream = tensor_or_null(stream), .settings = *settings};
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        p.inputs[i] = tensor_or_null(x[i]);
    }
    return p;
}

/* The shape of a batch of matrices. */
static gt_dims of_matrices(gt_dims batch, int64_t rows, int64_t cols) {
    batch.at[batch.count] = rows;
    batch.at[batch.count + 1] = cols;
    batch.count += 2;
    return batch;
}

/* A batch of matrices with a row for each query, and the leading axes of the inputs that the problem has. */
static gt_tensor new_result(gt_context *ctx, const attention_problem *p, int64_t cols) {
    gt_dims batch = GT_NO_DIMS;
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        if (p->inputs[i]) (void)try_joining_batch(&batch, p->inputs[i]);
    }
    const gt_dims shape = of_matrices(batch, rows_of(p->inputs[QUERY]), cols);
    return gt__new(ctx, p->inputs[QUERY]->dtype, shape.count, shape.at);
}

/* ---- Gradients in ordinary ops, by the formulas in kernels/sequence/attention_block.h. A hidden key's weight of 0
 * must not meet a NaN in a product. So where keys can be hidden, products take only what is finite, and NaN is then
 * added to the results that the rest would have reached through a weight other than 0. */

static gt_tensor flipped(gt_tensor t) { return gt_transpose(t, -1, -2); }
static gt_tensor is_finite(gt_tensor t) { return gt_lt(gt_abs(gt_detach(t)), gt_scalar_like(t, INFINITY)); }
static gt_tensor is_nonzero(gt_tensor t) { return gt_ne(t, gt_scalar_like(t, 0)); }

static bool hides_keys(const closure_args *args) {
    const attention_settings *settings = args->state;
    return settings->causal || (!is_none(args->saved[MASK]) && tensor_of(args->saved[MASK])->dtype == GT_U8);
}

static const op_definition finite_part_op = {.name = "gt_attention_factor"};

/* t as the factor of a product. Its gradient is that of t itself. */
static gt_tensor as_factor(const closure_args *args, gt_tensor t) {
    if (!hides_keys(args)) return t;
    const gt_tensor finite_part = only_where(is_finite(t), gt_detach(t));
    return gt__record(args->ctx, finite_part, &(op_record){.op = &finite_part_op, INPUTS(t)});
}

/* 1 where t is not finite, else 0. */
static gt_tensor faults_of(gt_tensor t) { return gt_where(is_finite(t), gt_scalar_like(t, 0), gt_scalar_like(t, 1)); }

static gt_tensor spoilt(gt_tensor t, gt_tensor faults) {
    return gt_add(t, only_where(is_nonzero(faults), gt_scalar_like(t, NAN)));
}

/* dO V^T */
static gt_tensor gradient_of_weights(const closure_args *args, gt_tensor weights) {
    const gt_tensor values = args->saved[VALUE];
    const gt_tensor dots = gt_matmul(args->grad, flipped(as_factor(args, values)));
    if (!hides_keys(args)) return dots;
    const gt_tensor faults = flipped(gt_sum(faults_of(values), GT_DIMS(-1), true));
    return only_where(is_nonzero(weights), spoilt(dots, faults));
}

/* P^T dO, for the weights after dropout */
static gt_tensor gradient_of_values(const closure_args *args, gt_tensor weights) {
    const gt_tensor sums = gt_matmul(flipped(weights), as_factor(args, args->grad));
    return hides_keys(args) ? spoilt(sums, gt_matmul(flipped(gt_detach(weights)), faults_of(args->grad))) : sums;
}

/* Sets the gradients of query, key and mask from that of the weights. A query or key that is not finite has spoilt the
 * weights already. */
static void pass_through_weights(const closure_args *args, gt_tensor weights, gt_tensor grad, gt_tensor *grads) {
    const attention_settings *settings = args->state;
    gt_tensor score_grad = gt__softmax_gradient(grad, weights, -1);
    if (hides_keys(args)) score_grad = only_where(is_nonzero(weights), score_grad);
    const gt_tensor dot_grad = gt_scale(score_grad, settings->scale);
    if (args->needed[QUERY]) grads[QUERY] = gt_matmul(dot_grad, as_factor(args, args->saved[KEY]));
    if (args->needed[KEY]) grads[KEY] = gt_matmul(flipped(dot_grad), as_factor(args, args->saved[QUERY]));
    grads[MASK] = score_grad;
}

static void weights_closure(const closure_args *args, gt_tensor *grads) {
    pass_through_weights(args, args->saved[WEIGHTS], args->grad, grads);
}

static const op_definition weights_op = {.name = "gt_attention_weights", .closure = weights_closure};

/* The weights of the attention that saved these inputs, and dropout's factors or GT_NONE. */
static gt_tensor weigh(const closure_args *args, gt_tensor *factors) {
    gt_context *ctx = args->ctx;
    const attention_settings *settings = args->state;
    const gt_tensor x[] = {args->saved[QUERY], args->saved[KEY], GT_NONE, args->saved[MASK]};
    attention_problem p = problem_of(x, args->saved[STREAM], settings);
    const int64_t keys = rows_of(p.inputs[KEY]);
    const gt_tensor weights = new_result(ctx, &p, keys);
    *factors = p.stream ? new_result(ctx, &p, keys) : GT_NONE;
    if (!ok(ctx)) return failed(ctx);
    p.out = tensor_of(weights);
    p.factors = tensor_or_null(*factors);
    SOLVE_AT(ctx, VARIANT_FOR(ctx, attention_weights, p.out->dtype), attention_problem, &p);
    return gt__record(ctx, weights,
                      &(op_record){
                          .op = &weights_op,
                          INPUTS(x[QUERY], x[KEY], GT_NONE, x[MASK]),
                          SAVED(x[QUERY], x[KEY], GT_NONE, x[MASK], weights),
                          STATE(*settings),
                      });
}

static gt_tensor dropped(gt_tensor t, gt_tensor factors) { return is_none(factors) ? t : gt_mul(t, factors); }

static void attention_closure(const closure_args *args, gt_tensor *grads) {
    gt_tensor factors;
    const gt_tensor weights = weigh(args, &factors);
    if (args->needed[VALUE]) grads[VALUE] = gradient_of_values(args, dropped(weights, factors));
    if (args->needed[QUERY] || args->needed[KEY] || args->needed[MASK]) {
        pass_through_weights(args, weights, dropped(gradient_of_weights(args, weights), factors), grads);
    }
}

/* ---- The op */

static void attention_fused(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    attention_problem p = problem_of(args->saved, args->saved[STREAM], args->state);
    p.grad = tensor_of(args->grad);
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        if (!args->needed[i]) continue;
        grads[i] = new_like(ctx, p.inputs[i], p.grad->dtype);
        if (!ok(ctx)) return;
        p.grads[i] = tensor_of(grads[i]);
    }
    SOLVE_AT(ctx, VARIANT_FOR(ctx, attention_backward, p.grad->dtype), attention_problem, &p);
}

static const op_definition attention_op = {
    .name = "gt_attention",
    .closure = attention_closure,
    .fused = attention_fused,
};

/* The inputs have been checked, and each has at least two axes. */
static gt_tensor attend(gt_context *ctx, const gt_tensor *x, const attention_settings *settings) {
    const gt_tensor stream = settings->dropout > 0 ? gt__new(ctx, GT_I64, 0, NULL) : GT_NONE;
    if (!ok(ctx)) return failed(ctx);
    attention_problem p = problem_of(x, stream, settings);
    const gt_tensor result = new_result(ctx, &p, cols_of(p.inputs[VALUE]));
    if (!ok(ctx)) return result;
    p.out = tensor_of(result);
    p.drawn_from = p.stream;
    const uint64_t stream_before = ctx->random;
    SOLVE_AT(ctx, VARIANT_FOR(ctx, attention, p.out->dtype), attention_problem, &p);
    const gt_tensor recorded = gt__record(ctx, result,
                                          &(op_record){
                                              .op = &attention_op,
                                              .inputs = x,
                                              .input_count = ATTENTION_INPUTS,
                                              SAVED(x[QUERY], x[KEY], x[VALUE], x[MASK], stream),
                                              STATE(*settings),
                                          });
    if (!ok(ctx)) ctx->random = stream_before;
    return recorded;
}

/* ---- Arguments */

static bool check_dtypes(gt_context *ctx, const gt_tensor *x) {
    const gt_dtype dtype = tensor_of(x[QUERY])->dtype;
    if (!gt__check_real(ctx, dtype) || !gt__check_dtype(ctx, tensor_of(x[KEY]), dtype, "the key") ||
        !gt__check_dtype(ctx, tensor_of(x[VALUE]), dtype, "the value") || !gt__check_optional(ctx, x[MASK])) {
        return false;
    }
    const tensor *mask = tensor_or_null(x[MASK]);
    if (!mask || mask->dtype == GT_U8 || mask->dtype == dtype) return true;
    if (is_real(mask->dtype)) return gt__check_dtype(ctx, mask, dtype, "the mask");
    return REJECT(
        ctx, GT_ERROR_DTYPE,
        "the mask is %s; gt_cast it to U8, in which 0 hides a key (a mask of %s would be added to the scores)",
        gt_dtype_name(mask->dtype), gt_dtype_name(dtype));
}

/* This and the next checks are not inlined, as the texts of all their shapes would lie in one stack frame. */
NEVER_INLINE static bool check_matrices(gt_context *ctx, const tensor *q, const tensor *k, const tensor *v) {
    if (q->rank >= 2 && k->rank >= 2 && v->rank >= 2 && cols_of(q) == cols_of(k) && rows_of(k) == rows_of(v)) {
        return true;
    }
    return REJECT(ctx, GT_ERROR_SHAPE, "takes [..., L, E], [..., S, E] and [..., S, V], not %s, %s and %s", SHAPE(q),
                  SHAPE(k), SHAPE(v));
}

static int64_t heads_of(const tensor *t) { return t->rank > 2 ? t->shape[t->rank - 3] : 1; }

/* Into how many groups the query's heads fall, or 0 where plain broadcasting does the same. -1 on failure. */
NEVER_INLINE static int64_t count_groups(gt_context *ctx, const tensor *q, const tensor *k, const tensor *v) {
    const int64_t groups = heads_of(k) == 1 ? heads_of(v) : heads_of(k);
    if (groups == 1 || groups == heads_of(q)) return 0;
    if (groups > 0 && heads_of(q) % groups == 0 && (heads_of(v) == groups || heads_of(v) == 1)) return groups;
    gt__report(ctx, GT_ERROR_SHAPE,
               "grouped heads need one number of key and value heads, which divides the query's, not %s, %s and %s",
               SHAPE(q), SHAPE(k), SHAPE(v));
    return -1;
}

/* The shape of the scores. Grouped keys and values count as having one head. */
NEVER_INLINE static bool find_scores(gt_context *ctx, const gt_tensor *x, bool grouped, gt_dims *scores) {
    const tensor *q = tensor_of(x[QUERY]);
    gt_dims batch = gt__dims(leading_axes(q), q->shape);
    for (int i = KEY; i <= VALUE; i++) {
        const tensor *t = tensor_of(x[i]);
        gt_dims leading = gt__dims(leading_axes(t), t->shape);
        if (grouped && leading.count > 0) leading.at[leading.count - 1] = 1;
        if (gt__try_broadcast(&batch, leading.count, leading.at)) continue;
        const bool could_group = !grouped && heads_of(t) > 1 && heads_of(q) > heads_of(t);
        return REJECT(ctx, GT_ERROR_SHAPE, "the leading axes of %s, %s and %s do not broadcast%s", SHAPE(q),
                      SHAPE(tensor_of(x[KEY])), SHAPE(tensor_of(x[VALUE])),
                      could_group ? "; for fewer heads than the query's, set .grouped" : "");
    }
    *scores = of_matrices(batch, rows_of(q), rows_of(tensor_of(x[KEY])));
    return true;
}

static bool check_mask_shape(gt_context *ctx, const tensor *mask, const gt_dims *scores) {
    if (!mask || gt__broadcasts_to(mask->rank, mask->shape, scores->count, scores->at)) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "a mask of shape %s does not broadcast to the scores, %s", SHAPE(mask),
                  DIMS(scores));
}

static bool check_options(gt_context *ctx, const gt_attention_options *options) {
    if (options->causal_offset != 0 && !options->causal) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "a causal_offset means nothing without .causal = true");
    }
    return gt__check_range(ctx, "dropout", options->dropout, 0, 1);
}

static attention_settings settings_of(const gt_attention_options *options, const tensor *q, const tensor *k) {
    return (attention_settings){
        .scale = options->scale == 0 ? 1 / sqrt((double)max64(cols_of(q), 1)) : options->scale,
        .dropout = options->dropout,
        .causal_offset = max64(-rows_of(q), min64(options->causal_offset, rows_of(k))),
        .causal = options->causal,
    };
}

/* [..., heads, rows, cols] as [..., groups, heads / groups, rows, cols]. One head stays one that stands for all. */
static gt_tensor split_heads(gt_context *ctx, gt_tensor x, int64_t groups) {
    if (!ok(ctx) || is_none(x)) return x;
    const tensor *t = tensor_of(x);
    if (t->rank == 2) return x;
    if (heads_of(t) == 1) return gt_unsqueeze(x, -3);
    if (!gt__check_rank(ctx, t->rank + 1)) return failed(ctx);
    gt_dims batch = gt__dims(leading_axes(t) + 1, t->shape);
    batch.at[batch.count - 2] = groups;
    batch.at[batch.count - 1] = heads_of(t) / groups;
    return gt_reshape(x, of_matrices(batch, rows_of(t), cols_of(t)));
}

/* Grouping is broadcasting along a new axis. */
static gt_tensor attend_in_groups(gt_context *ctx, gt_tensor *x, int64_t groups, const attention_settings *settings) {
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        x[i] = split_heads(ctx, x[i], groups);
    }
    return gt_flatten(attend(ctx, x, settings), -4, -3);
}

static gt_tensor attention(gt_context *ctx, gt_tensor query, gt_tensor key, gt_tensor values,
                           const gt_attention_options *options) {
    gt_tensor x[] = {[QUERY] = query, [KEY] = key, [VALUE] = values, [MASK] = options->mask};
    const tensor *q = tensor_of(query);
    const tensor *k = tensor_of(key);
    const tensor *v = tensor_of(values);
    if (!check_dtypes(ctx, x) || !check_matrices(ctx, q, k, v)) return failed(ctx);
    const int64_t groups = options->grouped ? count_groups(ctx, q, k, v) : 0;
    gt_dims scores;
    if (groups < 0 || !find_scores(ctx, x, groups > 0, &scores) ||
        !check_mask_shape(ctx, tensor_or_null(x[MASK]), &scores) || !check_options(ctx, options)) {
        return failed(ctx);
    }
    const attention_settings settings = settings_of(options, q, k);
    const tensor *mask = tensor_or_null(x[MASK]);
    if (mask && mask->rank < 2) x[MASK] = gt_reshape(x[MASK], GT_DIMS(1, mask->count));
    return groups > 0 ? attend_in_groups(ctx, x, groups, &settings) : attend(ctx, x, &settings);
}

gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor values, gt_attention_options options) {
    call c;
    gt_context *ctx = ENTER(&c, query, key, values);
    return gt__leave(&c, ok(ctx) ? attention(ctx, query, key, values, &options) : GT_NONE);
}
