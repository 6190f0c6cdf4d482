/* P R a C = L U, by Gaussian elimination with row exchanges, for the R and C of gt__balance. Nothing here is recorded.
 */
#ifndef GT_LINALG_LU_H
#define GT_LINALG_LU_H

#include <gradtape/tensor.h>

typedef struct {
    gt_tensor packed;    /* F64 [..., n, n]: U, and below it L without its diagonal of ones */
    gt_tensor exchanges; /* I64 [..., 1, n]: step i exchanged row i with this one */
    gt_tensor exponents; /* I64 [..., 2, n]: those of R, then those of C */
} lu_factors;

/* From a kernel's or a closure's tensors, which hold the three in that order. */
static inline lu_factors factors_among(const gt_tensor *tensors) {
    return (lu_factors){.packed = tensors[0], .exchanges = tensors[1], .exponents = tensors[2]};
}

/* A singular matrix is no error: it leaves a 0 on U's diagonal. */
lu_factors gt__lu_factor(gt_tensor a);

/* a^-1 columns or a^-T columns, in the dtype of `columns`, to whose batch the factors broadcast. */
gt_tensor gt__lu_solve(lu_factors lu, bool transpose, gt_tensor columns);

/* F64 [...] */
gt_tensor gt__lu_determinant(lu_factors lu);

typedef struct {
    gt_tensor sign, log_abs; /* F64 [...] */
} log_determinant;

log_determinant gt__lu_log_determinant(lu_factors lu);

#endif
