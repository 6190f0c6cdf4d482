/* The direct way through an elementwise op, for small work that the user calls and that is recorded. It opens no scope,
 * and runs the same map as the ordinary way in map.c, so it gives the same bits. docs/performance.md has the gain.
 *
 * It takes scalars, which here are tensors of one element, or else short contiguous tensors of one shape. A scalar
 * result lies in its node, and gets a view only if some other kind of call needs one. */
#ifndef GT_OPS_DIRECT_H
#define GT_OPS_DIRECT_H

#include "kernels/elementwise/run_map.h"
#include "kernels/elementwise/scalar.h"
#include "ops/map.h"

typedef struct {
    const op_definition *op;
    const map *forward;
    int count;                              /* of operands */
    const map_parameters *parameters;       /* the node's state, or NULL */
    unsigned reads[MAX_OPERANDS_WITH_MAPS]; /* the operands that each one's gradient needs */
    bool saves_result;                      /* in place of those */
} direct_op;

/* The context, if the user is calling on live handles, and nothing but the op itself is to be done. Otherwise NULL. */
ALWAYS_INLINE gt_context *plainly_recording(gt_tensor a, gt_tensor b) {
    if (UNLIKELY(!is_live(a))) return NULL;
    gt_context *ctx = slot_of(a)->ctx;
    if (UNLIKELY(!is_live_in(ctx, b) || ctx->function || !ok(ctx) || !is_recording(ctx))) return NULL;
    return UNLIKELY(is_watched(ctx) || ctx->anomaly_mode || ctx->tape.fence) ? NULL : ctx;
}

/* The op's node, for a result that has the view `out`, or none. b is a again for an op of one. NULL on failure. */
ALWAYS_INLINE node *record_directly(gt_context *ctx, const direct_op *d, value a, value b, const tensor *result,
                                    view *out) {
    node *first = history_of_value(a);
    node *second = d->count > 1 ? history_of_value(b) : NULL;
    const unsigned read = (first ? d->reads[0] : 0) | (second ? d->reads[1] : 0);
    const node_room room = {
        .inputs = d->count, .saved = read ? d->count : 0, .state_size = d->parameters ? sizeof *d->parameters : 0};
    node *n = new_node(ctx, d->op, result, room);
    if (UNLIKELY(!n)) return NULL;
    n->has_maps = is_all_maps(d->op);
    n->is_scalar = !out;
    if (d->parameters) *(map_parameters *)state_of(n) = *d->parameters;
    link_input(n, 0, first);
    if (d->count > 1) link_input(n, 1, second);
    if (!read) return n;
    save(n, 0, d->saves_result ? (value){.view = out, .node = n} : read & OPERAND_A ? a : (value){0});
    if (d->count > 1) save(n, 1, read & OPERAND_B ? b : (value){0});
    return n;
}

/* ---- Scalars */

typedef struct {
    double number;
    gt_dtype dtype;
    int rank;
} scalar_operand;

ALWAYS_INLINE bool is_scalar(value v) {
    return !v.view || (v.view->tensor.count == 1 && LIKELY(is_real(v.view->tensor.dtype)));
}

ALWAYS_INLINE scalar_operand scalar_of(value v) {
    if (!v.view) return (scalar_operand){scalar_in(v.node), (gt_dtype)v.node->dtype, v.node->rank};
    return (scalar_operand){only_element(&v.view->tensor), v.view->tensor.dtype, v.view->tensor.rank};
}

ALWAYS_INLINE bool try_scalars(gt_context *ctx, const direct_op *d, value a, value b, value *result) {
    static const int64_t ones[GT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    const scalar_operand x = scalar_of(a);
    const scalar_operand y = scalar_of(b);
    if (UNLIKELY(x.dtype != y.dtype || is_left_out(x.dtype))) return false;
    const any_real number =
        as_real(x.dtype, map_numbers(ctx, d->forward, x.dtype, d->parameters, x.number, y.number, 0));
    const tensor described = {.shape = ones, .dtype = x.dtype, .rank = (int16_t)(x.rank > y.rank ? x.rank : y.rank)};
    ctx->function = d->op->name;
    result->node = record_directly(ctx, d, a, b, &described, NULL);
    if (UNLIKELY(!result->node)) return true;
    result->node->scalar = number;
    if (UNLIKELY(x.rank != y.rank)) result->node->has_maps = false;
    return true;
}

/* ---- Short rows */

ALWAYS_INLINE bool try_rows(gt_context *ctx, const direct_op *d, value a, value b, value *result) {
    if (UNLIKELY(!a.view || !b.view)) return false;
    const tensor *x = &a.view->tensor;
    const tensor *y = &b.view->tensor;
    if (UNLIKELY(x->count == 0 || !is_small(x) || !x->contiguous || !y->contiguous)) return false;
    if (UNLIKELY(x->dtype != y->dtype || !is_real(x->dtype) || is_left_out(x->dtype))) return false;
    if (d->count > 1 && UNLIKELY(!has_shape(y, x->rank, x->shape))) return false;
    ctx->function = d->op->name;
    view *out = gt__allocate_like(ctx, x);
    if (UNLIKELY(!out)) return true;
    const map_problem problem = {
        .out = &out->tensor,
        .in = {x, y},
        .map = d->forward,
        .parameters = d->parameters ? *d->parameters : NO_PARAMETERS,
    };
    run_as_row(ctx, &problem, x->count);
    *result = (value){.view = out, .node = record_directly(ctx, d, a, b, x, out)};
    if (UNLIKELY(!result->node)) drop_view(ctx, out);
    return true;
}

/* The whole of a public function, or false where the call is of any other kind. b is a again for an op of one. */
ALWAYS_INLINE bool try_directly(const direct_op *d, gt_tensor a, gt_tensor b, gt_tensor *result) {
    gt_context *ctx = HAS_DIRECT_WAY ? plainly_recording(a, b) : NULL;
    if (UNLIKELY(!ctx)) return false;
    const value x = value_of(a);
    const value y = value_of(b);
    if (UNLIKELY(!history_of_value(x) && !history_of_value(y))) return false;
    value made = {0};
    const bool applies =
        is_scalar(x) && is_scalar(y) ? try_scalars(ctx, d, x, y, &made) : try_rows(ctx, d, x, y, &made);
    if (UNLIKELY(!applies)) return false;
    *result = LIKELY(made.node) ? new_slot(ctx, made) : failed(ctx);
    return_to_user(ctx);
    return true;
}

/* ---- Ops of two tensors */

/* The ordinary way. */
gt_tensor gt__call_binary(const binary_op *op, gt_tensor a, gt_tensor b);

/* The body of gt__binary. */
ALWAYS_INLINE gt_tensor binary_in_line(const binary_op *op, gt_tensor a, gt_tensor b) {
    const direct_op direct = {
        .op = &op->op, .forward = op->forward, .count = 2, .reads = {op->op.reads[0], op->op.reads[1]}};
    gt_tensor result;
    return try_directly(&direct, a, b, &result) ? result : gt__call_binary(op, a, b);
}

/* gt__binary for the three ops that most of scalar code is. Recording takes about an eighth fewer instructions with the
 * op known. */
ALWAYS_INLINE gt_tensor common_binary(const binary_op *op, gt_tensor a, gt_tensor b) {
    return SAVES_SPACE ? gt__binary(op, a, b) : binary_in_line(op, a, b);
}

#endif
