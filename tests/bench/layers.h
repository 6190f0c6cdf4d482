/* What the models of users_models.c and tiny_models.c share. */
#ifndef BENCH_LAYERS_H
#define BENCH_LAYERS_H

#include "models.h"

static inline void train_with_adam(model *m, gt_tensor (*loss)(const model *m)) {
    m->loss = loss;
    m->optimizer = gt_adam_new(m->params, m->count, gt_adam_defaults(1e-4));
}

static inline void add_buffer(model *m, gt_tensor t) { m->buffers[m->buffer_count++] = t; }

static inline void add_batch_norm(model *m, int64_t channels) {
    add_norm(m, channels);
    add_buffer(m, gt_full(m->ctx, m->dtype, GT_DIMS(channels), 0));
    add_buffer(m, gt_full(m->ctx, m->dtype, GT_DIMS(channels), 1));
}

/* Hands out a model's tensors in the order in which they were added. */
typedef struct {
    const gt_tensor *params, *buffers;
} cursor;

static inline cursor start_of(const model *m) { return (cursor){.params = m->params, .buffers = m->buffers}; }

static inline gt_tensor next(cursor *at) { return *at->params++; }

static inline gt_tensor next_linear(cursor *at, gt_tensor x) {
    const gt_tensor weight = next(at);
    return gt_linear(x, weight, next(at));
}

static inline gt_tensor next_conv(cursor *at, gt_tensor x, gt_conv_options options) {
    const gt_tensor weight = next(at);
    return gt_conv(x, weight, next(at), options);
}

static inline gt_tensor next_batch_norm(cursor *at, gt_tensor x, bool training) {
    const gt_tensor weight = next(at);
    const gt_tensor *running = at->buffers;
    at->buffers += 2;
    return gt_batch_norm(x, running[0], running[1], weight, next(at), training, 0.1, 1e-5);
}

/* The options that keep a plane's size at stride 1, for the next weight. */
static inline gt_conv_options padded_for_next(const cursor *at, gt_tensor x, int64_t stride) {
    const gt_dims weight = gt_shape(*at->params);
    return (gt_conv_options){
        .stride = GT_DIMS(stride),
        .padding = GT_DIMS(weight.at[2] / 2),
        .groups = gt_size(x, 1) / weight.at[1],
    };
}

static inline gt_tensor classify(const model *m, cursor *at, gt_tensor features) {
    return gt_cross_entropy(next_linear(at, features), m->y);
}

#endif
