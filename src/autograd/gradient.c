#include "autograd/gradient.h"

#include "core/make.h"
#include "ops/higher_order.h"
#include "ops/parts.h"

#include <limits.h>

/* ---- Sums */

bool gt__check_unwritten(gt_context *ctx, const view *grad, uint64_t since) {
    if (!is_written_since(grad, since)) return true;
    return REJECT(ctx, GT_ERROR_GRAPH, "a gradient of shape %s was written to while the pass still needed it",
                  SHAPE(&grad->tensor));
}

void gt__replace_sum(gt_context *ctx, gradient *g, value sum) {
    value old = g->sum;
    if (old.view && !check_sum(ctx, g)) return;
    g->sum = held_term(ctx, sum);
    g->since = ctx->tape.clock;
    gt__drop_value(ctx, &old);
}

/* The same for a temporary, which may have failed. Its handle ends, so that nothing shares the sum. */
static void take_as_sum(gt_context *ctx, gradient *g, gt_tensor sum) {
    if (ok(ctx)) gt__replace_sum(ctx, g, value_of(sum));
    gt__end_handle(sum);
}

void gt__add_term_apart(gt_context *ctx, gradient *g, value term) {
    if (is_recording(ctx)) {
        take_as_sum(ctx, g, higher_order_of(ctx)->add(gt__new_handle(ctx, g->sum), gt__new_handle(ctx, term)));
        return;
    }
    const tensor *old = &g->sum.view->tensor;
    view *sum = gt__allocate_view(ctx, old->dtype, old->rank, old->shape, old->count);
    if (!sum) return;
    solve_map(ctx, &(map_problem){.out = &sum->tensor, .in = {old, &term.view->tensor}, .map = &gt__add_map});
    if (ok(ctx)) gt__replace_sum(ctx, g, (value){.view = sum});
    drop_view(ctx, sum);
}

static gt_tensor copy_of(gt_context *ctx, gt_tensor t) {
    if (!ok(ctx)) return failed(ctx);
    return is_recording(ctx) ? higher_order_of(ctx)->clone(t) : gt__duplicate(ctx, tensor_of(t), tensor_of(t)->dtype);
}

static void unshare_sum(gt_context *ctx, gradient *g, const node *n) {
    if (!ok(ctx)) return;
    if (!g->sum.view) {
        take_as_sum(ctx, g, zeros(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n)));
    } else if (check_sum(ctx, g) && !(is_unshared(g->sum.view) && covers_storage(g->sum.view))) {
        const gt_tensor shared = gt__new_handle(ctx, g->sum);
        take_as_sum(ctx, g, copy_of(ctx, shared));
        gt__end_handle(shared);
    }
}

/* ---- Parts. Slices wait until they add up to the whole's size. So a join costs no more than they did, slices that
 * tile the whole are copied once, and overlapping ones cannot pile up. A list of rows is quicker than the whole from
 * a certain size of table, and up to a certain share of it. */

enum { SMALLEST_TABLE = 1 << 14, SPARSENESS = 8, MOST_WAITING = INT_MAX / 2 };
enum { LOOKUP_WEIGHT = 64 }; /* for the memory of its records */

static bool is_rows(const gradient_part *p) { return p->index && p->how.form == INDEXES_SLICES && p->how.axis == 0; }

static bool may_wait(const gradient_part *p, const node *n) {
    return !p->index || (is_rows(p) && count_of(n) >= SMALLEST_TABLE);
}

/* The list is joined when its weight reaches the whole's elements. */
static int64_t weight_of(const gradient_part *p) {
    const int64_t elements = max64(p->grad.view->tensor.count, 1);
    return p->index ? elements * SPARSENESS + LOOKUP_WEIGHT : elements;
}

bool gt__is_worth_joining(const gradient *g, const node *n) {
    return g->parts && g->parts->weight >= min64(count_of(n), MOST_WAITING);
}

void gt__link_part(gradient *g, gradient_part *p) {
    p->weight = weight_of(p) + (g->parts ? g->parts->weight : 0);
    p->next = g->parts;
    g->parts = p;
}

