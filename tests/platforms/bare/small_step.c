/* Counts the instructions of the benchmark's tiny_mlp. */
#include "../../../examples/cortex-m4/board.h"
#include "models.h"

enum { BATCH = 32, STEPS = 10 };

int main(void) {
    static char memory[256 * 1024];
    const gt_options options = {.allocator = gt_buffer_allocator(memory, sizeof memory)};
    model m = {.ctx = gt_context_new(&options), .dtype = GT_F32, .batch = BATCH};
    build_tiny_mlp(&m);
    const double first_loss = train_step(&m);
    double loss = first_loss;
    const int64_t start = board_nanoseconds();
    for (int step = 0; step < STEPS; step++) {
        loss = train_step(&m);
    }
    printf("tiny_mlp: %ld instructions a step\n", (long)((board_nanoseconds() - start) / STEPS));
    return gt_error(m.ctx) || !(loss < first_loss);
}
