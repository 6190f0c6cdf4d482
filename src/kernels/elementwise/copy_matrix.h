/* Strided matrices, and the copy that vector kernels pack and transpose them with. */
#ifndef GT_KERNELS_ELEMENTWISE_COPY_MATRIX_H
#define GT_KERNELS_ELEMENTWISE_COPY_MATRIX_H

#include "kernels/matrix.h"
#include "kernels/simd/vector.h"

/* to[i * to_step + j] = from(i, j). With `padded`, each row is written up to a whole number of vectors, with zeros. */
#define copy_matrix VARIANT(copy_matrix)
void copy_matrix(int64_t rows, int64_t cols, const strided_matrix *from, real *to, int64_t to_step, bool padded);

#endif
