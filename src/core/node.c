#include "core/node.h"

_Static_assert(sizeof(node) <= BLOCK_ALIGNMENT, "a node with two inputs and two saved values fits two cache lines");

enum { LEAF_BITS = 64 };

static const op_definition leaf_op = {.name = "leaf", .traits = OP_IS_LEAF};

void gt__drop_gradient_hooks(gt_context *ctx, node *n) {
    while (n->hooks) {
        gradient_hook *first = n->hooks;
        n->hooks = first->next;
        queue_hook(ctx, &first->release);
    }
}

/* Drops a reference to n, which may be NULL. If that was the last, n joins the list. */
ALWAYS_INLINE void drop_onto(node **dying, node *n) {
    if (!n) return;
    INVARIANT(n->refs > 0);
    if (--n->refs > 0) return;
    INVARIANT(!n->visit); /* a visit holds a reference */
    n->next_dying = *dying;
    *dying = n;
}

/* The nodes that end with this one wait in a list, so a long chain needs no stack and no memory. */
void gt__free_node(gt_context *ctx, node *n) {
    INVARIANT(n->refs == 0 && !n->visit);
    n->next_dying = NULL;
    while (n) {
        node *dying = n->next_dying;
        for (int i = 0; i < n->input_count; i++) {
            drop_onto(&dying, inputs_of(n)[i]);
        }
        for (int i = 0; i < n->saved_count; i++) {
            const value saved = saved_of(n)[i].value;
            if (saved.view) drop_view(ctx, saved.view);
            if (saved.node != n) drop_onto(&dying, saved.node);
        }
        INVARIANT(!has_trait(n, OP_IS_LEAF) || !leaf_state_of(n)->grad.view);
        if (n->hooks) gt__drop_gradient_hooks(ctx, n);
        if (has_trait(n, OP_HAS_HOOK)) {
            queue_hook(ctx, state_of(n));
        } else {
            give_block(ctx, n, n->bin);
        }
        n = dying;
    }
}

void gt__drop_value(gt_context *ctx, value *v) {
    if (!v->view) return;
    drop_view(ctx, v->view);
    drop_node(ctx, v->node);
    *v = (value){0};
}

node *gt__new_leaf(gt_context *ctx, view *v) {
    INVARIANT(!v->leaf && v->handles > 0);
    node *n = new_node(ctx, &leaf_op, &v->tensor, 0, 0, sizeof(leaf_state));
    if (!n) return NULL;
    n->leaves = (uint64_t)1 << (ctx->tape.leaves_made++ % LEAF_BITS);
    *leaf_state_of(n) = (leaf_state){.first_use = n->number, .view = v};
    v->leaf = n;
    n->frozen = true; /* as v has been a constant so far */
    gt__set_frozen(ctx, n, false);
    return n;
}

void gt__set_frozen(gt_context *ctx, node *leaf, bool frozen) {
    note_node(ctx, leaf, LEAF_FREEZES_OR_THAWS);
    storage *s = leaf_state_of(leaf)->view->tensor.storage;
    if (frozen && !leaf->frozen) s->active_leaves--;
    if (!frozen && leaf->frozen) s->active_leaves++;
    leaf->frozen = frozen;
}

/* Graphs may still point to the node, but the gradient goes now: its own history could lead back here. */
void gt__end_leaf(gt_context *ctx, view *v) {
    node *n = v->leaf;
    gt__set_frozen(ctx, n, true);
    v->leaf = NULL;
    leaf_state_of(n)->view = NULL;
    replace_gradient(ctx, leaf_state_of(n), (value){0});
    drop_node(ctx, n);
}
