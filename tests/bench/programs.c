/* Long tapes of small ops, in F64: a value and its gradient. `det`, `diagonal_lstm` and `particle` are problems of the
 * GradBench suite. */
#include "scalar_programs.h"
#include "workload.h"

#include <stdlib.h>
#include <string.h>

static gt_tensor input(const workload *w) { return w->model.params[0]; }

static gt_tensor inputs_of(const model *m, gt_dims shape) {
    const gt_tensor t = gt_empty(m->ctx, GT_F64, shape);
    const int64_t count = gt_numel(t);
    double *values = calloc((size_t)count, sizeof *values);
    for (int64_t i = 0; values && i < count; i++) {
        values[i] = program_input(i);
    }
    gt_write(t, GT_F64, values, count);
    free(values);
    return t;
}

/* ---- A determinant by expansion in minors. Its size is the side. */

enum { MAX_SIDE = 10 };

static gt_tensor expand_minor(const gt_tensor *row, int side, unsigned columns) {
    gt_tensor sum = GT_NONE;
    int seen = 0;
    for (int j = 0; j < side; j++) {
        if (!(columns >> j & 1)) continue;
        if (columns == 1U << j) return row[j];
        const gt_tensor term = gt_mul(row[j], expand_minor(row + side, side, columns & ~(1U << j)));
        sum = seen == 0 ? term : seen % 2 ? gt_sub(sum, term) : gt_add(sum, term);
        seen++;
    }
    return sum;
}

static gt_tensor det(const workload *w) {
    const int64_t side = w->model.length;
    if (side > MAX_SIDE) return gt_fail(w->model.ctx, GT_ERROR_ARGUMENT, "det's side is at most %d", MAX_SIDE);
    gt_tensor entries[MAX_SIDE * MAX_SIDE];
    gt_unbind(input(w), 0, entries, side * side);
    return expand_minor(entries, (int)side, (1U << side) - 1);
}

static void add_matrix(model *m) { add_param(m, inputs_of(m, GT_DIMS(m->length * m->length))); }

/* ---- The summed squares of a damped pendulum's angle. Its size is the steps, of ten ops each. */

static gt_tensor pendulum(const workload *w) {
    gt_tensor x[PENDULUM_INPUTS];
    gt_unbind(input(w), 0, x, PENDULUM_INPUTS);
    gt_tensor angle = x[ANGLE];
    gt_tensor speed = x[SPEED];
    gt_tensor cost = gt_mul(angle, angle);
    for (int64_t i = 0; i < w->model.length; i++) {
        const gt_tensor braking = gt_add(gt_mul(x[STIFFNESS], gt_sin(angle)), gt_mul(x[DAMPING], speed));
        speed = gt_sub(speed, gt_scale(braking, PENDULUM_TIME_STEP));
        angle = add_scaled(angle, PENDULUM_TIME_STEP, speed);
        cost = gt_add(cost, gt_mul(angle, angle));
    }
    return cost;
}

static void add_pendulum(model *m) { add_param(m, inputs_of(m, GT_DIMS(PENDULUM_INPUTS))); }

/* ---- An LSTM with diagonal weights, which predicts the bits of the next character. Its size is the characters. */

enum { LAYERS = 2, BITS = 14 };
enum { FORGET, INPUT, OUTPUT, CHANGE, GATES };
enum { INPUT_WEIGHT, OUTPUT_WEIGHT, OUTPUT_BIAS, OUTER_PARAMETERS };
enum { LAYER_PARAMETERS = 2 * GATES, STATES = 2 }; /* weights, then biases; h, then the cell */

static gt_tensor step_layer(gt_tensor x, const gt_tensor *parameters, gt_tensor *h, gt_tensor *cell) {
    gt_tensor gate[GATES];
    for (int g = 0; g < GATES; g++) {
        gate[g] = gt_add(gt_mul(g % 2 ? *h : x, parameters[g]), parameters[GATES + g]);
    }
    const gt_tensor change = gt_mul(gt_sigmoid(gate[INPUT]), gt_tanh(gate[CHANGE]));
    *cell = gt_add(gt_mul(*cell, gt_sigmoid(gate[FORGET])), change);
    *h = gt_mul(gt_sigmoid(gate[OUTPUT]), gt_tanh(*cell));
    return *h;
}

