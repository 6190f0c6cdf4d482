/* An LSTM or a GRU in ordinary ops, a step at a time, for derivatives of higher order. */
#include "ops/recurrent.h"

#include <gradtape/elementwise.h>
#include <gradtape/layers.h>
#include <gradtape/shape.h>

gt_tensor gt__within_lengths(gt_context *ctx, gt_tensor lengths, int64_t steps) {
    const gt_tensor step = gt_reshape(gt_arange(ctx, GT_I64, 0, (double)steps, 1), GT_DIMS(steps, 1, 1));
    return gt_lt(step, gt_unsqueeze(lengths, 1));
}

typedef struct {
    gt_tensor h, c;
} states;

/* a = weight_ih x + bias_ih, and b = weight_hh h + bias_hh. */
static states lstm_step(gt_tensor a, gt_tensor b, states old) {
    gt_tensor gates[GATES_OF_LSTM];
    gt_split(gt_add(a, b), 1, NULL, gates, GATES_OF_LSTM);
    const gt_tensor kept = gt_mul(gt_sigmoid(gates[FORGET_GATE]), old.c);
    const gt_tensor added = gt_mul(gt_sigmoid(gates[INPUT_GATE]), gt_tanh(gates[CELL_GATE]));
    const gt_tensor c = gt_add(kept, added);
    return (states){.h = gt_mul(gt_sigmoid(gates[OUTPUT_GATE]), gt_tanh(c)), .c = c};
}

static states gru_step(gt_tensor a, gt_tensor b, states old) {
    gt_tensor of_a[GATES_OF_GRU];
    gt_tensor of_b[GATES_OF_GRU];
    gt_split(a, 1, NULL, of_a, GATES_OF_GRU);
    gt_split(b, 1, NULL, of_b, GATES_OF_GRU);
    const gt_tensor r = gt_sigmoid(gt_add(of_a[RESET_GATE], of_b[RESET_GATE]));
    const gt_tensor z = gt_sigmoid(gt_add(of_a[UPDATE_GATE], of_b[UPDATE_GATE]));
    const gt_tensor n = gt_tanh(gt_add(of_a[NEW_GATE], gt_mul(r, of_b[NEW_GATE])));
    return (states){.h = gt_add(n, gt_mul(z, gt_sub(old.h, n)))};
}

/* Without lengths, `has_step` is GT_NONE. */
static gt_tensor if_has_step(gt_tensor has_step, gt_tensor t, gt_tensor otherwise) {
    return is_none(has_step) ? t : gt_where(has_step, t, otherwise);
}

/* The op's result, of this dtype and shape. */
static gt_tensor unrolled(gt_context *ctx, const gt_tensor *x, recurrence form, const tensor *like) {
    const int64_t entries = like->shape[0];
    const int64_t steps = entries - state_count(form.cell);
    const bool is_lstm = form.cell == LSTM_CELL;
    const gt_tensor all_a = gt_linear(x[SEQUENCE], x[WEIGHT_IH], x[BIAS_IH]);
    const gt_tensor within = is_none(x[LENGTHS]) ? GT_NONE : gt__within_lengths(ctx, x[LENGTHS], steps);
    const gt_tensor zero = zeros(ctx, like->dtype, 0, NULL);
    const gt_tensor blank = zeros(ctx, like->dtype, 2, like->shape + 1);
    states now = {.h = is_none(x[FIRST_H]) ? blank : x[FIRST_H], .c = is_none(x[FIRST_C]) ? blank : x[FIRST_C]};
    gt_tensor *out = gt__temporary(ctx, entries, sizeof *out);
    for (int64_t turn = 0; turn < steps && ok(ctx); turn++) {
        const int64_t step = form.reverse ? steps - 1 - turn : turn;
        const gt_tensor has_step = is_none(within) ? GT_NONE : entry_of(ctx, within, step);
        /* A sample without this step runs it on zeros, so that its gradient of 0 meets nothing that is not finite. */
        const gt_tensor a = if_has_step(has_step, entry_of(ctx, all_a, step), zero);
        const gt_tensor h = if_has_step(has_step, now.h, zero);
        const gt_tensor b = if_has_step(has_step, gt_linear(h, x[WEIGHT_HH], x[BIAS_HH]), zero);
        const states next = is_lstm ? lstm_step(a, b, now) : gru_step(a, b, now);
        out[step] = if_has_step(has_step, next.h, zero);
        now.h = if_has_step(has_step, next.h, now.h);
        if (is_lstm) now.c = if_has_step(has_step, next.c, now.c);
    }
    if (!ok(ctx)) return failed(ctx);
    out[steps] = now.h;
    if (is_lstm) out[steps + 1] = now.c;
    return gt_stack(out, entries, 0);
}

void gt__differentiate_steps(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const tensor *grad = tensor_of(args->grad);
    gt_tensor x[RECURRENT_INPUTS];
    gt_tensor wanted[RECURRENT_INPUTS];
    int count = 0;
    for (int i = 0; i < RECURRENT_INPUTS; i++) {
        x[i] = args->saved[i];
        if (!args->needed[i]) continue;
        /* A node of its own, as one input may be another, or have been computed from it. */
        x[i] = gt_expand(x[i], gt_shape(x[i]));
        wanted[count++] = x[i];
    }
    /* An empty batch may have any number of steps. */
    const gt_tensor result = grad->count > 0 ? unrolled(ctx, x, *(const recurrence *)args->state, grad) : GT_NONE;
    if (!ok(ctx)) return;
    const bool is_constant = !is_tracked(result);
    if (!is_constant) gt_gradients(result, args->grad, wanted, count, wanted, GT_CREATE_GRAPH | GT_ALLOW_UNUSED);
    int next = 0;
    for (int i = 0; i < RECURRENT_INPUTS; i++) {
        if (!args->needed[i]) continue;
        const tensor *input = tensor_of(args->saved[i]);
        grads[i] = is_constant ? zeros(ctx, input->dtype, input->rank, input->shape) : wanted[next++];
    }
}
