/* Models with small planes, scattered rows and broadcast products. "NAME_inference" predicts for one sample.
 * tiny_models_peer.py has the same models, and draws the same numbers in the same order. */
#include "layers.h"
#include "workload.h"

#include <string.h>

static gt_tensor data(const model *m, gt_dims shape) { return gt_uniform(m->ctx, m->dtype, shape, -1, 1); }

static bool is_training(const model *m) { return m->optimizer != NULL; }

static void add_head(model *m, int64_t classes, int64_t width) {
    add_layer(m, GT_DIMS(classes, width));
    m->y = random_labels(m, GT_DIMS(m->batch), (double)classes);
}

static gt_tensor loss_or_logits(const model *m, cursor *at, gt_tensor features) {
    return is_training(m) ? classify(m, at, features) : next_linear(at, features);
}

/* ---- Two of MLPerf Tiny's models: keyword spotting, without its dropout, and visual wake words */

static void add_conv_block(model *m, gt_dims weight) {
    add_layer(m, weight);
    add_batch_norm(m, weight.at[0]);
}

static gt_tensor next_conv_block(const model *m, cursor *at, gt_tensor x, gt_conv_options options) {
    return gt_relu(next_batch_norm(at, next_conv(at, x, options), is_training(m)));
}

static void add_separable(model *m, int64_t before, int64_t width) {
    add_conv_block(m, GT_DIMS(before, 1, 3, 3));
    add_conv_block(m, GT_DIMS(width, before, 1, 1));
}

static gt_tensor next_separable(const model *m, cursor *at, gt_tensor x, int64_t stride) {
    const gt_scope scope = gt_scope_begin(m->ctx);
    const gt_tensor filtered = next_conv_block(m, at, x, padded_for_next(at, x, stride));
    return gt_scope_return(scope, next_conv_block(m, at, filtered, (gt_conv_options){0}));
}

enum { DSCNN_BLOCKS = 4, DSCNN_WIDTH = 64 };

static gt_tensor dscnn(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = next_conv_block(m, &at, m->x, (gt_conv_options){.stride = GT_DIMS(2), .padding = GT_DIMS(5, 1)});
    for (int block = 0; block < DSCNN_BLOCKS; block++) {
        x = next_separable(m, &at, x, 1);
    }
    return loss_or_logits(m, &at, gt_global_avg_pool(x));
}

static void add_dscnn(model *m) {
    m->x = data(m, GT_DIMS(m->batch, 1, 49, 10));
    add_conv_block(m, GT_DIMS(DSCNN_WIDTH, 1, 10, 4));
    for (int block = 0; block < DSCNN_BLOCKS; block++) {
        add_separable(m, DSCNN_WIDTH, DSCNN_WIDTH);
    }
    add_head(m, 12, DSCNN_WIDTH);
}

enum { VWW_BLOCKS = 13 };
static const int64_t vww_widths[VWW_BLOCKS + 1] = {8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256};

static gt_tensor vww(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = next_conv_block(m, &at, m->x, padded_for_next(&at, m->x, 2));
    for (int block = 0; block < VWW_BLOCKS; block++) {
        const bool halves = block > 0 && vww_widths[block + 1] > vww_widths[block];
        x = next_separable(m, &at, x, halves ? 2 : 1);
    }
    return loss_or_logits(m, &at, gt_global_avg_pool(x));
}

static void add_vww(model *m) {
    m->x = data(m, GT_DIMS(m->batch, 3, 96, 96));
    add_conv_block(m, GT_DIMS(vww_widths[0], 3, 3, 3));
    for (int block = 0; block < VWW_BLOCKS; block++) {
        add_separable(m, vww_widths[block], vww_widths[block + 1]);
    }
    add_head(m, 2, vww_widths[VWW_BLOCKS]);
}

/* ---- Weighted messages on one graph of Cora's size. Its nodes are the batch. */

enum { GNN_LAYERS = 3, GNN_WIDTH = 32, EDGES = 10556 };
enum { SOURCES, TARGETS, EDGE_WEIGHTS }; /* the buffers */

static gt_tensor gnn(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = m->x;
    for (int layer = 0; layer < GNN_LAYERS; layer++) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        x = next_linear(&at, x);
        const gt_tensor messages = gt_mul(gt_index_select(x, 0, m->buffers[SOURCES]), m->buffers[EDGE_WEIGHTS]);
        const gt_tensor targets = gt_expand(gt_unsqueeze(m->buffers[TARGETS], 1), gt_shape(messages));
        x = gt_scope_return(scope, gt_relu(gt_scatter_add(x, 0, targets, messages)));
    }
    return loss_or_logits(m, &at, x);
}

static void add_gnn(model *m) {
    m->x = data(m, GT_DIMS(m->batch, GNN_WIDTH));
    add_buffer(m, random_labels(m, GT_DIMS(EDGES), (double)m->batch));
    add_buffer(m, random_labels(m, GT_DIMS(EDGES), (double)m->batch));
    add_buffer(m, data(m, GT_DIMS(EDGES, 1)));
    for (int layer = 0; layer < GNN_LAYERS; layer++) {
        add_layer(m, GT_DIMS(GNN_WIDTH, GNN_WIDTH));
    }
    add_head(m, 7, GNN_WIDTH);
}

/* ---- Linear recurrences: minGRU, and one selective state-space block */

enum { FEATURES = 32, INNER = 64, MINGRU_LAYERS = 2, MINGRU_STEPS = 128, MAMBA_STEPS = 64, STATE = 16, TAPS = 4 };

