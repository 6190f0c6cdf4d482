/* Scaled dot-product attention, which keeps the weights of only a few queries at a time. */
#ifndef GT_KERNELS_SEQUENCE_ATTENTION_H
#define GT_KERNELS_SEQUENCE_ATTENTION_H

#include "kernels/kernel.h"

/* [..., L, E], [..., S, E], [..., S, V], and the optional [..., L or 1, S or 1]. Their leading axes broadcast. */
typedef enum { QUERY, KEY, VALUE, MASK, ATTENTION_INPUTS } attention_input;

typedef struct {
    double scale, dropout;
    int64_t causal_offset; /* from -L to S */
    bool causal;
} attention_settings;

/* With dropout, `stream` is one I64: the random stream's state before the first weight's draw. There is a draw for
 * every weight, hidden or not, in row-major order. The weights' leading axes are those of query, key and mask. */
typedef struct {
    WRITES(out, factors, grads[ATTENTION_INPUTS], drawn_from); /* `stream` again, for the kernel that writes it */
    READS(stream, inputs[ATTENTION_INPUTS], grad);
    attention_settings settings;
} attention_problem;
FORM(attention_problem, USES_STREAM, settings.scale, settings.dropout, settings.causal_offset, settings.causal);

typedef void attention_kernel(gt_context *ctx, const attention_problem *p);

/* Writes `out` [..., L, V]. With dropout it writes `stream`, and moves the context's stream past its draws. */
DECLARE_VARIANTS(attention_kernel, attention);

/* From `grad`, that of the result, writes those `grads` that are not NULL. Each has its input's shape. */
DECLARE_VARIANTS(attention_kernel, attention_backward);

/* Takes no value. Writes the weights to `out` [..., L, S], and what dropout multiplies them by to `factors`. */
DECLARE_VARIANTS(attention_kernel, attention_weights);

#endif
