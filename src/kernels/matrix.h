/* A strided matrix of a kernel's dtype. */
#ifndef GT_KERNELS_MATRIX_H
#define GT_KERNELS_MATRIX_H

#include "base/tensor.h"

typedef struct {
    const void *data;
    int64_t row_step, col_step; /* in elements */
} strided_matrix;

static inline strided_matrix transposed(strided_matrix a) {
    return (strided_matrix){.data = a.data, .row_step = a.col_step, .col_step = a.row_step};
}

/* The last two axes of t. */
static inline strided_matrix matrix_of(const tensor *t) {
    return (strided_matrix){.data = t->data, .row_step = t->stride[t->rank - 2], .col_step = t->stride[t->rank - 1]};
}

#endif
