#include "models.h"

#include <math.h>
#include <stdlib.h>

static gt_tensor within(const model *m, gt_dims shape, double bound) {
    return gt_uniform(m->ctx, m->dtype, shape, -bound, bound);
}

gt_tensor random_labels(const model *m, gt_dims shape, double classes) {
    return gt_uniform(m->ctx, GT_I64, shape, 0, classes);
}

void add_param(model *m, gt_tensor t) { m->params[m->count++] = gt_require_grad(t); }

static double bound_for(gt_dims weight) {
    double fan_in = 1;
    for (int axis = 1; axis < weight.count; axis++) {
        fan_in *= (double)weight.at[axis];
    }
    return 1 / sqrt(fan_in);
}

void add_weight(model *m, gt_dims shape) { add_param(m, within(m, shape, bound_for(shape))); }

void add_layer(model *m, gt_dims shape) {
    add_weight(m, shape);
    add_param(m, within(m, GT_DIMS(shape.at[0]), bound_for(shape)));
}

void add_norm(model *m, int64_t width) {
    add_param(m, gt_full(m->ctx, m->dtype, GT_DIMS(width), 1));
    add_param(m, gt_full(m->ctx, m->dtype, GT_DIMS(width), 0));
}

static void use_adam(model *m, gt_tensor (*loss)(const model *m)) {
    m->loss = loss;
    m->optimizer = gt_adam_new(m->params, m->count, gt_adam_defaults(1e-3));
}

static gt_tensor linear(gt_tensor x, const gt_tensor *layer) { return gt_linear(x, layer[0], layer[1]); }

static gt_tensor tiny_mlp_loss(const model *m) {
    const gt_tensor *p = m->params;
    return gt_mse_loss(linear(gt_tanh(linear(gt_tanh(linear(m->x, p)), p + 2)), p + 4), m->y);
}

void build_tiny_mlp(model *m) {
    add_layer(m, GT_DIMS(16, 2));
    add_layer(m, GT_DIMS(16, 16));
    add_layer(m, GT_DIMS(1, 16));
    m->x = within(m, GT_DIMS(m->batch, 2), 2);
    m->y = within(m, GT_DIMS(m->batch, 1), 2);
    m->loss = tiny_mlp_loss;
    m->optimizer = gt_sgd_new(m->params, m->count, (gt_sgd_options){.lr = 1e-2});
}

static gt_tensor mlp_loss(const model *m) {
    return gt_cross_entropy(linear(gt_relu(linear(m->x, m->params)), m->params + 2), m->y);
}

void build_mlp(model *m) {
    add_layer(m, GT_DIMS(128, 784));
    add_layer(m, GT_DIMS(10, 128));
    m->x = within(m, GT_DIMS(m->batch, 784), 2);
    m->y = random_labels(m, GT_DIMS(m->batch), 10);
    use_adam(m, mlp_loss);
}

static gt_tensor cnn_loss(const model *m) {
    const gt_tensor *p = m->params;
    gt_tensor x = m->x;
    for (int block = 0; block < 3; block++, p += m->batch_norm ? 4 : 2) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        x = gt_conv(x, p[0], p[1], (gt_conv_options){.padding = GT_DIMS(1)});
        x = gt_relu(m->batch_norm ? gt_batch_norm(x, GT_NONE, GT_NONE, p[2], p[3], true, 0.1, 1e-5) : x);
        x = gt_scope_return(scope,
                            block < 2 ? gt_max_pool(x, (gt_window){.size = GT_DIMS(2)}, NULL) : gt_global_avg_pool(x));
    }
    return gt_cross_entropy(linear(x, p), m->y);
}

void build_cnn(model *m) {
    static const int64_t channels[] = {1, 16, 32, 64};
    for (int block = 0; block < 3; block++) {
        add_layer(m, GT_DIMS(channels[block + 1], channels[block], 3, 3));
        if (m->batch_norm) add_norm(m, channels[block + 1]);
    }
    add_layer(m, GT_DIMS(10, 64));
    m->x = within(m, GT_DIMS(m->batch, 1, m->length, m->length), 2);
    m->y = random_labels(m, GT_DIMS(m->batch), 10);
    use_adam(m, cnn_loss);
}

