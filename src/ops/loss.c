/* Losses. */
#include "ops/op.h"

static gt_tensor mean(gt_tensor x) { return gt_mean(x, GT_ALL_AXES, false); }

/* Broadcasting here would hide the slip of [N] against [N, 1]. */
static bool check_target(gt_context *ctx, const tensor *prediction, const tensor *target) {
    return gt__check_real(ctx, prediction->dtype) &&
           gt__check_like(ctx, target, prediction->dtype, prediction->rank, prediction->shape, "the target");
}

static void mse_backward(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor *x = args->saved;
    const double factor = 2 / (double)max64(tensor_of(x[0])->count, 1);
    grads[0] = is_recording(ctx) ? gt_mul(gt_scale(args->grad, factor), gt_sub(x[0], x[1]))
                                 : apply_map(ctx, &gt__scaled_difference_map, LIST(args->grad, x[0], x[1]),
                                             (map_parameters){.p = factor});
    if (args->needed[1]) grads[1] = gt_neg(grads[0]);
}

static const op_definition mse_op = {.name = "gt_mse", .closure = mse_backward};

gt_tensor gt_mse_loss(gt_tensor prediction, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, prediction, target);
    if (!ok(ctx) || !check_target(ctx, tensor_of(prediction), tensor_of(target))) return gt__leave(&c, GT_NONE);
    const gt_tensor squares = apply_map(ctx, &gt__squared_difference_map, LIST(prediction, target), NO_PARAMETERS);
    const gt_tensor loss = gt__sum_over(ctx, squares, ~0U, (double)tensor_of(target)->count, 0, NULL);
    gt__end_handle(squares);
    return gt__leave(
        &c, gt__record(ctx, loss, &(op_record){.op = &mse_op, INPUTS(prediction, target), SAVED(prediction, target)}));
}

/* (1 - target) * x + log(1 + exp(-x)) */
static gt_tensor bce(gt_context *ctx, gt_tensor x, gt_tensor target) {
    if (!check_target(ctx, tensor_of(x), tensor_of(target))) return failed(ctx);
    return mean(gt_add(gt_mul(gt_sub(gt_scalar_like(x, 1), target), x), gt__exact_softplus(gt_neg(x))));
}

gt_tensor gt_bce_with_logits(gt_tensor logits, gt_tensor target) {
    call c;
    gt_context *ctx = ENTER(&c, logits, target);
    return gt__leave(&c, ok(ctx) ? bce(ctx, logits, target) : GT_NONE);
}

static bool is_among(int64_t label, const gt_dims *labels) {
    for (int i = 0; i < labels->count; i++)
        if (labels->at[i] == label) return true;
    return false;
}

/* A copy of the labels as a column, with class 0 for those that are ignored; `counted` is the number of the others. */
static gt_tensor check_labels(gt_context *ctx, const tensor *labels, int64_t classes,
                              const gt_cross_entropy_options *options, int64_t *counted) {
    const gt_tensor copy = gt__duplicate(ctx, labels, GT_I64);
    if (!ok(ctx)) return copy;
    int64_t *label = (int64_t *)tensor_of(copy)->data;
    *counted = labels->count;
    for (int64_t i = 0; i < labels->count; i++) {
        if (is_among(label[i], &options->ignored_labels))
            label[i] = 0, --*counted;
        else if (label[i] < 0 || label[i] >= classes)
            return FAIL(ctx, GT_ERROR_ARGUMENT,
                        "label %" PRId64 " of sample %" PRId64 " is out of range for %" PRId64 " classes", label[i], i,
                        classes);
    }
    return gt_unsqueeze(copy, 1);
}

static gt_tensor cross_entropy(gt_context *ctx, gt_tensor logits, gt_tensor labels,
                               const gt_cross_entropy_options *options) {
    const tensor *x = tensor_of(logits);
    const gt_dims *ignored = &options->ignored_labels;
    const double smoothing = options->label_smoothing;
    if (!gt__check_real(ctx, x->dtype)) return failed(ctx);
    if (x->rank != 2) return FAIL(ctx, GT_ERROR_SHAPE, "takes logits [N, C], not %s", SHAPE(x));
    if (!gt__check_like(ctx, tensor_of(labels), GT_I64, 1, x->shape, "labels") ||
        !gt__check_dims(ctx, ignored, "ignored_labels") || !gt__check_range(ctx, "label_smoothing", smoothing, 0, 1))
        return failed(ctx);
    int64_t counted = 0;
    const gt_tensor classes = check_labels(ctx, tensor_of(labels), x->shape[1], options, &counted);
    const gt_tensor log_p = gt__softmax_rows(ctx, logits, LOG_SOFTMAX);
    gt_tensor score = gt_squeeze(gt_gather(log_p, 1, classes), 1);
    if (smoothing > 0)
        score = gt_add(gt_scale(score, 1 - smoothing), gt_scale(gt_mean(log_p, GT_DIMS(1), false), smoothing));
    for (int i = 0; i < ignored->count && counted < x->shape[0]; i++)
        score = only_where(gt_ne(labels, gt_from_data(ctx, GT_I64, GT_NO_DIMS, &ignored->at[i])), score);
    /* 0 - x, so that no loss is -0. */
    return gt_sub(gt_scalar_like(logits, 0),
                  options->per_sample ? score : gt__sum_over(ctx, score, 1, (double)counted, 0, NULL));
}

gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels) {
    call c;
    gt_context *ctx = ENTER(&c, logits, labels);
    return gt__leave(&c, ok(ctx) ? cross_entropy(ctx, logits, labels, &(gt_cross_entropy_options){0}) : GT_NONE);
}

gt_tensor gt_cross_entropy_with(gt_tensor logits, gt_tensor labels, gt_cross_entropy_options options) {
    call c;
    gt_context *ctx = ENTER(&c, logits, labels);
    return gt__leave(&c, ok(ctx) ? cross_entropy(ctx, logits, labels, &options) : GT_NONE);
}
