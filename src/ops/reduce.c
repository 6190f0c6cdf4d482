/* Reductions. Each is one run of the fold kernel, and in each closure x is args->saved[0]. */
#include "ops/reduce.h"

#include "kernels/reduce/fold_maps.h"
#include "kernels/reduce/fold_plain.h"
#include "ops/reduction.h"
#include "ops/slope.h"
#include "ops/softmax.h"

#include <gradtape/elementwise.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>
#include <math.h>

reduction gt__reduction(const tensor *t, axis_set axes, bool keepdims) {
    reduction r = {.input = dims_of(t), .axes = axes, .divisor = 1, .factor = 1};
    for (int axis = 0; axis < t->rank; axis++) {
        if (!has_axis(axes, axis)) {
            r.result.at[r.result.count++] = t->shape[axis];
        } else if (keepdims) {
            r.result.at[r.result.count++] = 1;
        }
    }
    return r;
}

static gt_dtype dtype_of_fold(gt_dtype dtype, fold_kind kind) {
    if (kind == FOLD_TO_MAX || kind == FOLD_TO_MIN) return dtype;
    return is_real(dtype) ? dtype : GT_I64;
}

gt_tensor gt__folded(gt_context *ctx, gt_tensor x, const reduction *r, fold_kind kind) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    const gt_tensor result = gt__new(ctx, dtype_of_fold(t->dtype, kind), r->result.count, r->result.at);
    SOLVE(ctx, gt__fold, fold_problem,
          {
              .out = tensor_of(result),
              .x = t,
              .axes = r->axes,
              .kind = kind,
              .divisor = r->divisor,
              .factor = r->factor,
          });
    return result;
}

static const op_definition same_derivatives_op = {.name = "gt_reduce"};

gt_tensor gt__record_as(gt_context *ctx, gt_tensor result, gt_tensor formula) {
    if (!ok(ctx)) return failed(ctx);
    return gt__record(ctx, result, &(op_record){.op = &same_derivatives_op, INPUTS(formula)});
}

static gt_tensor fold_and_save(gt_context *ctx, gt_tensor x, const reduction *r, fold_kind kind,
                               const op_definition *op) {
    return gt__record(ctx, gt__folded(ctx, x, r, kind), &(op_record){.op = op, INPUTS(x), SAVED(x), STATE(*r)});
}

/* The result is args->saved[1]. */
static gt_tensor fold_and_save_both(gt_context *ctx, gt_tensor x, const reduction *r, fold_kind kind,
                                    const op_definition *op) {
    const gt_tensor result = gt__folded(ctx, x, r, kind);
    return gt__record(ctx, result, &(op_record){.op = op, INPUTS(x), SAVED(x, result), STATE(*r)});
}

/* The gradient of the unscaled fold, made to broadcast against x. */
static gt_tensor incoming(const closure_args *args) {
    const reduction *r = args->state;
    /* Scaling by the 1 / 0 of an empty mean would turn the next order's 0 into NaN. */
    return kept(terms_of(r) == 0 ? args->grad : scaled(args->grad, r->factor / r->divisor), r);
}

/* ---- Sums */

static void sum_closure(const closure_args *args, gt_tensor *grads) {
    const reduction *r = args->state;
    grads[0] = gt_expand(incoming(args), r->input);
}

static const op_definition sum_op = {.name = "gt_sum", .closure = sum_closure};

ALWAYS_INLINE gt_tensor solve_sum(gt_context *ctx, const tensor *t, axis_set axes, double divisor, double factor,
                                  int rank, const int64_t *shape) {
    const gt_tensor result = gt__new(ctx, dtype_of_fold(t->dtype, FOLD_TO_SUM), rank, shape);
    SOLVE(ctx, SUM_KERNEL, fold_problem,
          {
              .out = tensor_of(result),
              .x = t,
              .axes = axes,
              .kind = FOLD_TO_SUM,
              .divisor = divisor,
              .factor = factor,
          });
    return result;
}

/* Backward passes make many small sums, so a `reduction` is put together only for the tape. */
static gt_tensor scaled_sum(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, double factor, int rank,
                            const int64_t *shape) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    const gt_tensor result = solve_sum(ctx, t, axes, divisor, factor, rank, shape);
    if (!records(ctx, &x, 1)) return result;
    const reduction r = {
        .input = dims_of(t),
        .result = gt__dims(rank, shape),
        .axes = axes,
        .divisor = divisor,
        .factor = factor,
    };
    return gt__record(ctx, result, &(op_record){.op = &sum_op, INPUTS(x), STATE(r)});
}

