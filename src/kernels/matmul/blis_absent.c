/* Takes the place of blis.c in a build without BLIS, so that our own kernel does every product. */
#include "kernels/matmul/blis.h"

bool gt__blis_suits(const product *p) {
    (void)p;
    return false;
}

void gt__blis_multiply(gt_dtype dtype, const product *p) {
    (void)dtype;
    INVARIANT(gt__blis_suits(p));
}
