/* Tensors on a user's memory. */
#include "core/call.h"

#include <math.h>

typedef struct {
    gt_dtype dtype;
    const gt_dims *shape;
    const gt_dims *strides; /* NULL: row-major */
    void *data;
    bool read_only;
    void (*release)(void *user);
    void *user;
} loan_request;

static bool check_strides(gt_context *ctx, const gt_dims *shape, const gt_dims *strides) {
    if (!gt__check_dims(ctx, strides, "the strides")) return false;
    if (strides->count != shape->count) {
        return REJECT(ctx, GT_ERROR_SHAPE, "strides %s do not go with shape %s", DIMS(strides), DIMS(shape));
    }
    double reach = 0;
    for (int axis = 0; axis < shape->count; axis++) {
        reach += (double)max64(shape->at[axis] - 1, 0) * fabs((double)strides->at[axis]);
    }
    if (reach <= (double)MAX_ELEMENTS) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "strides %s reach past 2^56 elements with shape %s", DIMS(strides), DIMS(shape));
}

/* As C has it. On 32-bit x86 that is less than the size: a double in a struct may start at any multiple of 4. */
static bool is_aligned(const void *data, gt_dtype dtype) {
    static const uint8_t alignments[] = {
        [GT_F32] = _Alignof(float), [GT_F64] = _Alignof(double), [GT_I64] = _Alignof(int64_t), [GT_U8] = 1};
    return (uintptr_t)data % alignments[dtype] == 0;
}

/* NULL on failure. */
static view *borrow(gt_context *ctx, const loan_request *r) {
    if (!gt__check_known_dtype(ctx, r->dtype) || !gt__check_dims(ctx, r->shape, "the shape")) return NULL;
    const int64_t count = gt__count(ctx, r->shape->count, r->shape->at);
    if (!ok(ctx) || (r->strides && !check_strides(ctx, r->shape, r->strides))) return NULL;
    if (!gt__check_array(ctx, r->data, count, "data")) return NULL;
    if (!is_aligned(r->data, r->dtype)) {
        gt__report(ctx, GT_ERROR_ARGUMENT, "the data is not aligned for %s", gt_dtype_name(r->dtype));
        return NULL;
    }
    const tensor described = {
        .data = r->data,
        .count = count,
        .shape = r->shape->at,
        .stride = r->strides ? r->strides->at : NULL,
        .dtype = r->dtype,
        .rank = (int16_t)r->shape->count,
    };
    if (count > 0) note_crossing(ctx, TAKES_POINTER);
    view *v = gt__borrow_view(ctx, &described, r->release, r->user);
    if (v) v->tensor.storage->read_only = r->read_only;
    return v;
}

static gt_tensor wrap(const char *function, gt_context *ctx, const loan_request *request) {
    call c;
    enter(&c, function, ctx);
    view *v = ok(ctx) ? borrow(ctx, request) : NULL;
    const gt_tensor result = gt__leave(&c, v ? adopt(ctx, (value){.view = v}) : GT_NONE);
    if (!v) gt_run_callback(ctx, request->release, request->user); /* no storage will do it */
    return result;
}

gt_tensor gt_wrap(gt_context *ctx, gt_dtype dtype, gt_dims shape, void *data, void (*release)(void *user), void *user) {
    const loan_request request = {.dtype = dtype, .shape = &shape, .data = data, .release = release, .user = user};
    return wrap(__func__, ctx, &request);
}

gt_tensor gt_wrap_strided(gt_context *ctx, gt_dtype dtype, gt_dims shape, gt_dims strides, void *data,
                          void (*release)(void *user), void *user) {
    const loan_request request = {
        .dtype = dtype, .shape = &shape, .strides = &strides, .data = data, .release = release, .user = user};
    return wrap(__func__, ctx, &request);
}

gt_tensor gt_wrap_const(gt_context *ctx, gt_dtype dtype, gt_dims shape, gt_dims strides, const void *data,
                        void (*release)(void *user), void *user) {
    const bool row_major = strides.count == 0 && strides.at[0] == 0;
    const loan_request request = {
        .dtype = dtype,
        .shape = &shape,
        .strides = row_major ? NULL : &strides,
        .data = (void *)data,
        .read_only = true,
        .release = release,
        .user = user,
    };
    return wrap(__func__, ctx, &request);
}
