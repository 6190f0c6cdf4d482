/* An nn.LSTM and an nn.GRU, each of two bidirectional layers, load PyTorch's state_dict and give its results.
 * tests/oracle/make_recurrent.py writes the fixtures. */
#include "support.h"

#include <gradtape/io.h>
#include <gradtape/params_io.h>

enum { STEPS = 6, BATCH = 4, IN = 2, HIDDEN = 3, LAYERS = 2, DIRECTIONS = 2, RUNS = LAYERS * DIRECTIONS };

static gt_params *params;
static gt_recurrent_weights weights[RUNS]; /* in the order of PyTorch's states: layer * DIRECTIONS + direction */

static void load(bool is_lstm) {
    params = gt_params_new(ctx, GT_F64);
    for (int run = 0; run < RUNS; run++) {
        const int layer = run / DIRECTIONS;
        const int64_t in = layer == 0 ? IN : DIRECTIONS * HIDDEN;
        const unsigned flags = run % DIRECTIONS ? GT_LAYER_REVERSE : 0;
        weights[run] = is_lstm ? gt_params_lstm(params, in, HIDDEN, layer, flags, "lstm")
                               : gt_params_gru(params, in, HIDDEN, layer, flags, "gru");
    }
    const gt_load_options options = {.skip = is_lstm ? "gru" : "lstm"};
    ck_assert_int_eq(gt_load_params(FIXTURES "/recurrent.safetensors", params, &options), GT_OK);
}

static gt_tensor from_pytorch(const char *name, gt_dims shape) {
    name_case("%s", name);
    const gt_named wanted = {.name = name, .tensor = gt_empty(ctx, GT_F64, shape)};
    ck_assert_int_eq(gt_load_safetensors(FIXTURES "/recurrent_results.safetensors", &wanted, 1), GT_OK);
    return wanted.tensor;
}

static void expect_as_pytorch(gt_tensor t, const char *name) {
    expect_close(t, from_pytorch(name, gt_shape(t)), 1e-12);
}

/* Returns the result's share of the loss. */
static gt_tensor checked_loss(gt_tensor result, const char *name) {
    expect_as_pytorch(result, name);
    return total(gt_sin(result));
}

static void expect_gradients_of_parameters(void) {
    ck_assert_int_eq(gt_params_count(params), (int64_t)4 * RUNS);
    for (int i = 0; i < gt_params_count(params); i++) {
        const gt_params_entry entry = gt_params_at(params, i);
        char name[GT_MAX_NAME];
        (void)snprintf(name, sizeof name, "grad.%s", entry.name);
        expect_as_pytorch(gt_grad(entry.tensor), name);
    }
}

TEST(an_lstm_with_initial_states) {
    load(true);
    const gt_tensor input = gt_require_grad(from_pytorch("lstm.input", GT_DIMS(STEPS, BATCH, IN)));
    const gt_tensor h0 = gt_require_grad(from_pytorch("lstm.h0", GT_DIMS(RUNS, BATCH, HIDDEN)));
    const gt_tensor c0 = gt_require_grad(from_pytorch("lstm.c0", GT_DIMS(RUNS, BATCH, HIDDEN)));
    gt_tensor h[RUNS], c[RUNS];
    gt_unbind(h0, 0, h, RUNS);
    gt_unbind(c0, 0, c, RUNS);

    gt_tensor x = input;
    for (int layer = 0; layer < LAYERS; layer++) {
        gt_tensor outputs[DIRECTIONS];
        for (int direction = 0; direction < DIRECTIONS; direction++) {
            const int run = layer * DIRECTIONS + direction;
            const gt_recurrent_options options = {.h0 = h[run], .c0 = c[run], .reverse = direction == 1};
            const gt_recurrent_result y = gt_lstm(x, weights[run], options);
            outputs[direction] = y.output;
            h[run] = y.h;
            c[run] = y.c;
        }
        x = gt_cat(outputs, DIRECTIONS, -1);
    }

    gt_tensor loss = checked_loss(x, "lstm.output");
    loss = gt_add(loss, checked_loss(gt_stack(h, RUNS, 0), "lstm.h"));
    loss = gt_add(loss, checked_loss(gt_stack(c, RUNS, 0), "lstm.c"));
    gt_backward(loss);
    expect_as_pytorch(gt_grad(input), "grad.lstm.input");
    expect_as_pytorch(gt_grad(h0), "grad.lstm.h0");
    expect_as_pytorch(gt_grad(c0), "grad.lstm.c0");
    expect_gradients_of_parameters();
}

TEST(a_batch_first_gru_with_lengths) {
    load(false);
    const gt_tensor input = gt_require_grad(from_pytorch("gru.input", GT_DIMS(BATCH, STEPS, IN)));
    gt_recurrent_options options = {.lengths = INDICES(3, 6, 1, 4), .batch_first = true};
    gt_tensor h[RUNS];

    gt_tensor x = input;
    for (int layer = 0; layer < LAYERS; layer++) {
        gt_tensor outputs[DIRECTIONS];
        for (int direction = 0; direction < DIRECTIONS; direction++) {
            const int run = layer * DIRECTIONS + direction;
            options.reverse = direction == 1;
            const gt_recurrent_result y = gt_gru(x, weights[run], options);
            outputs[direction] = y.output;
            h[run] = y.h;
        }
        x = gt_cat(outputs, DIRECTIONS, -1);
    }

    const gt_tensor loss = checked_loss(x, "gru.output");
    gt_backward(gt_add(loss, checked_loss(gt_stack(h, RUNS, 0), "gru.h")));
    expect_as_pytorch(gt_grad(input), "grad.gru.input");
    expect_gradients_of_parameters();
}
