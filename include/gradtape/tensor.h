/* Tensors: making them, asking about them, and moving values in and out.
 * Shapes are row-major, and a negative axis counts from the end. Every function takes any strided view. Results are
 * contiguous, unless the function is documented as giving a view. */
#ifndef GRADTAPE_TENSOR_H
#define GRADTAPE_TENSOR_H

#include <gradtape/context.h>
#include <stdio.h>

GT_BEGIN_DECLS

/* A checked handle; its fields are private. See scope.h for how long it lives. */
typedef struct {
    void *slot;
    uint64_t generation;
} gt_tensor;

/* F32 and F64 are differentiable. I64 holds indices and labels, U8 pixels and masks. */
typedef enum { GT_F32, GT_F64, GT_I64, GT_U8 } gt_dtype;

#define GT_MAX_RANK 8

/* A shape, axes or a window's extents. `at` comes first so that the slip `.padding = {1}` can be refused. */
typedef struct {
    int64_t at[GT_MAX_RANK];
    int count;
} gt_dims;

/* A tensor under the name that it has in a file. */
typedef struct {
    const char *name;
    gt_tensor tensor;
} gt_named;

/* GT_NONE is "no tensor", as for an absent bias. GT_DIMS(2, 3) makes a gt_dims.
 * GT_NO_DIMS is a scalar's shape or, as axes, none. */
#ifdef __cplusplus
extern "C++" {
template <typename... Extents> constexpr gt_dims gt_make_dims(Extents... extents) {
    static_assert(sizeof...(extents) <= GT_MAX_RANK, "GT_DIMS takes at most GT_MAX_RANK entries");
    return gt_dims{{static_cast<int64_t>(extents)...}, static_cast<int>(sizeof...(extents))};
}
}
#define GT_NONE (gt_tensor{})
#define GT_DIMS(...) (gt_make_dims(__VA_ARGS__))
#define GT_NO_DIMS (gt_dims{})
#define GT_ALL_AXES (gt_dims{{0}, -1})
#else
#define GT_NONE ((gt_tensor){0})
#define GT_DIMS(...) ((gt_dims){{__VA_ARGS__}, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))})
#define GT_NO_DIMS ((gt_dims){{0}, 0})
#define GT_ALL_AXES ((gt_dims){{0}, -1})
#endif

/* ---- New tensors, of any dtype */

/* Copies row-major `data` of that dtype. */
GT_API gt_tensor gt_from_data(gt_context *ctx, gt_dtype dtype, gt_dims shape, const void *data);

/* Here and in every op, a plain number is rounded to a float dtype. One that would become infinite, or that an integer
 * dtype cannot hold exactly, is GT_ERROR_ARGUMENT. Only bounds, and the factors of gt_scale and gt_reduce, may lie
 * beyond the range of F32. */
GT_API gt_tensor gt_full(gt_context *ctx, gt_dtype dtype, gt_dims shape, double value);

/* A 0-d tensor of t's dtype and context, so that any op can take a plain number: gt_lt(x, gt_scalar_like(x, 0)). */
GT_API gt_tensor gt_scalar_like(gt_tensor t, double value);

/* Its values are unspecified until written. */
GT_API gt_tensor gt_empty(gt_context *ctx, gt_dtype dtype, gt_dims shape);

/* [ceil((end - start) / step)]: start, start + step, ... A step that is 0 or leads away from `end`, and fractions for
 * an integer dtype, are GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_arange(gt_context *ctx, gt_dtype dtype, double start, double end, double step);

/* Borrows row-major `data`, which must be aligned for its dtype; no copy. `release` may be NULL. It is called exactly
 * once: when no tensor or graph uses the data any more, or before a failed call returns.
 * Backward notices your own writes to what it needs of `data`, by a hash; docs/guide.md has the cost. */
GT_API gt_tensor gt_wrap(gt_context *ctx, gt_dtype dtype, gt_dims shape, void *data, void (*release)(void *user),
                         void *user);

