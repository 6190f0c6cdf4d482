#include "replay/gradients.h"

#include "core/leaf.h"
#include "kernels/elementwise/arithmetic.h"
#include "kernels/elementwise/copy.h"
#include "kernels/index/index.h"

#include <gradtape/replay.h>
#include <string.h>

/* ---- The gradients that a step finds */

static void spread(gt_context *ctx, const tensor *out, const view *grad, const view *rows) {
    gt__scatter(ctx, &(index_problem){.out = out, .from = &grad->tensor, .index = &rows->tensor, .how = BY_ROWS});
}

void gt__inherit(gt_context *ctx, const inherit_problem *p) {
    const leaf_state *leaf = leaf_state_of(p->leaf);
    const view *grad = gradient_of(leaf);
    if (!grad) {
        if (!p->adds) gt__fill(ctx, &(fill_problem){.out = p->out});
        return;
    }
    tensor whole = grad->tensor;
    if (leaf->rows.view) {
        whole = *p->out;
        whole.data = gt__scratch(ctx, whole.count, (size_t)size_of(whole.dtype));
        if (!whole.data) return;
        spread(ctx, &whole, grad, leaf->rows.view);
    }
    if (p->adds) {
        gt__map(ctx, &(map_problem){.out = p->out, .in = {p->out, &whole}, .map = &gt__add_map});
    } else {
        gt__copy(ctx, &(copy_problem){.out = p->out, .x = &whole});
    }
}

void gt__write_back(const view *found, const view *copy) {
    memcpy(found->tensor.data, copy->tensor.data, (size_t)bytes_of(&copy->tensor));
    note_write(found);
}

/* ---- Before a replay */

uint64_t gt__digest_of_hooks(const node *n) {
    const uint64_t mixer = 0x9e3779b97f4a7c15U;
    uint64_t digest = 0;
    for (const gradient_hook *h = n->hooks; h; h = h->next) {
        digest = ((digest + (uintptr_t)h->function) * mixer + (uintptr_t)h->release.user) * mixer;
    }
    return digest;
}

/* How the node differs from what the step expects, or NULL. */
static const char *change_in_node(const node_facts *facts) {
    const node *n = facts->node;
    if (gt__digest_of_hooks(n) != facts->hooks) return "has other hooks than the step found; capture it again";
    if (n->frozen != facts->frozen && !facts->sets_frozen) {
        return n->frozen ? "has been frozen; thaw it, or capture the step again" : "has been thawed; capture it again";
    }
    return NULL;
}

/* Likewise for its gradient. */
static const char *change_in_gradient(const node_facts *facts) {
    if (facts->inherits == LEAVES_IT || facts->inherits == DROPS_IT) return NULL;
    const leaf_state *leaf = leaf_state_of(facts->node);
    if (leaf->grad.node) return "has a gradient with a history; gt_zero_grad drops it";
    if (facts->inherits == READS_IT && !gradient_of(leaf)) {
        return "has no gradient, and the step reads the one it found; run the backward pass first";
    }
    if (facts->inherits == READS_NONE && gradient_of(leaf)) {
        return "has a gradient, and the step found none; gt_zero_grad drops it";
    }
    return NULL;
}

static void report_changes(const gt_plan *plan, const char *(*change_in)(const node_facts *facts)) {
    for (const kept_node *k = plan->nodes; k; k = k->next) {
        const char *change = change_in(&k->facts);
        const node *n = k->facts.node;
        if (!change) continue;
        gt__report(plan->ctx, GT_ERROR_GRAPH, "a %s of shape %s %s", is_leaf(n) ? "leaf" : "recorded result",
                   gt__shape_text(n->rank, shape_of(n)).text, change);
    }
}

void gt__check_kept_nodes(const gt_plan *plan) { report_changes(plan, change_in_node); }

bool gt__check_found_gradients(const gt_plan *plan) {
    report_changes(plan, change_in_gradient);
    return ok(plan->ctx);
}

void gt__prepare_gradients(const gt_plan *plan) {
    for (const kept_node *k = plan->nodes; k; k = k->next) {
        if (k->facts.sets_frozen) gt__set_frozen(plan->ctx, k->facts.node, k->facts.frozen);
        if (k->facts.inherits == READS_IT) gt__make_gradient_whole(plan->ctx, k->facts.node);
        if (k->facts.inherits == DROPS_IT) replace_gradient(plan->ctx, leaf_state_of(k->facts.node), (value){0});
    }
}

/* ---- After it */

/* Takes over the block's reference. */
static value taken_from(block *b) {
    if (!b) return (value){0};
    const value taken = {.view = b->view};
    b->view = NULL;
    return taken;
}

/* Makes the step's list of rows whole, with the leaf's earlier gradient added. */
static void add_rows(gt_context *ctx, const kept_node *k) {
    const node *n = k->facts.node;
    view *sum = gt__allocate_view(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n), product_of(n->rank, shape_of(n)));
    if (!sum) return;
    spread(ctx, &sum->tensor, k->grad->view, k->rows->view);
    gt__inherit(ctx, &(inherit_problem){.out = &sum->tensor, .leaf = n, .adds = true});
    end_all_scratch(ctx);
    gt__give_block(ctx, &k->grad);
    gt__give_block(ctx, &k->rows);
    k->grad->view = sum;
}

static void store_change(gt_context *ctx, const kept_node *k) {
    const leaf_state *leaf = leaf_state_of(k->facts.node);
    const bool is_still_whole = gradient_of(leaf) && !leaf->rows.view; /* a raw kernel may have broken its rules */
    if (is_still_whole) gt__write_back(leaf->grad.view, k->changed->view);
    gt__give_block(ctx, &k->changed);
}

void gt__store_gradients(const gt_plan *plan) {
    gt_context *ctx = plan->ctx;
    for (const kept_node *k = plan->nodes; k && ok(ctx); k = k->next) {
        const bool adds_rows = k->facts.inherits == ADDS_ROWS_TO_IT && k->rows;
        if (adds_rows && gradient_of(leaf_state_of(k->facts.node))) add_rows(ctx, k);
    }
    for (const kept_node *k = plan->nodes; k; k = k->next) {
        if (k->changed && ok(ctx)) store_change(ctx, k);
        if (!k->facts.replaces_gradient || (k->grad && !ok(ctx))) continue;
        leaf_state *leaf = leaf_state_of(k->facts.node);
        replace_gradient(ctx, leaf, taken_from(k->grad));
        leaf->rows = taken_from(k->rows);
    }
}

void gt__drop_kept_nodes(const gt_plan *plan) {
    for (const kept_node *k = plan->nodes; k; k = k->next) {
        drop_node(plan->ctx, k->facts.node);
    }
}
