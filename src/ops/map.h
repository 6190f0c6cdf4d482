/* What elementwise ops are made of. docs/adding-an-op.md shows how to add one. */
#ifndef GT_OPS_MAP_H
#define GT_OPS_MAP_H

#include "core/record.h"
#include "kernels/elementwise/map.h"

#include <gradtape/elementwise.h>

/* ---- Maps of live handles. They are not recorded, and do nothing while an error stands. */

/* Broadcasts the inputs, or reports that they do not, and gives a new tensor of `dtype`. It checks no dtypes. */
gt_tensor gt__map_to(gt_context *ctx, gt_dtype dtype, const map *m, const gt_tensor *inputs, int count,
                     map_parameters parameters);

/* The same, for a result of the first input's dtype. */
static inline gt_tensor apply_map(gt_context *ctx, const map *m, const gt_tensor *inputs, int count,
                                  map_parameters parameters) {
    return ok(ctx) ? gt__map_to(ctx, tensor_of(inputs[0])->dtype, m, inputs, count, parameters) : failed(ctx);
}

/* m(grad, other), as the last use that a fused backward makes of its gradient: it writes over the gradient, if nothing
 * else can see that. */
gt_tensor gt__map_gradient(const closure_args *args, const map *m, gt_tensor other, map_parameters parameters);

/* Whether two operands have one dtype. */
bool gt__check_same_dtype(gt_context *ctx, gt_tensor a, gt_tensor b);

/* ---- Ops of one tensor and up to two plain numbers, which are their nodes' state */

typedef enum { SAVES_NOTHING, SAVES_INPUT, SAVES_RESULT } unary_saving;

typedef struct {
    op_definition op;    /* its name is the public function's */
    const map *forward;  /* of x */
    unary_saving saves;  /* what args->saved[0] is */
    const map *integers; /* optional: the forward map for I64 and U8, which must hold the first parameter */
} unary_op;

/* The whole of a public function: it enters and leaves. */
gt_tensor gt__unary(const unary_op *op, gt_tensor x, map_parameters parameters);

static inline map_parameters parameters_of(const closure_args *args) { return *(const map_parameters *)args->state; }

/* ---- Ops of two tensors */

typedef struct {
    op_definition op; /* its name is the public function's */
    const map *forward;
    const map *integers; /* optional: the forward map for I64 and U8 */
} binary_op;

/* The whole of a public function. */
gt_tensor gt__binary(const binary_op *op, gt_tensor a, gt_tensor b);

/* The `fused` of any elementwise op of two inputs. It runs the op's closure, but makes no gradient of the result's size
 * for an operand that was broadcast. */
closure_function gt__sum_in_slabs;

/* ---- Short forms for closures */

/* The closure of an op that is constant in pieces: zeros for each input. */
closure_function gt__flat_closure;

/* x where the U8 condition holds, else 0. */
static inline gt_tensor only_where(gt_tensor condition, gt_tensor x) {
    return gt_where(condition, x, gt_scalar_like(x, 0));
}

static inline gt_tensor squared(gt_tensor x) { return gt_mul(x, x); }
static inline gt_tensor one_minus(gt_tensor x) { return gt_sub(gt_scalar_like(x, 1), x); }

#endif
