#include "users_models.h"

#include "layers.h"

#include <math.h>

enum { CLASSES = 10 };

static gt_tensor normal(const model *m, gt_dims shape) { return gt_normal(m->ctx, m->dtype, shape, 0, 1); }

static void add_classifier(model *m, int64_t width, gt_dims input) {
    add_layer(m, GT_DIMS(CLASSES, width));
    m->x = normal(m, input);
    m->y = random_labels(m, GT_DIMS(m->batch), CLASSES);
}

/* ---- ResNet and MobileNet */

typedef struct {
    int64_t before, width, stride;
} stage;

static void add_conv_norm(model *m, int64_t inputs_in_group, int64_t outputs, int64_t size) {
    add_weight(m, GT_DIMS(outputs, inputs_in_group, size, size));
    add_batch_norm(m, outputs);
}

static gt_tensor next_conv_norm(cursor *at, gt_tensor x, int64_t stride) {
    const gt_conv_options options = padded_for_next(at, x, stride);
    return next_batch_norm(at, gt_conv(x, next(at), GT_NONE, options), true);
}

enum { RESNET_STAGES = 3 };
static const stage resnet_stages[RESNET_STAGES] = {{16, 16, 1}, {16, 32, 2}, {32, 64, 2}};

static gt_tensor resnet_loss(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = gt_relu(next_conv_norm(&at, m->x, 1));
    for (const stage *s = resnet_stages; s < resnet_stages + RESNET_STAGES; s++) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        const gt_tensor branch = next_conv_norm(&at, gt_relu(next_conv_norm(&at, x, s->stride)), 1);
        const gt_tensor shortcut = s->stride == 1 ? x : next_conv_norm(&at, x, s->stride);
        x = gt_scope_return(scope, gt_relu(gt_add(branch, shortcut)));
    }
    return classify(m, &at, gt_global_avg_pool(x));
}

void build_resnet(model *m) {
    add_conv_norm(m, 3, 16, 3);
    for (const stage *s = resnet_stages; s < resnet_stages + RESNET_STAGES; s++) {
        add_conv_norm(m, s->before, s->width, 3);
        add_conv_norm(m, s->width, s->width, 3);
        if (s->stride != 1) add_conv_norm(m, s->before, s->width, 1);
    }
    add_classifier(m, 64, GT_DIMS(m->batch, 3, m->length, m->length));
    train_with_adam(m, resnet_loss);
}

enum { MOBILENET_STAGES = 4, EXPANSION = 4 };
static const stage mobilenet_stages[MOBILENET_STAGES] = {{16, 16, 1}, {16, 24, 2}, {24, 24, 1}, {24, 32, 2}};

static gt_tensor relu6(gt_tensor x) { return gt_clamp(x, 0, 6); }

static gt_tensor mobilenet_loss(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = relu6(next_conv_norm(&at, m->x, 2));
    for (const stage *s = mobilenet_stages; s < mobilenet_stages + MOBILENET_STAGES; s++) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        const gt_tensor wide = relu6(next_conv_norm(&at, x, 1));
        const gt_tensor filtered = relu6(next_conv_norm(&at, wide, s->stride));
        const gt_tensor narrow = next_conv_norm(&at, filtered, 1);
        x = gt_scope_return(scope, s->stride == 1 ? gt_add(narrow, x) : narrow);
    }
    return classify(m, &at, gt_global_avg_pool(x));
}

void build_mobilenet(model *m) {
    add_conv_norm(m, 3, 16, 3);
    for (const stage *s = mobilenet_stages; s < mobilenet_stages + MOBILENET_STAGES; s++) {
        const int64_t wide = EXPANSION * s->before;
        add_conv_norm(m, s->before, wide, 1);
        add_conv_norm(m, 1, wide, 3);
        add_conv_norm(m, wide, s->width, 1);
    }
    add_classifier(m, 32, GT_DIMS(m->batch, 3, m->length, m->length));
    train_with_adam(m, mobilenet_loss);
}

/* ---- Causal dilated convolutions */

enum { TCN_BLOCKS = 4, TCN_CHANNELS = 32 };

static gt_tensor tcn_loss(const model *m) {
    cursor at = start_of(m);
    gt_tensor x = m->x;
    for (int block = 0; block < TCN_BLOCKS; block++) {
        const int64_t dilation = 1 << block;
        const gt_scope scope = gt_scope_begin(m->ctx);
        const gt_tensor padded = gt_pad(x, GT_DIMS(2 * dilation), GT_DIMS(0), 0);
        const gt_tensor filtered = next_conv(&at, padded, (gt_conv_options){.dilation = GT_DIMS(dilation)});
        x = gt_scope_return(scope, gt_add(gt_dropout(gt_relu(filtered), 0.1, true), x));
    }
    return classify(m, &at, gt_global_avg_pool(x));
}

void build_tcn(model *m) {
    for (int block = 0; block < TCN_BLOCKS; block++) {
        add_layer(m, GT_DIMS(TCN_CHANNELS, TCN_CHANNELS, 3));
    }
    add_classifier(m, TCN_CHANNELS, GT_DIMS(m->batch, TCN_CHANNELS, m->length));
    train_with_adam(m, tcn_loss);
}

