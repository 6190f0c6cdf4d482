/* Cross entropy, with labels or probabilities as targets. kernels/loss/loss.h has the formula. */
#include "kernels/loss/loss.h"
#include "ops/higher_order.h"
#include "ops/map.h"
#include "ops/softmax.h"

#include <gradtape/elementwise.h>
#include <gradtape/loss.h>
#include <gradtape/shape.h>
#include <math.h>

/* A node's inputs. It saves the same, with log_softmax(logits) in place of the logits, and then the mean's share.
 * Its state is the smoothing. */
enum { LOGITS, TARGETS, WEIGHTS };
enum { LOG_P = LOGITS, SHARE = WEIGHTS + 1 };

/* ---- Gradients */

static double smoothing_of(const closure_args *args) { return *(const double *)args->state; }

/* The gradient of each sample's sum(t * log_p), which broadcasts to [N, C]. */
static gt_tensor score_gradient(const closure_args *args) {
    return gt_unsqueeze(gt_neg(gt_mul(args->grad, args->saved[SHARE])), -1);
}

static gt_tensor smoothed(const closure_args *args, gt_tensor q) {
    const double smoothing = smoothing_of(args);
    const int64_t classes = tensor_of(args->saved[LOG_P])->shape[1];
    return smoothing > 0 ? gt_add_scalar(gt_scale(q, 1 - smoothing), smoothing / (double)max64(classes, 1)) : q;
}

static gt_tensor weighted(const closure_args *args, gt_tensor t) {
    return is_none(args->saved[WEIGHTS]) ? t : gt_mul(t, args->saved[WEIGHTS]);
}

/* The loss is linear in the probabilities, and in the weights that go with them. */
static void set_target_gradients(const closure_args *args, gt_tensor *grads) {
    const gt_tensor log_p = args->saved[LOG_P];
    if (args->needed[TARGETS]) {
        grads[TARGETS] = gt_mul(weighted(args, gt_scale(score_gradient(args), 1 - smoothing_of(args))), log_p);
    }
    if (args->needed[WEIGHTS]) {
        const gt_tensor q = smoothed(args, args->saved[TARGETS]);
        const gt_tensor counts = gt_maximum(gt_ne(q, gt_scalar_like(q, 0)), gt_ne(log_p, gt_scalar_like(q, -INFINITY)));
        grads[WEIGHTS] = gt_mul(gt_mul(score_gradient(args), q), only_where(counts, log_p));
    }
}

static gt_tensor logits_gradient(const closure_args *args, gt_tensor of_scores, gt_tensor q) {
    const gt_tensor t = weighted(args, smoothed(args, q));
    return gt__log_softmax_gradient(gt_mul(of_scores, t), args->saved[LOG_P], 1);
}

static void set_gradients(const closure_args *args, gt_tensor *grads) {
    set_target_gradients(args, grads);
    if (!args->needed[LOGITS]) return;
    const gt_tensor targets = args->saved[TARGETS];
    if (is_real(tensor_of(targets)->dtype)) {
        grads[LOGITS] = logits_gradient(args, score_gradient(args), targets);
        return;
    }
    const tensor *log_p = tensor_of(args->saved[LOG_P]);
    const gt_tensor labels = gt_unsqueeze(targets, 1);
    const gt_tensor one_hot = gt_eq(labels, gt_arange(args->ctx, GT_I64, 0, (double)log_p->shape[1], 1));
    const gt_tensor counts = gt_ne(labels, gt_scalar_like(labels, IGNORED_CLASS));
    /* An ignored sample's gradient and its logits may both be anything, so it is masked on the way in and out. */
    const gt_tensor of_scores = only_where(counts, score_gradient(args));
    grads[LOGITS] = only_where(counts, logits_gradient(args, of_scores, gt_cast(one_hot, log_p->dtype)));
}

/* Only higher orders need the history of log_p, so it is recorded only now. */
void gt__cross_entropy_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor log_p = gt__as_log_softmax_of(args->ctx, args->saved[LOG_P], args->inputs[LOGITS]);
    if (!ok(args->ctx)) return;
    closure_args with_history = *args;
    with_history.saved = (gt_tensor[]){log_p, args->saved[TARGETS], args->saved[WEIGHTS], args->saved[SHARE]};
    set_gradients(&with_history, grads);
}

static void logits_fused(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor *saved = args->saved;
    const tensor *log_p = tensor_of(saved[LOG_P]);
    grads[LOGITS] = new_like(ctx, log_p, log_p->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, cross_entropy_gradient, log_p->dtype), cross_entropy_gradient_problem,
          {
              .out = tensor_of(grads[LOGITS]),
              .grad = tensor_of(args->grad),
              .share = tensor_of(saved[SHARE]),
              .log_p = log_p,
              .targets = tensor_of(saved[TARGETS]),
              .weights = tensor_or_null(saved[WEIGHTS]),
              .smoothing = smoothing_of(args),
          });
}

static void cross_entropy_closure(const closure_args *args, gt_tensor *grads) {
    higher_order_of(args->ctx)->cross_entropy(args, grads);
}

static void probabilities_fused(const closure_args *args, gt_tensor *grads) {
    set_target_gradients(args, grads);
    if (args->needed[LOGITS]) logits_fused(args, grads);
}

/* With labels, only the logits have a gradient. */
static const op_definition labels_op = {
    .name = "gt_cross_entropy",
    .closure = cross_entropy_closure,
    .fused = logits_fused,
};

static const op_definition probabilities_op = {
    .name = "gt_cross_entropy",
    .closure = cross_entropy_closure,
    .fused = probabilities_fused,
};

/* ---- Forward */

