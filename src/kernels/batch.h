/* Batches of matrices. A tensor's leading axes are all but its last two, and a batch is what those of several tensors
 * broadcast to. */
#ifndef GT_KERNELS_BATCH_H
#define GT_KERNELS_BATCH_H

#include "kernels/matrix.h"

static inline int leading_axes(const tensor *t) { return t->rank - 2; }
static inline int64_t rows_of(const tensor *t) { return t->shape[t->rank - 2]; }
static inline int64_t cols_of(const tensor *t) { return t->shape[t->rank - 1]; }

/* Widens a batch, which starts as GT_NO_DIMS, by t's leading axes. False if they do not broadcast. */
static inline bool try_joining_batch(gt_dims *batch, const tensor *t) {
    return leading_axes(t) == 0 || gt__try_broadcast(batch, leading_axes(t), t->shape);
}

/* t's own number for an axis of the batch, or -1 if it lacks that axis or has it once. */
static inline int own_axis(const tensor *t, const gt_dims *batch, int axis) {
    const int own = axis - (batch->count - leading_axes(t));
    return own >= 0 && t->shape[own] != 1 ? own : -1;
}

/* The elements between t's matrices along an axis of the batch. */
static inline int64_t step_along(const tensor *t, const gt_dims *batch, int axis) {
    const int own = own_axis(t, batch, axis);
    return own < 0 ? 0 : t->stride[own];
}

/* The axes along which t has matrices of its own. Along the others one stands for all. */
static inline axis_set own_axes(const tensor *t, const gt_dims *batch) {
    axis_set axes = 0;
    for (int axis = 0; axis < batch->count; axis++) {
        if (own_axis(t, batch, axis) >= 0) axes |= only_axis(axis);
    }
    return axes;
}

static inline int64_t entries_along(const gt_dims *batch, axis_set axes) {
    int64_t entries = 1;
    for (int axis = 0; axis < batch->count; axis++) {
        if (has_axis(axes, axis)) entries *= batch->at[axis];
    }
    return entries;
}

/* One entry of a batch. It starts as {0}. */
typedef struct {
    int64_t along[GT_MAX_RANK - 2];
} batch_entry;

/* Moves to the entry that is number `index`, in row-major order, along these axes. Along the others it stays. */
static inline void move_entry(batch_entry *entry, const gt_dims *batch, axis_set axes, int64_t index) {
    for (int axis = batch->count - 1; axis >= 0; axis--) {
        if (!has_axis(axes, axis)) continue;
        entry->along[axis] = index % batch->at[axis];
        index /= batch->at[axis];
    }
}

/* The reverse: an entry's number along these axes. */
static inline int64_t index_of_entry(const batch_entry *entry, const gt_dims *batch, axis_set axes) {
    int64_t index = 0;
    for (int axis = 0; axis < batch->count; axis++) {
        if (has_axis(axes, axis)) index = index * batch->at[axis] + entry->along[axis];
    }
    return index;
}

/* The first element of t's matrix for an entry. */
static inline void *start_of_entry(const tensor *t, const gt_dims *batch, const batch_entry *entry) {
    int64_t offset = 0;
    for (int axis = 0; axis < batch->count; axis++) {
        offset += entry->along[axis] * step_along(t, batch, axis);
    }
    return t->data + offset * size_of(t->dtype);
}

static inline strided_matrix matrix_of_entry(const tensor *t, const gt_dims *batch, const batch_entry *entry) {
    strided_matrix m = matrix_of(t);
    m.data = start_of_entry(t, batch, entry);
    return m;
}

#endif
