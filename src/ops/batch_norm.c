/* Batch norm. In training it is one more of norm.c's, which also moves the running statistics. */
#include "ops/norm.h"

#include <gradtape/elementwise.h>
#include <gradtape/norm.h>
#include <gradtape/reduce.h>
#include <gradtape/shape.h>

enum { RUNNING_MEAN = NORM_INPUTS, RUNNING_VARIANCE, BATCH_INPUTS };
enum { SAVED_MEAN = SAVED_MOMENTS + 1, SAVED_VARIANCE };

static norm_problem with_running_statistics(const gt_tensor *inputs, const norm_state *state) {
    return (norm_problem){
        .running_mean = tensor_or_null(inputs[RUNNING_MEAN]),
        .running_variance = tensor_or_null(inputs[RUNNING_VARIANCE]),
        .plan = state->plan,
    };
}

/* ---- Training */

static gt_tensor train(gt_context *ctx, const gt_tensor *inputs, const norm_state *state, double momentum) {
    const tensor *x = tensor_of(inputs[NORM_X]);
    const gt_tensor mean = inputs[RUNNING_MEAN];
    const gt_tensor variance = inputs[RUNNING_VARIANCE];
    if (state->plan.samples * state->plan.plane == 1) {
        return FAIL(ctx, GT_ERROR_SHAPE, "training needs more than one value a channel, and x is %s", SHAPE(x));
    }
    if (is_tracked(mean) || is_tracked(variance)) {
        return FAIL(ctx, GT_ERROR_ARGUMENT,
                    "a running statistic requires a gradient; they come before weight and bias");
    }
    const bool updates = !is_none(mean) && x->count > 0 && !ctx->tape.recomputing;
    if (!updates) return gt__normalize(ctx, inputs, &(norm_problem){.plan = state->plan}, state);

    if (!gt__check_writable(ctx, mean) || !gt__check_writable(ctx, variance)) return failed(ctx);
    const gt_tensor new_mean = new_like(ctx, tensor_of(mean), x->dtype);
    const gt_tensor new_variance = new_like(ctx, tensor_of(variance), x->dtype);
    if (!ok(ctx)) return failed(ctx);
    norm_problem problem = with_running_statistics(inputs, state);
    problem.new_mean = tensor_of(new_mean);
    problem.new_variance = tensor_of(new_variance);
    problem.momentum = momentum;
    const gt_tensor y = gt__normalize(ctx, inputs, &problem, state);
    /* Last, and unable to fail, so that a failed call leaves both alone. */
    if (ok(ctx) && passes_anomaly_mode(ctx, y, NULL)) {
        gt_copy(mean, new_mean);
        gt_copy(variance, new_variance);
    }
    return y;
}

/* ---- Evaluation */

static gt_tensor evaluate(gt_context *ctx, const gt_tensor *inputs, const norm_state *state);

/* With r = 1 / sqrt(variance + eps), y = (x - mean) * r * weight + bias. */
static void evaluation_closure(const closure_args *args, gt_tensor *grads) {
    const norm_state *state = args->state;
    const norm_plan *plan = &state->plan;
    const gt_tensor *saved = args->saved;
    const gt_dims planned = GT_DIMS(plan->samples, plan->groups, plan->plane);
    const gt_dims others = GT_DIMS(0, 2);
    const gt_tensor grad = gt_reshape(args->grad, planned);
    const gt_tensor r = gt_rsqrt(gt_add_scalar(saved[SAVED_VARIANCE], plan->eps));
    const gt_tensor slope = is_none(saved[SAVED_WEIGHT]) ? r : gt_mul(r, saved[SAVED_WEIGHT]);
    if (args->needed[NORM_X]) {
        grads[NORM_X] = gt_reshape(gt_mul(grad, gt_unsqueeze(slope, 1)), dims_of(tensor_of(args->grad)));
    }
    grads[NORM_BIAS] = gt_sum(grad, others, false);
    if (args->needed[RUNNING_MEAN]) grads[RUNNING_MEAN] = gt_neg(gt_mul(grads[NORM_BIAS], slope));
    if (!args->needed[NORM_WEIGHT] && !args->needed[RUNNING_VARIANCE]) return;
    const gt_tensor plain[BATCH_INPUTS] = {
        [NORM_X] = saved[SAVED_X],
        [RUNNING_MEAN] = saved[SAVED_MEAN],
        [RUNNING_VARIANCE] = saved[SAVED_VARIANCE],
    };
    const gt_tensor h = gt_reshape(evaluate(args->ctx, plain, state), planned);
    grads[NORM_WEIGHT] = gt_sum(gt_mul(grad, h), others, false);
    if (args->needed[RUNNING_VARIANCE]) {
        grads[RUNNING_VARIANCE] = gt_scale(gt_mul(gt_mul(grads[NORM_WEIGHT], slope), r), -0.5);
    }
}

