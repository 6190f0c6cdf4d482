/* P a = L U, by Gaussian elimination with row exchanges. Nothing here is recorded. */
#ifndef GT_LINALG_LU_H
#define GT_LINALG_LU_H

#include <gradtape/tensor.h>

typedef struct {
    gt_tensor packed;    /* F64 [..., n, n]: U, and below it L without its diagonal of ones */
    gt_tensor exchanges; /* I64 [..., 1, n]: step i exchanged row i with this one */
} lu_factors;

/* A singular matrix is no error: it leaves a 0 on U's diagonal. */
lu_factors gt__lu_factor(gt_tensor a);

/* a^-1 columns or a^-T columns, in the dtype of `columns`, to whose batch the factors broadcast. */
gt_tensor gt__lu_solve(lu_factors lu, bool transpose, gt_tensor columns);

typedef struct {
    gt_tensor sign, log_abs; /* F64 [...] */
} determinant;

determinant gt__lu_determinant(lu_factors lu);

#endif