/* ---- LSTM */

enum { LSTM_INPUTS = 32, LSTM_WIDTH = 128, GATES = 4 };

static gt_tensor lstm_loss(const model *m) {
    const gt_tensor *p = m->params;
    const gt_recurrent_weights weights = {.weight_ih = p[0], .bias_ih = p[1], .weight_hh = p[2], .bias_hh = p[3]};
    return classify(m, &(cursor){.params = p + 4}, gt_lstm(m->x, weights, (gt_recurrent_options){0}).h);
}

void build_lstm(model *m) {
    add_layer(m, GT_DIMS((int64_t)GATES * LSTM_WIDTH, LSTM_INPUTS));
    add_layer(m, GT_DIMS((int64_t)GATES * LSTM_WIDTH, LSTM_WIDTH));
    add_classifier(m, LSTM_WIDTH, GT_DIMS(m->length, m->batch, LSTM_INPUTS));
    train_with_adam(m, lstm_loss);
}

/* ---- Llama */

enum { LLAMA_BLOCKS = 2, LLAMA_WIDTH = 128, LLAMA_HEADS = 4, LLAMA_HIDDEN = 352, VOCABULARY = 512 };

static gt_tensor next_rms_norm(cursor *at, gt_tensor x) { return gt_rms_norm(x, GT_DIMS(LLAMA_WIDTH), next(at), 1e-5); }
static gt_tensor next_product(cursor *at, gt_tensor x) { return gt_linear(x, next(at), GT_NONE); }

static gt_tensor next_heads(const model *m, cursor *at, gt_tensor x) {
    return gt_transpose(gt_reshape(next_product(at, x), GT_DIMS(m->batch, m->length, LLAMA_HEADS, -1)), 1, 2);
}

static gt_tensor rotate(const model *m, gt_tensor t) {
    gt_tensor half[2];
    gt_split(t, -1, NULL, half, 2);
    const gt_tensor turned = gt_cat((gt_tensor[]){gt_neg(half[1]), half[0]}, 2, -1);
    return gt_add(gt_mul(t, m->buffers[0]), gt_mul(turned, m->buffers[1]));
}

static gt_tensor llama_block(const model *m, cursor *at, gt_tensor x) {
    const gt_scope scope = gt_scope_begin(m->ctx);
    gt_tensor normal_x = next_rms_norm(at, x);
    const gt_tensor query = rotate(m, next_heads(m, at, normal_x));
    const gt_tensor key = rotate(m, next_heads(m, at, normal_x));
    const gt_tensor value = next_heads(m, at, normal_x);
    const gt_tensor attended = gt_attention(query, key, value, (gt_attention_options){.causal = true});
    x = gt_add(x, next_product(at, gt_flatten(gt_transpose(attended, 1, 2), 2, 3)));
    normal_x = next_rms_norm(at, x);
    const gt_tensor gate = gt_silu(next_product(at, normal_x));
    const gt_tensor gated = gt_mul(gate, next_product(at, normal_x));
    return gt_scope_return(scope, gt_add(x, next_product(at, gated)));
}

static gt_tensor llama_loss(const model *m) {
    cursor at = start_of(m);
    const gt_tensor table = next(&at);
    gt_tensor x = gt_embedding(table, m->x);
    for (int block = 0; block < LLAMA_BLOCKS; block++) {
        x = llama_block(m, &at, x);
    }
    return gt_cross_entropy(gt_flatten(gt_linear(next_rms_norm(&at, x), table, GT_NONE), 0, 1), m->y);
}

static void add_rms_norm(model *m) { add_param(m, gt_full(m->ctx, m->dtype, GT_DIMS(LLAMA_WIDTH), 1)); }

void build_llama(model *m) {
    add_weight(m, GT_DIMS(VOCABULARY, LLAMA_WIDTH));
    for (int block = 0; block < LLAMA_BLOCKS; block++) {
        add_rms_norm(m);
        for (int i = 0; i < 4; i++) {
            add_weight(m, GT_DIMS(LLAMA_WIDTH, LLAMA_WIDTH));
        }
        add_rms_norm(m);
        add_weight(m, GT_DIMS(LLAMA_HIDDEN, LLAMA_WIDTH));
        add_weight(m, GT_DIMS(LLAMA_HIDDEN, LLAMA_WIDTH));
        add_weight(m, GT_DIMS(LLAMA_WIDTH, LLAMA_HIDDEN));
    }
    add_rms_norm(m);
    const gt_tensor angles = normal(m, GT_DIMS(m->length, LLAMA_WIDTH / LLAMA_HEADS));
    add_buffer(m, gt_cos(angles));
    add_buffer(m, gt_sin(angles));
    m->x = random_labels(m, GT_DIMS(m->batch, m->length), VOCABULARY);
    m->y = random_labels(m, GT_DIMS(m->batch * m->length), VOCABULARY);
    train_with_adam(m, llama_loss);
}

/* ---- The residual of Burgers' equation */

enum { PINN_LAYERS = 4, PINN_WIDTH = 32 };

