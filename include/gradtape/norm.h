/* Softmax and norms, in the layouts of PyTorch. A weight or bias marked "optional" may be GT_NONE.
 * A negative eps, or a momentum outside [0, 1], is GT_ERROR_ARGUMENT. */
#ifndef GRADTAPE_NORM_H
#define GRADTAPE_NORM_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* exp(x) / sum(exp(x)) along an axis, and its logarithm. */
GT_API gt_tensor gt_softmax(gt_tensor x, int axis);
GT_API gt_tensor gt_log_softmax(gt_tensor x, int axis);

/* (x - mean) / sqrt(variance + eps) * weight + bias over x's last axes, which `shape` must equal.
 * The optional weight and bias have that shape. PyTorch's eps is 1e-5. */
GT_API gt_tensor gt_layer_norm(gt_tensor x, gt_dims shape, gt_tensor weight, gt_tensor bias, double eps);

/* Likewise x / sqrt(mean(x^2) + eps) * weight. */
GT_API gt_tensor gt_rms_norm(gt_tensor x, gt_dims shape, gt_tensor weight, double eps);

/* As gt_layer_norm, over each group of channels in each sample of x [N, C, ...]. `groups` must divide C, and a group
 * is C / groups neighbouring channels. The optional weight and bias are [C]. With C groups it is instance norm. */
GT_API gt_tensor gt_group_norm(gt_tensor x, int64_t groups, gt_tensor weight, gt_tensor bias, double eps);

/* Normalizes each channel of x [N, C, ...]. The other tensors are [C]; weight and bias are optional.
 * Training uses the batch's statistics, needs more than one value a channel, and moves the running statistics, which
 * may both be GT_NONE and must not require a gradient, towards them by `momentum` (the variance unbiased).
 * Evaluation uses the running statistics. PyTorch's momentum is 0.1 and its eps 1e-5. */
GT_API gt_tensor gt_batch_norm(gt_tensor x, gt_tensor running_mean, gt_tensor running_var, gt_tensor weight,
                               gt_tensor bias, bool training, double momentum, double eps);

GT_END_DECLS

#endif
