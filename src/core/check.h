/* The checks of arguments that public functions share. Each reports what it refuses, and `what` names the argument. */
#ifndef GT_CORE_CHECK_H
#define GT_CORE_CHECK_H

#include "core/copies.h"

/* ---- Handles */

/* Whether the use of an operand must be noted. */
ALWAYS_INLINE bool is_watched(const gt_context *ctx) { return ctx->observer || has_copies(ctx); }

/* Whether t is a live handle of ctx. It is then ready for use as an operand. The second also takes GT_NONE. */
bool gt__check(gt_context *ctx, gt_tensor t);
bool gt__check_optional(gt_context *ctx, gt_tensor t);

/* The same for an array. */
bool gt__check_each(gt_context *ctx, const gt_tensor *tensors, int64_t count, const char *what);
bool gt__check_each_optional(gt_context *ctx, const gt_tensor *tensors, int64_t count, const char *what);

/* Whether a live handle may be written through. */
bool gt__check_writable(gt_context *ctx, gt_tensor t);

/* ---- Plain arguments */

/* Whether a pointer, or an array of `count` entries, was given. */
bool gt__check_pointer(gt_context *ctx, bool given, const char *what);
bool gt__check_array(gt_context *ctx, bool given, int64_t count, const char *what);

/* Whether a number is finite and in [low, high]. */
bool gt__check_range(gt_context *ctx, const char *what, double number, double low, double high);

/* Flushes a user's stream. Whether all could be written. */
bool gt__check_stream(gt_context *ctx, FILE *stream);

/* ---- Shapes */

/* Whether the count is from 0 to GT_MAX_RANK, and not a forgotten one. */
bool gt__check_dims(gt_context *ctx, const gt_dims *dims, const char *what);

/* Whether a result may have this rank. */
bool gt__check_rank(gt_context *ctx, int rank);

/* The number of elements, or -1 for a negative length or too many. */
int64_t gt__count(gt_context *ctx, int rank, const int64_t *shape);

/* A user's axis as one from 0 to rank - 1, or -1. The second takes a 0-d tensor as a vector of one element. */
int gt__axis(gt_context *ctx, int64_t axis, int rank);

static inline int axis_of(gt_context *ctx, int64_t axis, const tensor *t) {
    return gt__axis(ctx, axis, t->rank ? t->rank : 1);
}

/* Reads a user's list of distinct axes of t, or GT_ALL_AXES. */
bool gt__read_axes(gt_context *ctx, const tensor *t, const gt_dims *axes, axis_set *set);

/* ---- Dtypes */

bool gt__check_known_dtype(gt_context *ctx, gt_dtype dtype);
bool gt__check_real(gt_context *ctx, gt_dtype dtype);
bool gt__check_dtype(gt_context *ctx, const tensor *t, gt_dtype dtype, const char *what);

/* Whether an element of that dtype can stand for the number, and for each of t's. */
bool gt__check_fits(gt_context *ctx, gt_dtype dtype, double number);
bool gt__check_conversion(gt_context *ctx, const tensor *t, gt_dtype dtype);

/* Whether t has this dtype and this shape. */
bool gt__check_like(gt_context *ctx, const tensor *t, gt_dtype dtype, int rank, const int64_t *shape, const char *what);

/* Whether an optional weight or bias is GT_NONE, or has this shape and x's dtype. */
static inline bool check_parameter(gt_context *ctx, gt_tensor t, const tensor *x, int rank, const int64_t *shape,
                                   const char *what) {
    return is_none(t) || (gt__check(ctx, t) && gt__check_like(ctx, tensor_of(t), x->dtype, rank, shape, what));
}

#endif
