/* All trainable values, or their gradients, as one array of the user's. */
#include "autograd/leaf.h"
#include "kernels/elementwise/copy.h"
#include "train/params/set.h"

#include <gradtape/params.h>

/* A trainable parameter, and its place in the array. Start from {.index = NO_MEMBER}. */
typedef struct {
    int index;
    gt_tensor parameter;
    int64_t end; /* of its place, in elements */
    int64_t stride[GT_MAX_RANK];
    tensor place;
} cursor;

static bool is_trainable(const gt_params *set, int index) {
    return is_parameter(set, index) && is_tracked(set->members[index].tensor);
}

static bool advance(cursor *at, const gt_params *set, const tensor *array) {
    do {
        at->index++;
    } while (at->index < set->count && !is_trainable(set, at->index));
    if (at->index == set->count || !ok(set->ctx)) return false;
    at->parameter = set->members[at->index].tensor;
    const tensor *t = tensor_of(at->parameter);
    char *start = t->count > 0 ? array->data + at->end * size_of(array->dtype) : array->data;
    at->place = gt__row_major_like(t, array->dtype, start, at->stride);
    at->place.storage = array->storage;
    at->end += t->count;
    return true;
}

static int64_t flat_size(const gt_params *set) {
    int64_t size = 0;
    for (int i = 0; i < set->count; i++) {
        if (is_trainable(set, i)) size = add_sizes(size, tensor_of(set->members[i].tensor)->count);
    }
    return size;
}

int64_t gt_params_numel(gt_params *params) {
    call c;
    const gt_context *ctx = gt__enter_set(&c, __func__, params);
    const int64_t size = ok(ctx) && gt__check_apart(params) ? flat_size(params) : 0;
    leave_with_status(&c);
    return size;
}

typedef enum { VALUES, GRADIENTS } contents;

/* NULL for a gradient that is absent. It may fail. */
static const tensor *held_by(gt_tensor parameter, contents what) {
    if (what == VALUES) return tensor_of(parameter);
    const view *grad = gt__gradient_of(context_of(parameter), leaf_of(parameter), READS_WHOLE).values;
    return grad ? &grad->tensor : NULL;
}

/* A parameter may wrap the very array that is being read or written. */
static bool shares_memory(const gt_params *set, const tensor *array, contents what) {
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        const tensor *t = held_by(at.parameter, what);
        if (t && t->count > 0 && gt__may_share_memory(t, array)) return true;
    }
    return false;
}

static void gather(const gt_params *set, const tensor *array, contents what) {
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        const tensor *t = held_by(at.parameter, what);
        if (t) {
            SOLVE(set->ctx, gt__copy, copy_problem, {.out = &at.place, .x = t});
        } else {
            SOLVE(set->ctx, gt__fill, fill_problem, {.out = &at.place, .number = 0});
        }
    }
}

static void read_all(const gt_params *set, const tensor *array, contents what) {
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        const tensor *t = held_by(at.parameter, what);
        if (t) gt__check_conversion(set->ctx, t, array->dtype);
    }
    if (!shares_memory(set, array, what)) {
        gather(set, array, what);
        return;
    }
    const gt_tensor staged = new_like(set->ctx, array, array->dtype);
    if (ok(set->ctx)) gather(set, tensor_of(staged), what);
    SOLVE(set->ctx, gt__copy, copy_problem, {.out = array, .x = tensor_of(staged)});
}

static void write_values(const gt_params *set, const tensor *array) {
    gt_context *ctx = set->ctx;
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        gt__check_writable(ctx, at.parameter);
        gt__check_conversion(ctx, &at.place, tensor_of(at.parameter)->dtype);
    }
    if (shares_memory(set, array, VALUES)) {
        const gt_tensor staged = gt__duplicate(ctx, array, array->dtype);
        if (ok(ctx)) array = tensor_of(staged);
    }
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        SOLVE(ctx, gt__copy, copy_problem, {.out = tensor_of(at.parameter), .x = &at.place});
        note_write(ctx, view_of(at.parameter));
    }
}

static void write_gradients(const gt_params *set, const tensor *array) {
    gt_context *ctx = set->ctx;
    gt_tensor *grads = gt__temporary(ctx, set->count, sizeof *grads);
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        if (!gt__check_conversion(ctx, &at.place, tensor_of(at.parameter)->dtype)) return;
        grads[at.index] = gt__duplicate(ctx, &at.place, tensor_of(at.parameter)->dtype);
    }
    for (cursor at = {.index = NO_MEMBER}; advance(&at, set, array);) {
        gt__set_gradient(ctx, leaf_of(at.parameter), view_of(grads[at.index]));
    }
}

static bool check_flat(const gt_params *set, gt_dtype dtype, const void *data, int64_t count) {
    gt_context *ctx = set->ctx;
    if (!gt__check_real(ctx, dtype) || !gt__check_array(ctx, data, count, "the array")) return false;
    if (count == flat_size(set)) return gt__count(ctx, 1, &count) >= 0;
    return REJECT(ctx, GT_ERROR_SHAPE, "the set has %" PRId64 " trainable values, not %" PRId64, flat_size(set), count);
}

typedef enum { READ, WRITE } direction;

static gt_status transfer(const char *function, gt_params *set, direction way, contents what, gt_dtype dtype,
                          const void *data, int64_t count) {
    call c;
    const gt_context *ctx = gt__enter_set(&c, function, set);
    if (!ok(ctx) || !gt__check_apart(set) || !check_flat(set, dtype, data, count)) return leave_with_status(&c);
    layout vector = {0};
    append_axis(&vector, count, 1);
    const tensor array = gt__tensor_at(dtype, (void *)data, &vector);
    if (way == READ) {
        read_all(set, &array, what);
    } else if (what == VALUES) {
        write_values(set, &array);
    } else {
        write_gradients(set, &array);
    }
    return leave_with_status(&c);
}

gt_status gt_params_read(gt_params *params, gt_dtype dtype, void *out, int64_t count) {
    return transfer(__func__, params, READ, VALUES, dtype, out, count);
}

gt_status gt_params_write(gt_params *params, gt_dtype dtype, const void *data, int64_t count) {
    return transfer(__func__, params, WRITE, VALUES, dtype, data, count);
}

gt_status gt_params_read_grads(gt_params *params, gt_dtype dtype, void *out, int64_t count) {
    return transfer(__func__, params, READ, GRADIENTS, dtype, out, count);
}

gt_status gt_params_write_grads(gt_params *params, gt_dtype dtype, const void *data, int64_t count) {
    return transfer(__func__, params, WRITE, GRADIENTS, dtype, data, count);
}
