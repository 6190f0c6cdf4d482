/* Questions about a tensor. They work while an error stands. */
#include "core/call.h"

#define REFUSED_DIMS ((gt_dims){.count = -2}) /* -1 is GT_ALL_AXES */

bool gt_is_none(gt_tensor t) { return is_none(t); }
bool gt_is_failed(gt_tensor t) { return is_failed(t); }
gt_context *gt_context_of(gt_tensor t) { return context_of(t); }

/* Whether t is live; otherwise it reports why not. Only that takes a call, and so no hook can end t meanwhile. */
static bool can_answer(const char *function, gt_tensor t) {
    if (is_live(t)) return true;
    call c;
    gt__enter_op(&c, function, &t, 1);
    leave_with_status(&c);
    return false;
}

gt_dims gt_shape(gt_tensor t) { return can_answer(__func__, t) ? dims_of(tensor_of(t)) : REFUSED_DIMS; }

gt_dims gt_strides(gt_tensor t) {
    return can_answer(__func__, t) ? gt__dims(tensor_of(t)->rank, tensor_of(t)->stride) : REFUSED_DIMS;
}

int64_t gt_size(gt_tensor t, int axis) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    const int found = is_live(t) ? gt__axis(ctx, axis, tensor_of(t)->rank) : -1;
    const int64_t length = found < 0 ? 0 : tensor_of(t)->shape[found];
    leave_with_status(&c);
    return length;
}

gt_dtype gt_dtype_of(gt_tensor t) { return can_answer(__func__, t) ? tensor_of(t)->dtype : GT_F32; }
int64_t gt_numel(gt_tensor t) { return can_answer(__func__, t) ? tensor_of(t)->count : 0; }
bool gt_is_contiguous(gt_tensor t) { return can_answer(__func__, t) && tensor_of(t)->contiguous; }

bool gt_is_writable(gt_tensor t) {
    if (!can_answer(__func__, t)) return false;
    return !value_of(t).node && !view_of(t)->tensor.storage->read_only && !gt__overlaps_itself(tensor_of(t));
}

bool gt_requires_grad(gt_tensor t) { return can_answer(__func__, t) && history_of(t); }

bool gt_has_grad(gt_tensor leaf) {
    call c;
    gt_context *ctx = ENTER(&c, leaf);
    node *n = is_live(leaf) ? view_of(leaf)->leaf : NULL;
    if (n) note_node(ctx, n, GRADIENT_IS_READ);
    const bool has_grad = n && gradient_of(leaf_state_of(n));
    leave_with_status(&c);
    return has_grad;
}
