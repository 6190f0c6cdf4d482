/* Products of batches of matrices. */
#ifndef GT_KERNELS_PRODUCT_H
#define GT_KERNELS_PRODUCT_H

#include "kernels/kernel.h"
#include "kernels/matrix.h"

/* out [..., m, n] = a [..., m, k] b [..., k, n] + bias [n]. The leading axes of a and b broadcast, and the products are
 * summed along those that `out` lacks or has once. */
typedef struct {
    const tensor *out;
    const tensor *a, *b;
    const tensor *bias;              /* optional; only where there are no leading axes */
    bool transposes_a, transposes_b; /* that tensor holds its matrices' transposes */
    bool accumulate;                 /* add to `out`; only without a bias */
} product_problem;
FORM(product_problem, out, bias, NO_EFFECT);

/* So many steps of k are summed before they are added to the result. b's share of them fits the first-level cache. */
enum { PRODUCT_DEPTH = 128 };

typedef void product_kernel(gt_context *ctx, const product_problem *p);
DECLARE_VARIANTS(product_kernel, product);

/* ---- For other kernels; see multiply.h */

enum { PRODUCTS_PER_COST = 5 }; /* multiply-adds that take as long as an element of a simple pass */

/* One product: c [m, n] = a [m, k] b [k, n] + bias [n] */
typedef struct {
    int64_t m, n, k;
    matrix a, b;
    const void *bias; /* may be NULL */
    void *c;
    int64_t c_step;  /* between rows, in elements */
    bool accumulate; /* add to c */
} product;

#endif
