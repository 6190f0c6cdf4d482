/* Questions about a tensor. They work while an error stands. */
#include "core/call.h"

#define REFUSED_DIMS ((gt_dims){.count = -2}) /* -1 is GT_ALL_AXES */

bool gt_is_none(gt_tensor t) { return is_none(t); }
bool gt_is_failed(gt_tensor t) { return is_failed(t); }
gt_context *gt_context_of(gt_tensor t) { return context_of(t); }

/* Whether t is live; otherwise it reports why not. Only that takes a call, and so no hook can end t meanwhile. */
static bool can_answer(const char *function, gt_tensor t) {
    if (is_live(t)) {
        TELL(context_of(t), handle_is_used, t);
        return true;
    }
    call c;
    gt__enter_op(&c, function, &t, 1);
    leave_with_status(&c);
    return false;
}

/* Also of a scalar that has no view. Its lengths and strides are all 1. */
static tensor described(gt_tensor t) {
    const value v = value_of(t);
    if (v.view) return v.view->tensor;
    tensor scalar = scalar_at((gt_dtype)v.node->dtype, &v.node->scalar);
    scalar.rank = v.node->rank;
    scalar.shape = shape_of(v.node);
    scalar.stride = scalar.shape;
    return scalar;
}

gt_dims gt_shape(gt_tensor t) {
    return can_answer(__func__, t) ? gt__dims(described(t).rank, described(t).shape) : REFUSED_DIMS;
}

gt_dims gt_strides(gt_tensor t) {
    return can_answer(__func__, t) ? gt__dims(described(t).rank, described(t).stride) : REFUSED_DIMS;
}

int64_t gt_size(gt_tensor t, int axis) {
    if (!can_answer(__func__, t)) return 0;
    const int rank = described(t).rank;
    if (axis >= -rank && axis < rank) return described(t).shape[axis < 0 ? axis + rank : axis];
    call c;
    gt__axis(enter(&c, __func__, context_of(t)), axis, rank);
    leave_with_status(&c);
    return 0;
}

gt_dtype gt_dtype_of(gt_tensor t) { return can_answer(__func__, t) ? described(t).dtype : GT_F32; }
int64_t gt_numel(gt_tensor t) { return can_answer(__func__, t) ? described(t).count : 0; }
bool gt_is_contiguous(gt_tensor t) { return can_answer(__func__, t) && described(t).contiguous; }

bool gt_is_writable(gt_tensor t) {
    if (!can_answer(__func__, t)) return false;
    return !value_of(t).node && !view_of(t)->tensor.storage->read_only && !gt__overlaps_itself(tensor_of(t));
}

bool gt_requires_grad(gt_tensor t) { return can_answer(__func__, t) && history_of(t); }
