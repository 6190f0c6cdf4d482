/* Layer, RMS and group norm, and the gradients of every norm that takes its statistics from x.
 * kernels/norm/norm.h has the formula, and the shape of four axes that all of them see x in. */
#include "ops/norm.h"

#include "ops/window.h"

#include <gradtape/elementwise.h>
#include <gradtape/norm.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>
#include <math.h>

enum { SAMPLES, GROUPS, CHANNELS, PLANE, PLANNED_RANK };

/* ---- Gradients */

/* The axes that one mean is taken over. */
static gt_dims measured_axes(const norm_plan *plan) {
    return is_batch_norm(plan) ? GT_DIMS(SAMPLES, CHANNELS, PLANE) : GT_DIMS(CHANNELS, PLANE);
}

static gt_dims parameter_shape(const tensor *x, const norm_state *state) {
    return gt__dims(state->parameter_rank, x->shape + state->parameter_axis);
}

/* For r = 1 / sqrt(variance + eps) of n elements, dr/dx = -r^2 * h / n. It saves h and r. */
static void inverse_std_closure(const closure_args *args, gt_tensor *grads) {
    const gt_tensor h = args->saved[0];
    const gt_tensor r = args->saved[1];
    const double share = (double)tensor_of(r)->count / (double)max64(tensor_of(h)->count, 1);
    grads[0] = gt_mul(h, gt_mul(gt_mul(gt_scale(args->grad, -share), r), r));
}

static const op_definition inverse_std_op = {.name = "a norm's inverse deviation", .closure = inverse_std_closure};

static gt_tensor record_norm(gt_context *ctx, norm_results results, const gt_tensor *inputs, const norm_state *state);

/* With g = grad * weight, x's gradient is r * (g - mean(g) - h * mean(g * h)). Both h and r come from the kernel, and
 * are recorded as ops of x, so every order is as exact as the first. */
static void norm_closure(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const norm_state *state = args->state;
    const norm_plan *plan = &state->plan;
    const tensor *given = tensor_of(args->saved[SAVED_X]);
    const gt_dims planned = GT_DIMS(plan->samples, plan->groups, plan->channels, plan->plane);
    const gt_tensor x = gt_reshape(args->saved[SAVED_X], planned);
    const gt_tensor grad = gt_reshape(args->grad, planned);
    const gt_tensor inputs[NORM_INPUTS] = {x};
    const norm_results plain = gt__solve_norm(ctx, inputs, &(norm_problem){.plan = *plan}, true);
    const gt_tensor h = record_norm(ctx, plain, inputs, &(norm_state){.plan = *plan});
    const gt_dims parameters = parameter_shape(given, state);
    if (args->needed[NORM_WEIGHT]) {
        grads[NORM_WEIGHT] = gt_reshape(gt_sum(gt_mul(grad, h), GT_DIMS(SAMPLES, PLANE), false), parameters);
    }
    if (args->needed[NORM_BIAS]) {
        grads[NORM_BIAS] = gt_reshape(gt_sum(grad, GT_DIMS(SAMPLES, PLANE), false), parameters);
    }
    if (!args->needed[NORM_X]) return;

    const gt_tensor scale = gt_narrow(plain.moments, -1, MOMENT_SCALE, 1);
    const gt_tensor fixed_r = gt_mul(scale, gt_narrow(plain.moments, -1, MOMENT_INVERSE, 1));
    const gt_tensor r = gt__record(ctx, fixed_r, &(op_record){.op = &inverse_std_op, INPUTS(x), SAVED(h, fixed_r)});
    const gt_tensor weight = args->saved[SAVED_WEIGHT];
    const gt_tensor g =
        is_none(weight) ? grad : gt_mul(grad, gt_reshape(weight, GT_DIMS(plan->groups, plan->channels, 1)));
    const gt_dims axes = measured_axes(plan);
    const gt_tensor centered = plan->kind == NORM_BY_RMS ? g : gt_sub(g, gt_mean(g, axes, true));
    const gt_tensor along = gt_mul(h, gt_mean(gt_mul(g, h), axes, true));
    grads[NORM_X] = gt_reshape(gt_mul(gt_sub(centered, along), r), dims_of(given));
}

