/* A user of gradtape-io: fits a line, saves its slope, and loads that into another tensor. */
#include <gradtape/gradtape.h>
#include <gradtape/io.h>
#include <math.h>

int main(void) {
    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor x = gt_arange(ctx, GT_F64, -1, 1, 0.125), y = gt_scale(x, 3);
    const gt_tensor slope = gt_require_grad(gt_full(ctx, GT_F64, GT_NO_DIMS, 0));
    gt_optimizer *sgd = gt_sgd_new(&slope, 1, (gt_sgd_options){.lr = 1});
    for (int step = 0; step < 50; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        gt_optimizer_zero_grad(sgd);
        gt_backward(gt_mse_loss(gt_mul(slope, x), y));
        gt_optimizer_step(sgd);
        gt_scope_end(scope);
    }

    const gt_tensor loaded = gt_full(ctx, GT_F64, GT_NO_DIMS, 0);
    gt_save_safetensors("line.safetensors", &(gt_named){"slope", slope}, 1);
    gt_load_safetensors("line.safetensors", &(gt_named){"slope", loaded}, 1);
    const double found = gt_item(loaded);
    printf("slope %g %s\n", found, gt_error_message(ctx));
    gt_context_free(ctx);
    return fabs(found - 3) < 1e-9 ? 0 : 1;
}
