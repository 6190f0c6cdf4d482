/* Single ops, forward and backward. compare.py explains the numbers of a case of its sweep. */
#include "workload.h"

#include <string.h>

enum { SLICES = 1024 };

/* The places of a case's numbers. */
enum { SAMPLES, CHANNELS, HEIGHT, WIDTH, SIZE, AXIS = SIZE, STRIDE, GROUPS, OUT_CHANNELS };
enum { ROWS, INPUTS, OUTPUTS };

static gt_tensor input(const workload *w) { return w->model.params[0]; }
static gt_tensor weight(const workload *w) { return w->model.params[1]; }
static gt_tensor bias(const workload *w) { return w->model.params[2]; }

static gt_window window(int64_t size, int64_t stride, int64_t padding) {
    return (gt_window){.size = GT_DIMS(size), .stride = GT_DIMS(stride), .padding = GT_DIMS(padding)};
}

static gt_window given_window(const workload *w) { return window(w->n[SIZE], w->n[STRIDE], w->n[SIZE] / 2); }

static gt_tensor scalar_chain(const workload *w) {
    gt_tensor y = input(w);
    for (int64_t i = 0; i < w->model.length; i++) {
        y = gt_tanh(gt_add(gt_mul(y, weight(w)), bias(w)));
    }
    return y;
}

/* The sum of 100 (x[i + 1] - x[i]^2)^2 + (1 - x[i])^2, one scalar at a time. */
static gt_tensor rosenbrock(const workload *w) {
    gt_tensor x[ROSENBROCK_VARIABLES];
    gt_unbind(input(w), 0, x, ROSENBROCK_VARIABLES);
    const gt_tensor one = gt_scalar_like(x[0], 1);
    gt_tensor sum = gt_scalar_like(x[0], 0);
    for (int i = 0; i + 1 < ROSENBROCK_VARIABLES; i++) {
        const gt_tensor across = gt_sub(x[i + 1], gt_mul(x[i], x[i]));
        const gt_tensor along = gt_sub(one, x[i]);
        sum = gt_add(sum, gt_add(gt_scale(gt_mul(across, across), 100), gt_mul(along, along)));
    }
    return sum;
}

static gt_tensor mean_0_2_3(const workload *w) { return gt_mean(input(w), GT_DIMS(0, 2, 3), false); }
static gt_tensor mean_1(const workload *w) { return gt_mean(input(w), GT_DIMS(1), false); }
static gt_tensor logsumexp_3(const workload *w) { return gt_logsumexp(input(w), GT_DIMS(3), false); }
static gt_tensor global_avg_pool(const workload *w) { return gt_global_avg_pool(input(w)); }
static gt_tensor global_max_pool(const workload *w) { return gt_global_max_pool(input(w)); }
static gt_tensor max_pool_2x2(const workload *w) { return gt_max_pool(input(w), window(2, 2, 0), NULL); }
static gt_tensor max_pool_3x3(const workload *w) { return gt_max_pool(input(w), window(3, 2, 1), NULL); }

static gt_tensor pool_unpool_2x2(const workload *w) {
    gt_tensor indices;
    const gt_tensor pooled = gt_max_pool(input(w), window(2, 2, 0), &indices);
    return gt_max_unpool(pooled, indices, GT_DIMS(w->n[HEIGHT], w->n[WIDTH]), GT_UNPOOL_SET);
}

static gt_tensor unbind_stack(const workload *w) {
    gt_tensor slices[SLICES];
    gt_unbind(input(w), 0, slices, SLICES);
    return gt_stack(slices, SLICES, 0);
}

static gt_tensor conv(const workload *w) {
    const gt_window given = given_window(w);
    const gt_conv_options options = {.stride = given.stride, .padding = given.padding, .groups = w->n[GROUPS]};
    return gt_conv(input(w), weight(w), bias(w), options);
}

static gt_tensor max_pool(const workload *w) { return gt_max_pool(input(w), given_window(w), NULL); }
static gt_tensor avg_pool(const workload *w) { return gt_avg_pool(input(w), given_window(w), true); }
static gt_tensor mean(const workload *w) { return gt_mean(input(w), GT_DIMS(w->n[AXIS]), false); }
static gt_tensor softmax(const workload *w) { return gt_softmax(input(w), (int)w->n[AXIS]); }
static gt_tensor gelu(const workload *w) { return gt_gelu(input(w)); }
static gt_tensor linear(const workload *w) { return gt_linear(input(w), weight(w), bias(w)); }