static gt_tensor sum(gt_context *ctx, gt_tensor x, const reduction *r) {
    return scaled_sum(ctx, x, r->axes, r->divisor, r->factor, r->result.count, r->result.at);
}

gt_tensor gt__sum_over(gt_context *ctx, gt_tensor x, axis_set axes, double divisor, int rank, const int64_t *shape) {
    return scaled_sum(ctx, x, axes, divisor, 1, rank, shape);
}

ALWAYS_INLINE axis_set broadcast_axes(const tensor *t, int rank, const int64_t *shape) {
    const int new_axes = t->rank - rank;
    axis_set axes = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (axis < new_axes || shape[axis - new_axes] != t->shape[axis]) axes |= only_axis(axis);
    }
    return axes;
}

gt_tensor gt__undo_broadcasting(gt_context *ctx, gt_tensor x, int rank, const int64_t *shape) {
    if (!ok(ctx)) return failed(ctx);
    return gt__sum_over(ctx, x, broadcast_axes(tensor_of(x), rank, shape), 1, rank, shape);
}

gt_tensor gt__sum_down(gt_context *ctx, const tensor *t, int rank, const int64_t *shape) {
    return solve_sum(ctx, t, broadcast_axes(t, rank, shape), 1, 1, rank, shape);
}

gt_tensor gt__sum_of_products(gt_context *ctx, gt_tensor a, gt_tensor b, int rank, const int64_t *shape) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *x = tensor_of(a);
    const tensor *y = tensor_of(b);
    const int new_axes = (x->rank > y->rank ? x->rank : y->rank) - rank;
    INVARIANT(new_axes >= 0 && x->dtype == y->dtype);
    axis_set axes = ~axes_from(new_axes);
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 1) axes |= only_axis(new_axes + axis);
    }
    const gt_tensor result = gt__new(ctx, x->dtype, rank, shape);
    SOLVE(ctx, gt__fold, fold_problem,
          {
              .out = tensor_of(result),
              .x = x,
              .y = y,
              .axes = axes,
              .kind = FOLD_TO_DOT,
              .divisor = 1,
              .factor = 1,
          });
    return result;
}

static gt_tensor log_of_sum(gt_context *ctx, gt_tensor x, const reduction *r) {
    const gt_tensor result = gt__folded(ctx, x, r, FOLD_TO_LOG_OF_SUM);
    if (!records(ctx, &x, 1)) return result;
    const gt_tensor total = gt__sum_over(ctx, x, r->axes, 1, r->result.count, r->result.at);
    /* The mean's logarithm has the same derivatives, and stands in where the total has overflowed. */
    const gt_tensor mean = gt__sum_over(ctx, x, r->axes, (double)max64(terms_of(r), 1), r->result.count, r->result.at);
    const gt_tensor in_range = gt_where(gt_eq(total, gt_scalar_like(x, INFINITY)), mean, total);
    return gt__record_as(ctx, result, scaled(gt_log(in_range), r->factor));
}

/* ---- Norms */

static void magnitudes_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor x = args->saved[0];
    const gt_tensor signs = apply_map(args->ctx, &gt__sign_times_map, LIST(x, gt_scalar_like(x, 1)), NO_PARAMETERS);
    grads[0] = gt_mul(incoming(args), signs);
}

static void magnitudes_fused(const closure_args *args, gt_tensor *grads) {
    grads[0] = apply_map(args->ctx, &gt__sign_times_map, LIST(args->saved[0], incoming(args)), NO_PARAMETERS);
}

static const op_definition magnitudes_op = {
    .name = "gt_reduce",
    .closure = magnitudes_closure,
    .fused = magnitudes_fused,
};

static map_parameters with_fourth_root(double factor) {
    return (map_parameters){.p = factor, .q = copysign(sqrt(sqrt(fabs(factor))), factor)};
}