static gt_tensor gru_loss(const model *m) {
    gt_tensor *steps = calloc((size_t)m->length, sizeof *steps);
    gt_tensor h = gt_full(m->ctx, m->dtype, GT_DIMS(m->batch, 64), 0);
    const gt_status status = gt_unbind(linear(m->x, m->params), 0, steps, m->length);
    for (int64_t t = 0; t < m->length && status == GT_OK; t++) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        gt_tensor from_x[3], from_h[3];
        gt_split(steps[t], 1, NULL, from_x, 3);
        gt_split(linear(h, m->params + 2), 1, NULL, from_h, 3);
        const gt_tensor r = gt_sigmoid(gt_add(from_x[0], from_h[0])), z = gt_sigmoid(gt_add(from_x[1], from_h[1]));
        const gt_tensor n = gt_tanh(gt_add(from_x[2], gt_mul(r, from_h[2])));
        h = gt_scope_return(scope, gt_add(n, gt_mul(z, gt_sub(h, n))));
    }
    free(steps);
    return gt_cross_entropy(linear(h, m->params + 4), m->y);
}

void build_gru(model *m) {
    add_layer(m, GT_DIMS(192, 32));
    add_layer(m, GT_DIMS(192, 64));
    add_layer(m, GT_DIMS(10, 64));
    m->x = within(m, GT_DIMS(m->length, m->batch, 32), 2);
    m->y = random_labels(m, GT_DIMS(m->batch), 10);
    use_adam(m, gru_loss);
}

static gt_tensor norm(gt_tensor x, const gt_tensor *layer) {
    return gt_layer_norm(x, GT_DIMS(64), layer[0], layer[1], 1e-5);
}

static gt_tensor transformer_loss(const model *m) {
    const gt_tensor *p = m->params + 2;
    gt_tensor x = gt_add(gt_embedding(m->params[0], m->x), m->params[1]);
    for (int block = 0; block < 2; block++, p += 12) {
        const gt_scope scope = gt_scope_begin(m->ctx);
        gt_tensor qkv[3];
        const gt_tensor packed = gt_reshape(linear(norm(x, p), p + 2), GT_DIMS(m->batch, m->length, 3, 4, -1));
        gt_unbind(gt_permute(packed, GT_DIMS(2, 0, 3, 1, 4)), 0, qkv, 3);
        const gt_tensor attended = gt_attention(qkv[0], qkv[1], qkv[2], (gt_attention_options){.causal = true});
        x = gt_add(x, linear(gt_reshape(gt_transpose(attended, 1, 2), gt_shape(x)), p + 4));
        x = gt_scope_return(scope, gt_add(x, linear(gt_gelu(linear(norm(x, p + 6), p + 8)), p + 10)));
    }
    return gt_cross_entropy(gt_flatten(linear(norm(x, p), p + 2), 0, 1), m->y);
}

void build_transformer(model *m) {
    add_param(m, within(m, GT_DIMS(96, 64), 2));
    add_param(m, within(m, GT_DIMS(m->length, 64), 2));
    for (int block = 0; block < 2; block++) {
        add_norm(m, 64);
        add_layer(m, GT_DIMS(192, 64));
        add_layer(m, GT_DIMS(64, 64));
        add_norm(m, 64);
        add_layer(m, GT_DIMS(256, 64));
        add_layer(m, GT_DIMS(64, 256));
    }
    add_norm(m, 64);
    add_layer(m, GT_DIMS(96, 64));
    m->x = random_labels(m, GT_DIMS(m->batch, m->length), 96);
    m->y = random_labels(m, GT_DIMS(m->batch * m->length), 96);
    use_adam(m, transformer_loss);
}

gt_tensor train_quietly(const model *m) {
    gt_optimizer_zero_grad(m->optimizer);
    const gt_scope forward = gt_scope_begin(m->ctx);
    const gt_tensor loss = gt_scope_return(forward, m->loss(m));
    gt_backward(loss);
    gt_optimizer_step(m->optimizer);
    return loss;
}

double train_step(const model *m) {
    const gt_scope step = gt_scope_begin(m->ctx);
    const double value = gt_item(train_quietly(m));
    gt_scope_end(step);
    return value;
}
