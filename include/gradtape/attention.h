/* Attention and rotary positions. L counts queries and S keys; E is the width of both, and V that of a value. */
#ifndef GRADTAPE_ATTENTION_H
#define GRADTAPE_ATTENTION_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct {
    gt_tensor mask; /* optional; broadcasts to [..., L, S]. U8: 0 hides a key. Of the query's dtype: added to scores */
    bool causal;    /* query i sees keys 0 to i; may be combined with a mask */
    double scale;   /* 0: 1 / sqrt(E) */
    double dropout; /* the probability of dropping an attention weight, from 0 to 1 */
    /* With `causal`, query i sees keys 0 to causal_offset + i. For new queries and a cache of keys and values, it is
     * the number of positions before them. The cache may be longer: what lies past them is hidden. */
    int64_t causal_offset;
    /* PyTorch's enable_gqa. The query is [..., H, L, E], and key and value have G heads on that axis, where G divides
     * H. Head h uses their head h / (H / G). A mask has H heads, or one. */
    bool grouped;
} gt_attention_options;

/* softmax(scale * query key^T) value. [..., L, E], [..., S, E] and [..., S, V] give [..., L, V], and the leading axes
 * broadcast. A query that sees no key gives zeros.
 *
 * A key that a U8 mask or causality hides is as if absent, also in gradients, whatever it and its value hold. An
 * additive mask hides nothing in that sense: -inf plus NaN is NaN. Scores may exceed the dtype's range.
 *
 * The L x S weights are never stored, except by a backward pass with GT_CREATE_GRAPH. The graph saves query, key, value
 * and mask. Dropout draws what gt_dropout would for the weights. */
GT_API gt_tensor gt_attention(gt_tensor query, gt_tensor key, gt_tensor value, gt_attention_options options);

typedef struct {
    double base;      /* 0: 10000 */
    int64_t offset;   /* the first row's position, such as the number of positions that a cache already holds */
    bool interleaved; /* pair i is elements 2i and 2i + 1; else i and i + E/2, as in Hugging Face's Llama */
    /* Optional: one I64 element, which is added to `offset`. A replayed step needs it for a position that changes. */
    gt_tensor position;
} gt_rope_options;

/* Rotary position embedding of queries or keys [..., L, E], for an even E. Pair i of row l, (a, b), becomes
 * (a cos t - b sin t, a sin t + b cos t), where t = (offset + l) * base^(-2i / E). The angles are computed in F64.
 * To turn only the first part of each row, use gt_narrow and gt_cat. */
GT_API gt_tensor gt_rope(gt_tensor x, gt_rope_options options);

GT_END_DECLS

#endif
