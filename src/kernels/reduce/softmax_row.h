/* Softmax of one row of adjacent elements, for other vector kernels. `out` may be one of the inputs. */
#ifndef GT_KERNELS_REDUCE_SOFTMAX_ROW_H
#define GT_KERNELS_REDUCE_SOFTMAX_ROW_H

#include "kernels/reduce/softmax.h"
#include "kernels/simd/vector.h"

#define softmax_row VARIANT(softmax_row)
void softmax_row(softmax_form form, int64_t length, const real *x, real *out);

/* out = the gradient of x times `factor`, from that of y = softmax(x). */
#define softmax_backward_row VARIANT(softmax_backward_row)
void softmax_backward_row(int64_t length, const real *y, const real *grad, real factor, real *out);

#endif
