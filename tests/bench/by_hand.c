#include "by_hand.h"

#include <math.h>
#include <string.h>

static void read_floats(gt_tensor t, float *values) { gt_read(t, GT_F32, values, gt_numel(t)); }

static void expect_same(gt_tensor theirs, gt_dtype dtype, const void *ours) {
    gt_context *ctx = gt_context_of(theirs);
    const gt_tensor difference = gt_sub(theirs, gt_from_data(ctx, dtype, gt_shape(theirs), ours));
    const double error = gt_item(gt_max(gt_abs(difference), GT_ALL_AXES, false));
    const double size = gt_item(gt_max(gt_abs(theirs), GT_ALL_AXES, false));
    if (error > 1e-4 * size) gt_fail(ctx, GT_ERROR_ARGUMENT, "the plain C is off by %g in %g", error, size);
}

/* ---- y = tanh(y w + b), again and again */

static struct {
    float start, w, b, seed;
    float start_grad, w_grad, b_grad;
} chain;

static void chain_step(const workload *unused) {
    (void)unused;
    float y[CHAIN_LINKS + 1];
    y[0] = chain.start;
    for (int i = 0; i < CHAIN_LINKS; i++) {
        y[i + 1] = tanhf(y[i] * chain.w + chain.b);
    }
    float grad = chain.seed;
    float w_grad = 0;
    float b_grad = 0;
    for (int i = CHAIN_LINKS - 1; i >= 0; i--) {
        grad *= 1 - y[i + 1] * y[i + 1];
        b_grad += grad;
        w_grad += grad * y[i];
        grad *= chain.w;
    }
    chain.start_grad = grad;
    chain.w_grad = w_grad;
    chain.b_grad = b_grad;
}

static void prepare_chain(workload *w) {
    const gt_tensor *params = w->model.params;
    read_floats(params[0], &chain.start);
    read_floats(params[1], &chain.w);
    read_floats(params[2], &chain.b);
    read_floats(w->model.y, &chain.seed);
    w->step(w);
    w->step = chain_step;
    w->step(w);
    expect_same(gt_grad(params[1]), GT_F32, &chain.w_grad);
}

/* ---- Rosenbrock's function */

static struct {
    double x[ROSENBROCK_VARIABLES], seed;
    double value, grad[ROSENBROCK_VARIABLES];
} valley;

static void rosenbrock_step(const workload *unused) {
    (void)unused;
    const double *x = valley.x;
    double value = 0;
    memset(valley.grad, 0, sizeof valley.grad);
    for (int i = 0; i + 1 < ROSENBROCK_VARIABLES; i++) {
        const double across = x[i + 1] - x[i] * x[i];
        const double along = 1 - x[i];
        value += 100 * across * across + along * along;
        valley.grad[i] -= valley.seed * (400 * across * x[i] + 2 * along);
        valley.grad[i + 1] += valley.seed * 200 * across;
    }
    valley.value = value;
}

static void prepare_rosenbrock(workload *w) {
    gt_read(w->model.params[0], GT_F64, valley.x, ROSENBROCK_VARIABLES);
    valley.seed = gt_item(w->model.y);
    w->step(w);
    w->step = rosenbrock_step;
    w->step(w);
    expect_same(gt_grad(w->model.params[0]), GT_F64, valley.grad);
}

/* ---- The 2-16-16-1 network. Activations are [features][BATCH], so that vectors run along the batch. */

enum { BATCH = 32, FEATURES = 2, WIDTH = 16 };

static struct {
    float x[FEATURES][BATCH], y[BATCH];
    float w1[WIDTH][FEATURES], b1[WIDTH], w2[WIDTH][WIDTH], b2[WIDTH], w3[1][WIDTH], b3[1];
    float loss;
} net;

static inline void forward(int inputs, int outputs, const float *w, const float *b, const float *restrict in,
                           float *restrict out) {
    for (int o = 0; o < outputs; o++) {
#pragma omp simd
        for (int s = 0; s < BATCH; s++) {
            float sum = b[o];
#pragma GCC unroll 16
            for (int i = 0; i < inputs; i++) {
                sum += w[o * inputs + i] * in[i * BATCH + s];
            }
            out[o * BATCH + s] = sum;
        }
    }
}

