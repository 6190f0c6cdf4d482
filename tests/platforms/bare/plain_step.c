/* The training of examples/cortex-m4/train.c in plain C, with stored gradients, to compare its cost with. */
#include "../../../examples/cortex-m4/board.h"
#include "../../../examples/cortex-m4/sensor.h"

#include <stdio.h>

enum { HIDDEN = 64, LAYERS = 3, STEPS = 1500, LAST_STEPS = 250 };
enum { VALUES = (WINDOW + 1) * HIDDEN + (HIDDEN + 1) * HIDDEN + (HIDDEN + 1) * WAVEFORMS };

static const int widths[] = {WINDOW, HIDDEN, HIDDEN, WAVEFORMS};

/* Each output's weights, and then its bias. */
static float weights[VALUES], grads[VALUES];
static float x[LAYERS + 1][HIDDEN], dx[LAYERS + 1][HIDDEN];

static void forward(void) {
    const float *w = weights;
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int out = 0; out < widths[layer + 1]; out++) {
            float sum = 0;
            for (int in = 0; in < widths[layer]; in++)
                sum += *w++ * x[layer][in];
            sum += *w++;
            x[layer + 1][out] = sum < 0 && layer < LAYERS - 1 ? 0 : sum;
        }
    }
}

static void backward(int label) {
    float total = 0;
    for (int i = 0; i < WAVEFORMS; i++)
        total += dx[LAYERS][i] = expf(x[LAYERS][i] - x[LAYERS][label]);
    for (int i = 0; i < WAVEFORMS; i++)
        dx[LAYERS][i] = dx[LAYERS][i] / total - (float)(i == label);
    int at = VALUES;
    for (int layer = LAYERS - 1; layer >= 0; layer--) {
        for (int in = 0; in < widths[layer]; in++)
            dx[layer][in] = 0;
        for (int out = widths[layer + 1] - 1; out >= 0; out--) {
            const float grad = layer == LAYERS - 1 || x[layer + 1][out] > 0 ? dx[layer + 1][out] : 0;
            at -= widths[layer] + 1;
            grads[at + widths[layer]] = grad;
            for (int in = 0; in < widths[layer]; in++) {
                grads[at + in] = grad * x[layer][in];
                dx[layer][in] += grad * weights[at + in];
            }
        }
    }
}

int main(void) {
    for (int i = 0; i < VALUES; i++)
        weights[i] = 0.6F * (random_fraction() - 0.5F);
    int sure = 0;
    int64_t nanoseconds = 0;
    for (int step = 0; step < STEPS; step++) {
        const waveform form = read_sensor(x[0]);
        const int64_t start = board_nanoseconds();
        forward();
        backward((int)form);
        for (int i = 0; i < VALUES; i++)
            weights[i] -= 0.02F * grads[i];
        nanoseconds += board_nanoseconds() - start;
        sure += step >= STEPS - LAST_STEPS && dx[LAYERS][form] > -0.5F;
    }
    printf("plain C: %ld instructions a step, and %d%% right\n", (long)(nanoseconds / STEPS), 100 * sure / LAST_STEPS);
    return 2 * sure > LAST_STEPS ? EXIT_SUCCESS : EXIT_FAILURE;
}
