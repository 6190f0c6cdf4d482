/* Products of batches of matrices. */
#ifndef GT_KERNELS_MATMUL_BATCHED_H
#define GT_KERNELS_MATMUL_BATCHED_H

#include "kernels/kernel.h"
#include "kernels/matrix.h"

/* out [..., m, n] = a [..., m, k] b [..., k, n] + bias [n]. The leading axes of a and b broadcast, and the products are
 * summed along those that `out` lacks or has once. */
typedef struct {
    WRITES(out);
    READS(a, b, bias);               /* bias: optional; only where there are no leading axes */
    bool transposes_a, transposes_b; /* that tensor holds its matrices' transposes */
    bool accumulates; /* adds to `out`; only without leading axes or a bias, and for k up to PRODUCT_DEPTH */
} product_problem;
FORM(product_problem, NO_EFFECT, transposes_a, transposes_b, accumulates);

/* So many steps of k are summed before they are added to the result. b's share of them fits the first-level cache. */
enum { PRODUCT_DEPTH = 128 };

typedef void product_kernel(gt_context *ctx, const product_problem *p);
DECLARE_VARIANTS(product_kernel, product);

enum {
    STRIP_ROWS = 12, /* threads share the result out in strips, which are whole tiles of every variant */
    STRIP_COLS = 64,
    BLIS_SIDE = 512, /* up to about 400, BLIS's packing costs more than it gains */
};

/* ---- For other kernels; see tile.h */

enum { PRODUCTS_PER_COST = 5 }; /* multiply-adds that take as long as an element of a simple pass */

/* One product: c [m, n] = a [m, k] b [k, n] + bias [n] */
typedef struct {
    int64_t m, n, k;
    strided_matrix a, b;
    const void *bias; /* may be NULL */
    void *c;
    int64_t c_step;    /* between rows, in elements */
    bool accumulate;   /* add to c */
    bool bias_by_rows; /* it is [m, 1] instead; only for `multiply` */
} product;

#endif
