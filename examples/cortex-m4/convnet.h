/* A small convolutional network for the sensor's windows. */
#ifndef CONVNET_H
#define CONVNET_H

#include "sensor.h"

#include <gradtape/gradtape.h>

typedef struct {
    gt_layer conv1, conv2, fc1, fc2;
} convnet;

/* From [N, 1, WINDOW] to [N, WAVEFORMS]. One call after each layer ends its input and its temporaries. */
static inline gt_tensor logits_of(gt_context *ctx, const convnet *net, gt_tensor x) {
    const gt_scope scope = gt_scope_begin(ctx);
    x = gt_relu(gt_conv(x, net->conv1.weight, net->conv1.bias, (gt_conv_options){0}));
    gt_scope_keep_only(scope, &x, 1);
    x = gt_global_avg_pool(gt_relu(gt_conv(x, net->conv2.weight, net->conv2.bias, (gt_conv_options){0})));
    gt_scope_keep_only(scope, &x, 1);
    x = gt_relu(gt_linear(gt_flatten(x, 1, -1), net->fc1.weight, net->fc1.bias));
    return gt_scope_return(scope, gt_linear(x, net->fc2.weight, net->fc2.bias));
}

/* Returns whether the network was right about the window before it learnt from it. */
static inline bool learn(gt_context *ctx, const convnet *net, gt_optimizer *optimizer, const float *window,
                         int64_t label) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor logits = logits_of(ctx, net, gt_from_data(ctx, GT_F32, GT_DIMS(1, 1, WINDOW), window));
    const bool right = (int64_t)gt_item(gt_argmax(logits, 1, false)) == label;
    gt_optimizer_zero_grad(optimizer);
    gt_backward(gt_cross_entropy(logits, gt_from_data(ctx, GT_I64, GT_DIMS(1), &label)));
    gt_optimizer_step(optimizer);
    gt_scope_end(scope);
    return right;
}

#endif