void gt__norm_fused(const closure_args *args, gt_tensor *grads) {
    gt_context *ctx = args->ctx;
    const norm_state *state = args->state;
    const tensor *grad = tensor_of(args->grad);
    if (args->needed[NORM_X]) grads[NORM_X] = new_like(ctx, grad, grad->dtype);
    for (int i = NORM_WEIGHT; i <= NORM_BIAS; i++) {
        if (!args->needed[i]) continue;
        grads[i] = gt__new(ctx, grad->dtype, state->parameter_rank, grad->shape + state->parameter_axis);
    }
    SOLVE(ctx, VARIANT_FOR(ctx, norm_gradient, grad->dtype), norm_gradient_problem,
          {
              .x_grad = tensor_or_null(grads[NORM_X]),
              .weight_grad = tensor_or_null(grads[NORM_WEIGHT]),
              .bias_grad = tensor_or_null(grads[NORM_BIAS]),
              .grad = grad,
              .x = tensor_or_null(args->saved[SAVED_X]),
              .weight = tensor_or_null(args->saved[SAVED_WEIGHT]),
              .moments = tensor_of(args->saved[SAVED_MOMENTS]),
              .plan = state->plan,
          });
}

static const op_definition norm_op = {.name = "a norm", .closure = norm_closure, .fused = gt__norm_fused};

/* ---- Forward */

static gt_tensor record_norm(gt_context *ctx, norm_results results, const gt_tensor *inputs, const norm_state *state) {
    const op_record record = {
        .op = &norm_op,
        .inputs = inputs,
        .input_count = NORM_INPUTS,
        SAVED(inputs[NORM_X], inputs[NORM_WEIGHT], results.moments),
        STATE(*state),
    };
    return gt__record(ctx, results.y, &record);
}

norm_results gt__solve_norm(gt_context *ctx, const gt_tensor *inputs, norm_problem *problem, bool with_moments) {
    norm_results results = {.y = failed(ctx)};
    if (!ok(ctx)) return results;
    const norm_plan *plan = &problem->plan;
    const tensor *x = tensor_of(inputs[NORM_X]);
    results.y = new_like(ctx, x, x->dtype);
    if (with_moments) {
        /* An empty x needs none, however many groups it has. */
        const int64_t samples = is_batch_norm(plan) || x->count == 0 ? 1 : plan->samples;
        const int64_t shape[PLANNED_RANK] = {samples, x->count == 0 ? 1 : plan->groups, 1, MOMENT_FIELDS};
        results.moments = gt__new(ctx, x->dtype, PLANNED_RANK, shape);
    }
    if (!ok(ctx)) return results;
    problem->out = tensor_of(results.y);
    problem->moments = tensor_or_null(results.moments);
    problem->x = x;
    problem->weight = tensor_or_null(inputs[NORM_WEIGHT]);
    problem->bias = tensor_or_null(inputs[NORM_BIAS]);
    SOLVE_AT(ctx, VARIANT_FOR(ctx, norm, x->dtype), norm_problem, problem);
    return results;
}

gt_tensor gt__normalize(gt_context *ctx, const gt_tensor *inputs, norm_problem *problem, const norm_state *state) {
    return record_norm(ctx, gt__solve_norm(ctx, inputs, problem, records(ctx, inputs, NORM_INPUTS)), inputs, state);
}

bool gt__check_affine(gt_context *ctx, const gt_tensor *inputs, const norm_state *state) {
    const tensor *x = tensor_of(inputs[NORM_X]);
    const int64_t *shape = x->shape + state->parameter_axis;
    return check_parameter(ctx, inputs[NORM_WEIGHT], x, state->parameter_rank, shape, "the weight") &&
           check_parameter(ctx, inputs[NORM_BIAS], x, state->parameter_rank, shape, "the bias") &&
           gt__check_range(ctx, "eps", state->plan.eps, 0, INFINITY);
}

