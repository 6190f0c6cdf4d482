/* A user of gradtape-io that needs libzip: loads the fixture compressed.npz, whose path it is given. */
#include <gradtape/gradtape.h>
#include <gradtape/io.h>

int main(int argc, char **argv) {
    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor grid = gt_full(ctx, GT_F32, GT_DIMS(2, 3), 0);
    gt_load_npz(argc > 1 ? argv[1] : NULL, &(gt_named){"grid", grid}, 1);
    const double sum = gt_item(gt_sum(grid, GT_ALL_AXES, false));
    printf("sum %g %s\n", sum, gt_error_message(ctx));
    gt_context_free(ctx);
    return sum == 15 ? 0 : 1;
}
