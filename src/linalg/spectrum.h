/* The eigenvalues and eigenvectors of symmetric matrices. Nothing here is recorded. */
#ifndef GT_LINALG_SPECTRUM_H
#define GT_LINALG_SPECTRUM_H

#include <gradtape/tensor.h>

enum { MAX_SPECTRUM_ORDER = 46338 }; /* dstedc counts its n^2 + 4 n + 1 doubles of workspace in 32 bits */

typedef struct {
    gt_tensor values;  /* F64 [..., n] */
    gt_tensor vectors; /* F64 [..., n, n], as columns; GT_NONE unless asked for */
} spectrum;

/* Reads a's lower triangle. A matrix that is not finite, or on which LAPACK does not converge, gives NaN. */
spectrum gt__spectrum_of(gt_tensor a, bool with_vectors);

#endif
