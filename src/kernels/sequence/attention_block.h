/* Attention for one head and a block of its queries, on the calling thread. With P for the weights and F for dropout's
 * factors:
 *
 *     P = softmax(scale Q K^T + mask)      dP = F * (dO V^T)                dQ = scale dS K
 *     O = (F * P) V                        dS = P * (dP - sum(P * dP))      dK = scale dS^T Q
 *                                          dmask = dS                       dV = (F * P)^T dO
 *
 * The quick form gives a hidden key a weight of 0, and computes in the dtype. That is wrong if the key holds a NaN or
 * if a score overflows, and then the block is computed again in the careful form. */
#ifndef GT_KERNELS_SEQUENCE_ATTENTION_BLOCK_H
#define GT_KERNELS_SEQUENCE_ATTENTION_BLOCK_H

#include "kernels/matmul/tile.h"
#include "kernels/sequence/attention.h"

enum {
    QUERIES_AT_ONCE = 16,
    MOST_QUERIES = 20, /* a head's last block takes along a few that are left over, such as a class token */
};

/* For the careful form: its range holds any product of three reals, except where long double is only a double. */
#if KERNEL_BITS == 32
typedef double roomy;
#else
typedef long double roomy;
#endif

typedef struct {
    /* ---- The same for all blocks */
    attention_settings settings;
    int64_t keys, depth, value_depth; /* S, E and V */
    bool mask_hides;                  /* it is of U8 */
    int64_t mask_grad_step;           /* between rows; 0 if it has only one */
    bool mask_grad_has_columns;

    /* ---- Scratch. What a problem does not need is NULL. */
    int64_t step;                      /* between rows: S, padded to whole vectors */
    real *key_columns, *value_columns; /* K^T and V^T, where several blocks use them */
    real *weights, *score_grads;       /* [rows, step] */
    real *factors;                     /* [rows, step] */
    real *bias;                        /* [rows or 1, step]: the mask, as what is added to the scores */
    roomy *careful_weights;            /* [S] */
    char *for_products;

    /* ---- This block. What has a row for each query starts at the block's first one. */
    int64_t first, rows;
    int64_t seen; /* the keys from this one on are hidden from all rows */
    strided_matrix inputs[ATTENTION_INPUTS];
    strided_matrix grad;
    real *out;
    real *grads[ATTENTION_INPUTS]; /* are added to */
    uint64_t stream;               /* before the block's first draw */
} attention_block;

/* How many of the first `seen` keys causality lets a row see. */
ALWAYS_INLINE int64_t visible_keys(const attention_block *b, int64_t row) {
    if (!b->settings.causal) return b->seen;
    return min64(max64(b->first + row + b->settings.causal_offset + 1, 0), b->seen);
}

/* NULL without a mask. */
ALWAYS_INLINE const real *bias_of(const attention_block *b, int64_t row) {
    return b->bias && b->inputs[MASK].row_step != 0 ? b->bias + row * b->step : b->bias;
}

/* Each does for a block what the kernel of that name does, except that the weights and factors stay in scratch. */
#define attend_block VARIANT(attend_block)
#define attend_block_backward VARIANT(attend_block_backward)
#define weigh_block VARIANT(weigh_block)
void attend_block(attention_block *b);
void attend_block_backward(attention_block *b);
void weigh_block(attention_block *b);

/* The same for one row, in the careful form. The block's `seen`, bias and factors are ready. */
#define attend_carefully VARIANT(attend_carefully)
#define attend_backward_carefully VARIANT(attend_backward_carefully)
#define weigh_carefully VARIANT(weigh_carefully)
void attend_carefully(const attention_block *b, int64_t row);
void attend_backward_carefully(const attention_block *b, int64_t row);
void weigh_carefully(const attention_block *b, int64_t row);

#endif
