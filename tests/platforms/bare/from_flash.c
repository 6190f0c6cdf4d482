/* With no heap, runs make_model.py's network, whose weights are far larger than the context's memory, from flash. */
#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

extern const gt_constant *const model_constants[]; /* from gradtape-to-c */

enum { LAYERS = 3, CLASSES = 4, RAM_START = 0x20000000 };

static char memory[16 * 1024];

static void expect(bool holds, const char *what) {
    if (holds) return;
    printf("FAILED: %s\n", what);
    exit(EXIT_FAILURE);
}

static void note_refusal(void *user, gt_status status, const char *message) {
    const char *wanted = "gt_context_new: the program has no heap; give it an allocator, such as gt_buffer_allocator";
    *(bool *)user = status == GT_ERROR_MEMORY && strcmp(message, wanted) == 0;
}

int main(void) {
    bool is_refused = false;
    const gt_options on_the_heap = {.on_error = note_refusal, .on_error_user = &is_refused};
    expect(!gt_context_new(&on_the_heap) && is_refused, "the lack of a heap is reported");

    gt_context *ctx = gt_context_new(&(gt_options){.allocator = gt_buffer_allocator(memory, sizeof memory)});
    gt_params *params = gt_params_new(ctx, GT_F32);
    gt_params_add_constants(params, model_constants);
    gt_tensor x = gt_params_get(params, "input");
    for (int i = 0; i < LAYERS; i++) {
        const gt_layer fc = gt_params_layer(params, "fc%d", i);
        expect((uintptr_t)gt_data(fc.weight, GT_F32) < RAM_START, "the weights are in flash");
        x = gt_linear(i > 0 ? gt_relu(x) : x, fc.weight, fc.bias);
    }
    const float *logits = gt_data(x, GT_F32);
    const float *wanted = gt_data(gt_params_get(params, "logits"), GT_F32);
    expect(!gt_error(ctx), gt_error_message(ctx));
    for (int i = 0; i < CLASSES; i++) {
        expect(fabsf(logits[i] - wanted[i]) < 1e-5F, "the logits are right");
    }
    printf("The weights ran from flash, with a buffer of %zu bytes.\n", sizeof memory);
    gt_context_free(ctx);
    return EXIT_SUCCESS;
}
