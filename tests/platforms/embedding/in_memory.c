/* A user of gradtape-io without a file system: saves a layer to a buffer, and loads it into another. */
#include <gradtape/gradtape.h>
#include <gradtape/params_io.h>

int main(void) {
    gt_context *ctx = gt_context_new(NULL);
    gt_params *saved = gt_params_new(ctx, GT_F32);
    gt_params *loaded = gt_params_new(ctx, GT_F32);
    const gt_layer first = gt_params_linear(saved, 1, 1, 0, "fc");
    const gt_layer second = gt_params_linear(loaded, 1, 1, 0, "fc");
    char buffer[256];
    size_t size;
    gt_save_params_memory(buffer, sizeof buffer, &size, saved);
    gt_load_params_memory(buffer, size, loaded, NULL);
    const bool equal = gt_item(first.weight) == gt_item(second.weight);
    puts(gt_error_message(ctx));
    gt_context_free(ctx);
    return equal ? 0 : 1;
}
