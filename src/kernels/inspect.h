/* Looking at values from C. Unlike other kernels these give their answers to the caller, and not to a tensor. */
#ifndef GT_KERNELS_INSPECT_H
#define GT_KERNELS_INSPECT_H

#include "base/tensor.h"

/* Positions count elements in row-major order. */
double gt__read_element(const tensor *t, int64_t position);

/* The position of the first NaN or infinity, or -1. */
int64_t gt__first_not_finite(const tensor *t);

#endif
