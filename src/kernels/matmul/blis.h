/* Large matrix products, on BLIS. */
#ifndef GT_KERNELS_MATMUL_BLIS_H
#define GT_KERNELS_MATMUL_BLIS_H

#include "kernels/matmul/batched.h"

/* Whether BLIS beats our kernel on this product, and can take its strides. */
bool gt__blis_suits(const product *p);

/* A product that suits it, or a part of one, on the calling thread. */
void gt__blis_multiply(gt_dtype dtype, const product *p);

#endif
