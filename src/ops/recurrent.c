/* gt_lstm and gt_gru. A kernel runs the time loop. What does not depend on the states is one product for all steps:
 * the inputs' share of the gates, and the gradients of x and of the weights. */
#include "ops/recurrent.h"

#include "ops/higher_order.h"
#include "ops/map.h"

#include <gradtape/layers.h>
#include <gradtape/recurrent.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>

/* ---- The op */

/* [steps, batch, n] as [steps * batch, n]. */
static gt_tensor as_rows(gt_tensor t) { return gt_flatten(t, 0, 1); }

static void recurrent_fused(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const gt_tensor *saved = args->saved;
    const recurrence *form = args->state;
    const bool is_lstm = form->cell == LSTM_CELL;
    const tensor *grad = tensor_of(args->grad);
    const tensor *gates = tensor_of(saved[KEPT_GATES]);
    const bool is_last_use = is_unshared(view_of(saved[KEPT_GATES]));
    const gt_tensor grad_a = as_rows(is_last_use ? saved[KEPT_GATES] : new_like(ctx, gates, gates->dtype));
    const gt_tensor grad_b = is_lstm ? grad_a : as_rows(new_like(ctx, gates, gates->dtype));
    grads[FIRST_H] = gt__new(ctx, grad->dtype, 2, grad->shape + 1);
    if (is_lstm) grads[FIRST_C] = gt__new(ctx, grad->dtype, 2, grad->shape + 1);
    SOLVE(ctx, VARIANT_FOR(ctx, recurrent_backward, grad->dtype), recurrent_backward_problem,
          {
              .grad_a = tensor_of(grad_a),
              .grad_b = tensor_of(grad_b),
              .grad_h0 = tensor_of(grads[FIRST_H]),
              .grad_c0 = tensor_or_null(grads[FIRST_C]),
              .grad = grad,
              .gates = gates,
              .previous = tensor_of(saved[KEPT_PREVIOUS]),
              .inner = tensor_of(saved[KEPT_INNER]),
              .weight = tensor_of(saved[WEIGHT_HH]),
              .lengths = tensor_or_null(saved[LENGTHS]),
              .form = *form,
          });
    const bool *needed = args->needed;
    if (needed[SEQUENCE]) grads[SEQUENCE] = gt_reshape(gt_matmul(grad_a, saved[WEIGHT_IH]), gt_shape(saved[SEQUENCE]));
    if (needed[WEIGHT_IH]) grads[WEIGHT_IH] = gt_matmul(gt_transpose(grad_a, 0, 1), as_rows(saved[SEQUENCE]));
    if (needed[WEIGHT_HH]) grads[WEIGHT_HH] = gt_matmul(gt_transpose(grad_b, 0, 1), as_rows(saved[KEPT_PREVIOUS]));
    if (needed[BIAS_IH]) grads[BIAS_IH] = gt_sum(grad_a, GT_DIMS(0), false);
    if (needed[BIAS_HH]) {
        grads[BIAS_HH] = is_lstm && needed[BIAS_IH] ? grads[BIAS_IH] : gt_sum(grad_b, GT_DIMS(0), false);
    }
}

void gt__recurrent_closure(const closure_args *args, gt_tensor *grads) { gt__differentiate_steps(args, grads); }

static void recurrent_closure(const closure_args *args, gt_tensor *grads) {
    higher_order_of(args->ctx)->recurrent(args, grads);
}

static const op_definition recurrent_op = {
    .name = "gt_recurrent",
    .closure = recurrent_closure,
    .fused = recurrent_fused,
};

/* weight_ih x + bias_ih, without a history. */
static gt_tensor project(gt_context *ctx, const gt_tensor *x) {
    scope unrecorded;
    open_scope(ctx, &unrecorded, false);
    return close_scope_with(ctx, &unrecorded, gt_linear(x[SEQUENCE], x[WEIGHT_IH], x[BIAS_IH]));
}

