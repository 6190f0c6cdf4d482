/* A microcontroller adapts a trained network to a sensor that was mounted upside down and is weaker. It fine-tunes the
 * last two layers, while the convolutions run from flash. docs/platforms.md says how to build and run it. */
#include "convnet.h"
#include "weights.h" /* from pretrain.c and gradtape-to-c */

enum { STEPS = 1000, REPORT_EVERY = 100 };

static const float gain = -0.7F;

/* Generous. The program prints the least size that it needs, which can then be put here. */
#ifndef BUFFER_BYTES
#define BUFFER_BYTES (32 * 1024)
#endif
static char memory[BUFFER_BYTES];

static gt_layer in_flash(gt_context *ctx, const gt_constant *weight, const gt_constant *bias) {
    return (gt_layer){.weight = gt_from_constant(ctx, weight), .bias = gt_from_constant(ctx, bias)};
}

static gt_layer trainable(gt_context *ctx, const gt_constant *weight, const gt_constant *bias) {
    return (gt_layer){
        .weight = gt_require_grad(gt_from_data(ctx, weight->dtype, weight->shape, weight->data)),
        .bias = gt_require_grad(gt_from_data(ctx, bias->dtype, bias->shape, bias->data)),
    };
}

int main(void) {
    gt_context *ctx = gt_context_new(&(gt_options){.allocator = gt_buffer_allocator(memory, sizeof memory)});
    convnet net;
    net.conv1 = in_flash(ctx, &weights_conv1_weight_constant, &weights_conv1_bias_constant);
    net.conv2 = in_flash(ctx, &weights_conv2_weight_constant, &weights_conv2_bias_constant);
    net.fc1 = trainable(ctx, &weights_fc1_weight_constant, &weights_fc1_bias_constant);
    net.fc2 = trainable(ctx, &weights_fc2_weight_constant, &weights_fc2_bias_constant);
    const gt_tensor params[] = {net.fc1.weight, net.fc1.bias, net.fc2.weight, net.fc2.bias};
    gt_optimizer *sgd = gt_sgd_new(params, sizeof params / sizeof *params, (gt_sgd_options){.lr = 0.01});

    int right = 0;
    int percent = 0;
    for (int step = 1; step <= STEPS && !gt_error(ctx); step++) {
        float window[WINDOW];
        const waveform form = read_sensor(window);
        for (int i = 0; i < WINDOW; i++) {
            window[i] *= gain;
        }
        right += learn(ctx, &net, sgd, window, form);
        if (step % REPORT_EVERY == 0) {
            percent = 100 * right / REPORT_EVERY;
            right = 0;
            printf("step %d: %d%% right\n", step, percent);
        }
    }

    const gt_status status = gt_error(ctx);
    if (status) printf("%s\n", gt_error_message(ctx));
    printf("buffer: %zu of %zu bytes\n", gt_memory_usage(ctx).buffer_bytes, sizeof memory);
    gt_context_free(ctx);
    return !status && percent >= 90 ? EXIT_SUCCESS : EXIT_FAILURE;
}
