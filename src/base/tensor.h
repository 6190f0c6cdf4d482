/* A tensor as ops and kernels see it: where its elements lie. Plain arithmetic, with no ownership and no errors. */
#ifndef GT_BASE_TENSOR_H
#define GT_BASE_TENSOR_H

#include "base/compiler.h"
#include "base/integer.h"

#include <gradtape/tensor.h>

/* The limit on the product of a shape's lengths, leaving out those of 0. So no offset in bytes overflows. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

/* It owns nothing, so one may be made on the stack to describe any memory. `const` protects the description only. */
typedef struct {
    char *data; /* element (0, 0, ...) */
    int64_t count;
    const int64_t *shape;
    const int64_t *stride;   /* in elements; may be 0 or negative */
    struct storage *storage; /* that the elements lie in; NULL for a user's array and for scratch */
    gt_dtype dtype;
    int16_t rank;
    bool contiguous; /* row-major and without gaps */
} tensor;

/* Room for a shape and its strides while they are being put together. */
typedef struct {
    int rank;
    int64_t shape[GT_MAX_RANK];
    int64_t stride[GT_MAX_RANK];
} layout;

/* ---- Dtypes */

static inline bool is_real(gt_dtype dtype) { return dtype == GT_F32 || dtype == GT_F64; }

static inline int64_t size_of(gt_dtype dtype) {
    static const int8_t sizes[] = {[GT_F32] = 4, [GT_F64] = 8, [GT_I64] = 8, [GT_U8] = 1};
    return sizes[dtype];
}

/* ---- Sets of axes, with a bit for each. Bits past a tensor's rank mean nothing. */

typedef unsigned axis_set;

#define EVERY_AXIS (~(axis_set)0)
static inline axis_set only_axis(int axis) { return (axis_set)1 << axis; }
static inline axis_set axes_from(int first) { return EVERY_AXIS << first; }
static inline axis_set all_axes_except(int axis) { return ~only_axis(axis); }
static inline bool has_axis(axis_set axes, int axis) { return (axes & only_axis(axis)) != 0; }

/* ---- Shapes */

ALWAYS_INLINE bool equal_lengths(int rank, const int64_t *a, const int64_t *b) {
    for (int axis = 0; axis < rank; axis++) {
        if (a[axis] != b[axis]) return false;
    }
    return true;
}

ALWAYS_INLINE bool has_shape(const tensor *t, int rank, const int64_t *shape) {
    return t->rank == rank && equal_lengths(rank, t->shape, shape);
}

static inline int64_t product_of(int rank, const int64_t *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        count *= shape[axis];
    }
    return count;
}

/* The product of the lengths of axes `first` to `end` - 1. */
static inline int64_t extent(const tensor *t, int first, int end) {
    return first < end ? product_of(end - first, t->shape + first) : 1;
}

/* For ops that take a 0-d tensor as a vector of one element. */
static inline int64_t length_of(const tensor *t, int axis) { return t->rank ? t->shape[axis] : 1; }

gt_dims gt__dims(int rank, const int64_t *lengths);
static inline gt_dims dims_of(const tensor *t) { return gt__dims(t->rank, t->shape); }

/* Widens *shape to what it broadcasts to with `other`. False, with *shape spoilt, if they do not broadcast. */
bool gt__try_broadcast(gt_dims *shape, int rank, const int64_t *other);

/* Whether a shape broadcasts to exactly `target`. */
bool gt__broadcasts_to(int rank, const int64_t *shape, int target_rank, const int64_t *target);

enum { LONGEST_LENGTH_TEXT = sizeof "-9223372036854775808, " - 1 };

typedef struct {
    char text[(size_t)GT_MAX_RANK * LONGEST_LENGTH_TEXT + sizeof "[]"];
} shape_text;

shape_text gt__shape_text(int rank, const int64_t *shape);

/* As "[2, 3]", for the rest of the statement. */
#define SHAPE(t) (gt__shape_text((t)->rank, (t)->shape).text)
#define DIMS(dims) (gt__shape_text((dims)->count, (dims)->at).text)

/* ---- Strides */

static inline void append_axis(layout *l, int64_t length, int64_t stride) {
    INVARIANT(l->rank < GT_MAX_RANK);
    l->shape[l->rank] = length;
    l->stride[l->rank] = stride;
    l->rank++;
}

/* Appends t's axes `first` to `end` - 1. */
static inline void append_axes(layout *l, const tensor *t, int first, int end) {
    for (int axis = first; axis < end; axis++) {
        append_axis(l, t->shape[axis], t->stride[axis]);
    }
}

ALWAYS_INLINE void set_row_major(int rank, const int64_t *shape, int64_t *stride) {
    int64_t step = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        stride[axis] = step;
        step *= max64(shape[axis], 1);
    }
}

/* Descriptions on the stack. The first points into `l`. The second points to the shape of t, and fills `stride`. */
tensor gt__tensor_at(gt_dtype dtype, void *data, const layout *l);
tensor gt__row_major_like(const tensor *t, gt_dtype dtype, void *data, int64_t *stride);

/* A part of t that starts `offset` elements after t's first. It points into `l`. */
tensor gt__part_of(const tensor *t, int64_t offset, const layout *l);

static inline tensor scalar_at(gt_dtype dtype, void *data) {
    return (tensor){.data = data, .count = 1, .dtype = dtype, .contiguous = true};
}

/* The address of an element, counted in row-major order. */
char *gt__element(const tensor *t, int64_t index);

/* Whether two elements of t may share an address. */
bool gt__overlaps_itself(const tensor *t);

/* Whether two tensors that are not empty may share memory. Addresses decide, as two wraps may share a buffer. */
bool gt__may_share_memory(const tensor *a, const tensor *b);

#endif
