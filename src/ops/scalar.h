/* Scalar code: an elementwise op that the user calls on tensors of one element, and that is recorded. Its result lies
 * in its node, and gets a view only if some other kind of call needs one. It runs the same map as for any other size,
 * and so gives the same bits. docs/performance.md has the gain. */
#ifndef GT_OPS_SCALAR_H
#define GT_OPS_SCALAR_H

#include "core/record.h"
#include "kernels/elementwise/run_map.h"

enum { MAX_SCALAR_OPERANDS = 2 };

typedef struct {
    const op_definition *op;
    const map *forward;
    const gt_tensor *operands;
    int count;
    const map_parameters *parameters;    /* the node's state, or NULL */
    unsigned reads[MAX_SCALAR_OPERANDS]; /* the operands that each one's gradient needs */
    bool saves_result;                   /* in place of those */
} scalar_call;

typedef struct {
    value value;
    node *history;
    const char *element;
    gt_dtype dtype;
    int rank;
} scalar_operand;

/* The context, if the user is calling and nothing but the op itself is to be done. Otherwise NULL. */
ALWAYS_INLINE gt_context *plainly_recording(gt_tensor t) {
    gt_context *ctx = context_of(t);
    if (!ctx || ctx->function || !ok(ctx) || !is_recording(ctx)) return NULL;
    return is_watched(ctx) || ctx->anomaly_mode || ctx->tape.fence ? NULL : ctx;
}

ALWAYS_INLINE bool try_reading_scalar(const gt_context *ctx, gt_tensor t, scalar_operand *o) {
    if (!is_live_in(ctx, t)) return false;
    const value v = value_of(t);
    if (!v.view) {
        *o = (scalar_operand){v, v.node, (const char *)&v.node->scalar, (gt_dtype)v.node->dtype, v.node->rank};
        return true;
    }
    const tensor *described = &v.view->tensor;
    if (described->count != 1) return false;
    *o = (scalar_operand){v, history_of_value(v), described->data, described->dtype, described->rank};
    return true;
}

/* NULL on failure. */
ALWAYS_INLINE node *record_scalar(gt_context *ctx, const scalar_call *s, const scalar_operand *x) {
    static const int64_t ones[GT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    const scalar_operand *last = &x[s->count - 1];
    const tensor result = {
        .shape = ones, .dtype = x[0].dtype, .rank = (int16_t)(x[0].rank > last->rank ? x[0].rank : last->rank)};
    unsigned read = 0;
    for (int i = 0; i < s->count; i++) {
        if (x[i].history) read |= s->reads[i];
    }
    const node_room room = {
        .inputs = s->count, .saved = read ? s->count : 0, .state_size = s->parameters ? sizeof *s->parameters : 0};
    node *n = new_node(ctx, s->op, &result, room);
    if (!n) return NULL;
    const map_row row = {
        .count = 1,
        .out = (char *)&n->scalar,
        .in = {x[0].element, last->element},
        .dtype = result.dtype,
        .parameters = s->parameters ? *s->parameters : NO_PARAMETERS,
    };
    run_on_scalars(ctx, s->forward, &row);
    for (int i = 0; i < s->count; i++) {
        link_input(n, i, x[i].history);
        if (read) save(n, i, s->saves_result ? (value){.node = n} : read >> i & 1 ? x[i].value : (value){0});
    }
    if (s->parameters) *(map_parameters *)state_of(n) = *s->parameters;
    return n;
}

/* The whole of a public function, or false where the call is of any other kind. */
ALWAYS_INLINE bool try_scalar_call(const scalar_call *s, gt_tensor *result) {
    gt_context *ctx = plainly_recording(s->operands[0]);
    scalar_operand x[MAX_SCALAR_OPERANDS];
    if (!ctx) return false;
    for (int i = 0; i < s->count; i++) {
        if (!try_reading_scalar(ctx, s->operands[i], &x[i])) return false;
    }
    const scalar_operand *last = &x[s->count - 1];
    if ((!x[0].history && !last->history) || x[0].dtype != last->dtype || is_left_out(last->dtype)) return false;
    ctx->function = s->op->name;
    node *n = record_scalar(ctx, s, x);
    *result = n ? new_slot(ctx, (value){.node = n}) : failed(ctx);
    return_to_user(ctx);
    return true;
}

#endif
