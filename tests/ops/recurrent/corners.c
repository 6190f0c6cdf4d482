/* LSTMs and GRUs: corners and refusals. */
#include "support.h"

enum { STEPS = 5, BATCH = 3, IN = 2, HIDDEN = 3 };

typedef gt_recurrent_result layer_function(gt_tensor x, gt_recurrent_weights weights, gt_recurrent_options options);

/* Each test runs for both, with _i as the index. */
enum { LSTM, GRU, CELLS };
static layer_function *const layers[CELLS] = {[LSTM] = gt_lstm, [GRU] = gt_gru};
static const int64_t gates[CELLS] = {[LSTM] = 4, [GRU] = 3};

static const unsigned fused_and_composed[] = {GT_RETAIN_GRAPH, GT_CREATE_GRAPH};

static gt_tensor leaf(gt_dims shape) { return gt_require_grad(noise(GT_F64, shape)); }
static gt_tensor zeros_like(gt_tensor t) { return gt_full(ctx, GT_F64, gt_shape(t), 0); }
static gt_tensor entry(gt_tensor t, int axis, int64_t i) { return gt_squeeze(gt_narrow(t, axis, i, 1), axis); }

static gt_recurrent_weights new_weights(int cell, int64_t in) {
    const int64_t width = gates[cell] * HIDDEN;
    return (gt_recurrent_weights){
        .weight_ih = leaf(GT_DIMS(width, in)),
        .weight_hh = leaf(GT_DIMS(width, HIDDEN)),
        .bias_ih = leaf(GT_DIMS(width)),
        .bias_hh = leaf(GT_DIMS(width)),
    };
}

static gt_recurrent_options with_states(int cell, gt_dims shape) {
    return (gt_recurrent_options){.h0 = leaf(shape), .c0 = cell == LSTM ? leaf(shape) : GT_NONE};
}

static gt_tensor all_of(int cell, gt_recurrent_result y) {
    const gt_tensor flat = append(gt_flatten(y.output, 0, -1), y.h);
    return cell == LSTM ? append(flat, y.c) : flat;
}

/* y, and then the gradients of sum(sin(y)), as one vector. */
static gt_tensor with_gradients(gt_tensor y, gt_tensor x, gt_recurrent_weights w, unsigned flags) {
    gt_tensor grads[5];
    gt_gradients(total(gt_sin(y)), GT_NONE, TENSORS(x, w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh), grads, flags);
    for (int i = 0; i < 5; i++) {
        y = append(y, grads[i]);
    }
    return y;
}

TEST_EACH(a_padded_batch_is_its_sequences_one_by_one, 2 * CELLS) {
    const int cell = _i % CELLS;
    const int64_t lengths[BATCH] = {2, STEPS, 0};
    const gt_recurrent_weights w = new_weights(cell, IN);
    const gt_tensor x = leaf(GT_DIMS(BATCH, STEPS, IN));
    gt_recurrent_options options = with_states(cell, GT_DIMS(BATCH, HIDDEN));
    options.lengths = gt_from_data(ctx, GT_I64, GT_DIMS(BATCH), lengths);
    options.reverse = _i >= CELLS;
    options.batch_first = true;
    const gt_recurrent_result y = layers[cell](x, w, options);
    for (int i = 0; i < BATCH; i++) {
        gt_recurrent_options own = {.h0 = entry(options.h0, 0, i), .reverse = options.reverse};
        if (cell == LSTM) own.c0 = entry(options.c0, 0, i);
        const gt_recurrent_result alone = layers[cell](gt_narrow(entry(x, 0, i), 0, 0, lengths[i]), w, own);
        const gt_tensor padded = gt_pad(alone.output, GT_DIMS(0, 0), GT_DIMS(STEPS - lengths[i], 0), 0);
        expect_close(entry(y.output, 0, i), padded, 1e-13);
        expect_close(entry(y.h, 0, i), alone.h, 1e-13);
        if (cell == LSTM) expect_close(entry(y.c, 0, i), alone.c, 1e-13);
    }
    expect_close(entry(y.h, 0, 2), entry(options.h0, 0, 2), 0);
}