static gt_tensor diagonal_lstm(const workload *w) {
    const model *m = &w->model;
    const int64_t steps = m->length - 1;
    gt_tensor *x = calloc((size_t)steps, sizeof *x);
    if (!x) return gt_fail(m->ctx, GT_ERROR_MEMORY, "no memory for the steps' handles");
    gt_tensor parameters[LAYERS * LAYER_PARAMETERS];
    gt_tensor outer[OUTER_PARAMETERS];
    gt_tensor state[LAYERS * STATES];
    gt_unbind(m->params[0], 0, parameters, (int64_t)LAYERS * LAYER_PARAMETERS);
    gt_unbind(m->params[1], 0, outer, OUTER_PARAMETERS);
    gt_unbind(m->buffers[0], 0, state, (int64_t)LAYERS * STATES);
    gt_unbind(gt_mul(gt_narrow(m->x, 0, 0, steps), outer[INPUT_WEIGHT]), 0, x, steps);
    for (int64_t t = 0; t < steps; t++) {
        for (int64_t layer = 0; layer < LAYERS; layer++) {
            gt_tensor *h = &state[layer * STATES];
            x[t] = step_layer(x[t], &parameters[layer * LAYER_PARAMETERS], h, h + 1);
        }
    }
    const gt_tensor y = gt_add(gt_mul(gt_stack(x, steps, 0), outer[OUTPUT_WEIGHT]), outer[OUTPUT_BIAS]);
    free(x);
    const gt_tensor log_odds = gt_sub(y, gt_log(gt_add_scalar(gt_sum(gt_exp(y), GT_DIMS(-1), true), 2)));
    return gt_scale(total(gt_mul(log_odds, gt_narrow(m->x, 0, 1, steps))), -1 / (double)(steps * BITS));
}

static void add_lstm(model *m) {
    add_param(m, inputs_of(m, GT_DIMS((int64_t)LAYERS * LAYER_PARAMETERS, BITS)));
    add_param(m, inputs_of(m, GT_DIMS(OUTER_PARAMETERS, BITS)));
    m->buffers[m->buffer_count++] = inputs_of(m, GT_DIMS((int64_t)LAYERS * STATES, BITS));
    m->x = gt_round(inputs_of(m, GT_DIMS(m->length, BITS)));
}

/* ---- A charged particle whose force is itself a gradient, flown until it lands: the square of its miss. The loop
 * reads values, so it cannot be replayed. */

static const double PARTICLE_TIME_STEP = 0.1;

static gt_tensor pair(const model *m, double x, double y) {
    return gt_from_data(m->ctx, GT_F64, GT_DIMS(2), (double[]){x, y});
}

static gt_tensor component(gt_tensor t, int64_t index) { return gt_narrow(t, 0, index, 1); }

static gt_tensor particle(const workload *w) {
    const model *m = &w->model;
    const gt_tensor places = gt_from_data(m->ctx, GT_F64, GT_DIMS(2, 2), (double[]){10, 10, 10, 0});
    const gt_tensor movable = gt_from_data(m->ctx, GT_F64, GT_DIMS(2, 2), (double[]){0, 1, 0, 0});
    const gt_tensor charges = gt_sub(places, gt_mul(input(w), movable));
    gt_tensor x = gt_require_grad(pair(m, 0, 8));
    gt_tensor v = pair(m, 0.75, 0);
    gt_tensor next = add_scaled(x, PARTICLE_TIME_STEP, v);
    while (gt_item(gt_select(next, 0, 1)) > 0) {
        const gt_tensor squares = gt_reduce(gt_sub(x, charges), GT_REDUCE_SUMSQ, GT_DIMS(-1), false, 1);
        gt_tensor slope = GT_NONE;
        gt_gradients(total(gt_rsqrt(squares)), GT_NONE, &x, 1, &slope, GT_CREATE_GRAPH);
        x = next;
        v = add_scaled(v, -PARTICLE_TIME_STEP, slope);
        next = add_scaled(x, PARTICLE_TIME_STEP, v);
    }
    const gt_tensor miss = gt_sub(component(x, 0), gt_mul(component(v, 0), gt_div(component(x, 1), component(v, 1))));
    return gt_mul(miss, miss);
}

static void add_shift(model *m) { add_param(m, gt_full(m->ctx, GT_F64, GT_DIMS(1), 0)); }

/* ---- */

/* Of the value, and its gradient for the first input. */
static double checksum(const workload *w) {
    const int64_t count = gt_numel(input(w));
    double *values = calloc((size_t)count, sizeof *values);
    const gt_scope scope = gt_scope_begin(w->model.ctx);
    const gt_tensor value = w->op(w);
    gt_backward(value);
    const bool was_read = gt_read(gt_grad(input(w)), GT_F64, values, count) == GT_OK;
    const double sum = was_read ? checksum_of(gt_item(value), values, count) : NAN;
    gt_scope_end(scope);
    free(values);
    return sum;
}

bool prepare_program(workload *w, const request *r) {
    static const struct {
        const char *name;
        gt_tensor (*op)(const workload *w);
        void (*add_inputs)(model *m);
        int64_t usual_size;
    } programs[] = {
        {"det", det, add_matrix, 8},
        {"pendulum", pendulum, add_pendulum, 1000},
        {"diagonal_lstm", diagonal_lstm, add_lstm, 1024},
        {"particle", particle, add_shift, 0},
    };
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        if (strcmp(programs[i].name, r->kind) != 0) continue;
        w->model.dtype = GT_F64;
        w->model.length = r->number_count ? r->numbers[0] : programs[i].usual_size;
        programs[i].add_inputs(&w->model);
        use_op(w, programs[i].op);
        w->checksum = checksum(w);
        return true;
    }
    return false;
}
