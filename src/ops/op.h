/* What the op families offer each other and the backward walk. All of it does nothing while an error stands. */
#ifndef GT_OPS_OP_H
#define GT_OPS_OP_H

#include "core/loop.h"
#include "core/tape.h"

#include <math.h>

static inline const kernel_set *kernels_for(const gt_context *ctx, const tensor *t) { return &ctx->kernels[t->dtype]; }

/* A closure's context. */
static inline gt_context *context_of(const gt_backward_args *args) { return slot_of(args->grad)->ctx; }

/* The closure of an op that leaves the gradient as it is; the walk undoes any broadcasting. */
void gt__pass_gradient(const gt_backward_args *args, gt_tensor *input_grads);

/* gt__dense for an optional tensor. */
static inline void *dense_or_null(gt_context *ctx, gt_tensor t) {
    return is_none(t) ? NULL : gt__dense(ctx, tensor_of(t));
}

/* Whether an optional weight or bias is GT_NONE, or has this shape and x's dtype. */
static inline bool check_parameter(gt_context *ctx, gt_tensor t, const tensor *x, int rank, const int64_t *shape,
                                   const char *what) {
    return is_none(t) || (gt__check(ctx, t) && gt__check_like(ctx, tensor_of(t), x->dtype, rank, shape, what));
}

/* ---- map.c */

typedef struct {
    size_t offset; /* in map_kernels */
    double cost;   /* of an element; a simple pass is 1 */
} map_choice;

#define MAP(name, cost)                                                                                                \
    { offsetof(map_kernels, name), cost }

static inline map_kernel kernel_of(const gt_context *ctx, map_choice map, gt_dtype dtype) {
    return *(const map_kernel *)((const char *)&ctx->kernels[dtype].map + map.offset);
}

/* The map of one to three live inputs, which it checks and broadcasts, with parameters p and q. Not recorded. */
gt_tensor gt__map(gt_context *ctx, map_choice map, const gt_tensor *inputs, int count, double p, double q);

/* The same for a function of two integer tensors. */
gt_tensor gt__map_of_integers(gt_context *ctx, integer_function function, gt_tensor a, gt_tensor b, gt_dtype result);

/* gt__map of one or two inputs, with the usual case inline: one small shape, and nothing to lay out. */
ALWAYS_INLINE gt_tensor apply_map(gt_context *ctx, map_choice map, const gt_tensor *inputs, int count, double p,
                                  double q) {
    const tensor *x = tensor_of(inputs[0]), *y = tensor_of(inputs[count - 1]);
    if (!is_real(x->dtype) || !x->contiguous || !is_small(x) ||
        (count > 1 && (y->dtype != x->dtype || !y->contiguous || !has_shape(y, x->rank, x->shape))))
        return gt__map(ctx, map, inputs, count, p, q);
    const gt_tensor result = gt__new_like(ctx, x, x->dtype);
    if (ctx->status == GT_OK) map_small(kernel_of(ctx, map, x->dtype), tensor_of(result), x, y, p, q);
    return result;
}

/* map(grad, saved) as the last thing that a closure reads its gradient for, while the pass is not being recorded.
 * It writes over the gradient if nothing else can see that. */
gt_tensor gt__map_gradient(gt_context *ctx, const map_choice *map, gt_tensor grad, gt_tensor saved, double p);

/* ---- unary.c, compare.c */

/* log(1 + exp(x)), without gt_softplus's cut at 20. */
gt_tensor gt__exact_softplus(gt_tensor x);

/* x where the U8 condition holds, else 0. */
gt_tensor gt__only_where(gt_tensor condition, gt_tensor x);

/* ---- reduce.c. A set of axes has a bit for each. */

typedef unsigned axis_set;

/* Sums over the axes and divides, into any shape with the right number of elements. */
gt_tensor gt__sum_over(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, int rank, const int64_t *shape);

/* Whether there is an extreme among `length` elements of t. */
bool gt__check_extreme(gt_context *ctx, const tensor *t, double length);

/* gt__dense with these axes moved to the end. */
const void *gt__dense_with_last(gt_context *ctx, const tensor *t, axis_set axes);

/* ---- argmax.c */

/* gt_argmax or gt_argmin of a live F32 or F64 tensor, along an axis that is in range; the axis is kept. */
gt_tensor gt__find_extreme(gt_context *ctx, gt_tensor x, int axis, bool smallest, bool last_nan);

/* ---- softmax.c */

/* Along the last axis of a live F32 or F64 tensor that has one. */
gt_tensor gt__softmax_rows(gt_context *ctx, gt_tensor x, softmax_form form);

/* The gradient of x from that of y = softmax(x). */
gt_tensor gt__softmax_gradient(gt_tensor grad, gt_tensor y, int axis);

/* ---- view.c, join.c */

/* gt_narrow of a live tensor to a place that fits, and gt_squeeze with it if the place says so: one view, one node. */
gt_tensor gt__slice(gt_context *ctx, gt_tensor x, const slice_state *place);

/* Zeros of this shape, with each piece added at its place. */
gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice_state *places,
                   int count);

/* ---- index.c */

/* A table and a list of its entries, each seen as [outer, its own length, inner]; see index_job. */
typedef struct {
    gt_dims table, listed; /* the shapes that they really have */
    int64_t outer, length, count, inner;
    bool shared, last_wins;
} index_layout;

/* The list from the table, or with `scatters` the table from the list. Not recorded. */
gt_tensor gt__transfer(gt_context *ctx, gt_tensor from, gt_tensor index, const index_layout *layout, bool scatters);

/* Records `result` as what gt__transfer gives for these arguments. */
gt_tensor gt__record_transfer(gt_context *ctx, gt_tensor result, gt_tensor from, gt_tensor index,
                              const index_layout *layout, bool scatters);

/* ---- matmul.c */

/* The last two axes of t. */
static inline matrix matrix_of(const tensor *t) {
    return (matrix){t->data, t->stride[t->rank - 2], t->stride[t->rank - 1]};
}

/* Broadcasts the leading axes of up to four tensors, and gives the shape of a result with these last two. */
bool gt__lay_out_batch(gt_context *ctx, const tensor *const *operands, int count, int64_t rows, int64_t cols,
                       batch_layout *batch, gt_dims *result);

/* ---- window.c, conv.c */

/* Whether x is a F32 or F64 [N, C, spatial...] with one to three spatial axes, and a plane within the limit. */
bool gt__check_planes(gt_context *ctx, const tensor *x);

/* Fills extents[PLANE_RANK] from a user's dims for `rank` spatial axes. Where they are unset, it takes `unset`. */
bool gt__read_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                      const int64_t *unset, int64_t *extents);

/* The spatial lengths of a shape [_, _, spatial...], and the other way round. */
void gt__plane_of(const tensor *t, int64_t *extents);
gt_dims gt__planes_shape(int64_t first, int64_t second, int rank, const int64_t *extents);

/* Sets g->out from the rest. */
bool gt__slide_window(gt_context *ctx, geometry *g, int rank, bool ceil_mode);

typedef struct {
    geometry window;
    int rank; /* spatial */
    int64_t samples, groups, in_channels, out_channels;
    conv_role wanted;
} conv_plan;

/* The wanted one of input, weight and output, from the other two in `operands`, which is indexed by role. */
gt_tensor gt__convolve(gt_context *ctx, const conv_plan *plan, const gt_tensor *operands, gt_tensor bias);

#endif