TEST_EACH(nan_in_padding_reaches_nothing, 2 * CELLS) {
    const int cell = _i % CELLS;
    const gt_recurrent_weights w = new_weights(cell, IN);
    const gt_recurrent_options options = {.lengths = INDICES(2, 5, 0), .reverse = _i >= CELLS};
    const gt_tensor step = gt_reshape(INDICES(0, 1, 2, 3, 4), GT_DIMS(STEPS, 1, 1));
    const gt_tensor within = gt_lt(step, gt_unsqueeze(options.lengths, 1));
    const gt_tensor clean = leaf(GT_DIMS(STEPS, BATCH, IN));
    const gt_tensor spoilt = gt_require_grad(gt_where(within, gt_detach(clean), VECTOR(NAN, INFINITY)));
    const gt_tensor reference = all_of(cell, layers[cell](clean, w, options));
    const gt_tensor expected = with_gradients(reference, clean, w, GT_RETAIN_GRAPH);
    ck_assert(isfinite(gt_item(total(expected))));

    const gt_recurrent_result y = layers[cell](spoilt, w, options);
    const gt_tensor seed = gt_where(within, noise(GT_F64, gt_shape(y.output)), VECTOR(NAN));
    for (int i = 0; i < 2; i++) {
        expect_close(with_gradients(all_of(cell, y), spoilt, w, fused_and_composed[i]), expected, 1e-12);
        gt_tensor grad;
        gt_gradients(y.output, seed, &w.weight_hh, 1, &grad, fused_and_composed[i]);
        ck_assert(isfinite(gt_item(total(grad))));
    }

    const gt_scope scope = gt_no_grad_begin(ctx);
    expect_close(all_of(cell, layers[cell](spoilt, w, options)), reference, 0);
    gt_scope_end(scope);
}

/* It only saturates a gate, while times the zeros that stand for padding it would be NaN. */
TEST_EACH(an_infinite_weight_does_not_meet_the_padding, CELLS) {
    const gt_recurrent_weights w = new_weights(_i, IN);
    *(double *)gt_mutable_data(w.weight_ih, GT_F64) = INFINITY;
    const gt_tensor x = noise(GT_F64, GT_DIMS(STEPS, BATCH, IN));
    const gt_tensor y = total(layers[_i](x, w, (gt_recurrent_options){.lengths = INDICES(2, 5, 0)}).h);
    const gt_tensor composed = recorded_gradient(y, GT_NONE, w.weight_hh);
    ck_assert(isfinite(gt_item(total(composed))));
    expect_close(composed, gradient_of_sum(y, w.weight_hh), 1e-12);
}

TEST_EACH(final_states_continue_a_sequence, CELLS) {
    const gt_recurrent_weights w = new_weights(_i, IN);
    const gt_tensor x = leaf(GT_DIMS(STEPS, BATCH, IN));
    gt_recurrent_result y = {0};
    gt_tensor outputs[STEPS];
    for (int step = 0; step < STEPS; step++) {
        y = layers[_i](gt_narrow(x, 0, step, 1), w, (gt_recurrent_options){.h0 = y.h, .c0 = y.c});
        outputs[step] = y.output;
    }
    y.output = gt_cat(outputs, STEPS, 0);
    const gt_tensor expected = with_gradients(all_of(_i, layers[_i](x, w, (gt_recurrent_options){0})), x, w, 0);
    for (int i = 0; i < 2; i++) {
        expect_close(with_gradients(all_of(_i, y), x, w, fused_and_composed[i]), expected, 1e-12);
    }
}

/* x[0] is both weights, x[1] both biases, and x[2] the sequence and the source of the first states. */
static gt_tensor tied_layer(const gt_tensor *x, void *user) {
    const int cell = *(const int *)user;
    const gt_recurrent_weights w = {.weight_ih = x[0], .weight_hh = x[0], .bias_ih = x[1], .bias_hh = x[1]};
    const gt_tensor state = entry(x[2], 0, 1);
    return all_of(cell,
                  layers[cell](x[2], w, (gt_recurrent_options){.h0 = state, .c0 = cell == LSTM ? state : GT_NONE}));
}

