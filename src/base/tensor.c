#include "base/tensor.h"

#include "base/addresses.h"

#include <inttypes.h>
#include <stdlib.h>

const char *gt_dtype_name(gt_dtype dtype) {
    static const char *const names[] = {[GT_F32] = "F32", [GT_F64] = "F64", [GT_I64] = "I64", [GT_U8] = "U8"};
    return (unsigned)dtype <= GT_U8 ? names[dtype] : "?";
}

gt_dims gt__dims(int rank, const int64_t *lengths) {
    gt_dims dims = {.count = rank};
    for (int axis = 0; axis < rank; axis++) {
        dims.at[axis] = lengths[axis];
    }
    return dims;
}

bool gt__try_broadcast(gt_dims *shape, int rank, const int64_t *other) {
    const int result_rank = rank > shape->count ? rank : shape->count;
    for (int back = 1; back <= result_rank; back++) {
        const int64_t a = back <= shape->count ? shape->at[shape->count - back] : 1;
        const int64_t b = back <= rank ? other[rank - back] : 1;
        if (a != b && a != 1 && b != 1) return false;
        shape->at[result_rank - back] = a == 1 ? b : a;
    }
    shape->count = result_rank;
    return true;
}

bool gt__broadcasts_to(int rank, const int64_t *shape, int target_rank, const int64_t *target) {
    if (rank > target_rank) return false;
    for (int back = 1; back <= rank; back++) {
        const int64_t length = shape[rank - back];
        if (length != 1 && length != target[target_rank - back]) return false;
    }
    return true;
}

shape_text gt__shape_text(int rank, const int64_t *shape) {
    shape_text s = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++) {
        used += (size_t)snprintf(s.text + used, sizeof s.text - used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    }
    s.text[used] = ']';
    return s;
}

ALWAYS_INLINE tensor laid_out(gt_dtype dtype, struct storage *storage, char *data, int64_t offset, const layout *l) {
    int64_t count = 1;
    bool row_major = true;
    for (int axis = l->rank - 1; axis >= 0; axis--) {
        row_major &= l->shape[axis] <= 1 || l->stride[axis] == count;
        count *= l->shape[axis];
    }
    return (tensor){
        .data = count > 0 && offset != 0 ? data + offset * size_of(dtype) : data,
        .count = count,
        .shape = l->shape,
        .stride = l->stride,
        .storage = storage,
        .dtype = dtype,
        .rank = (int16_t)l->rank,
        .contiguous = count == 0 || row_major,
    };
}

tensor gt__tensor_at(gt_dtype dtype, void *data, const layout *l) { return laid_out(dtype, NULL, data, 0, l); }

tensor gt__part_of(const tensor *t, int64_t offset, const layout *l) {
    return laid_out(t->dtype, t->storage, t->data, offset, l);
}

tensor gt__row_major_like(const tensor *t, gt_dtype dtype, void *data, int64_t *stride) {
    set_row_major(t->rank, t->shape, stride);
    return (tensor){
        .data = data,
        .count = t->count,
        .shape = t->shape,
        .stride = stride,
        .dtype = dtype,
        .rank = t->rank,
        .contiguous = true,
    };
}

char *gt__element(const tensor *t, int64_t index) {
    if (t->contiguous) return t->data + index * size_of(t->dtype);
    int64_t offset = 0;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        offset += index % t->shape[axis] * t->stride[axis];
        index /= t->shape[axis];
    }
    return t->data + offset * size_of(t->dtype);
}

/* Elements are apart if each axis steps over all that the axes with smaller strides reach. */
bool gt__overlaps_itself(const tensor *t) {
    if (t->contiguous) return false;
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t step = llabs(t->stride[axis]);
        int64_t reach = 0;
        for (int other = 0; other < t->rank; other++) {
            const int64_t other_step = llabs(t->stride[other]);
            if (other != axis && other_step <= step) reach += (t->shape[other] - 1) * other_step;
        }
        if (t->shape[axis] > 1 && step <= reach) return true;
    }
    return false;
}

address_range gt__addresses_of(const tensor *t) {
    int64_t lowest = 0;
    int64_t highest = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        const int64_t reach = (t->shape[axis] - 1) * t->stride[axis];
        lowest += min64(reach, 0);
        highest += max64(reach, 0);
    }
    return (address_range){
        .begin = (uintptr_t)t->data + (uintptr_t)(lowest * size_of(t->dtype)),
        .end = (uintptr_t)t->data + (uintptr_t)((highest + 1) * size_of(t->dtype)),
    };
}

bool gt__may_share_memory(const tensor *a, const tensor *b) {
    const address_range of_a = gt__addresses_of(a);
    const address_range of_b = gt__addresses_of(b);
    return of_a.begin < of_b.end && of_b.begin < of_a.end;
}
