#include "core/check.h"

#include "kernels/fits.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* ---- Handles */

bool gt__check(gt_context *ctx, gt_tensor t) {
    if (is_none(t)) return REJECT(ctx, GT_ERROR_ARGUMENT, "got GT_NONE where a tensor is needed");
    if (is_failed(t)) return REJECT(ctx, GT_ERROR_ARGUMENT, "got the result of a call that failed");
    if (context_of(t) != ctx) return REJECT(ctx, GT_ERROR_ARGUMENT, "got a tensor of another context");
    if (!is_live(t)) return REJECT(ctx, GT_ERROR_EXPIRED, "got a tensor that was released or whose scope has ended");
    if (HAS_DIRECT_WAY && !value_of(t).view && !gt__give_view(ctx, slot_of(t))) return false;
    const bool is_users = slot_of(t)->owner->id < ctx->call_scope;
    if (has_copies(ctx) && is_users) ctx->tape.reads_copy |= gt__is_marked(ctx, value_of(t));
    TELL(ctx, handle_is_used, t);
    return true;
}

bool gt__check_optional(gt_context *ctx, gt_tensor t) { return is_none(t) || gt__check(ctx, t); }

static bool check_all(gt_context *ctx, bool (*check)(gt_context *ctx, gt_tensor t), const gt_tensor *tensors,
                      int64_t count, const char *what) {
    if (!gt__check_array(ctx, tensors, count, what)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (!check(ctx, tensors[i])) return false;
    }
    return true;
}

bool gt__check_each(gt_context *ctx, const gt_tensor *tensors, int64_t count, const char *what) {
    return check_all(ctx, gt__check, tensors, count, what);
}

bool gt__check_each_optional(gt_context *ctx, const gt_tensor *tensors, int64_t count, const char *what) {
    return check_all(ctx, gt__check_optional, tensors, count, what);
}

bool gt__check_writable(gt_context *ctx, gt_tensor t) {
    const value v = value_of(t);
    if (v.node) return REJECT(ctx, GT_ERROR_GRAPH, "cannot write to the recorded result of %s", v.node->name);
    if (v.view->tensor.storage->is_outdated) {
        return REJECT(ctx, GT_ERROR_GRAPH,
                      "cannot write to an earlier gradient, of shape %s, as that would not reach the present one; "
                      "call gt_grad after each backward pass",
                      SHAPE(tensor_of(t)));
    }
    if (v.view->tensor.storage->read_only) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "cannot write to read-only memory of shape %s; gt_clone copies it",
                      SHAPE(tensor_of(t)));
    }
    if (gt__overlaps_itself(tensor_of(t))) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "cannot write to a view of shape %s whose elements overlap",
                      SHAPE(tensor_of(t)));
    }
    return true;
}

/* ---- Plain arguments */

bool gt__check_pointer(gt_context *ctx, bool given, const char *what) {
    return given || REJECT(ctx, GT_ERROR_ARGUMENT, "%s is NULL", what);
}

bool gt__check_array(gt_context *ctx, bool given, int64_t count, const char *what) {
    if (count < 0) return REJECT(ctx, GT_ERROR_ARGUMENT, "the count of %s is negative: %" PRId64, what, count);
    return count == 0 || gt__check_pointer(ctx, given, what);
}

bool gt__check_range(gt_context *ctx, const char *what, double number, double low, double high) {
    if (isfinite(number) && number >= low && number <= high) return true;
    return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %g, but must be finite and in [%g, %g]", what, number, low, high);
}

bool gt__check_stream(gt_context *ctx, FILE *stream) {
    if (fflush(stream) == 0 && !ferror(stream)) return true;
    return REJECT(ctx, GT_ERROR_IO, "cannot write to the stream: %s", strerror(errno));
}

/* ---- Shapes */