TEST_EACH(inputs_may_be_each_other, CELLS) {
    const gt_recurrent_weights w = new_weights(_i, HIDDEN);
    const gt_gradcheck_report report =
        gt_gradcheck(tied_layer, TENSORS(w.weight_hh, w.bias_hh, leaf(GT_DIMS(2, HIDDEN))), &_i,
                     &(gt_gradcheck_options){.order = 2});
    ck_assert_msg(report.passed, "%s", report.message);
}

TEST_EACH(empty_tensors_give_zero_gradients, CELLS) {
    const gt_dims shapes[] = {GT_DIMS(0, BATCH, IN), GT_DIMS(STEPS, 0, IN), GT_DIMS((int64_t)1 << 40, 0, IN)};
    const gt_recurrent_weights w = new_weights(_i, IN);
    for (int i = 0; i < 3; i++) {
        const int64_t batch = shapes[i].at[1];
        const gt_recurrent_options options = {.lengths = gt_full(ctx, GT_I64, GT_DIMS(batch), 0)};
        const gt_recurrent_result y = layers[_i](leaf(shapes[i]), w, options);
        expect_shape(y.output, shapes[i].at[0], batch, HIDDEN);
        expect_close(y.h, gt_full(ctx, GT_F64, GT_DIMS(batch, HIDDEN), 0), 0);
        expect_close(recorded_gradient(total(y.h), GT_NONE, w.weight_hh), zeros_like(w.weight_hh), 0);
        expect_close(gradient_of_sum(y.h, w.weight_hh), zeros_like(w.weight_hh), 0);
    }
}

TEST_EACH(without_features_only_the_biases_drive_it, CELLS) {
    gt_recurrent_weights w = new_weights(_i, IN);
    const gt_recurrent_options options = {.lengths = INDICES(1, 5, 3)};
    const gt_tensor expected = layers[_i](gt_full(ctx, GT_F64, GT_DIMS(STEPS, BATCH, IN), 0), w, options).output;
    w.weight_ih = leaf(GT_DIMS(gates[_i] * HIDDEN, 0));
    const gt_tensor y = layers[_i](leaf(GT_DIMS(STEPS, BATCH, 0)), w, options).output;
    expect_close(y, expected, 0);
    expect_close(gradient_of_sum(y, w.bias_ih), gradient_of_sum(expected, w.bias_ih), 0);
}

/* The last pass writes over what forward kept, and the others must not. */
TEST_EACH(a_retained_graph_gives_its_gradients_again, CELLS) {
    const gt_recurrent_weights w = new_weights(_i, IN);
    const gt_tensor x = leaf(GT_DIMS(STEPS, BATCH, IN));
    const gt_tensor y = all_of(_i, layers[_i](x, w, (gt_recurrent_options){.lengths = INDICES(1, 5, 3)}));
    const gt_tensor first = with_gradients(y, x, w, GT_RETAIN_GRAPH);
    expect_close(with_gradients(y, x, w, 0), first, 0);
    expect_error(gt_backward(total(y)), GT_ERROR_GRAPH, "GT_RETAIN_GRAPH");
}

TEST(lengths_may_be_refilled_before_backward) {
    const gt_recurrent_weights w = new_weights(GRU, IN);
    const gt_tensor x = leaf(GT_DIMS(STEPS, BATCH, IN));
    const gt_recurrent_options options = {.lengths = INDICES(1, 5, 3)};
    const gt_tensor expected = gradient_of_sum(gt_gru(x, w, options).h, x);
    const gt_tensor h = gt_gru(x, w, options).h;
    *(int64_t *)gt_mutable_data(options.lengths, GT_I64) = 99;
    expect_close(gradient_of_sum(h, x), expected, 0);
}

