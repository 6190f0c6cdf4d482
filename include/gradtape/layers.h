/* Matrix products and the layers of networks, in the layouts of PyTorch. A weight or bias marked "optional" may be
 * GT_NONE. A negative eps, or a probability or momentum outside [0, 1], is GT_ERROR_ARGUMENT. */
#ifndef GRADTAPE_LAYERS_H
#define GRADTAPE_LAYERS_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

/* [..., m, k] x [..., k, n] gives [..., m, n], and the leading axes broadcast. A 1-d operand is a vector. */
GT_API gt_tensor gt_matmul(gt_tensor a, gt_tensor b);

/* x [..., in], weight [out, in] and an optional bias [out] give [..., out]. */
GT_API gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias);

/* exp(x) / sum(exp(x)) along an axis, and its logarithm. */
GT_API gt_tensor gt_softmax(gt_tensor x, int axis);
GT_API gt_tensor gt_log_softmax(gt_tensor x, int axis);

/* (x - mean) / sqrt(variance + eps) * weight + bias over x's last axes, which `shape` must equal.
 * The optional weight and bias have that shape. PyTorch's eps is 1e-5. */
GT_API gt_tensor gt_layer_norm(gt_tensor x, gt_dims shape, gt_tensor weight, gt_tensor bias, double eps);

/* Likewise x / sqrt(mean(x^2) + eps) * weight. */
GT_API gt_tensor gt_rms_norm(gt_tensor x, gt_dims shape, gt_tensor weight, double eps);

/* Normalizes each channel of x [N, C, ...]. The other tensors are [C]; weight and bias are optional.
 * Training uses the batch's statistics, needs more than one value a channel, and moves the running statistics, which
 * may both be GT_NONE and must not require a gradient, towards them by `momentum` (the variance unbiased).
 * Evaluation uses the running statistics. PyTorch's momentum is 0.1 and its eps 1e-5. */
GT_API gt_tensor gt_batch_norm(gt_tensor x, gt_tensor running_mean, gt_tensor running_var, gt_tensor weight,
                               gt_tensor bias, bool training, double momentum, double eps);

/* In training, zeroes each element with probability p and divides the rest by 1 - p.
 * Otherwise, and for a p of 0, it is gt_contiguous(x). */
GT_API gt_tensor gt_dropout(gt_tensor x, double p, bool training);

typedef struct {
    gt_tensor mask; /* optional; broadcasts to [..., L, S]. U8: 0 hides a key. Of the query's dtype: added to scores */
    bool causal;    /* query i sees keys 0 to i; may be combined with a mask */
    double scale;   /* 0: 1 / sqrt(E) */
    double dropout; /* the probability of dropping an attention weight */
} gt_attention_options;

/* softmax(scale * query key^T) value. [..., L, E], [..., S, E] and [..., S, V] give [..., L, V], and the leading axes
 * broadcast. A query that sees no key gives zeros. */
GT_API gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor value, gt_attention_options options);

GT_END_DECLS

#endif
