#include "autograd/scalars.h"

static void add_as_view(gt_context *ctx, visit *v, double term) {
    const node *n = v->node;
    view *held_in = gt__allocate_view(ctx, (gt_dtype)n->dtype, n->rank, shape_of(n), 1);
    if (!held_in) return;
    put_real(held_in->tensor.dtype, held_in->tensor.data, term);
    add_term(ctx, &v->grad, (value){.view = held_in});
    drop_view(ctx, held_in);
}

void gt__number_to_sum(gt_context *ctx, visit *v) {
    INVARIANT(v->has_number && !has_terms(&v->grad));
    v->has_number = false;
    add_as_view(ctx, v, v->grad_number);
}

bool gt__try_sum_to_number(gt_context *ctx, visit *v) {
    INVARIANT(!v->has_number);
    if (!v->grad.sum.view || v->grad.parts || !check_sum(ctx, &v->grad)) return false;
    v->grad_number = only_element(&v->grad.sum.view->tensor);
    v->has_number = true;
    drop_value(ctx, &v->grad.sum);
    return true;
}

void gt__add_number_to_terms(gt_context *ctx, visit *v, double term) {
    if (gt__try_sum_to_number(ctx, v)) {
        add_number(ctx, v, (gt_dtype)v->node->dtype, term);
    } else {
        add_as_view(ctx, v, term);
    }
}
