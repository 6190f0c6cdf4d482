/* Adding up a node's gradient, while it waits in a pass or lies in a leaf. Where the innermost scope records, so does
 * this. These functions may leave temporary handles in that scope.
 *
 * The gradient of a small part must not cost the whole. So parts wait in a list until they are worth joining, or until
 * the whole is needed. */
#ifndef GT_AUTOGRAD_GRADIENT_H
#define GT_AUTOGRAD_GRADIENT_H

#include "core/handle.h"
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/run_map.h"

/* The `since` of rows that no closure can reach. Clipping writes to a leaf's. */
#define MAY_BE_WRITTEN UINT64_MAX

/* Reports that a user's closure has written to a gradient since it came, if so. */
bool gt__check_unwritten(gt_context *ctx, const view *grad, uint64_t since);

ALWAYS_INLINE bool check_sum(gt_context *ctx, const gradient *g) {
    return LIKELY(!is_written_since(g->sum.view, g->since)) || gt__check_unwritten(ctx, g->sum.view, g->since);
}

/* A term keeps its history only in a pass that is being recorded. */
ALWAYS_INLINE value held_term(const gt_context *ctx, value term) {
    return held((value){.view = term.view, .node = is_recording(ctx) ? term.node : NULL});
}

ALWAYS_INLINE bool may_add_in_place(const gt_context *ctx, const gradient *g) {
    return g->sum.view && is_unshared(g->sum.view) && !is_recording(ctx);
}

/* add_term, into a new tensor. */
void gt__add_term_apart(gt_context *ctx, gradient *g, value term);

/* Adds a term of the gradient's own shape and dtype. */
ALWAYS_INLINE void add_term(gt_context *ctx, gradient *g, value term) {
    if (!g->sum.view) {
        g->sum = held_term(ctx, term);
        g->since = ctx->tape.clock;
    } else if (may_add_in_place(ctx, g)) {
        const tensor *sum = &g->sum.view->tensor;
        solve_map(ctx, &(map_problem){.out = sum, .in = {sum, &term.view->tensor}, .map = &gt__add_map});
    } else {
        gt__add_term_apart(ctx, g, term);
    }
}

/* Makes `sum` the gradient's, in place of the one that it has. */
void gt__replace_sum(gt_context *ctx, gradient *g, value sum);

/* ---- In the following, g is the gradient of n. */

/* Adds the gradient of a part. `given` says where, and its references stay the caller's. */
void gt__add_part_gradient(gt_context *ctx, gradient *g, const node *n, const gradient_part *given);

/* Adds the parts to the sum. No value changes, even on failure. */
void gt__join_parts(gt_context *ctx, gradient *g, const node *n);

/* Makes it a contiguous sum that shares its storage with nothing; zeros, if it has no terms. */
void gt__make_whole(gt_context *ctx, gradient *g, const node *n);

/* Whether it has parts, all of which are rows that a large table may keep as a list. */
bool gt__lists_rows(const gradient *g);

/* For a gradient that lists rows: makes them one part, which shares its storage with nothing. Its index is a vector,
 * and where a row is named again, its later entries hold zeros. No value changes, even on failure. */
void gt__merge_rows(gt_context *ctx, gradient *g, const node *n);

/* Puts a part that is in no list at the head of g's. */
void gt__link_part(gradient *g, gradient_part *p);

/* Whether its parts should wait no longer. */
bool gt__is_worth_joining(const gradient *g, const node *n);

#endif