/* `x` has the inputs, and room for the rest of what is saved. */
static gt_tensor recur(gt_context *ctx, gt_tensor *x, recurrence form) {
    x[KEPT_GATES] = project(ctx, x);
    if (!ok(ctx)) return failed(ctx);
    const tensor *gates = tensor_of(x[KEPT_GATES]);
    const tensor *weight = tensor_of(x[WEIGHT_HH]);
    int64_t shape[] = {gates->shape[0], gates->shape[1], weight->shape[1]};
    if (records(ctx, x, RECURRENT_INPUTS)) {
        x[KEPT_PREVIOUS] = gt__new(ctx, gates->dtype, 3, shape);
        x[KEPT_INNER] = gt__new(ctx, gates->dtype, 3, shape);
    }
    shape[0] += state_count(form.cell);
    const gt_tensor result = gt__new(ctx, gates->dtype, 3, shape);
    SOLVE(ctx, VARIANT_FOR(ctx, recurrent, gates->dtype), recurrent_problem,
          {
              .out = tensor_of(result),
              .gates = gates,
              .previous = tensor_or_null(x[KEPT_PREVIOUS]),
              .inner = tensor_or_null(x[KEPT_INNER]),
              .weight = weight,
              .bias = tensor_or_null(x[BIAS_HH]),
              .h0 = tensor_or_null(x[FIRST_H]),
              .c0 = tensor_or_null(x[FIRST_C]),
              .lengths = tensor_or_null(x[LENGTHS]),
              .form = form,
          });
    return gt__record(ctx, result,
                      &(op_record){
                          .op = &recurrent_op,
                          .inputs = x,
                          .input_count = RECURRENT_INPUTS,
                          .saved = x,
                          .saved_count = RECURRENT_SAVED,
                          STATE(form),
                      });
}

/* ---- Arguments */

static bool check_weights(gt_context *ctx, const gt_tensor *x, cell_kind cell) {
    const tensor *t = tensor_of(x[SEQUENCE]);
    const tensor *w = tensor_of(x[WEIGHT_HH]);
    if (!gt__check_real(ctx, t->dtype) || !gt__check_dtype(ctx, w, t->dtype, "weight_hh")) return false;
    if (t->rank != 2 && t->rank != 3) {
        return REJECT(ctx, GT_ERROR_SHAPE, "takes x [steps, batch, in], [batch, steps, in] or [steps, in], not %s",
                      SHAPE(t));
    }
    if (w->rank != 2 || w->count == 0 || w->shape[0] != gate_count(cell) * w->shape[1]) {
        return REJECT(ctx, GT_ERROR_SHAPE, "takes weight_hh [%d * hidden, hidden] with a hidden above 0, not %s",
                      gate_count(cell), SHAPE(w));
    }
    const int64_t shape[] = {w->shape[0], t->shape[t->rank - 1]};
    return check_parameter(ctx, x[WEIGHT_IH], t, 2, shape, "weight_ih") &&
           check_parameter(ctx, x[BIAS_IH], t, 1, shape, "bias_ih") &&
           check_parameter(ctx, x[BIAS_HH], t, 1, shape, "bias_hh");
}

static bool check_options(gt_context *ctx, const gt_tensor *x, const gt_recurrent_options *options, cell_kind cell) {
    if (!gt__check_optional(ctx, options->lengths)) return false;
    if (cell == GRU_CELL && !is_none(options->c0)) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "a GRU has no cell state, so c0 must be GT_NONE");
    }
    const tensor *t = tensor_of(x[SEQUENCE]);
    const int batch_axes = t->rank - 2;
    int64_t state[] = {t->shape[options->batch_first ? 0 : 1], 0};
    state[batch_axes] = tensor_of(x[WEIGHT_HH])->shape[1];
    const tensor *lengths = tensor_or_null(options->lengths);
    return check_parameter(ctx, options->h0, t, batch_axes + 1, state, "h0") &&
           check_parameter(ctx, options->c0, t, batch_axes + 1, state, "c0") &&
           (!lengths || gt__check_like(ctx, lengths, GT_I64, batch_axes, state, "lengths"));
}