static gt_tensor cross_entropy(gt_context *ctx, const op_definition *op, gt_tensor logits, gt_tensor targets,
                               const gt_cross_entropy_options *options) {
    const tensor *x = tensor_of(logits);
    const gt_tensor weights = options->weight;
    const double smoothing = options->label_smoothing;
    const gt_tensor log_p = new_like(ctx, x, x->dtype);
    SOLVE(ctx, VARIANT_FOR(ctx, log_softmax_rows, x->dtype), softmax_problem,
          {.out = tensor_of(log_p), .x = x, .form = LOG_SOFTMAX, .axis = 1});
    const gt_tensor loss = gt__new(ctx, x->dtype, options->per_sample ? 1 : 0, x->shape);
    const gt_tensor share = gt__new(ctx, x->dtype, 0, NULL);
    SOLVE(ctx, VARIANT_FOR(ctx, cross_entropy, x->dtype), cross_entropy_problem,
          {
              .loss = tensor_of(loss),
              .share = tensor_of(share),
              .logits = x,
              .log_p = tensor_of(log_p),
              .targets = tensor_of(targets),
              .weights = tensor_or_null(weights),
              .smoothing = smoothing,
          });
    const op_record record = {
        .op = op,
        INPUTS(logits, targets, weights),
        SAVED(log_p, targets, weights, share),
        STATE(smoothing),
    };
    return gt__record(ctx, loss, &record);
}

static bool check_logits_and_options(gt_context *ctx, const tensor *x, const gt_cross_entropy_options *options) {
    if (!gt__check_real(ctx, x->dtype)) return false;
    if (x->rank != 2) return REJECT(ctx, GT_ERROR_SHAPE, "takes logits [N, C], not %s", SHAPE(x));
    return check_parameter(ctx, options->weight, x, 1, x->shape + 1, "the weight") &&
           gt__check_dims(ctx, &options->ignored_labels, "ignored_labels") &&
           gt__check_range(ctx, "label_smoothing", options->label_smoothing, 0, 1);
}

static bool check_labels(gt_context *ctx, const tensor *labels, const tensor *x) {
    const bool is_one_hot = has_shape(labels, x->rank, x->shape) && x->shape[1] > 1;
    if (!is_one_hot && !is_real(labels->dtype)) return gt__check_like(ctx, labels, GT_I64, 1, x->shape, "labels");
    return REJECT(ctx, labels->dtype == GT_I64 ? GT_ERROR_SHAPE : GT_ERROR_DTYPE,
                  "labels are %s %s, not I64 [%" PRId64 "]; gt_cross_entropy_probabilities takes one-hot or soft "
                  "targets%s",
                  gt_dtype_name(labels->dtype), SHAPE(labels), x->shape[0],
                  is_one_hot ? "" : ", and gt_cast converts the numbers of classes");
}

static gt_tensor of_labels(gt_context *ctx, gt_tensor logits, gt_tensor labels,
                           const gt_cross_entropy_options *options) {
    const tensor *x = tensor_of(logits);
    if (!check_logits_and_options(ctx, x, options) || !check_labels(ctx, tensor_of(labels), x)) return failed(ctx);
    if (records(ctx, &options->weight, 1)) {
        return FAIL(ctx, GT_ERROR_ARGUMENT,
                    "the weight requires a gradient, which it gets only with probabilities; "
                    "gt_detach it");
    }
    const gt_tensor classes = new_like(ctx, tensor_of(labels), GT_I64);
    SOLVE(ctx, gt__read_labels, read_labels_problem,
          {
              .classes = tensor_of(classes),
              .labels = tensor_of(labels),
              .class_count = x->shape[1],
              .ignored = options->ignored_labels,
          });
    return cross_entropy(ctx, &labels_op, logits, classes, options);
}

gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels) {
    static const gt_cross_entropy_options defaults = {0};
    call c;
    gt_context *ctx = ENTER(&c, logits, labels);
    return gt__leave(&c, ok(ctx) ? of_labels(ctx, logits, labels, &defaults) : GT_NONE);
}

gt_tensor gt_cross_entropy_with(gt_tensor logits, gt_tensor labels, gt_cross_entropy_options options) {
    call c;
    gt_context *ctx = ENTER(&c, logits, labels);
    return gt__leave(&c, ok(ctx) ? of_labels(ctx, logits, labels, &options) : GT_NONE);
}

static gt_tensor of_probabilities(gt_context *ctx, gt_tensor logits, gt_tensor probabilities,
                                  const gt_cross_entropy_options *options) {
    const tensor *x = tensor_of(logits);
    const tensor *q = tensor_of(probabilities);
    if (!check_logits_and_options(ctx, x, options)) return failed(ctx);
    if (q->rank == 1) {
        return FAIL(ctx, GT_ERROR_SHAPE, "takes probabilities %s, not %s; gt_cross_entropy_with takes labels", SHAPE(x),
                    SHAPE(q));
    }
    if (!gt__check_like(ctx, q, x->dtype, x->rank, x->shape, "the target")) return failed(ctx);
    if (options->ignored_labels.count > 0) {
        return FAIL(ctx, GT_ERROR_ARGUMENT, "probabilities have no labels to ignore; a row of zeros has a loss of 0");
    }
    return cross_entropy(ctx, &probabilities_op, logits, probabilities, options);
}

gt_tensor gt_cross_entropy_probabilities(gt_tensor logits, gt_tensor probabilities, gt_cross_entropy_options options) {
    call c;
    gt_context *ctx = ENTER(&c, logits, probabilities);
    return gt__leave(&c, ok(ctx) ? of_probabilities(ctx, logits, probabilities, &options) : GT_NONE);
}