static void difference_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor first_order = args->saved[SLOPE_GRAD];
    const gt_tensor zero = gt_scalar_like(first_order, 0);
    grads[SLOPE_A] = gt__times_difference(args->ctx, args->grad, first_order, zero, parameters_of(args).p);
    if (args->needed[SLOPE_B]) grads[SLOPE_B] = gt_neg(grads[SLOPE_A]);
}

static const slope_op difference_slope = SLOPE_OP("gt_mul", &gt__times_difference_map, difference_curvature);

gt_tensor gt__times_difference(gt_context *ctx, gt_tensor grad, gt_tensor a, gt_tensor b, double factor) {
    return gt__times_slope(ctx, &difference_slope, grad, a, b, with_fourth_root(factor));
}

static void squares_closure(const closure_args *args, gt_tensor *grads) {
    const reduction *r = args->state;
    const gt_tensor x = args->saved[0];
    grads[0] = gt__times_difference(args->ctx, kept(args->grad, r), x, gt_scalar_like(x, 0), 2 * r->factor);
}

static const op_definition squares_op = {.name = "gt_reduce", .closure = squares_closure};

/* The slope is factor * x / norm, which is factor^2 * x / result. */
static void norm_curvature(const closure_args *args, gt_tensor *grads) {
    const gt_tensor result = args->saved[SLOPE_B];
    const double factor = parameters_of(args).p;
    const gt_tensor is_zero = gt_eq(result, gt_scalar_like(result, 0));
    const gt_tensor grad = gt_masked_fill(gt_div(both_gradients(args), gt_masked_fill(result, is_zero, 1)), is_zero, 0);
    grads[SLOPE_A] = scaled(scaled(grad, factor), factor);
    grads[SLOPE_B] = gt_neg(times_same_slope(args, grad));
}

static const slope_op norm_slope = SLOPE_OP("gt_reduce", &gt__times_direction_map, norm_curvature);

static void norm_closure(const closure_args *args, gt_tensor *grads) {
    const reduction *r = args->state;
    const gt_tensor result = kept(args->saved[1], r);
    grads[0] = gt__times_slope(args->ctx, &norm_slope, kept(args->grad, r), args->saved[0], result,
                               with_fourth_root(r->factor));
}

static const op_definition norm_op = {.name = "gt_reduce", .closure = norm_closure};

/* ---- Extremes */

static void extreme_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const reduction *r = args->state;
    const gt_tensor ties =
        apply_map(ctx, &gt__is_tie_map, LIST(args->saved[0], kept(args->saved[1], r)), NO_PARAMETERS);
    grads[0] = gt_mul(kept(gt_div(args->grad, sum(ctx, ties, r)), r), ties);
}

static const op_definition extreme_op = {.name = "gt_reduce", .closure = extreme_closure};

bool gt__check_has_extreme(gt_context *ctx, const tensor *t, int64_t terms) {
    return terms > 0 || REJECT(ctx, GT_ERROR_SHAPE, "an empty axis of %s has no extreme", SHAPE(t));
}

static gt_tensor extreme(gt_context *ctx, gt_tensor x, const reduction *r, fold_kind kind) {
    if (!gt__check_has_extreme(ctx, tensor_of(x), terms_of(r))) return failed(ctx);
    return fold_and_save_both(ctx, x, r, kind, &extreme_op);
}

/* ---- The public functions */

static bool is_an_extreme(gt_reduction kind) { return kind == GT_REDUCE_MAX || kind == GT_REDUCE_MIN; }

/* Carries out some of the kinds. Each public function names its own, so that a static program links no others. */
typedef gt_tensor reducer(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind);

static gt_tensor to_sum(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind) {
    return kind == GT_REDUCE_SUM || gt__check_real(ctx, tensor_of(x)->dtype) ? sum(ctx, x, r) : failed(ctx);
}

static gt_tensor to_extreme(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind) {
    return extreme(ctx, x, r, kind == GT_REDUCE_MAX ? FOLD_TO_MAX : FOLD_TO_MIN);
}

static gt_tensor to_logsumexp(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind) {
    (void)kind;
    if (!gt__check_real(ctx, tensor_of(x)->dtype)) return failed(ctx);
    return gt__logsumexp(ctx, x, r->axes, r->result.count, r->result.at);
}

