/* Single ops, forward and backward. sweeps.py explains the numbers of a case. */
#include "layers.h"
#include "workload.h"

#include <string.h>

enum { SLICES = 1024 };

/* The places of a case's numbers. */
enum { SAMPLES, CHANNELS, HEIGHT, WIDTH, SIZE, AXIS = SIZE, TENTHS = SIZE, STRIDE, GROUPS, OUT_CHANNELS };
enum { LENGTH = CHANNELS + 1, TAPS };
enum { ROWS, INPUTS, OUTPUTS };
enum { MATRICES, LEFT_ROWS, DEPTH, RIGHT_COLUMNS };
enum { TABLE_ROWS, ROW_WIDTH, LOOKUPS };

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

/* Depthwise, with the padding of a causal filter. */
static gt_tensor conv_1d(const workload *w) {
    const gt_conv_options options = {.padding = GT_DIMS(w->n[TAPS] - 1), .groups = w->n[CHANNELS]};
    return gt_conv(input(w), weight(w), bias(w), options);
}

static gt_tensor max_pool(const workload *w) { return gt_max_pool(input(w), given_window(w), NULL); }
static gt_tensor avg_pool(const workload *w) { return gt_avg_pool(input(w), given_window(w), true); }
static gt_tensor mean(const workload *w) { return gt_mean(input(w), GT_DIMS(w->n[AXIS]), false); }
static gt_tensor softmax(const workload *w) { return gt_softmax(input(w), (int)w->n[AXIS]); }
static gt_tensor gelu(const workload *w) { return gt_gelu(input(w)); }
static gt_tensor linear(const workload *w) { return gt_linear(input(w), weight(w), bias(w)); }

static gt_tensor sum(const workload *w) { return gt_sum(input(w), GT_DIMS(w->n[AXIS]), false); }
static gt_tensor prod(const workload *w) { return gt_reduce(input(w), GT_REDUCE_PROD, GT_DIMS(w->n[AXIS]), false, 1); }
static gt_tensor roll(const workload *w) { return gt_roll(input(w), GT_DIMS(1), GT_DIMS(-1)); }
static gt_tensor cat(const workload *w) { return gt_cat(w->model.params, 2, -1); }
static gt_tensor mul(const workload *w) { return gt_mul(input(w), weight(w)); }
static gt_tensor matmul(const workload *w) { return gt_matmul(input(w), weight(w)); }
static gt_tensor pow_scalar(const workload *w) { return gt_pow_scalar(input(w), (double)w->n[TENTHS] / 10); }
static gt_tensor pow_tensor(const workload *w) { return gt_pow(input(w), w->model.x); }
static gt_tensor cast(const workload *w) { return gt_cast(w->model.x, GT_F32); }
static gt_tensor look_up(const workload *w) { return gt_index_select(input(w), 0, w->model.x); }

static gt_tensor scatter_rows(const workload *w) {
    return gt_scatter_add(input(w), 0, gt_expand(gt_unsqueeze(w->model.x, 1), gt_shape(weight(w))), weight(w));
}

/* Of the two halves of the last axis. */
static gt_tensor mul_halves(const workload *w) {
    gt_tensor half[2];
    gt_split(input(w), -1, NULL, half, 2);
    return gt_mul(half[0], half[1]);
}

static gt_tensor attend(const workload *w, bool causal) {
    const gt_tensor *p = w->model.params;
    return gt_attention(p[0], p[1], p[2], (gt_attention_options){.causal = causal});
}

static gt_tensor attention(const workload *w) { return attend(w, false); }
static gt_tensor causal_attention(const workload *w) { return attend(w, true); }

static gt_tensor frozen_batch_norm(const workload *w) {
    const gt_tensor *running = w->model.buffers;
    return gt_batch_norm(input(w), running[0], running[1], weight(w), bias(w), false, 0.1, 1e-5);
}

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

static gt_dims given_shape(const workload *w) {
    return GT_DIMS(w->n[SAMPLES], w->n[CHANNELS], w->n[HEIGHT], w->n[WIDTH]);
}

static gt_tensor given_uniform(const workload *w, double low, double high) {
    return gt_uniform(w->model.ctx, w->model.dtype, given_shape(w), low, high);
}

static void add_images(workload *w, const request *r) { add_input(&w->model, given_shape(w), is_transposed(r)); }

static void add_pair(workload *w, const request *r) {
    add_images(w, r);
    add_images(w, r);
}

static void add_triple(workload *w, const request *r) {
    add_pair(w, r);
    add_images(w, r);
}

static void add_broadcast_pair(workload *w, const request *r) {
    gt_dims shape = given_shape(w);
    shape.at[w->n[AXIS]] = 1;
    add_images(w, r);
    add_input(&w->model, shape, false);
}

/* Near 1, so that a long product stays in range. */
static void add_factors(workload *w, const request *r) {
    (void)r;
    add_param(&w->model, given_uniform(w, 0.9, 1.1));
}