TEST(saturated_gates_stay_finite) {
    const gt_recurrent_weights w = new_weights(LSTM, IN);
    const gt_tensor x = gt_require_grad(gt_scale(noise(GT_F64, GT_DIMS(STEPS, BATCH, IN)), 1e200));
    const gt_tensor y = all_of(LSTM, gt_lstm(x, w, (gt_recurrent_options){0}));
    ck_assert(isfinite(gt_item(total(with_gradients(y, x, w, 0)))));
}

TEST(anomaly_mode_names_the_layer) {
    const gt_recurrent_weights w = new_weights(GRU, IN);
    const gt_tensor x = gt_reshape(VECTOR(1, 2, NAN, 3), GT_DIMS(2, IN));
    const gt_tensor one = gt_full(ctx, GT_I64, GT_NO_DIMS, 1);
    gt_set_anomaly_mode(ctx, true);
    ck_assert_int_eq(gt_backward(total(gt_gru(x, w, (gt_recurrent_options){.lengths = one}).h)), GT_OK);
    expect_error(gt_gru(x, w, (gt_recurrent_options){0}), GT_ERROR_NOT_FINITE, "gt_gru: the result");
}

TEST(bad_shapes_are_refused) {
    const gt_recurrent_weights w = new_weights(LSTM, IN);
    const gt_tensor x = leaf(GT_DIMS(STEPS, BATCH, IN));
    const gt_recurrent_options none = {0};
    expect_error(gt_lstm(VECTOR(1, 2), w, none), GT_ERROR_SHAPE, "or [steps, in], not [2]");
    expect_error(gt_lstm(gt_cast(x, GT_I64), w, none), GT_ERROR_DTYPE, "I64");
    expect_error(gt_gru(x, w, none), GT_ERROR_SHAPE,
                 "weight_hh [3 * hidden, hidden] with a hidden above 0, not [12, 3]");
    expect_error(gt_lstm(gt_narrow(x, 2, 0, 1), w, none), GT_ERROR_SHAPE, "weight_ih");
    gt_recurrent_weights bad = w;
    bad.bias_hh = VECTOR(1);
    expect_error(gt_lstm(x, bad, none), GT_ERROR_SHAPE, "bias_hh");
    bad.weight_hh = leaf(GT_DIMS(0, 0));
    expect_error(gt_lstm(x, bad, none), GT_ERROR_SHAPE, "not [0, 0]");
    bad.weight_hh = GT_NONE;
    expect_error(gt_lstm(x, bad, none), GT_ERROR_ARGUMENT, "GT_NONE");

    const gt_tensor state = leaf(GT_DIMS(BATCH, HIDDEN));
    expect_error(gt_lstm(x, w, (gt_recurrent_options){.h0 = gt_unsqueeze(state, 0)}), GT_ERROR_SHAPE, "h0");
    expect_error(gt_lstm(x, w, (gt_recurrent_options){.c0 = state, .batch_first = true}), GT_ERROR_SHAPE, "c0");
    expect_error(gt_lstm(x, w, (gt_recurrent_options){.lengths = INDICES(1, 2)}), GT_ERROR_SHAPE, "lengths");
}

TEST(bad_options_are_refused) {
    const gt_recurrent_weights w = new_weights(GRU, IN);
    const gt_tensor x = leaf(GT_DIMS(STEPS, BATCH, IN));
    expect_error(gt_gru(x, w, with_states(LSTM, GT_DIMS(BATCH, HIDDEN))), GT_ERROR_ARGUMENT, "no cell state");
    expect_error(gt_gru(x, w, (gt_recurrent_options){.lengths = VECTOR(1, 2, 3)}), GT_ERROR_DTYPE, "lengths");
    expect_error(gt_gru(x, w, (gt_recurrent_options){.lengths = INDICES(1, 2, -1)}), GT_ERROR_ARGUMENT,
                 "sample 2 has the length -1");
    const gt_recurrent_result y = gt_gru(x, w, (gt_recurrent_options){.lengths = INDICES(1, 6, 1)});
    ck_assert(gt_is_failed(y.output) && gt_is_failed(y.h) && gt_is_failed(y.c));
    expect_error(0, GT_ERROR_ARGUMENT, "gt_gru: sample 1 has the length 6, which is not from 0 to the 5 steps of x");
}