static inline void apply_tanh(float *h) {
#pragma omp simd
    for (int i = 0; i < WIDTH * BATCH; i++) {
        h[i] = tanhf(h[i]);
    }
}

/* The gradient before the tanh that gave `in`. */
static inline void backward(int outputs, const float *w, const float *restrict in, const float *restrict out_grad,
                            float *restrict in_grad) {
    for (int i = 0; i < WIDTH; i++) {
#pragma omp simd
        for (int s = 0; s < BATCH; s++) {
            float sum = 0;
#pragma GCC unroll 16
            for (int o = 0; o < outputs; o++) {
                sum += w[o * WIDTH + i] * out_grad[o * BATCH + s];
            }
            in_grad[i * BATCH + s] = sum * (1 - in[i * BATCH + s] * in[i * BATCH + s]);
        }
    }
}

static inline void update(int inputs, int outputs, float *restrict w, float *restrict b, const float *in,
                          const float *out_grad) {
    const float rate = 1e-2F;
    for (int o = 0; o < outputs; o++) {
        float b_grad = 0;
        for (int s = 0; s < BATCH; s++) {
            b_grad += out_grad[o * BATCH + s];
        }
        b[o] -= rate * b_grad;
        for (int i = 0; i < inputs; i++) {
            float w_grad = 0;
            for (int s = 0; s < BATCH; s++) {
                w_grad += out_grad[o * BATCH + s] * in[i * BATCH + s];
            }
            w[o * inputs + i] -= rate * w_grad;
        }
    }
}

static void tiny_mlp_step(const workload *unused) {
    (void)unused;
    float h1[WIDTH * BATCH], h2[WIDTH * BATCH], error[BATCH], grad1[WIDTH * BATCH], grad2[WIDTH * BATCH];
    forward(FEATURES, WIDTH, *net.w1, net.b1, *net.x, h1);
    apply_tanh(h1);
    forward(WIDTH, WIDTH, *net.w2, net.b2, h1, h2);
    apply_tanh(h2);
    forward(WIDTH, 1, *net.w3, net.b3, h2, error);
    float loss = 0;
    for (int s = 0; s < BATCH; s++) {
        const float difference = error[s] - net.y[s];
        loss += difference * difference / BATCH;
        error[s] = 2 * difference / BATCH;
    }
    net.loss = loss;
    backward(1, *net.w3, h2, error, grad2);
    backward(WIDTH, *net.w2, h1, grad2, grad1);
    update(WIDTH, 1, *net.w3, net.b3, h2, error);
    update(WIDTH, WIDTH, *net.w2, net.b2, h1, grad2);
    update(FEATURES, WIDTH, *net.w1, net.b1, *net.x, grad1);
}

static void prepare_tiny_mlp(workload *w) {
    const model *m = &w->model;
    float *const params[] = {*net.w1, net.b1, *net.w2, net.b2, *net.w3, net.b3};
    for (int i = 0; i < m->count; i++) {
        read_floats(m->params[i], params[i]);
    }
    read_floats(gt_transpose(m->x, 0, 1), *net.x);
    read_floats(m->y, net.y);
    w->step(w);
    w->step = tiny_mlp_step;
    w->step(w);
    for (int i = 0; i < m->count; i++) {
        expect_same(m->params[i], GT_F32, params[i]);
    }
}

bool prepare_by_hand(workload *w, const request *r) {
    static const struct {
        const char *name;
        void (*prepare)(workload *w);
    } written[] = {{"scalar_chain", prepare_chain}, {"rosenbrock", prepare_rosenbrock}, {"tiny_mlp", prepare_tiny_mlp}};
    for (size_t i = 0; i < sizeof written / sizeof *written; i++) {
        if (strcmp(written[i].name, r->kind) != 0) continue;
        written[i].prepare(w);
        return true;
    }
    return false;
}
