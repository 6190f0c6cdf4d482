/* A microcontroller learns to tell four waveforms apart, from one window of a noisy sensor at a time, with no heap.
 * docs/platforms.md says how to build and run it. */
#include "board.h"
#include "sensor.h"

#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>

enum { HIDDEN = 64, STEPS = 1500, REPORT_EVERY = 250 };

typedef struct {
    gt_layer fc1, fc2, fc3;
} network;

/* The weights and their gradients take 22 kB each. */
static char memory[57 * 1024];

/* gt_params_linear would also keep names, for which there is no room. */
static gt_layer new_layer(gt_context *ctx, int inputs, int outputs) {
    const float bound = sqrtf(6 / (float)inputs);
    return (gt_layer){
        .weight = gt_require_grad(gt_uniform(ctx, GT_F32, GT_DIMS(outputs, inputs), -bound, bound)),
        .bias = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(outputs), 0)),
    };
}

static gt_tensor logits_of(const network *net, gt_tensor x) {
    x = gt_relu(gt_linear(x, net->fc1.weight, net->fc1.bias));
    x = gt_relu(gt_linear(x, net->fc2.weight, net->fc2.bias));
    return gt_linear(x, net->fc3.weight, net->fc3.bias);
}

/* Returns whether the network was right about the window before it learnt from it. */
static bool learn(gt_context *ctx, const network *net, gt_optimizer *sgd, const float *window, int64_t label) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor logits = logits_of(net, gt_from_data(ctx, GT_F32, GT_DIMS(1, WINDOW), window));
    const bool right = (int64_t)gt_item(gt_argmax(logits, 1, false)) == label;
    gt_optimizer_zero_grad(sgd);
    gt_backward(gt_cross_entropy(logits, gt_from_data(ctx, GT_I64, GT_DIMS(1), &label)));
    gt_optimizer_step(sgd);
    gt_scope_end(scope);
    return right;
}

int main(void) {
    gt_context *ctx = gt_context_new(&(gt_options){.allocator = gt_buffer_allocator(memory, sizeof memory)});
    network net;
    net.fc1 = new_layer(ctx, WINDOW, HIDDEN);
    net.fc2 = new_layer(ctx, HIDDEN, HIDDEN);
    net.fc3 = new_layer(ctx, HIDDEN, WAVEFORMS);
    const gt_tensor params[] = {net.fc1.weight, net.fc1.bias,   net.fc2.weight,
                                net.fc2.bias,   net.fc3.weight, net.fc3.bias};
    gt_optimizer *sgd = gt_sgd_new(params, sizeof params / sizeof *params, (gt_sgd_options){.lr = 0.02});

    int right = 0;
    int percent = 0;
    int64_t nanoseconds = 0;
    for (int step = 1; step <= STEPS && !gt_error(ctx); step++) {
        float window[WINDOW];
        const waveform form = read_sensor(window);
        const int64_t start = board_nanoseconds();
        right += learn(ctx, &net, sgd, window, form);
        nanoseconds += board_nanoseconds() - start;
        if (step % REPORT_EVERY == 0) {
            percent = 100 * right / REPORT_EVERY;
            right = 0;
            printf("step %d: %d%% right\n", step, percent);
        }
    }

    const gt_status status = gt_error(ctx);
    if (status) printf("%s\n", gt_error_message(ctx));
    printf("a step: %ld ns\n", (long)(nanoseconds / STEPS));
    printf("buffer: %zu of %zu bytes\n", gt_memory_usage(ctx).buffer_bytes, sizeof memory);
    gt_context_free(ctx);
    return !status && percent >= 95 ? EXIT_SUCCESS : EXIT_FAILURE;
}
