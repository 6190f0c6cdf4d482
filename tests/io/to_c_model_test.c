/* A user of gradtape-to-c and of the core library alone: runs the model of the fixture tied.safetensors. */
#include "tied.h"

#include <gradtape/gradtape.h>

enum { SKIPPED = 77 };

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) return SKIPPED; /* a name selects a test of another suite */
    gt_context *ctx = gt_context_new(NULL);
    gt_params *params = gt_params_new(ctx, GT_F32);
    gt_params_add_constants(params, tied_constants);
    const gt_tensor table = gt_params_layer(params, "emb").weight;
    const gt_layer out = gt_params_layer(params, "out");
    const gt_tensor logits = gt_linear(gt_embedding(table, gt_full(ctx, GT_I64, GT_DIMS(1), 1)), out.weight, out.bias);

    /* Both weights are [[0, 1, 2], [3, 4, 5]]. */
    const float *values = gt_data(logits, GT_F32);
    const bool is_right = values && values[0] == 14 && values[1] == 50;
    const bool is_shared = gt_data(out.weight, GT_F32) == tied_emb_weight_constant.data;
    puts(gt_error_message(ctx));
    gt_context_free(ctx);
    return is_right && is_shared ? 0 : 1;
}
