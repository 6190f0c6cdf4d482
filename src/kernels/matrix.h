/* A strided matrix of a kernel's dtype. */
#ifndef GT_KERNELS_MATRIX_H
#define GT_KERNELS_MATRIX_H

#include "base/tensor.h"

typedef struct {
    const void *data;
    int64_t row_step, col_step; /* in elements */
} matrix;

static inline matrix transposed(matrix a) {
    return (matrix){.data = a.data, .row_step = a.col_step, .col_step = a.row_step};
}

/* The last two axes of t. */
static inline matrix matrix_of(const tensor *t) {
    return (matrix){.data = t->data, .row_step = t->stride[t->rank - 2], .col_step = t->stride[t->rank - 1]};
}

#endif