/* One sequence as a batch of one. */
static void add_batch_axis(gt_tensor *x) {
    x[SEQUENCE] = gt_unsqueeze(x[SEQUENCE], 1);
    for (int i = FIRST_H; i <= LENGTHS; i++) {
        if (!is_none(x[i])) x[i] = gt_unsqueeze(x[i], 0);
    }
}

/* The kernel skips the padding, but the product for weight_ih's gradient reads it. The lengths are copied, as programs
 * refill them before backward. */
static void hide_padding(gt_context *ctx, gt_tensor *x) {
    if (is_none(x[LENGTHS]) || !records(ctx, x, RECURRENT_INPUTS)) return;
    x[LENGTHS] = gt_clone(x[LENGTHS]);
    const tensor *t = tensor_of(x[SEQUENCE]);
    if (t->count > 0) x[SEQUENCE] = only_where(gt__within_lengths(ctx, x[LENGTHS], t->shape[0]), x[SEQUENCE]);
}

/* ---- The public functions */

enum { OUTPUT, FINAL_H, FINAL_C, RESULTS };

static void run_layer(gt_context *ctx, gt_tensor *x, const gt_recurrent_options *options, cell_kind cell,
                      gt_tensor *results) {
    if (!check_weights(ctx, x, cell) || !check_options(ctx, x, options, cell)) return;
    const bool is_batch = tensor_of(x[SEQUENCE])->rank == 3;
    const bool transposes = is_batch && options->batch_first;
    if (!is_batch) add_batch_axis(x);
    if (transposes) x[SEQUENCE] = gt_transpose(x[SEQUENCE], 0, 1);
    hide_padding(ctx, x);
    x[SEQUENCE] = gt_contiguous(x[SEQUENCE]); /* once, for forward and backward */

    gt_tensor all = recur(ctx, x, (recurrence){.cell = cell, .reverse = options->reverse});
    if (!is_batch) all = gt_squeeze(all, 1);
    if (!ok(ctx) || !passes_anomaly_mode(ctx, all, NULL)) return;
    const int64_t steps = tensor_of(all)->shape[0] - state_count(cell);
    results[OUTPUT] = gt__slice(ctx, all, &(slice){.length = steps, .step = 1});
    if (transposes) results[OUTPUT] = gt_transpose(results[OUTPUT], 0, 1);
    results[FINAL_H] = entry_of(ctx, all, steps);
    if (cell == LSTM_CELL) results[FINAL_C] = entry_of(ctx, all, steps + 1);
}

/* The whole of a public function. */
static gt_recurrent_result recurrent(const char *function, cell_kind cell, gt_tensor sequence,
                                     const gt_recurrent_weights *weights, const gt_recurrent_options *options) {
    gt_tensor x[RECURRENT_SAVED] = {
        [SEQUENCE] = sequence,        [WEIGHT_IH] = weights->weight_ih, [WEIGHT_HH] = weights->weight_hh,
        [BIAS_IH] = weights->bias_ih, [BIAS_HH] = weights->bias_hh,     [FIRST_H] = options->h0,
        [FIRST_C] = options->c0,      [LENGTHS] = options->lengths,
    };
    gt_tensor results[RESULTS] = {0};
    call c;
    gt_context *ctx = gt__enter_op(&c, function, LIST(sequence, weights->weight_ih, weights->weight_hh));
    if (ok(ctx)) run_layer(ctx, x, options, cell, results);
    gt__leave_with(&c, results, RESULTS);
    return (gt_recurrent_result){.output = results[OUTPUT], .h = results[FINAL_H], .c = results[FINAL_C]};
}

gt_recurrent_result gt_lstm(gt_tensor x, gt_recurrent_weights weights, gt_recurrent_options options) {
    return recurrent(__func__, LSTM_CELL, x, &weights, &options);
}

gt_recurrent_result gt_gru(gt_tensor x, gt_recurrent_weights weights, gt_recurrent_options options) {
    return recurrent(__func__, GRU_CELL, x, &weights, &options);
}
