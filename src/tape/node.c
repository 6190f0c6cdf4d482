#include "tape/node.h"

#include "kernels/elementwise/copy.h"

const op_definition gt__leaf_op = {.name = "leaf"};

/* ---- Leaves */

static int least_used_bit(const tape_state *tape) {
    int least = 0;
    for (int bit = 1; bit < LEAF_BITS && tape->leaves_with_bit[least] > 0; bit++) {
        if (tape->leaves_with_bit[bit] < tape->leaves_with_bit[least]) least = bit;
    }
    return least;
}

node *gt__new_leaf(gt_context *ctx, view *v) {
    INVARIANT(!v->leaf && v->handles > 0);
    node *n = new_node(ctx, &gt__leaf_op, &v->tensor, (node_room){.state_size = sizeof(leaf_state), .is_apart = true});
    if (!n) return NULL;
    const int bit = least_used_bit(&ctx->tape);
    ctx->tape.leaves_with_bit[bit]++;
    n->leaves = (uint64_t)1 << bit;
    *leaf_state_of(n) = (leaf_state){.first_use = n->number, .view = v};
    v->leaf = n;
    v->tensor.storage->has_leaf = true;
    return n;
}

/* Graphs may still point to the node, but the gradient goes now: its own history could lead back here. */
void gt__end_leaf(gt_context *ctx, view *v) {
    node *n = v->leaf;
    leaf_state *leaf = leaf_state_of(n);
    n->frozen = true;
    v->leaf = NULL;
    leaf->view = NULL;
    gt__drop_gradient(ctx, &leaf->grad);
    if (leaf->outdated) drop_view(ctx, leaf->outdated);
    leaf->outdated = NULL;
    drop_node(ctx, n);
}

/* ---- References */

void gt__drop_gradient_hooks(gt_context *ctx, node *n) {
    gradient_hook *last = n->last_hook;
    gradient_hook *next = last ? last->next : NULL;
    n->last_hook = NULL;
    while (next) {
        gradient_hook *h = next;
        next = h == last ? NULL : h->next;
        queue_hook(ctx, &h->release);
    }
}

/* Drops a reference to n, which may be NULL. If that was the last, n joins the list. */
ALWAYS_INLINE void drop_onto(node **dying, node *n) {
    if (!n) return;
    INVARIANT(n->refs > 0);
    if (--n->refs > 0) return;
    INVARIANT(!n->visit); /* a walk holds its root, and so all that it can reach */
    n->next_dying = *dying;
    *dying = n;
}

/* The nodes that end with this one wait in a list, so a long chain needs no stack and no memory. */
void gt__free_node(gt_context *ctx, node *n) {
    INVARIANT(n->refs == 0 && !n->visit);
    while (n) {
        node *dying = n->next_dying;
        prefetch_earlier_page(n, n->place);
        for (int i = 0; i < n->input_count; i++) {
            drop_onto(&dying, inputs_of(n)[i]);
        }
        for (int i = 0; i < n->saved_count && !n->consumed; i++) {
            const value saved = saved_of(n)[i];
            if (saved.view) drop_view(ctx, saved.view);
            if (saved.node != n) drop_onto(&dying, saved.node);
        }
        if (UNLIKELY(is_leaf(n))) ctx->tape.leaves_with_bit[bit_of_leaf(n)]--;
        if (UNLIKELY(n->last_hook)) gt__drop_gradient_hooks(ctx, n);
        if (UNLIKELY(n->has_release)) {
            queue_hook(ctx, state_of(n));
        } else {
            give_cells(ctx, n, n->place);
        }
        n = dying;
    }
}

void gt__drop_value(gt_context *ctx, value *v) { drop_value(ctx, v); }

void gt__drop_parts(gt_context *ctx, gradient *g) {
    while (g->parts) {
        gradient_part *first = g->parts;
        g->parts = first->next;
        gt__drop_value(ctx, &first->grad);
        if (first->index) drop_view(ctx, first->index);
        give_block(ctx, first, class_of(sizeof *first));
    }
}

void gt__drop_gradient(gt_context *ctx, gradient *g) {
    drop_value(ctx, &g->sum);
    gt__drop_parts(ctx, g);
}

view *gt__view_of_scalar(gt_context *ctx, const node *n) {
    view *v = gt__allocate_view(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n), 1);
    if (!v) return NULL;
    *(any_real *)v->tensor.data = n->scalar; /* a view of one element has room for either dtype */
    TELL(ctx, kernel_runs, (any_kernel *)gt__fill, &fill_problem_form,
         &(fill_problem){.out = &v->tensor, .number = scalar_in(n)});
    return v;
}

node *gt__new_node(gt_context *ctx, const op_definition *op, const tensor *result, node_room room) {
    return new_node_in_line(ctx, op, result, room);
}
