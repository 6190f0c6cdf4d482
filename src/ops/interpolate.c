/* Interpolation, as one resampling for each axis. That and its adjoint are each other's gradient. */
#include "kernels/pool/resample.h"
#include "ops/window.h"

#include <gradtape/shape.h>
#include <gradtape/window.h>
#include <math.h>

static gt_tensor resample(gt_context *ctx, gt_tensor x, const resampling *how);

static void resample_closure(const closure_args *args, gt_tensor *grads) {
    resampling how = *(const resampling *)args->state;
    how.adjoint = !how.adjoint;
    grads[0] = resample(args->ctx, args->grad, &how);
}

static const op_definition resample_op = {.name = "gt_interpolate", .closure = resample_closure};

static gt_tensor resample(gt_context *ctx, gt_tensor x, const resampling *how) {
    if (!ok(ctx)) return failed(ctx);
    const tensor *t = tensor_of(x);
    gt_dims shape = dims_of(t);
    shape.at[how->axis] = how->adjoint ? how->in : how->out;
    const gt_tensor result = gt__new(ctx, t->dtype, shape.count, shape.at);
    SOLVE(ctx, VARIANT_FOR(ctx, resample, t->dtype), resample_problem, {.out = tensor_of(result), .x = t, .how = *how});
    return gt__record(ctx, result, &(op_record){.op = &resample_op, INPUTS(x), STATE(*how)});
}

/* ---- Checking the arguments */

static bool check_mode(gt_context *ctx, const gt_interpolate_options *options) {
    if (options->mode == GT_INTERPOLATE_LINEAR) return true;
    if (options->mode != GT_INTERPOLATE_NEAREST) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%d is not a gt_interpolate_mode", (int)options->mode);
    }
    return !options->align_corners || REJECT(ctx, GT_ERROR_ARGUMENT, "align_corners needs GT_INTERPOLATE_LINEAR");
}

static int count_factors(const gt_interpolate_options *options) {
    int count = PLANE_RANK;
    while (count > 0 && options->scale_factor[count - 1] == 0) {
        count--;
    }
    return count;
}

static bool read_factors(gt_context *ctx, const tensor *x, const gt_interpolate_options *options, double *factors,
                         int64_t *extents) {
    const int rank = spatial_rank(x);
    const int count = count_factors(options);
    if (count != 1 && count != rank) {
        return REJECT(ctx, GT_ERROR_ARGUMENT,
                      "scale_factor has %d entries, but needs one entry or one for each of %d spatial axes%s", count,
                      rank, count == rank + 1 ? BATCH_AXIS_HINT : "");
    }
    gt__plane_of(x, extents);
    for (int axis = PLANE_RANK - rank; axis < PLANE_RANK; axis++) {
        factors[axis] = options->scale_factor[count == 1 ? 0 : axis - (PLANE_RANK - rank)];
        const double length = floor((double)extents[axis] * factors[axis]);
        if (!(length >= 1 && length <= INT32_MAX)) {
            return REJECT(ctx, GT_ERROR_ARGUMENT,
                          "a scale_factor of %g does not take a length of %" PRId64 " to one from 1 to 2^31 - 1",
                          factors[axis], extents[axis]);
        }
        extents[axis] = (int64_t)length;
    }
    return true;
}

/* The result's extents, and the factors if those were given. */
static bool read_target(gt_context *ctx, const tensor *x, const gt_interpolate_options *options, double *factors,
                        int64_t *extents) {
    if (!gt__check_dims(ctx, &options->size, "size")) return false;
    const bool by_size = options->size.count > 0;
    const bool by_factor = count_factors(options) > 0;
    if (by_size == by_factor) return REJECT(ctx, GT_ERROR_ARGUMENT, "set exactly one of size and scale_factor");
    if (by_factor) return read_factors(ctx, x, options, factors, extents);
    return gt__read_extents(ctx, &options->size, spatial_rank(x), "size", 1, extents);
}

/* Resamples, and ends the intermediate result that it came from. */
static gt_tensor advance(gt_context *ctx, gt_tensor x, gt_tensor so_far, const resampling *how) {
    if (is_none(so_far)) return resample(ctx, x, how);
    const gt_tensor result = resample(ctx, so_far, how);
    gt__end_handle(so_far);
    return result;
}

static gt_tensor interpolate(gt_context *ctx, gt_tensor x, const gt_interpolate_options *options) {
    const tensor *t = tensor_of(x);
    const int rank = spatial_rank(t);
    double factors[PLANE_RANK] = {0};
    int64_t extents[PLANE_RANK];
    if (!check_mode(ctx, options) || !gt__check_planes(ctx, t) || !read_target(ctx, t, options, factors, extents) ||
        !gt__check_plane(ctx, rank, extents))
        return failed(ctx);
    resampling steps[PLANE_RANK];
    for (int i = 0; i < rank; i++) {
        steps[i] = (resampling){
            .axis = FIRST_SPATIAL_AXIS + i,
            .in = t->shape[FIRST_SPATIAL_AXIS + i],
            .out = extents[PLANE_RANK - rank + i],
            .factor = factors[PLANE_RANK - rank + i],
            .linear = options->mode == GT_INTERPOLATE_LINEAR,
            .align_corners = options->align_corners,
        };
    }
    /* Shrinking comes first, so that nothing is larger than both x and the result. The last axis, which is the slowest
     * to resample, has its turn when there are the fewest elements. */
    gt_tensor result = GT_NONE;
    for (int i = 0; i < rank; i++) {
        if (steps[i].out < steps[i].in) result = advance(ctx, x, result, &steps[i]);
    }
    for (int i = rank - 1; i >= 0; i--) {
        if (steps[i].out > steps[i].in) result = advance(ctx, x, result, &steps[i]);
    }
    return is_none(result) ? gt_clone(x) : result;
}

gt_tensor gt_interpolate(gt_tensor x, gt_interpolate_options options) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    return gt__leave(&c, ok(ctx) ? interpolate(ctx, x, &options) : GT_NONE);
}