static void evaluation_fused(const closure_args *args, gt_tensor *grads) {
    if (args->needed[RUNNING_MEAN] || args->needed[RUNNING_VARIANCE]) {
        evaluation_closure(args, grads);
    } else {
        gt__norm_fused(args, grads);
    }
}

static const op_definition evaluation_op = {
    .name = "gt_batch_norm",
    .closure = evaluation_closure,
    .fused = evaluation_fused,
};

/* It saves copies of the statistics, as the same layer's next call in training moves them. */
static gt_tensor evaluate(gt_context *ctx, const gt_tensor *inputs, const norm_state *state) {
    if (!ok(ctx)) return failed(ctx);
    const bool saves = records(ctx, inputs, BATCH_INPUTS);
    norm_problem problem = with_running_statistics(inputs, state);
    const norm_results results = gt__solve_norm(ctx, inputs, &problem, saves);
    if (!saves) return results.y;
    const bool reads_x = is_tracked(inputs[NORM_WEIGHT]) || is_tracked(inputs[RUNNING_VARIANCE]);
    const gt_tensor x = reads_x ? inputs[NORM_X] : GT_NONE;
    const gt_tensor mean = reads_x ? gt_clone(inputs[RUNNING_MEAN]) : GT_NONE;
    const gt_tensor variance = gt_clone(inputs[RUNNING_VARIANCE]);
    const op_record record = {
        .op = &evaluation_op,
        .inputs = inputs,
        .input_count = BATCH_INPUTS,
        SAVED(x, inputs[NORM_WEIGHT], results.moments, mean, variance),
        STATE(*state),
    };
    return gt__record(ctx, results.y, &record);
}

/* ---- Both */

static gt_tensor batch_norm(gt_context *ctx, const gt_tensor *inputs, bool training, double momentum, double eps) {
    const tensor *x = tensor_of(inputs[NORM_X]);
    if (!gt__check_channels(ctx, x, inputs + NORM_WEIGHT, BATCH_INPUTS - NORM_WEIGHT)) return failed(ctx);
    const norm_plan plan = {
        .kind = training ? NORM_BY_BATCH : NORM_BY_RUNNING,
        .samples = x->shape[0],
        .groups = x->shape[1],
        .channels = 1,
        .plane = extent(x, 2, x->rank),
        .eps = eps,
    };
    const norm_state state = {.plan = plan, .parameter_axis = 1, .parameter_rank = 1};
    if (!check_parameter(ctx, inputs[RUNNING_MEAN], x, 1, &plan.groups, "the running mean") ||
        !check_parameter(ctx, inputs[RUNNING_VARIANCE], x, 1, &plan.groups, "the running variance") ||
        !gt__check_affine(ctx, inputs, &state) || !gt__check_range(ctx, "momentum", momentum, 0, 1)) {
        return failed(ctx);
    }
    const bool has_mean = !is_none(inputs[RUNNING_MEAN]);
    const bool has_variance = !is_none(inputs[RUNNING_VARIANCE]);
    if (has_mean != has_variance || (!training && !has_mean)) {
        return FAIL(ctx, GT_ERROR_ARGUMENT, "needs both running statistics or, in training, neither");
    }
    return training ? train(ctx, inputs, &state, momentum) : evaluate(ctx, inputs, &state);
}

gt_tensor gt_batch_norm(gt_tensor x, gt_tensor running_mean, gt_tensor running_var, gt_tensor weight, gt_tensor bias,
                        bool training, double momentum, double eps) {
    call c;
    gt_context *ctx = ENTER(&c, x);
    const gt_tensor inputs[BATCH_INPUTS] = {x, weight, bias, running_mean, running_var};
    return gt__leave(&c, ok(ctx) ? batch_norm(ctx, inputs, training, momentum, eps) : GT_NONE);
}
