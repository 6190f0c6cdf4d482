/* Matrix products and the layers of networks, in the layouts of PyTorch. A weight or bias marked "optional" may be
 * GT_NONE. A probability outside [0, 1], is GT_ERROR_ARGUMENT. */
#ifndef GRADTAPE_LAYERS_H
#define GRADTAPE_LAYERS_H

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
