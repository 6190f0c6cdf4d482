/* Runs on a desktop, and trains the weights that finetune.c has in flash. In this folder, with gradtape installed:
 *
 *     cc pretrain.c $(pkg-config --cflags --libs gradtape-io) -o pretrain && ./pretrain weights.safetensors
 *     gradtape-to-c weights.safetensors weights.c && clang-format -i weights.c weights.h */
#include "convnet.h"

#include <gradtape/params_io.h>

enum { STEPS = 10000 };

int main(int argc, char **argv) {
    if (argc != 2) return EXIT_FAILURE;
    gt_context *ctx = gt_context_new(NULL);
    gt_params *params = gt_params_new(ctx, GT_F32);
    convnet net;
    net.conv1 = gt_params_conv(params, 1, 8, GT_DIMS(3), 1, 0, "conv1");
    net.conv2 = gt_params_conv(params, 8, 12, GT_DIMS(3), 1, 0, "conv2");
    net.fc1 = gt_params_linear(params, 12, 12, 0, "fc1");
    net.fc2 = gt_params_linear(params, 12, WAVEFORMS, 0, "fc2");
    gt_optimizer *adam = gt_params_adam(params, NULL, gt_adam_defaults(0.003));
    for (int step = 0; step < STEPS; step++) {
        float window[WINDOW];
        const waveform form = read_sensor(window);
        learn(ctx, &net, adam, window, form);
    }
    const gt_status status = gt_save_params(argv[1], params);
    if (status) printf("%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
