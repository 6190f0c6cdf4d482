/* A plugin for unload.c. It does threaded work with gradtape, and frees everything. */
#include <gradtape/gradtape.h>

double work(void);

double work(void) {
    gt_context *ctx = gt_context_new(&(gt_options){.threads = 2});
    const gt_tensor ones = gt_full(ctx, GT_F32, GT_DIMS(256, 256), 1);
    const double largest = gt_item(gt_max(gt_matmul(ones, ones), GT_ALL_AXES, false));
    gt_context_free(ctx);
    return largest;
}
