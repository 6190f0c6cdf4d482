/* Reading and writing a tensor's values. */
#include "core/call.h"
#include "core/make.h"
#include "kernels/elementwise/copy.h"
#include "kernels/inspect.h"
#include "tape/saved.h"

#include <math.h>

static double item(gt_context *ctx, const tensor *t) {
    note_crossing(ctx, GIVES_VALUE);
    if (t->count == 1) return gt__read_element(t, 0);
    gt__report(ctx, GT_ERROR_SHAPE, "takes one element, not shape %s", SHAPE(t));
    return NAN;
}

double gt_item(gt_tensor t) {
    if (is_live(t) && !value_of(t).view && ok(context_of(t)) && !context_of(t)->observer) {
        return scalar_in(value_of(t).node); /* so that a comparison gives a scalar no view */
    }
    call c;
    gt_context *ctx = ENTER(&c, t);
    const double number = ok(ctx) ? item(ctx, tensor_of(t)) : (double)NAN;
    leave_with_status(&c);
    return number;
}

/* A copy between any two places, which may overlap. Returns whether anything was written. */
static bool move_values(gt_context *ctx, const tensor *to, const tensor *from) {
    if (to->count == 0) return false;
    if (to->dtype != from->dtype && !gt__check_conversion(ctx, from, to->dtype)) return false;
    if (gt__may_share_memory(to, from)) {
        const gt_tensor staged = gt__duplicate(ctx, from, from->dtype);
        if (!ok(ctx)) return false;
        from = tensor_of(staged);
    }
    SOLVE(ctx, gt__copy, copy_problem, {.out = to, .x = from});
    return true;
}

static void note_filling(const call *c, gt_tensor t, value source) {
    note_write(c->ctx, view_of(t));
    if (c->outermost) gt__mark_destination(c->ctx, view_of(t), source);
}

static bool check_users_array(gt_context *ctx, const tensor *t, gt_dtype dtype, const void *data, int64_t count) {
    if (!gt__check_known_dtype(ctx, dtype) || !gt__check_array(ctx, data, count, "data")) return false;
    if (count == t->count) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "shape %s has %" PRId64 " elements, not %" PRId64, SHAPE(t), t->count, count);
}

gt_status gt_read(gt_tensor t, gt_dtype dtype, void *out, int64_t count) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    if (ok(ctx) && check_users_array(ctx, tensor_of(t), dtype, out, count)) {
        int64_t stride[GT_MAX_RANK];
        const tensor array = gt__row_major_like(tensor_of(t), dtype, out, stride);
        move_values(ctx, &array, tensor_of(t));
    }
    return leave_with_status(&c);
}

gt_status gt_write(gt_tensor t, gt_dtype dtype, const void *data, int64_t count) {
    call c;
    gt_context *ctx = ENTER(&c, t);
    if (ok(ctx) && gt__check_writable(ctx, t) && check_users_array(ctx, tensor_of(t), dtype, data, count)) {
        int64_t stride[GT_MAX_RANK];
        const tensor array = gt__row_major_like(tensor_of(t), dtype, (void *)data, stride);
        if (move_values(ctx, tensor_of(t), &array)) note_filling(&c, t, (value){0});
    }
    return leave_with_status(&c);
}

static bool check_source(gt_context *ctx, const tensor *to, const tensor *from) {
    if (!gt__broadcasts_to(from->rank, from->shape, to->rank, to->shape)) {
        return REJECT(ctx, GT_ERROR_SHAPE, "the source's shape %s does not broadcast to %s", SHAPE(from), SHAPE(to));
    }
    return gt__check_dtype(ctx, from, to->dtype, "the source");
}

gt_status gt_copy(gt_tensor t, gt_tensor source) {
    call c;
    gt_context *ctx = ENTER(&c, t, source);
    if (ok(ctx) && gt__check_writable(ctx, t) && check_source(ctx, tensor_of(t), tensor_of(source))) {
        if (move_values(ctx, tensor_of(t), tensor_of(source))) note_filling(&c, t, value_of(source));
    }
    return leave_with_status(&c);
}

typedef enum { READ_STRIDED, READ_CONTIGUOUS, WRITE_CONTIGUOUS } raw_access;

static bool check_access(gt_context *ctx, gt_tensor t, gt_dtype dtype, raw_access access) {
    if (!gt__check_dtype(ctx, tensor_of(t), dtype, "the tensor")) return false;
    if (access != READ_STRIDED && !tensor_of(t)->contiguous) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "the view of shape %s is not contiguous; gt_contiguous makes it so",
                      SHAPE(tensor_of(t)));
    }
    return access != WRITE_CONTIGUOUS || gt__check_writable(ctx, t);
}

static void *raw_data(const char *function, gt_tensor t, gt_dtype dtype, raw_access access) {
    call c;
    gt_context *ctx = gt__enter_op(&c, function, &t, 1);
    void *data = ok(ctx) && check_access(ctx, t, dtype, access) ? tensor_of(t)->data : NULL;
    if (data && ctx->raw_kernels == 0) gt__expose(ctx, tensor_of(t)->storage);
    if (data) note_crossing(ctx, GIVES_POINTER);
    if (data && access == WRITE_CONTIGUOUS) note_write(ctx, view_of(t));
    leave_with_status(&c);
    return data;
}

const void *gt_data(gt_tensor t, gt_dtype dtype) { return raw_data(__func__, t, dtype, READ_CONTIGUOUS); }
const void *gt_strided_data(gt_tensor t, gt_dtype dtype) { return raw_data(__func__, t, dtype, READ_STRIDED); }
void *gt_mutable_data(gt_tensor t, gt_dtype dtype) { return raw_data(__func__, t, dtype, WRITE_CONTIGUOUS); }