/* gt_wrap with element (i, j, ...) at data[i * strides.at[0] + j * strides.at[1] + ...]. A stride may be 0 or
 * negative. */
GT_API gt_tensor gt_wrap_strided(gt_context *ctx, gt_dtype dtype, gt_dims shape, gt_dims strides, void *data,
                                 void (*release)(void *user), void *user);

/* gt_wrap_strided for memory that must not be written to, such as constants in flash. Writing to the tensor or to a
 * view of it is GT_ERROR_ARGUMENT. Strides of GT_NO_DIMS are row-major. */
GT_API gt_tensor gt_wrap_const(gt_context *ctx, gt_dtype dtype, gt_dims shape, gt_dims strides, const void *data,
                               void (*release)(void *user), void *user);

/* For users' ops: sets the error, unless one stands, and returns a failed tensor. */
GT_API gt_tensor gt_fail(gt_context *ctx, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

/* ---- Questions. They work while an error stands. */

GT_API bool gt_is_none(gt_tensor t);

/* True for the result of a failed call; false for GT_NONE and for a handle that merely ended. */
GT_API bool gt_is_failed(gt_tensor t);

/* Also for failed and ended tensors; NULL for GT_NONE and for the result of a call that had no context. */
GT_API gt_context *gt_context_of(gt_tensor t);

/* For an unusable t these two give a gt_dims that every function refuses. Strides count elements. */
GT_API gt_dims gt_shape(gt_tensor t);
GT_API gt_dims gt_strides(gt_tensor t);

/* The length of one axis; 0 for an unusable t or an axis out of range. */
GT_API int64_t gt_size(gt_tensor t, int axis);

/* For an unusable t these give GT_F32, 0 and false. */
GT_API gt_dtype gt_dtype_of(gt_tensor t);
GT_API int64_t gt_numel(gt_tensor t);
GT_API bool gt_is_contiguous(gt_tensor t);

/* False for a recorded result, for gt_wrap_const's memory, for a gradient that its leaf has dropped, and for a view
 * whose elements overlap, such as gt_expand's. */
GT_API bool gt_is_writable(gt_tensor t);

/* "F32", "F64", "I64" or "U8"; "?" for anything else. */
GT_API const char *gt_dtype_name(gt_dtype dtype);

/* ---- Values, of any dtype.
 * A write is not recorded, and backward refuses a saved tensor that has changed since, by any route. Writing to a
 * recorded result is GT_ERROR_GRAPH, and to an overlapping view GT_ERROR_ARGUMENT. */

/* The value of a one-element tensor; NaN on an error. */
GT_API double gt_item(gt_tensor t);

/* Row-major, converted to or from `dtype`. `count` must be t's number of elements. A value that gt_full would
 * refuse is GT_ERROR_ARGUMENT, and nothing is written; gt_cast is the way to truncate. */
GT_API gt_status gt_read(gt_tensor t, gt_dtype dtype, void *out, int64_t count);
GT_API gt_status gt_write(gt_tensor t, gt_dtype dtype, const void *data, int64_t count);

/* Writes `source`, of t's dtype and broadcast to its shape, into t. The two may share storage. Unlike gt_slice_scatter
 * it is not recorded: if `source` is a recorded result and t no leaf, backward refuses a loss that depends on t. */
GT_API gt_status gt_copy(gt_tensor t, gt_tensor source);

/* t's elements, valid while t lives; NULL on an error. t must be contiguous and of that dtype. */
GT_API const void *gt_data(gt_tensor t, gt_dtype dtype);
GT_API void *gt_mutable_data(gt_tensor t, gt_dtype dtype); /* counts as a write */

/* The address of element (0, 0, ...) of any view, for use with gt_strides. */
GT_API const void *gt_strided_data(gt_tensor t, gt_dtype dtype);

/* Prints t and a newline as NumPy's print would. GT_ERROR_IO if the stream fails. */
GT_API gt_status gt_print(FILE *stream, gt_tensor t);

GT_END_DECLS

#endif
