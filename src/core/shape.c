#include "core/shape.h"

#include <math.h>

shape_text gt__shape_text(int rank, const int64_t *shape) {
    shape_text s = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(s.text + used, sizeof s.text - used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    s.text[used] = ']';
    return s;
}

gt_dims gt__dims(int rank, const int64_t *lengths) {
    gt_dims dims = {{0}, rank};
    for (int axis = 0; axis < rank; axis++)
        dims.at[axis] = lengths[axis];
    return dims;
}

bool gt__check_dims(gt_context *ctx, const gt_dims *dims, const char *what) {
    if (dims->count < 0 || dims->count > GT_MAX_RANK)
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%s has a count of %d, not from 0 to %d", what, dims->count, GT_MAX_RANK);
    int entries = dims->count == 0 ? GT_MAX_RANK : 0;
    while (entries && !dims->at[entries - 1])
        entries--;
    return !entries || REJECT(ctx, GT_ERROR_ARGUMENT, "%s has entries but a count of 0: write %s as GT_DIMS(...)", what,
                              gt__shape_text(entries, dims->at).text);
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
        if (__builtin_mul_overflow(count, max64(shape[axis], 1), &count) || count > MAX_ELEMENTS) {
            gt__report(ctx, GT_ERROR_SHAPE, "shape %s is too large: the limit is 2^56 elements",
                       gt__shape_text(rank, shape).text);
            return -1;
        }
    }
    return empty ? 0 : count;
}

bool gt__check_rank(gt_context *ctx, int rank) {
    return rank <= GT_MAX_RANK ||
           REJECT(ctx, GT_ERROR_SHAPE, "the result would have %d axes, and the limit is %d", rank, GT_MAX_RANK);
}

int gt__axis(gt_context *ctx, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    gt__report(ctx, GT_ERROR_SHAPE, "axis %" PRId64 " is out of range for %d axes", axis, rank);
    return -1;
}

bool gt__broadcast(gt_dims *shape, int rank, const int64_t *other) {
    const int wide = rank > shape->count ? rank : shape->count;
    for (int back = 1; back <= wide; back++) {
        const int64_t a = back <= shape->count ? shape->at[shape->count - back] : 1;
        const int64_t b = back <= rank ? other[rank - back] : 1;
        if (a != b && a != 1 && b != 1) return false;
        shape->at[wide - back] = a == 1 ? b : a;
    }
    shape->count = wide;
    return true;
}

bool gt__broadcasts_to(int rank, const int64_t *shape, int target_rank, const int64_t *target) {
    for (int back = 1; back <= rank; back++)
        if (back > target_rank || (shape[rank - back] != 1 && shape[rank - back] != target[target_rank - back]))
            return false;
    return true;
}

const char *gt_dtype_name(gt_dtype dtype) {
    static const char names[][4] = {"F32", "F64", "I64", "U8"};
    return (unsigned)dtype <= GT_U8 ? names[dtype] : "?";
}

bool gt__check_known_dtype(gt_context *ctx, gt_dtype dtype) {
    return (unsigned)dtype <= GT_U8 || REJECT(ctx, GT_ERROR_DTYPE, "%d is not a gt_dtype", (int)dtype);
}

bool gt__check_real(gt_context *ctx, gt_dtype dtype) {
    return is_real(dtype) ||
           REJECT(ctx, GT_ERROR_DTYPE, "takes F32 or F64, not %s; gt_cast converts", gt_dtype_name(dtype));
}

bool gt__check_dtype(gt_context *ctx, const tensor *t, gt_dtype dtype, const char *what) {
    return t->dtype == dtype || REJECT(ctx, GT_ERROR_DTYPE, "%s is %s where %s is needed; gt_cast converts", what,
                                       gt_dtype_name(t->dtype), gt_dtype_name(dtype));
}

bool gt__check_like(gt_context *ctx, const tensor *t, gt_dtype dtype, int rank, const int64_t *shape,
                    const char *what) {
    if (!gt__check_dtype(ctx, t, dtype, what)) return false;
    return has_shape(t, rank, shape) || REJECT(ctx, GT_ERROR_SHAPE, "%s has shape %s where %s is needed", what,
                                               SHAPE(t), gt__shape_text(rank, shape).text);
}

bool gt__check_fits(gt_context *ctx, gt_dtype dtype, double number) {
    if (is_real(dtype)) return true;
    const double low = dtype == GT_U8 ? 0 : -0x1p63, end = dtype == GT_U8 ? 256 : 0x1p63;
    return (number >= low && number < end && number == floor(number)) ||
           REJECT(ctx, GT_ERROR_ARGUMENT, "%s cannot hold %g", gt_dtype_name(dtype), number);
}