static gt_tensor to_any_kind(gt_context *ctx, gt_tensor x, const reduction *r, gt_reduction kind) {
    const bool takes_integers = kind == GT_REDUCE_SUM || kind == GT_REDUCE_PROD || is_an_extreme(kind);
    if (!takes_integers && !gt__check_real(ctx, tensor_of(x)->dtype)) return failed(ctx);
    switch (kind) {
    case GT_REDUCE_SUM:
    case GT_REDUCE_MEAN: return to_sum(ctx, x, r, kind);
    case GT_REDUCE_ASUM:
    case GT_REDUCE_L1: return fold_and_save(ctx, x, r, FOLD_TO_MAGNITUDES, &magnitudes_op);
    case GT_REDUCE_SUMSQ: return fold_and_save(ctx, x, r, FOLD_TO_SQUARES, &squares_op);
    case GT_REDUCE_L2: return fold_and_save_both(ctx, x, r, FOLD_TO_NORM, &norm_op);
    case GT_REDUCE_MAX:
    case GT_REDUCE_MIN: return to_extreme(ctx, x, r, kind);
    case GT_REDUCE_LOGSUM: return log_of_sum(ctx, x, r);
    case GT_REDUCE_LOGSUMEXP: return to_logsumexp(ctx, x, r, kind);
    case GT_REDUCE_PROD: return gt__multiply_out(ctx, x, r);
    default: return FAIL(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_reduction", (int)kind);
    }
}

/* A coefficient may bring a sum or a product back into range, so the kernel applies it before it rounds. */
static bool kernel_takes_coefficient(gt_dtype dtype, gt_reduction kind, double coeff) {
    if (!is_real(dtype) || is_an_extreme(kind) || kind == GT_REDUCE_LOGSUMEXP) return false;
    return fabs(coeff) >= DBL_MIN && fabs(coeff) <= (dtype == GT_F32 ? (double)FLT_MAX : DBL_MAX);
}

static gt_tensor reduce(gt_context *ctx, reducer *method, gt_tensor x, gt_reduction kind, const gt_dims *given_axes,
                        bool keepdims, double coeff) {
    const tensor *t = tensor_of(x);
    axis_set axes;
    if (!gt__read_axes(ctx, t, given_axes, &axes)) return failed(ctx);
    reduction r = gt__reduction(t, axes, keepdims);
    if (kind == GT_REDUCE_MEAN) r.divisor = (double)terms_of(&r);
    if (!kernel_takes_coefficient(t->dtype, kind, coeff)) return scaled(method(ctx, x, &r, kind), coeff);
    r.factor = coeff;
    return method(ctx, x, &r, kind);
}

static gt_tensor enter_and_reduce(const char *function, reducer *method, gt_tensor x, gt_reduction kind,
                                  const gt_dims *axes, bool keepdims, double coeff) {
    call c;
    gt_context *ctx = gt__enter_op(&c, function, &x, 1);
    return gt__leave(&c, ok(ctx) ? reduce(ctx, method, x, kind, axes, keepdims, coeff) : GT_NONE);
}

gt_tensor gt_reduce(gt_tensor x, gt_reduction kind, gt_dims axes, bool keepdims, double coeff) {
    return enter_and_reduce(__func__, to_any_kind, x, kind, &axes, keepdims, coeff);
}

gt_tensor gt_sum(gt_tensor x, gt_dims axes, bool keepdims) {
    return enter_and_reduce(__func__, to_sum, x, GT_REDUCE_SUM, &axes, keepdims, 1);
}

gt_tensor gt_mean(gt_tensor x, gt_dims axes, bool keepdims) {
    return enter_and_reduce(__func__, to_sum, x, GT_REDUCE_MEAN, &axes, keepdims, 1);
}

gt_tensor gt_max(gt_tensor x, gt_dims axes, bool keepdims) {
    return enter_and_reduce(__func__, to_extreme, x, GT_REDUCE_MAX, &axes, keepdims, 1);
}

gt_tensor gt_min(gt_tensor x, gt_dims axes, bool keepdims) {
    return enter_and_reduce(__func__, to_extreme, x, GT_REDUCE_MIN, &axes, keepdims, 1);
}

gt_tensor gt_logsumexp(gt_tensor x, gt_dims axes, bool keepdims) {
    return enter_and_reduce(__func__, to_logsumexp, x, GT_REDUCE_LOGSUMEXP, &axes, keepdims, 1);
}
