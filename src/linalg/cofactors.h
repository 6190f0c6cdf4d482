/* The derivatives of the determinant, for singular matrices too. Nothing here is recorded. */
#ifndef GT_LINALG_COFACTORS_H
#define GT_LINALG_COFACTORS_H

#include "linalg/lu.h"

/* The matrices of a's cofactors or, unless `direction` is GT_NONE, their derivative along it. Each is times its entry
 * of `factor` [...], which may bring it back into range. A matrix that is not finite gives NaN. */
gt_tensor gt__cofactor_matrix(gt_tensor a, gt_tensor factor, gt_tensor direction);

/* The same without a direction, given a's factors and its F64 determinant. */
gt_tensor gt__cofactors_by_inverse(gt_tensor a, lu_factors lu, gt_tensor determinant, gt_tensor factor);

#endif
