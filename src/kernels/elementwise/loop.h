/* The iterator under every elementwise kernel and copy. It broadcasts the operands, merges the axes that it can, and
 * hands out blocks of rows and columns, on several threads where that pays. It cannot fail. */
#ifndef GT_KERNELS_ELEMENTWISE_LOOP_H
#define GT_KERNELS_ELEMENTWISE_LOOP_H

#include "kernels/kernel.h"

enum { MAX_OPERANDS = 4 };

/* rows x cols elements of each operand. Steps count bytes. An operand that is not used stands still. */
typedef struct {
    int64_t rows, cols;
    char *data[MAX_OPERANDS];
    int64_t row_step[MAX_OPERANDS], col_step[MAX_OPERANDS];
    gt_dtype dtype[MAX_OPERANDS];
} loop_block;

/* A kernel makes this the first member of a struct with its own arguments, which `apply` casts back to. */
typedef struct loop_body {
    void (*apply)(const struct loop_body *body, const loop_block *b);
    double cost;    /* of an element; a simple pass is 1 */
    bool any_steps; /* false: the output's columns are adjacent, and each input's are adjacent or have a step of 0 */
} loop_body;

/* operands[0] is the output, and the others broadcast to its shape. */
void gt__loop(gt_context *ctx, const loop_body *body, const tensor *const *operands, int count);

/* Whether a pass with this result is not empty, and too small for threads, so that a plain loop will do. */
ALWAYS_INLINE bool is_small(const tensor *t) {
    enum { TYPICAL_COST = 8 };
    return t->count > 0 && t->count <= SMALLEST_PART / TYPICAL_COST;
}

#endif