static void add_bases(workload *w, const request *r) {
    add_param(&w->model, strstr(r->variant, "signed") ? given_uniform(w, -1, 1) : given_uniform(w, 0.5, 2));
}

static void add_bases_and_exponents(workload *w, const request *r) {
    add_bases(w, r);
    const gt_tensor exponents = given_uniform(w, 1, 8);
    w->model.x = strstr(r->variant, "whole") ? gt_floor(exponents) : exponents;
}

static void add_cast_input(workload *w, const request *r) {
    gt_dtype dtype = w->model.dtype;
    if (strcmp(r->variant, "u8") == 0) dtype = GT_U8;
    if (strcmp(r->variant, "i64") == 0) dtype = GT_I64;
    w->model.x = gt_uniform(w->model.ctx, dtype, given_shape(w), 0, 256);
}

static void add_matrices(workload *w, const request *r) {
    const int64_t *n = w->n;
    add_input(&w->model, GT_DIMS(n[MATRICES], n[LEFT_ROWS], n[DEPTH]), is_transposed(r));
    add_input(&w->model, GT_DIMS(strstr(r->variant, "shared") ? 1 : n[MATRICES], n[DEPTH], n[RIGHT_COLUMNS]), false);
}

static void add_table(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(w->n[TABLE_ROWS], w->n[ROW_WIDTH]), is_transposed(r));
    w->model.x = random_labels(&w->model, GT_DIMS(w->n[LOOKUPS]), (double)w->n[TABLE_ROWS]);
}

static void add_table_and_rows(workload *w, const request *r) {
    add_table(w, r);
    add_input(&w->model, GT_DIMS(w->n[LOOKUPS], w->n[ROW_WIDTH]), false);
}

static void add_slices(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(SLICES, 16, 64), is_transposed(r));
}

static void add_conv_inputs(workload *w, const request *r) {
    const int64_t *n = w->n;
    add_images(w, r);
    add_weight_and_bias(&w->model, GT_DIMS(n[OUT_CHANNELS], n[CHANNELS] / n[GROUPS], n[SIZE], n[SIZE]));
}

static void add_conv_1d_inputs(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(w->n[SAMPLES], w->n[CHANNELS], w->n[LENGTH]), is_transposed(r));
    add_weight_and_bias(&w->model, GT_DIMS(w->n[CHANNELS], 1, w->n[TAPS]));
}

static void add_norm_inputs(workload *w, const request *r) {
    add_images(w, r);
    add_weight_and_bias(&w->model, GT_DIMS(w->n[CHANNELS]));
}

static void add_frozen_norm_inputs(workload *w, const request *r) {
    add_images(w, r);
    add_batch_norm(&w->model, w->n[CHANNELS]);
}

static void add_linear_inputs(workload *w, const request *r) {
    add_input(&w->model, GT_DIMS(w->n[ROWS], w->n[INPUTS]), is_transposed(r));
    add_weight_and_bias(&w->model, GT_DIMS(w->n[OUTPUTS], w->n[INPUTS]));
}

static void detach_inputs(model *m) {
    for (int i = 0; i < m->count; i++) {
        m->params[i] = gt_detach(m->params[i]);
    }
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
        {"conv_1d", conv_1d, add_conv_1d_inputs},
        {"max_pool", max_pool, add_images},
        {"avg_pool", avg_pool, add_images},
        {"mean", mean, add_images},
        {"softmax", softmax, add_images},
        {"gelu", gelu, add_images},
        {"linear", linear, add_linear_inputs},
        {"batch_norm", batch_norm, add_norm_inputs},
        {"frozen_batch_norm", frozen_batch_norm, add_frozen_norm_inputs},
        {"sum", sum, add_images},
        {"prod", prod, add_factors},
        {"roll", roll, add_images},
        {"cat", cat, add_pair},
        {"mul", mul, add_broadcast_pair},
        {"mul_halves", mul_halves, add_images},
        {"matmul", matmul, add_matrices},
        {"pow_scalar", pow_scalar, add_bases},
        {"pow", pow_tensor, add_bases_and_exponents},
        {"cast", cast, add_cast_input},
        {"look_up", look_up, add_table},
        {"scatter_rows", scatter_rows, add_table_and_rows},
        {"attention", attention, add_triple},
        {"causal_attention", causal_attention, add_triple},
    };
    static const int64_t usual[MAX_NUMBERS] = {32, 64, 32, 32, 1, 1, 1, 1};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        if (strcmp(ops[i].name, r->kind) != 0) continue;
        for (int j = 0; j < MAX_NUMBERS; j++) {
            w->n[j] = j < r->number_count ? r->numbers[j] : usual[j];
        }
        ops[i].add_inputs(w, r);
        if (strstr(r->variant, "forward")) detach_inputs(&w->model);
        use_op(w, ops[i].op);
        return true;
    }
    return false;
}
