/* Questions about a tensor, and reading and writing its values. */
#include "core/call.h"
#include "core/loop.h"

#include <math.h>

bool gt_is_none(gt_tensor t) { return is_none(t); }
bool gt_is_failed(gt_tensor t) { return t.generation == UINT64_MAX || (!t.slot && t.generation); }
gt_context *gt_context_of(gt_tensor t) { return t.slot ? slot_of(t)->ctx : NULL; }

/* t's header, or NULL after reporting why there is none. */
static const tensor *inspect(const char *op, gt_tensor t) {
    enter(op, &t, 1);
    return is_live(t) ? tensor_of(t) : NULL;
}

#define REFUSED_DIMS ((gt_dims){{0}, -2}) /* -1 is GT_ALL_AXES */

gt_dims gt_shape(gt_tensor t) {
    const tensor *x = inspect(__func__, t);
    return x ? gt__dims(x->rank, x->shape) : REFUSED_DIMS;
}

gt_dims gt_strides(gt_tensor t) {
    const tensor *x = inspect(__func__, t);
    return x ? gt__dims(x->rank, x->stride) : REFUSED_DIMS;
}

gt_dtype gt_dtype_of(gt_tensor t) { return inspect(__func__, t) ? tensor_of(t)->dtype : GT_F32; }
int64_t gt_numel(gt_tensor t) { return inspect(__func__, t) ? tensor_of(t)->count : 0; }
bool gt_is_contiguous(gt_tensor t) { return inspect(__func__, t) && tensor_of(t)->contiguous; }

bool gt_is_writable(gt_tensor t) {
    return inspect(__func__, t) && !value_of(t).node && !gt__overlaps_itself(tensor_of(t));
}

double gt_item(gt_tensor t) {
    gt_context *ctx = ENTER(t);
    if (!ok(ctx)) return NAN;
    const tensor *x = tensor_of(t);
    if (x->count == 1) return get_real(x->dtype, x->data);
    gt__report(ctx, GT_ERROR_SHAPE, "takes one element, not shape %s", SHAPE(x));
    return NAN;
}

/* The addresses from t's lowest element to just past its highest. */
static void bounds(const tensor *t, uintptr_t *low, uintptr_t *high) {
    int64_t below = 0, above = 1;
    for (int axis = 0; axis < t->rank; axis++)
        *(t->stride[axis] < 0 ? &below : &above) += (t->shape[axis] - 1) * t->stride[axis];
    *low = (uintptr_t)t->data + (uintptr_t)(below * size_of(t->dtype));
    *high = (uintptr_t)t->data + (uintptr_t)(above * size_of(t->dtype));
}

/* gt__copy between any two places. Addresses decide, as two wrapped tensors may share a user's buffer. */
static void move(gt_context *ctx, const tensor *to, const tensor *from) {
    if (to->count == 0) return;
    uintptr_t to_low, to_high, from_low, from_high;
    bounds(to, &to_low, &to_high);
    bounds(from, &from_low, &from_high);
    const bool overlap = to_low < from_high && from_low < to_high;
    const gt_tensor staged = overlap ? gt__duplicate(ctx, from, from->dtype) : GT_NONE;
    if (!ok(ctx)) return;
    gt__copy(ctx, to, overlap ? tensor_of(staged) : from);
    if (to->storage) to->storage->version++;
    gt__end_handle(staged);
}

static gt_status transfer(const char *op, gt_tensor t, gt_dtype dtype, void *data, int64_t count, bool writes) {
    gt_context *ctx = enter(op, &t, 1);
    if (!ok(ctx) || !gt__check_known_dtype(ctx, dtype) || !gt__check_array(ctx, data, count, "data") ||
        (writes && !gt__check_writable(ctx, t)))
        return status_of(ctx);
    const tensor *x = tensor_of(t);
    if (count != x->count) {
        gt__report(ctx, GT_ERROR_SHAPE, "shape %s has %" PRId64 " elements, not %" PRId64, SHAPE(x), x->count, count);
        return ctx->status;
    }
    int64_t stride[GT_MAX_RANK];
    const tensor array = gt__laid_out(x, dtype, data, stride);
    move(ctx, writes ? x : &array, writes ? &array : x);
    return ctx->status;
}

gt_status gt_read(gt_tensor t, gt_dtype dtype, void *out, int64_t count) {
    return transfer(__func__, t, dtype, out, count, false);
}

gt_status gt_write(gt_tensor t, gt_dtype dtype, const void *data, int64_t count) {
    return transfer(__func__, t, dtype, (void *)data, count, true);
}

gt_status gt_copy(gt_tensor t, gt_tensor source) {
    gt_context *ctx = ENTER(t, source);
    if (!ok(ctx) || !gt__check_writable(ctx, t)) return status_of(ctx);
    const tensor *to = tensor_of(t), *from = tensor_of(source);
    if (!gt__broadcasts_to(from->rank, from->shape, to->rank, to->shape))
        gt__report(ctx, GT_ERROR_SHAPE, "the source's shape %s does not broadcast to %s", SHAPE(from), SHAPE(to));
    else if (gt__check_dtype(ctx, from, to->dtype, "the source"))
        move(ctx, to, from);
    return ctx->status;
}

static void *data_of(const char *op, gt_tensor t, gt_dtype dtype, bool contiguous) {
    gt_context *ctx = enter(op, &t, 1);
    if (!ok(ctx) || !gt__check_dtype(ctx, tensor_of(t), dtype, "the tensor")) return NULL;
    if (tensor_of(t)->contiguous || !contiguous) return tensor_of(t)->data;
    gt__report(ctx, GT_ERROR_ARGUMENT, "the view of shape %s is not contiguous; gt_contiguous makes it so",
               SHAPE(tensor_of(t)));
    return NULL;
}

const void *gt_data(gt_tensor t, gt_dtype dtype) { return data_of(__func__, t, dtype, true); }
const void *gt_strided_data(gt_tensor t, gt_dtype dtype) { return data_of(__func__, t, dtype, false); }

void *gt_mutable_data(gt_tensor t, gt_dtype dtype) {
    void *data = data_of(__func__, t, dtype, true);
    if (!data || !gt__check_writable(slot_of(t)->ctx, t)) return NULL;
    tensor_of(t)->storage->version++;
    return data;
}