/* h[t] = keep[t] * h[t - 1] + input[t], along axis 1. */
static gt_tensor scan(const model *m, gt_tensor keep, gt_tensor input) {
    const gt_scope scope = gt_scope_begin(m->ctx);
    const int64_t steps = gt_size(keep, 1);
    gt_tensor keeps[MINGRU_STEPS]; /* the longer of the two */
    gt_tensor h[MINGRU_STEPS];
    gt_unbind(keep, 1, keeps, steps);
    gt_unbind(input, 1, h, steps);
    for (int64_t t = 1; t < steps; t++) {
        h[t] = gt_add(gt_mul(keeps[t], h[t - 1]), h[t]);
    }
    return gt_scope_return(scope, gt_stack(h, steps, 1));
}

static gt_tensor mingru(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = m->x;
    for (int layer = 0; layer < MINGRU_LAYERS; layer++) {
        const gt_tensor gate = gt_sigmoid(next_linear(&at, x));
        const gt_tensor input = gt_mul(gate, next_linear(&at, x));
        x = scan(m, gt_add_scalar(gt_neg(gate), 1), input);
    }
    return loss_or_logits(m, &at, gt_select(x, 1, -1));
}

static void add_mingru(model *m) {
    m->x = data(m, GT_DIMS(m->batch, MINGRU_STEPS, FEATURES));
    for (int layer = 0; layer < MINGRU_LAYERS; layer++) {
        const gt_dims weight = GT_DIMS(INNER, layer == 0 ? FEATURES : INNER);
        add_layer(m, weight);
        add_layer(m, weight);
    }
    add_head(m, 10, INNER);
}

static gt_tensor mamba(const model *m) {
    cursor at = start_of(m);
    const gt_tensor gate = gt_silu(next_linear(&at, m->x));
    const gt_tensor signals = gt_transpose(next_linear(&at, m->x), 1, 2);
    const gt_tensor filtered =
        next_conv(&at, signals, (gt_conv_options){.padding = GT_DIMS(TAPS - 1), .groups = INNER});
    const gt_tensor u = gt_silu(gt_transpose(gt_narrow(filtered, 2, 0, MAMBA_STEPS), 1, 2));
    const gt_tensor delta = gt_softplus(next_linear(&at, u));
    const gt_tensor b = gt_unsqueeze(next_linear(&at, u), 2);
    const gt_tensor c = gt_unsqueeze(next_linear(&at, u), 2);
    const gt_tensor a = gt_neg(gt_exp(next(&at)));
    const gt_tensor input = gt_mul(gt_unsqueeze(gt_mul(delta, u), 3), b); /* [batch, steps, INNER, STATE] */
    const gt_tensor h = scan(m, gt_exp(gt_mul(gt_unsqueeze(delta, 3), a)), input);
    const gt_tensor y = gt_mul(gt_add(gt_sum(gt_mul(h, c), GT_DIMS(3), false), u), gate);
    return loss_or_logits(m, &at, gt_mean(y, GT_DIMS(1), false));
}

static void add_mamba(model *m) {
    m->x = data(m, GT_DIMS(m->batch, MAMBA_STEPS, FEATURES));
    add_layer(m, GT_DIMS(INNER, FEATURES));
    add_layer(m, GT_DIMS(INNER, FEATURES));
    add_layer(m, GT_DIMS(INNER, 1, TAPS));
    add_layer(m, GT_DIMS(INNER, INNER));
    add_layer(m, GT_DIMS(STATE, INNER));
    add_layer(m, GT_DIMS(STATE, INNER));
    add_param(m, data(m, GT_DIMS(INNER, STATE)));
    add_head(m, 10, INNER);
}

/* ---- */

static void use_training(workload *w, gt_tensor (*loss)(const model *m)) {
    train_with_adam(&w->model, loss);
    w->step = model_step;
    w->step(w);
    const gt_tensor gradient = gt_grad(w->model.params[0]);
    w->checksum = product_of_norms(&gradient, 1);
    gt_release(gradient);
}

/* It leaves the logits in y. */
static void inference_step(const workload *w) {
    const model *m = &w->model;
    const gt_scope scope = gt_no_grad_begin(m->ctx);
    gt_copy(m->y, m->loss(m));
    gt_scope_end(scope);
}

static void use_inference(workload *w, gt_tensor (*logits)(const model *m)) {
    model *m = &w->model;
    const gt_scope scope = gt_no_grad_begin(m->ctx);
    m->y = gt_scope_return(scope, logits(m));
    m->loss = logits;
    w->step = inference_step;
    w->checksum = product_of_norms(&m->y, 1);
}

bool prepare_tiny_model(workload *w, const request *r) {
    static const struct {
        const char *name;
        gt_tensor (*forward)(const model *m);
        void (*add_tensors)(model *m);
        int64_t batch;
        void (*use)(workload *w, gt_tensor (*forward)(const model *m));
    } models[] = {
        {"dscnn", dscnn, add_dscnn, 32, use_training}, {"dscnn_inference", dscnn, add_dscnn, 1, use_inference},
        {"vww", vww, add_vww, 16, use_training},       {"vww_inference", vww, add_vww, 1, use_inference},
        {"gnn", gnn, add_gnn, 2708, use_training},     {"mingru", mingru, add_mingru, 16, use_training},
        {"mamba", mamba, add_mamba, 8, use_training},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        if (strcmp(models[i].name, r->kind) != 0) continue;
        w->model.batch = models[i].batch * r->times;
        models[i].add_tensors(&w->model);
        models[i].use(w, models[i].forward);
        return true;
    }
    return false;
}
