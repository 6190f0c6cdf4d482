/* LSTMs and GRUs. The loops take one sample at a time, and one hidden unit at a time. */
#include "plain.h"

#include <string.h>

enum { IN = 2 };

typedef struct {
    int64_t steps, batch, hidden;
    bool is_lstm, reverse;
    array x, weight_ih, weight_hh, bias_ih, bias_hh, h0, c0;
    array y; /* [steps + 2, batch, hidden]: the output, the final h, and the final c. A GRU's c stays c0 */
} layer;

/* What one step of one sample read: the states before it, and the two products. */
typedef struct {
    double *h, *c, *a, *b;
} step_values;

static int64_t width_of(const layer *l) { return (l->is_lstm ? 4 : 3) * l->hidden; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

/* out = weight v + bias */
static void affine(double *out, int64_t rows, int64_t cols, array weight, array bias, const double *v) {
    for (int64_t i = 0; i < rows; i++) {
        out[i] = bias.value[i];
        for (int64_t j = 0; j < cols; j++) {
            out[i] += weight.value[i * cols + j] * v[j];
        }
    }
}

static void affine_backward(const double *grad, int64_t rows, int64_t cols, array weight, array bias, const double *v,
                            double *grad_v) {
    for (int64_t i = 0; i < rows; i++) {
        bias.grad[i] += grad[i];
        for (int64_t j = 0; j < cols; j++) {
            weight.grad[i * cols + j] += grad[i] * v[j];
            grad_v[j] += grad[i] * weight.value[i * cols + j];
        }
    }
}

/* These two set unit j of the next states. Given `grads`, they also turn the gradients of those states into the
 * gradients of `v`. */

static void lstm_unit(int64_t hidden, int64_t j, step_values v, step_values next, const step_values *grads) {
    const int64_t at[] = {j, hidden + j, 2 * hidden + j, 3 * hidden + j};
    const double i = sigmoid(v.a[at[0]] + v.b[at[0]]);
    const double f = sigmoid(v.a[at[1]] + v.b[at[1]]);
    const double g = tanh(v.a[at[2]] + v.b[at[2]]);
    const double o = sigmoid(v.a[at[3]] + v.b[at[3]]);
    next.c[j] = f * v.c[j] + i * g;
    next.h[j] = o * tanh(next.c[j]);
    if (!grads) return;
    const double dc = grads->c[j] + grads->h[j] * o / pow(cosh(next.c[j]), 2);
    grads->a[at[0]] = dc * g * i * (1 - i);
    grads->a[at[1]] = dc * v.c[j] * f * (1 - f);
    grads->a[at[2]] = dc * i * (1 - g * g);
    grads->a[at[3]] = grads->h[j] * next.h[j] * (1 - o);
    for (int gate = 0; gate < 4; gate++) {
        grads->b[at[gate]] = grads->a[at[gate]];
    }
    grads->c[j] = dc * f;
    grads->h[j] = 0;
}

static void gru_unit(int64_t hidden, int64_t j, step_values v, step_values next, const step_values *grads) {
    const int64_t at[] = {j, hidden + j, 2 * hidden + j};
    const double r = sigmoid(v.a[at[0]] + v.b[at[0]]);
    const double z = sigmoid(v.a[at[1]] + v.b[at[1]]);
    const double n = tanh(v.a[at[2]] + r * v.b[at[2]]);
    next.c[j] = v.c[j];
    next.h[j] = (1 - z) * n + z * v.h[j];
    if (!grads) return;
    grads->a[at[2]] = grads->h[j] * (1 - z) * (1 - n * n);
    grads->a[at[1]] = grads->h[j] * (v.h[j] - n) * z * (1 - z);
    grads->a[at[0]] = grads->a[at[2]] * v.b[at[2]] * r * (1 - r);
    grads->b[at[0]] = grads->a[at[0]];
    grads->b[at[1]] = grads->a[at[1]];
    grads->b[at[2]] = grads->a[at[2]] * r;
    grads->h[j] *= z;
}

static step_values new_values(const layer *l) {
    return (step_values){
        .h = zeros(l->hidden), .c = zeros(l->hidden), .a = zeros(width_of(l)), .b = zeros(width_of(l))};
}

enum { MOST_STEPS = 4 };

static void run_sample(const layer *l, int64_t sample, int64_t length) {
    const int64_t hidden = l->hidden;
    const size_t state_bytes = (size_t)hidden * sizeof(double);
    const int64_t final_h = (l->steps * l->batch + sample) * hidden;
    const int64_t final_c = final_h + l->batch * hidden;
    step_values v[MOST_STEPS + 1] = {new_values(l)};
    memcpy(v[0].h, l->h0.value + sample * hidden, state_bytes);
    memcpy(v[0].c, l->c0.value + sample * hidden, state_bytes);
    for (int64_t turn = 0; turn < length; turn++) {
        const int64_t row = (l->reverse ? length - 1 - turn : turn) * l->batch + sample;
        v[turn + 1] = new_values(l);
        affine(v[turn].a, width_of(l), IN, l->weight_ih, l->bias_ih, l->x.value + row * IN);
        affine(v[turn].b, width_of(l), hidden, l->weight_hh, l->bias_hh, v[turn].h);
        for (int64_t j = 0; j < hidden; j++) {
            (l->is_lstm ? lstm_unit : gru_unit)(hidden, j, v[turn], v[turn + 1], NULL);
        }
        memcpy(l->y.value + row * hidden, v[turn + 1].h, state_bytes);
    }
    memcpy(l->y.value + final_h, v[length].h, state_bytes);
    memcpy(l->y.value + final_c, v[length].c, state_bytes);

    const step_values grads = new_values(l);
    memcpy(grads.h, l->y.grad + final_h, state_bytes);
    memcpy(grads.c, l->y.grad + final_c, state_bytes);
    for (int64_t turn = length - 1; turn >= 0; turn--) {
        const int64_t row = (l->reverse ? length - 1 - turn : turn) * l->batch + sample;
        for (int64_t j = 0; j < hidden; j++) {
            grads.h[j] += l->y.grad[row * hidden + j];
            (l->is_lstm ? lstm_unit : gru_unit)(hidden, j, v[turn], v[turn + 1], &grads);
        }
        affine_backward(grads.a, width_of(l), IN, l->weight_ih, l->bias_ih, l->x.value + row * IN,
                        l->x.grad + row * IN);
        affine_backward(grads.b, width_of(l), hidden, l->weight_hh, l->bias_hh, v[turn].h, grads.h);
    }
    memcpy(l->h0.grad + sample * hidden, grads.h, state_bytes);
    memcpy(l->c0.grad + sample * hidden, grads.c, state_bytes);
}

static void check_layer(bool is_lstm, int64_t batch, int64_t hidden) {
    layer l = {
        .steps = pick(1, MOST_STEPS), .batch = batch, .hidden = hidden, .is_lstm = is_lstm, .reverse = pick(0, 1)};
    name_case("%s of %s, %d steps of %d, hidden %d, reverse %d", is_lstm ? "lstm" : "gru", gt_dtype_name(dtype),
              (int)l.steps, (int)batch, (int)hidden, l.reverse);
    const int64_t width = width_of(&l);
    l.x = input(GT_DIMS(l.steps, batch, IN));
    l.weight_ih = input(GT_DIMS(width, IN));
    l.weight_hh = input_from(gt_scale(noise(dtype, GT_DIMS(width, hidden)), 1 / sqrt((double)hidden)));
    l.bias_ih = input(GT_DIMS(width));
    l.bias_hh = input(GT_DIMS(width));
    l.h0 = input(GT_DIMS(batch, hidden));
    l.c0 = input(GT_DIMS(batch, hidden));
    const bool ragged = pick(0, 1);
    const gt_tensor lengths =
        gt_uniform(ctx, GT_I64, GT_DIMS(batch), ragged ? 0 : (double)l.steps, (double)l.steps + 1);
    const gt_recurrent_weights weights = {l.weight_ih.tensor, l.weight_hh.tensor, l.bias_ih.tensor, l.bias_hh.tensor};
    const gt_recurrent_options options = {
        .h0 = l.h0.tensor,
        .c0 = is_lstm ? l.c0.tensor : GT_NONE,
        .lengths = ragged ? lengths : GT_NONE,
        .reverse = l.reverse,
    };
    const gt_recurrent_result y = (is_lstm ? gt_lstm : gt_gru)(l.x.tensor, weights, options);
    const gt_tensor states = gt_stack(TENSORS(y.h, is_lstm ? y.c : l.c0.tensor), 0);
    l.y = output(gt_cat(TENSORS(y.output, states), 0), GT_DIMS(l.steps + 2, batch, hidden));
    const int64_t *length = gt_data(lengths, GT_I64);
    for (int64_t sample = 0; sample < batch; sample++) {
        run_sample(&l, sample, length[sample]);
    }
    expect_as_loop(l.y, l.x, l.weight_ih, l.weight_hh, l.bias_ih, l.bias_hh, l.h0, l.c0);
}

/* Every tail of two of the widest vectors, and then several strips of the packed weight. */
TEST_EACH(recurrent_layers, VARIANTS) {
    if (!begin_variant(_i, 1)) return;
    for (int64_t hidden = 1; hidden <= 66; hidden += hidden < 33 ? 1 : 33) {
        const gt_scope scope = gt_scope_begin(ctx);
        check_layer(true, pick(1, 7), hidden);
        check_layer(false, pick(1, 7), hidden);
        gt_scope_end(scope);
    }
}

TEST_EACH(recurrent_layers_on_threads, VARIANTS) {
    if (!begin_variant(_i, 3)) return;
    check_layer(true, 23, 64);
    check_layer(false, 23, 64);
}