static gt_tensor recorded_gradient(gt_tensor y, gt_tensor x) {
    gt_tensor grad = GT_NONE;
    gt_gradients(gt_sum(y, GT_ALL_AXES, false), GT_NONE, &x, 1, &grad, GT_CREATE_GRAPH);
    return grad;
}

static gt_tensor pinn_loss(const model *m) {
    cursor at = start_of(m);
    const gt_tensor points = gt_require_grad(gt_clone(m->x));
    gt_tensor hidden = points;
    for (int layer = 0; layer < PINN_LAYERS; layer++) {
        hidden = gt_tanh(next_linear(&at, hidden));
    }
    const gt_tensor u = next_linear(&at, hidden);
    gt_tensor slope[2]; /* along x and t */
    gt_split(recorded_gradient(u, points), 1, NULL, slope, 2);
    const gt_tensor u_xx = gt_narrow(recorded_gradient(slope[0], points), 1, 0, 1);
    const gt_tensor residual = gt_sub(gt_add(slope[1], gt_mul(u, slope[0])), gt_scale(u_xx, 0.01));
    return gt_mean(gt_mul(residual, residual), GT_ALL_AXES, false);
}

void build_pinn(model *m) {
    for (int layer = 0; layer < PINN_LAYERS; layer++) {
        add_layer(m, GT_DIMS(PINN_WIDTH, layer == 0 ? 2 : PINN_WIDTH));
    }
    add_layer(m, GT_DIMS(1, PINN_WIDTH));
    m->x = normal(m, GT_DIMS(m->batch, 2));
    train_with_adam(m, pinn_loss);
}

/* ---- Variational autoencoder */

enum { PIXELS = 784, VAE_WIDTH = 256, CODE = 16 };

static gt_tensor next_two_layers(cursor *at, gt_tensor x) {
    const gt_tensor hidden = gt_relu(next_linear(at, x));
    return next_linear(at, hidden);
}

static gt_tensor vae_loss(const model *m) {
    cursor at = start_of(m);
    gt_tensor code[2];
    gt_split(next_two_layers(&at, m->x), 1, NULL, code, 2);
    const gt_tensor mean = code[0];
    const gt_tensor log_variance = code[1];
    const gt_tensor z = gt_add(mean, gt_mul(gt_exp(gt_scale(log_variance, 0.5)), normal(m, gt_shape(mean))));
    const gt_tensor terms = gt_sub(gt_add(gt_mul(mean, mean), gt_exp(log_variance)), log_variance);
    const gt_tensor divergence = gt_mean(terms, GT_ALL_AXES, false);
    return gt_add(gt_bce_with_logits(next_two_layers(&at, z), m->x), gt_scale(divergence, 0.01));
}

void build_vae(model *m) {
    add_layer(m, GT_DIMS(VAE_WIDTH, PIXELS));
    add_layer(m, GT_DIMS((int64_t)2 * CODE, VAE_WIDTH));
    add_layer(m, GT_DIMS(VAE_WIDTH, CODE));
    add_layer(m, GT_DIMS(PIXELS, VAE_WIDTH));
    m->x = gt_uniform(m->ctx, m->dtype, GT_DIMS(m->batch, PIXELS), 0, 1);
    train_with_adam(m, vae_loss);
}

/* ---- Two large tables */

enum { TABLE_ROWS = 100000, FACTORS = 32 };

static gt_tensor recommender_loss(const model *m) {
    const gt_tensor users = gt_embedding(m->params[0], m->buffers[0]);
    const gt_tensor items = gt_embedding(m->params[1], m->buffers[1]);
    return gt_mse_loss(gt_sum(gt_mul(users, items), GT_DIMS(1), false), m->y);
}

void build_recommender(model *m) {
    for (int table = 0; table < 2; table++) {
        add_weight(m, GT_DIMS(TABLE_ROWS, FACTORS));
        add_buffer(m, random_labels(m, GT_DIMS(m->batch), TABLE_ROWS));
    }
    m->y = normal(m, GT_DIMS(m->batch));
    m->loss = recommender_loss;
    m->optimizer = gt_sgd_new(m->params, m->count, (gt_sgd_options){.lr = 0.1});
}

/* ---- One sample a step */

static gt_tensor online_loss(const model *m) {
    cursor at = start_of(m);
    const gt_tensor features = gt_relu(next_two_layers(&at, m->x));
    return classify(m, &at, features);
}

void build_online(model *m) {
    add_layer(m, GT_DIMS(64, 16));
    add_layer(m, GT_DIMS(64, 64));
    add_layer(m, GT_DIMS(4, 64));
    m->x = normal(m, GT_DIMS(m->batch, 16));
    m->y = random_labels(m, GT_DIMS(m->batch), 4);
    train_with_adam(m, online_loss);
}

void build_narrow_mlp(model *m) {
    add_layer(m, GT_DIMS(50, 20));
    add_layer(m, GT_DIMS(50, 50));
    add_layer(m, GT_DIMS(5, 50));
    m->x = normal(m, GT_DIMS(m->batch, 20));
    m->y = random_labels(m, GT_DIMS(m->batch), 5);
    train_with_adam(m, online_loss);
}