bool gt__check_dims(gt_context *ctx, const gt_dims *dims, const char *what) {
    if (dims->count < 0 || dims->count > GT_MAX_RANK) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%s has a count of %d, not from 0 to %d", what, dims->count, GT_MAX_RANK);
    }
    if (dims->count > 0) return true;
    for (int entries = GT_MAX_RANK; entries > 0; entries--) {
        if (dims->at[entries - 1] == 0) continue;
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%s has entries but a count of 0: write %s as GT_DIMS(...)", what,
                      gt__shape_text(entries, dims->at).text);
    }
    return true;
}

bool gt__check_rank(gt_context *ctx, int rank) {
    if (rank <= GT_MAX_RANK) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "the result would have %d axes, and the limit is %d", rank, GT_MAX_RANK);
}

int64_t gt__count(gt_context *ctx, int rank, const int64_t *shape) {
    int64_t count = 1;
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0) {
            gt__report(ctx, GT_ERROR_SHAPE, "shape %s has a negative length", gt__shape_text(rank, shape).text);
            return -1;
        }
        empty |= shape[axis] == 0;
        count = saturating_product(count, max64(shape[axis], 1));
        if (count > MAX_ELEMENTS) {
            gt__report(ctx, GT_ERROR_SHAPE, "shape %s is too large: the limit is 2^56 elements",
                       gt__shape_text(rank, shape).text);
            return -1;
        }
    }
    return empty ? 0 : count;
}

int gt__axis(gt_context *ctx, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    gt__report(ctx, GT_ERROR_SHAPE, "axis %" PRId64 " is out of range for %d axes", axis, rank);
    return -1;
}

bool gt__read_axes(gt_context *ctx, const tensor *t, const gt_dims *axes, axis_set *set) {
    const axis_set existing = ~axes_from(t->rank);
    if (axes->count == GT_ALL_AXES.count) {
        *set = existing;
        return true;
    }
    if (!gt__check_dims(ctx, axes, "axes")) return false;
    axis_set listed = 0;
    for (int i = 0; i < axes->count; i++) {
        const int axis = axis_of(ctx, axes->at[i], t);
        if (axis < 0) return false;
        if (has_axis(listed, axis)) return REJECT(ctx, GT_ERROR_SHAPE, "axes %s name axis %d twice", DIMS(axes), axis);
        listed |= only_axis(axis);
    }
    *set = listed & existing;
    return true;
}

/* ---- Dtypes */

bool gt__check_known_dtype(gt_context *ctx, gt_dtype dtype) {
    return (unsigned)dtype <= GT_U8 || REJECT(ctx, GT_ERROR_DTYPE, "%d is not a gt_dtype", (int)dtype);
}

bool gt__check_real(gt_context *ctx, gt_dtype dtype) {
    if (is_real(dtype)) return true;
    return REJECT(ctx, GT_ERROR_DTYPE, "takes F32 or F64, not %s; gt_cast converts", gt_dtype_name(dtype));
}

bool gt__check_dtype(gt_context *ctx, const tensor *t, gt_dtype dtype, const char *what) {
    if (t->dtype == dtype) return true;
    return REJECT(ctx, GT_ERROR_DTYPE, "%s is %s where %s is needed; gt_cast converts", what, gt_dtype_name(t->dtype),
                  gt_dtype_name(dtype));
}

bool gt__check_fits(gt_context *ctx, gt_dtype dtype, double number) {
    return gt__fits(dtype, number) || REJECT(ctx, GT_ERROR_ARGUMENT, "%s cannot hold %g", gt_dtype_name(dtype), number);
}

bool gt__check_conversion(gt_context *ctx, const tensor *t, gt_dtype dtype) {
    if (!always_fits(dtype, t->dtype) && t->count > 0) {
        SOLVE(ctx, gt__check_elements_fit, fit_check, {.x = t, .dtype = dtype});
    }
    return ok(ctx);
}

bool gt__check_like(gt_context *ctx, const tensor *t, gt_dtype dtype, int rank, const int64_t *shape,
                    const char *what) {
    if (!gt__check_dtype(ctx, t, dtype, what)) return false;
    if (has_shape(t, rank, shape)) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "%s has shape %s where %s is needed", what, SHAPE(t),
                  gt__shape_text(rank, shape).text);
}
