/* The iterator under every elementwise op and copy. It broadcasts the operands, merges the axes that it can, and hands
 * a kernel blocks of rows and columns. It allocates nothing and cannot fail; while an error stands it does nothing. */
#ifndef GT_CORE_LOOP_H
#define GT_CORE_LOOP_H

#include "core/run.h"
#include "core/tensor.h"

typedef struct {
    block_kernel apply;
    double cost;    /* of an element; a simple pass is 1 */
    bool any_steps; /* false: a map, which needs adjacent columns */
    double parameter[2];
    integer_function integer;
} element_rule;

/* operands[0] is the output, and the others broadcast to its shape. */
void gt__loop(gt_context *ctx, const element_rule *rule, const tensor *const *operands, int count);

/* gt__loop for a map, with the usual case inline: one small run of adjacent elements. */
ALWAYS_INLINE void run_map(gt_context *ctx, block_kernel apply, double cost, double p, double q,
                           const tensor *const *operands, int count) {
    const int64_t elements = operands[0]->count;
    bool flat = elements > 0 && elements < SMALLEST_PART / 8;
    for (int i = 0; i < count; i++)
        flat = flat && operands[i]->contiguous && (operands[i]->count == elements || operands[i]->count == 1);
    if (!flat) {
        gt__loop(ctx, &(element_rule){apply, cost, false, {p, q}, NULL}, operands, count);
        return;
    }
    block b; /* only what a map reads is set */
    b.rows = 1;
    b.cols = elements;
    b.parameter[0] = p;
    b.parameter[1] = q;
    for (int i = 0; i < count; i++) {
        b.data[i] = operands[i]->data;
        b.col_step[i] = operands[i]->count - 1; /* a map asks only whether it is 0 */
    }
    apply(&b);
}

/* Converts and broadcasts `from` into `to`; they must not overlap. */
void gt__copy(gt_context *ctx, const tensor *to, const tensor *from);

/* to += from, for F32 or F64. */
void gt__add_into(gt_context *ctx, const tensor *to, const tensor *from);

void gt__fill(gt_context *ctx, const tensor *to, double number);

/* A contiguous copy without history. */
gt_tensor gt__duplicate(gt_context *ctx, const tensor *t, gt_dtype dtype);

/* t's elements in row-major order: its own, or a copy that ends with the innermost scope. NULL on failure. */
void *gt__dense(gt_context *ctx, const tensor *t);

#endif
