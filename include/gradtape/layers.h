/* Matrix products and the layers of networks, in the layouts of PyTorch. A weight or bias marked "optional" may be
 * GT_NONE. A probability outside [0, 1] is GT_ERROR_ARGUMENT. */
#ifndef GRADTAPE_LAYERS_H
#define GRADTAPE_LAYERS_H

#include <gradtape/attention.h>
#include <gradtape/norm.h>
#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* [..., m, k] x [..., k, n] gives [..., m, n], and the leading axes broadcast. A 1-d operand is a vector. */
GT_API gt_tensor gt_matmul(gt_tensor a, gt_tensor b);

/* x [..., in], weight [out, in] and an optional bias [out] give [..., out]. */
GT_API gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias);

/* In training, zeroes each element with probability p and divides the rest by 1 - p.
 * Otherwise, and for a p of 0, it is gt_contiguous(x). */
GT_API gt_tensor gt_dropout(gt_tensor x, double p, bool training);

GT_END_DECLS

#endif
