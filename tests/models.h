/* The models that the benchmark times and the tests train, on the public API alone. */
#ifndef TESTS_MODELS_H
#define TESTS_MODELS_H

#include <gradtape/gradtape.h>

enum { MAX_PARAMS = 40 };

typedef struct model {
    gt_context *ctx;
    gt_dtype dtype;
    int64_t batch, length; /* length: an image's side, or a sequence's steps */
    bool batch_norm;       /* in the CNN's blocks */
    gt_tensor params[MAX_PARAMS], x, y;
    int count;
    gt_tensor (*loss)(const struct model *m);
    gt_optimizer *optimizer;
} model;

/* Each fills in the fields from `params` on. Every random number is gt_uniform's, which the oracle can repeat. */
void build_tiny_mlp(model *m);
void build_mlp(model *m);
void build_cnn(model *m);
void build_gru(model *m);
void build_transformer(model *m);

/* Zero-grad, forward, backward and update; returns the loss. */
double train_step(const model *m);

#endif
