/* The derivatives of the determinant, for singular matrices too. Nothing here is recorded. */
#ifndef GT_LINALG_COFACTORS_H
#define GT_LINALG_COFACTORS_H

#include <gradtape/tensor.h>

/* The matrices of a's cofactors or, unless `direction` is GT_NONE, their derivative along it. All have a's shape and
 * dtype. A matrix that is not finite gives NaN. */
gt_tensor gt__cofactors(gt_tensor a, gt_tensor direction);

#endif
