/* The models that the benchmark times and the tests train, on the public API alone. */
#ifndef TESTS_MODELS_H
#define TESTS_MODELS_H

#include <gradtape/gradtape.h>

enum { MAX_PARAMS = 112 };

typedef struct model {
    gt_context *ctx;
    gt_dtype dtype;
    int64_t batch, length; /* length: an image's side, or a sequence's steps */
    bool batch_norm;       /* in the CNN's blocks */
    gt_tensor params[MAX_PARAMS], x, y;
    int count;
    gt_tensor buffers[MAX_PARAMS]; /* tensors that are not trained */
    int buffer_count;
    gt_tensor (*loss)(const struct model *m);
    gt_optimizer *optimizer;
} model;

/* Each fills in the fields from `params` on. Every random number is gt_uniform's, which the oracle can repeat. */
void build_tiny_mlp(model *m);
void build_mlp(model *m);
void build_cnn(model *m);
void build_gru(model *m);
void build_transformer(model *m);

/* For building a model. Weights and biases are drawn as PyTorch draws them. */
void add_param(model *m, gt_tensor t);
void add_weight(model *m, gt_dims shape);
void add_layer(model *m, gt_dims shape); /* a weight and a bias */
void add_norm(model *m, int64_t width);  /* ones and zeros */
gt_tensor random_labels(const model *m, gt_dims shape, double classes);

/* Zero-grad, forward, backward and update. Both return the loss; the first reads no value, and opens no scope. */
gt_tensor train_quietly(const model *m);
double train_step(const model *m);

#endif
