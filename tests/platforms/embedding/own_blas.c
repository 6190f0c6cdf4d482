/* A host that has a BLAS of its own, behind a solver that it links, or that it loads from the path SOLVER. */
#include <dlfcn.h>
#include <gradtape/gradtape.h>
#include <stdlib.h>
#include <string.h>

#ifdef SOLVER
static const char *whose_blas(void) {
    void *solver = dlopen(SOLVER, RTLD_NOW);
    const char *(*ask)(void) = solver ? (const char *(*)(void))dlsym(solver, "whose_blas") : NULL;
    return ask ? ask() : dlerror();
}
#else
const char *whose_blas(void);
#endif

int main(void) {
    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor ones = gt_full(ctx, GT_F32, GT_DIMS(512, 512), 1); /* large enough for BLIS */
    const double mean = gt_item(gt_mean(gt_matmul(ones, ones), GT_ALL_AXES, false));
    gt_context_free(ctx);
    return mean == 512 && strcmp(whose_blas(), "the host") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