static gt_tensor batch_norm(const workload *w) {
    return gt_batch_norm(input(w), GT_NONE, GT_NONE, weight(w), bias(w), true, 0.1, 1e-5);
}

/* ---- Their inputs */

static void add_input(model *m, gt_dims shape, bool transposed) {
    const gt_tensor t = gt_normal(m->ctx, m->dtype, shape, 0, 1);
    add_param(m, transposed ? gt_transpose(gt_contiguous(gt_transpose(t, -1, -2)), -1, -2) : t);
}

static void add_weight_and_bias(model *m, gt_dims shape) {
    add_input(m, shape, false);
    add_input(m, GT_DIMS(shape.at[0]), false);
}

static void add_scalars(workload *w, const request *r) {
    static const double scalars[] = {0.5, 0.9, 0.1};
    w->model.length = CHAIN_LINKS * r->times;
    for (int i = 0; i < 3; i++) {
        add_param(&w->model, gt_full(w->model.ctx, w->model.dtype, GT_NO_DIMS, scalars[i]));
    }
}

static void add_variables(workload *w, const request *r) {
    (void)r;
    w->model.dtype = GT_F64;
    add_input(&w->model, GT_DIMS(ROSENBROCK_VARIABLES), false);
}

static bool is_transposed(const request *r) { return strcmp(r->variant, "transposed") == 0; }

static void add_images(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(w->n[SAMPLES], w->n[CHANNELS], w->n[HEIGHT], w->n[WIDTH]), is_transposed(r));
}

static void add_slices(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(SLICES, 16, 64), is_transposed(r));
}

static void add_conv_inputs(workload *w, const request *r) {
    const int64_t *n = w->n;
    add_images(w, r);
    add_weight_and_bias(&w->model, GT_DIMS(n[OUT_CHANNELS], n[CHANNELS] / n[GROUPS], n[SIZE], n[SIZE]));
}

static void add_norm_inputs(workload *w, const request *r) {
    add_images(w, r);
    add_weight_and_bias(&w->model, GT_DIMS(w->n[CHANNELS]));
}

static void add_linear_inputs(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(w->n[ROWS], w->n[INPUTS]), is_transposed(r));
    add_weight_and_bias(&w->model, GT_DIMS(w->n[OUTPUTS], w->n[INPUTS]));
}

bool prepare_op(workload *w, const request *r) {
    static const struct {
        const char *name;
        gt_tensor (*op)(const workload *w);
        void (*add_inputs)(workload *w, const request *r);
    } ops[] = {
        {"scalar_chain", scalar_chain, add_scalars},
        {"rosenbrock", rosenbrock, add_variables},
        {"mean_0_2_3", mean_0_2_3, add_images},
        {"mean_1", mean_1, add_images},
        {"logsumexp_3", logsumexp_3, add_images},
        {"global_avg_pool", global_avg_pool, add_images},
        {"global_max_pool", global_max_pool, add_images},
        {"max_pool_2x2", max_pool_2x2, add_images},
        {"max_pool_3x3_s2_p1", max_pool_3x3, add_images},
        {"pool_unpool_2x2", pool_unpool_2x2, add_images},
        {"unbind_stack", unbind_stack, add_slices},
        {"conv", conv, add_conv_inputs},
        {"max_pool", max_pool, add_images},
        {"avg_pool", avg_pool, add_images},
        {"mean", mean, add_images},
        {"softmax", softmax, add_images},
        {"gelu", gelu, add_images},
        {"linear", linear, add_linear_inputs},
        {"batch_norm", batch_norm, add_norm_inputs},
    };
    static const int64_t usual[MAX_NUMBERS] = {32, 64, 32, 32, 1, 1, 1, 1};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        if (strcmp(ops[i].name, r->kind) != 0) continue;
        for (int j = 0; j < MAX_NUMBERS; j++) {
            w->n[j] = j < r->number_count ? r->numbers[j] : usual[j];
        }
        ops[i].add_inputs(w, r);
        use_op(w, ops[i].op);
        return true;
    }
    return false;
}
