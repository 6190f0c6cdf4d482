/* Triangular systems. Neither function checks anything: a 0 on the diagonal gives infinities and NaN. */
#ifndef GT_LINALG_TRIANGULAR_H
#define GT_LINALG_TRIANGULAR_H

#include <gradtape/tensor.h>

/* The part of a matrix that is read. */
typedef struct {
    bool upper, unit;
} triangle;

/* x = a^-1 x in place. `a` is F64 without history, and broadcasts to the batch of x, which is a block of a working
 * copy. */
void gt__substitute(gt_tensor a, triangle part, gt_tensor x);

/* a^-1 columns, recorded. */
gt_tensor gt__solve_triangle(gt_tensor a, triangle part, gt_tensor columns);

#endif
