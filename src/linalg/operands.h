/* Checking and shaping the operands of the public functions. `op` is the name for messages. */
#ifndef GT_LINALG_OPERANDS_H
#define GT_LINALG_OPERANDS_H

#include "linalg/batch.h"

/* A failed tensor, for the error that stands. */
static inline gt_tensor failed(gt_context *ctx) { return gt_fail(ctx, gt_error(ctx), "%s", gt_error_message(ctx)); }

/* The same for a function with an optional second result. */
static inline gt_tensor both_failed(gt_context *ctx, gt_tensor *second) {
    if (second) *second = failed(ctx);
    return failed(ctx);
}

static inline gt_context *context_of_either(gt_tensor a, gt_tensor b) {
    return gt_context_of(a) ? gt_context_of(a) : gt_context_of(b);
}

/* That no error stands, and that `a` is F32 or F64 of shape [..., m, n], of a size that LAPACK takes. */
bool gt__check_matrices(gt_context *ctx, const char *op, gt_tensor a);

/* That no error stands, and that `a` is F32 or F64 of shape [..., n, n]. */
bool gt__check_square(gt_context *ctx, const char *op, gt_tensor a);

/* gt__check_square, and that b is a tensor of a's context and dtype. */
bool gt__check_system(gt_context *ctx, const char *op, gt_tensor a, gt_tensor b);

/* That a triangular factor has no 0 on its diagonal. */
void gt__check_pivots(const char *op, gt_tensor factor);

/* How the caller laid out the right-hand sides. */
typedef enum { SIDES_COLUMNS, SIDES_ROWS, SIDES_VECTORS } sides_layout;

/* The solvers see right-hand sides only as columns [..., n, k], with all the leading axes of the solution. */
typedef struct {
    gt_tensor columns;
    sides_layout layout;
    gt_dims unmerged; /* [..., k, n], if a batch of sides for one matrix became the columns of one; else no axes */
} sides;

/* Recorded, as is its reverse. Fails if the shapes do not fit. */
sides gt__arrange_sides(const char *op, gt_tensor a, gt_tensor b, sides_layout layout);
gt_tensor gt__arrange_solution(const sides *s, gt_tensor x);

/* (x + x^T) / 2 */
static inline gt_tensor symmetric_part(gt_tensor x) { return gt_scale(gt_add(x, transposed(x)), 0.5); }

/* (x - x^T) / 2 */
static inline gt_tensor antisymmetric_part(gt_tensor x) { return gt_scale(gt_sub(x, transposed(x)), 0.5); }

/* A view of a's shape and dtype, in which each matrix is the identity. */
gt_tensor gt__identities_like(gt_tensor a);

/* Those identities, each times its entry of `factor` [...]. Recorded. */
gt_tensor gt__diagonals_like(gt_tensor a, gt_tensor factor);

#endif
