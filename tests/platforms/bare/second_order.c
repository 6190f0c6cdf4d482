/* A static program that records a pass has the closures of its own ops, though nothing but a weak link names them. */
#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>

static char memory[16 * 1024];

int main(void) {
    gt_context *ctx = gt_context_new(&(gt_options){.allocator = gt_buffer_allocator(memory, sizeof memory)});
    const gt_tensor logits = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1, 2), 0));
    const gt_tensor direction = gt_from_data(ctx, GT_F32, GT_DIMS(1, 2), (float[]){1, 0});
    gt_tensor product = GT_NONE;
    gt_hvp(gt_cross_entropy(logits, gt_full(ctx, GT_I64, GT_DIMS(1), 0)), &logits, &direction, 1, &product, 0);
    const float *found = gt_data(gt_contiguous(product), GT_F32);
    const bool is_right = found && fabsf(found[0] - 0.25F) < 1e-6F && fabsf(found[1] + 0.25F) < 1e-6F; /* p (1 - p) */
    printf("A second derivative is %s. %s\n", is_right ? "right" : "WRONG", gt_error_message(ctx));
    gt_context_free(ctx);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
