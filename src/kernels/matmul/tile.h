/* Matrix products for other vector kernels. Steps count elements, and no size is 0. */
#ifndef GT_KERNELS_MATMUL_TILE_H
#define GT_KERNELS_MATMUL_TILE_H

#include "kernels/matmul/batched.h"
#include "kernels/simd/vector.h"

/* What lies from element (row, col) on. */
ALWAYS_INLINE strided_matrix submatrix(strided_matrix a, int64_t row, int64_t col) {
    a.data = (const real *)a.data + row * a.row_step + col * a.col_step;
    return a;
}

/* The bias from element (row, col) on, if there is one. */
ALWAYS_INLINE const real *bias_at(const product *p, int64_t row, int64_t col) {
    return p->bias ? (const real *)p->bias + (p->bias_by_rows ? row : col) : NULL;
}

/* The product that gives so many of c's rows and columns, or as many as are left. */
ALWAYS_INLINE product subproduct(const product *p, int64_t row, int64_t rows, int64_t col, int64_t cols) {
    product part = *p;
    part.m = min64(rows, p->m - row);
    part.n = min64(cols, p->n - col);
    part.a = submatrix(p->a, row, 0);
    part.b = submatrix(p->b, 0, col);
    part.bias = bias_at(p, row, col);
    part.c = (real *)p->c + row * p->c_step + col;
    return part;
}

/* A product whose b has rows that are padded to whole vectors, and whose a and c are addressed through tables:
 * a(i, l) = a[a_rows[i] + a_cols[l]], and c's row i starts at c[c_rows[i]]. A NULL row table stands for i * step. */
typedef struct {
    int64_t m, n, k;
    const real *a, *b;
    const real *bias; /* [n]; may be NULL */
    real *c;
    const int64_t *a_rows, *a_cols, *c_rows;
    int64_t a_step, b_step, c_step;
    bool accumulate;   /* add to c */
    bool bias_by_rows; /* it is [m, 1] instead */
} panel;

#define multiply_panel VARIANT(multiply_panel)
void multiply_panel(const panel *p);

/* Any product, with scratch of multiply_scratch(k) bytes. */
#define multiply VARIANT(multiply)
#define multiply_scratch VARIANT(multiply_scratch)
void multiply(const product *p, char *scratch);
int64_t multiply_scratch(int64_t k);

/* Adds to `total` the partial results that other parts of a job left in layers [layer_count, length]. Unlike the
 * functions above, which run on the calling thread, this is a job of its own. */
#define add_layers VARIANT(add_layers)
void add_layers(gt_context *ctx, real *total, const real *layers, int64_t layer_count, int64_t length);

#endif
