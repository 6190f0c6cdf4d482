/* What activations offer other ops. */
#ifndef GT_OPS_ACTIVATION_H
#define GT_OPS_ACTIVATION_H

#include <gradtape/tensor.h>

/* log(1 + exp(x)), without gt_softplus's cut at 20. */
gt_tensor gt__exact_softplus(gt_tensor x);

#endif
