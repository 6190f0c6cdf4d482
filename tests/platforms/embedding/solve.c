/* A user of gradtape-linalg: differentiates the largest eigenvalue of an inverse. */
#include <gradtape/gradtape.h>
#include <gradtape/linalg.h>
#include <math.h>

int main(void) {
    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor a = gt_require_grad(gt_from_data(ctx, GT_F64, GT_DIMS(2, 2), (double[]){3, 1, 1, 3}));
    gt_backward(gt_max(gt_eigh(gt_inverse(a), NULL), GT_ALL_AXES, false));
    const double found = gt_item(gt_max(gt_grad(a), GT_ALL_AXES, false));
    printf("gradient %g %s\n", found, gt_error_message(ctx));
    gt_context_free(ctx);
    return fabs(found - 0.125) < 1e-12 ? 0 : 1;
}