static bool check_part(gt_context *ctx, const gradient_part *p) {
    return gt__check_unwritten(ctx, p->grad.view, p->since) &&
           (!p->index || gt__check_unwritten(ctx, p->index, p->since));
}

static void list_part(gt_context *ctx, gradient *g, const gradient_part *given) {
    gradient_part *p = take_block(ctx, sizeof *p);
    if (!p) return;
    *p = *given;
    p->grad = held_term(ctx, given->grad);
    p->since = ctx->tape.clock;
    if (p->index) p->index->refs++;
    gt__link_part(g, p);
}

void gt__add_part_gradient(gt_context *ctx, gradient *g, const node *n, const gradient_part *given) {
    INVARIANT(!given->index || !is_recording(ctx));
    if (!may_wait(given, n)) unshare_sum(ctx, g, n);
    if (!ok(ctx)) return;
    if (may_add_in_place(ctx, g)) {
        ctx->tape.part_methods->add_to(ctx, &g->sum.view->tensor, given);
        return;
    }
    list_part(ctx, g, given);
    if (ok(ctx) && gt__is_worth_joining(g, n)) gt__join_parts(ctx, g, n);
}

/* Each leaves the list as it joins the sum. */
static void join_in_place(gt_context *ctx, gradient *g) {
    while (g->parts && check_part(ctx, g->parts)) {
        ctx->tape.part_methods->add_to(ctx, &g->sum.view->tensor, g->parts);
        if (!ok(ctx)) return;
        gradient joined = {.parts = g->parts};
        g->parts = g->parts->next;
        joined.parts->next = NULL;
        gt__drop_parts(ctx, &joined);
    }
}

/* Otherwise it is built beside the old sum, which stays as it is if that fails. */
void gt__join_parts(gt_context *ctx, gradient *g, const node *n) {
    if (may_add_in_place(ctx, g)) join_in_place(ctx, g);
    if (!g->parts || !ok(ctx)) return;
    scope own;
    open_scope(ctx, &own, is_recording(ctx));
    gradient whole = {.parts = NULL};
    const gt_tensor slices = ctx->tape.part_methods->join_slices(ctx, g->parts, n);
    if (!is_none(slices)) take_as_sum(ctx, &whole, slices);
    for (const gradient_part *p = g->parts; p && check_part(ctx, p); p = p->next) {
        if (!p->index) continue;
        unshare_sum(ctx, &whole, n);
        if (ok(ctx)) ctx->tape.part_methods->add_to(ctx, &whole.sum.view->tensor, p);
    }
    if (ok(ctx) && g->sum.view) add_term(ctx, &whole, g->sum);
    if (ok(ctx)) gt__replace_sum(ctx, g, whole.sum);
    if (ok(ctx)) gt__drop_parts(ctx, g);
    gt__drop_gradient(ctx, &whole);
    close_scope(ctx, &own);
}

void gt__make_whole(gt_context *ctx, gradient *g, const node *n) {
    gt__join_parts(ctx, g, n);
    unshare_sum(ctx, g, n);
}

/* ---- Lists of rows */

bool gt__lists_rows(const gradient *g) {
    for (const gradient_part *p = g->parts; p; p = p->next) {
        if (!is_rows(p)) return false;
    }
    return g->parts && !g->sum.view;
}

void gt__merge_rows(gt_context *ctx, gradient *g, const node *n) {
    scope own;
    open_scope(ctx, &own, false);
    for (const gradient_part *p = g->parts; p && ok(ctx); p = p->next) {
        check_part(ctx, p);
    }
    const gradient_part rows = ctx->tape.part_methods->merge_rows(ctx, g->parts, n);
    gradient merged = {.parts = NULL};
    if (ok(ctx)) list_part(ctx, &merged, &rows);
    if (ok(ctx)) {
        gt__drop_parts(ctx, g);
        g->parts = merged.parts;
        g->parts->since = MAY_BE_WRITTEN;
    }
    close_scope(ctx, &own);
}
