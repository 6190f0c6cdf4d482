/* Shapes, axes and dtypes: the checks that ops share. Each reports what it refuses. */
#ifndef GT_CORE_SHAPE_H
#define GT_CORE_SHAPE_H

#include "core/error.h"
#include "kernels/element.h"

/* Of the product of a shape's lengths but those of 0. So no offset in bytes overflows. */
#define MAX_ELEMENTS ((int64_t)1 << 56)

typedef struct {
    char text[GT_MAX_RANK * 22 + 3];
} shape_text;

shape_text gt__shape_text(int rank, const int64_t *shape);

/* As "[2, 3]", for the rest of the statement. */
#define SHAPE(t) (gt__shape_text((t)->rank, (t)->shape).text)
#define DIMS(dims) (gt__shape_text((dims)->count, (dims)->at).text)

ALWAYS_INLINE bool equal_lengths(int rank, const int64_t *a, const int64_t *b) {
    for (int axis = 0; axis < rank; axis++)
        if (a[axis] != b[axis]) return false;
    return true;
}

ALWAYS_INLINE bool has_shape(const tensor *t, int rank, const int64_t *shape) {
    return t->rank == rank && equal_lengths(rank, t->shape, shape);
}

/* The product of lengths `first` to `end` - 1 of a tensor's shape. */
static inline int64_t extent(const tensor *t, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= t->shape[axis];
    return count;
}

gt_dims gt__dims(int rank, const int64_t *lengths);

/* Whether the count is from 0 to GT_MAX_RANK, and not a forgotten one. */
bool gt__check_dims(gt_context *ctx, const gt_dims *dims, const char *what);

/* The number of elements, or -1 for a negative length or too many. */
int64_t gt__count(gt_context *ctx, int rank, const int64_t *shape);

/* Whether a result may have this rank. */
bool gt__check_rank(gt_context *ctx, int rank);

/* The axis from 0 to rank - 1, or -1. */
int gt__axis(gt_context *ctx, int64_t axis, int rank);

/* These two are for ops that take a 0-d tensor as a vector of one element. */
static inline int64_t length_of(const tensor *t, int axis) { return t->rank ? t->shape[axis] : 1; }

static inline int axis_of(gt_context *ctx, int64_t axis, const tensor *t) {
    return gt__axis(ctx, axis, t->rank ? t->rank : 1);
}

/* Widens *shape to what it broadcasts to with `other`. False if there is nothing; that is not reported. */
bool gt__broadcast(gt_dims *shape, int rank, const int64_t *other);

/* Whether a shape broadcasts to exactly `target`; not reported either. */
bool gt__broadcasts_to(int rank, const int64_t *shape, int target_rank, const int64_t *target);

bool gt__check_known_dtype(gt_context *ctx, gt_dtype dtype);
bool gt__check_real(gt_context *ctx, gt_dtype dtype);
bool gt__check_dtype(gt_context *ctx, const tensor *t, gt_dtype dtype, const char *what);

/* Whether t has this dtype and this shape. */
bool gt__check_like(gt_context *ctx, const tensor *t, gt_dtype dtype, int rank, const int64_t *shape, const char *what);

/* Whether an element of that dtype can stand for the number. */
bool gt__check_fits(gt_context *ctx, gt_dtype dtype, double number);

#endif