bool gt__check_channels(gt_context *ctx, const tensor *x, const gt_tensor *per_channel, int count) {
    if (!gt__check_real(ctx, x->dtype)) return false;
    if (x->rank < 2) return REJECT(ctx, GT_ERROR_SHAPE, "takes [N, C, ...], not %s", SHAPE(x));
    static const char *const names[] = {"the weight", "the bias", "the running mean", "the running variance"};
    const int64_t channels = x->shape[CHANNEL_AXIS];
    for (int i = 0; i < count; i++) {
        if (!gt__check_optional(ctx, per_channel[i])) return false;
        const tensor *t = tensor_or_null(per_channel[i]);
        if (!t || t->rank != 1 || t->count == channels || !*layout_hint(x, t->count)) continue;
        return REJECT(ctx, GT_ERROR_SHAPE, "x %s has %" PRId64 " channels, but %s has %" PRId64 "%s", SHAPE(x),
                      channels, names[i], t->count, layout_hint(x, t->count));
    }
    return true;
}

static gt_tensor check_and_normalize(gt_context *ctx, const gt_tensor *inputs, const norm_state *state) {
    if (!gt__check_affine(ctx, inputs, state)) return failed(ctx);
    return gt__normalize(ctx, inputs, &(norm_problem){.plan = state->plan}, state);
}

/* ---- Layer and RMS norm */

static gt_tensor last_axes_norm(gt_context *ctx, const gt_tensor *inputs, const gt_dims *shape, norm_kind kind,
                                double eps) {
    const tensor *x = tensor_of(inputs[NORM_X]);
    if (!gt__check_real(ctx, x->dtype) || !gt__check_dims(ctx, shape, "the shape")) return failed(ctx);
    const int first = x->rank - shape->count;
    if (shape->count == 0 || first < 0 || !equal_lengths(shape->count, shape->at, x->shape + first)) {
        return FAIL(ctx, GT_ERROR_SHAPE, "%s is not one or more last axes of %s", DIMS(shape), SHAPE(x));
    }
    const norm_plan plan = {
        .kind = kind,
        .samples = extent(x, 0, first),
        .groups = 1,
        .channels = extent(x, first, x->rank),
        .plane = 1,
        .eps = eps,
    };
    const norm_state state = {.plan = plan, .parameter_axis = first, .parameter_rank = shape->count};
    return check_and_normalize(ctx, inputs, &state);
}

gt_tensor gt_layer_norm(gt_tensor x, gt_dims shape, gt_tensor weight, gt_tensor bias, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    const gt_tensor inputs[NORM_INPUTS] = {x, weight, bias};
    return gt__leave(&c, ok(ctx) ? last_axes_norm(ctx, inputs, &shape, NORM_BY_SAMPLE, eps) : GT_NONE);
}

gt_tensor gt_rms_norm(gt_tensor x, gt_dims shape, gt_tensor weight, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    const gt_tensor inputs[NORM_INPUTS] = {x, weight};
    return gt__leave(&c, ok(ctx) ? last_axes_norm(ctx, inputs, &shape, NORM_BY_RMS, eps) : GT_NONE);
}

/* ---- Group norm */

static gt_tensor group_norm(gt_context *ctx, const gt_tensor *inputs, int64_t groups, double eps) {
    const tensor *x = tensor_of(inputs[NORM_X]);
    if (!gt__check_channels(ctx, x, inputs + NORM_WEIGHT, NORM_INPUTS - NORM_WEIGHT)) return failed(ctx);
    if (groups < 1) return FAIL(ctx, GT_ERROR_ARGUMENT, "groups is %" PRId64 ", and must be at least 1", groups);
    if (x->shape[1] % groups != 0) {
        return FAIL(ctx, GT_ERROR_SHAPE, "the channels of %s do not divide into %" PRId64 " groups", SHAPE(x), groups);
    }
    const norm_plan plan = {
        .kind = NORM_BY_SAMPLE,
        .samples = x->shape[0],
        .groups = min64(groups, x->shape[1]), /* any number divides no channels */
        .channels = x->shape[1] / groups,
        .plane = extent(x, 2, x->rank),
        .eps = eps,
    };
    return check_and_normalize(ctx, inputs, &(norm_state){.plan = plan, .parameter_axis = 1, .parameter_rank = 1});
}

gt_tensor gt_group_norm(gt_tensor x, int64_t groups, gt_tensor weight, gt_tensor bias, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    const gt_tensor inputs[NORM_INPUTS] = {x, weight, bias};
    return gt__leave(&c, ok(ctx) ? group_norm(ctx, inputs, groups, eps) : GT_NONE);
}
