/* Convolution. Its forward pass and its two gradients are one op, which is therefore its own closure. */
#include "kernels/conv/conv.h"
#include "ops/reduce.h"
#include "ops/window.h"

#include <gradtape/window.h>

typedef struct {
    conv_sizes sizes;
    int rank; /* spatial */
    conv_role wanted;
} conv_plan;

/* The op's inputs are those of the roles, with GT_NONE for the wanted one, and then the bias. */
enum { BIAS = CONV_ROLES, CONV_INPUT_COUNT };

static gt_tensor convolve(gt_context *ctx, const conv_plan *plan, const gt_tensor *inputs);

static void conv_closure(const closure_args *args, gt_tensor *grads) {
    const conv_plan *forward = args->state;
    for (conv_role role = CONV_INPUT; role < CONV_ROLES; role++) {
        if (!args->needed[role]) continue;
        gt_tensor inputs[CONV_INPUT_COUNT] = {args->saved[0], args->saved[1], args->saved[2], GT_NONE};
        inputs[forward->wanted] = args->grad;
        inputs[role] = GT_NONE;
        conv_plan backward = *forward;
        backward.wanted = role;
        grads[role] = convolve(args->ctx, &backward, inputs);
    }
    if (args->needed[BIAS]) {
        const int64_t *channels = &tensor_of(args->grad)->shape[CHANNEL_AXIS];
        grads[BIAS] = gt__sum_over(args->ctx, args->grad, all_axes_except(CHANNEL_AXIS), 1, 1, channels);
    }
}

static const op_definition conv_op = {.name = "gt_conv", .closure = conv_closure};

static gt_dims wanted_shape(const conv_plan *plan) {
    const conv_sizes *s = &plan->sizes;
    switch (plan->wanted) {
    case CONV_INPUT: return gt__planes_shape(s->samples, s->groups * s->in_channels, plan->rank, s->window.in);
    case CONV_OUTPUT: return gt__planes_shape(s->samples, s->groups * s->out_channels, plan->rank, s->window.out);
    default: return gt__planes_shape(s->groups * s->out_channels, s->in_channels, plan->rank, s->window.size);
    }
}

static gt_tensor convolve(gt_context *ctx, const conv_plan *plan, const gt_tensor *inputs) {
    if (!ok(ctx)) return failed(ctx);
    const conv_role one = (plan->wanted + 1) % CONV_ROLES;
    const conv_role other = (plan->wanted + 2) % CONV_ROLES;
    const gt_dtype dtype = tensor_of(inputs[one])->dtype;
    const gt_dims shape = wanted_shape(plan);
    const gt_tensor result = gt__new(ctx, dtype, shape.count, shape.at);
    SOLVE(ctx, VARIANT_FOR(ctx, conv, dtype), conv_problem,
          {
              .result = tensor_of(result),
              .operands = {tensor_or_null(inputs[CONV_INPUT]), tensor_or_null(inputs[CONV_WEIGHT]),
                           tensor_or_null(inputs[CONV_OUTPUT])},
              .bias = tensor_or_null(inputs[BIAS]),
              .wanted = plan->wanted,
              .sizes = plan->sizes,
          });
    gt_tensor saved[CONV_ROLES] = {GT_NONE, GT_NONE, GT_NONE};
    saved[one] = if_tracked(inputs[other], inputs[one]);
    saved[other] = if_tracked(inputs[one], inputs[other]);
    const op_record record = {
        .op = &conv_op,
        .inputs = inputs,
        .input_count = CONV_INPUT_COUNT,
        .saved = saved,
        .saved_count = CONV_ROLES,
        STATE(*plan),
    };
    return gt__record(ctx, result, &record);
}

/* ---- Checking the arguments */

static const char *weight_layout(conv_role wanted) {
    return wanted == CONV_INPUT ? "[in, out / groups, size...]" : "[out, in / groups, size...]";
}

/* This and the next check are not inlined, as the texts of their shapes would stay on the stack under the kernel. */
NEVER_INLINE static bool check_ranks(gt_context *ctx, const tensor *x, const tensor *w, conv_role wanted) {
    if (w->rank == x->rank) return true;
    return REJECT(ctx, GT_ERROR_SHAPE,
                  "x %s has %d axes and the weight %s has %d, but [N, in, spatial...] and %s have equally many%s",
                  SHAPE(x), x->rank, SHAPE(w), w->rank, weight_layout(wanted),
                  x->rank == w->rank - 1 ? BATCH_AXIS_HINT : "");
}

/* The number of groups with which x's channels would suit a convolution's weight, or 0. */
static int64_t suitable_groups(const tensor *x, const tensor *w) {
    const int64_t channels = x->shape[CHANNEL_AXIS];
    if (channels == 0 || w->shape[1] == 0 || channels % w->shape[1] != 0) return 0;
    const int64_t groups = channels / w->shape[1];
    return w->shape[0] % groups == 0 ? groups : 0;
}

NEVER_INLINE static bool check_channels(gt_context *ctx, const tensor *x, const tensor *w, int64_t groups,
                                        conv_role wanted) {
    if (w->shape[0] % groups != 0) {
        return REJECT(ctx, GT_ERROR_SHAPE,
                      "the first axis of the weight %s, which is %s, does not divide into %" PRId64 " groups", SHAPE(w),
                      weight_layout(wanted), groups);
    }
    const int64_t channels = x->shape[CHANNEL_AXIS];
    const int64_t needed = wanted == CONV_INPUT ? w->shape[0] : saturating_product(groups, w->shape[1]);
    if (channels == needed) return true;
    const int64_t suitable = wanted == CONV_INPUT ? 0 : suitable_groups(x, w);
    const bool seems_channels_last = x->shape[x->rank - 1] == needed;
    if (suitable > 0) {
        return REJECT(
            ctx, GT_ERROR_SHAPE,
            "x %s has %" PRId64 " channels, which the weight %s takes with .groups = %" PRId64 ", not %" PRId64 "%s",
            SHAPE(x), channels, SHAPE(w), suitable, groups, seems_channels_last ? layout_hint(x, needed) : "");
    }
    return REJECT(ctx, GT_ERROR_SHAPE,
                  "x %s has %" PRId64 " channels, but the weight %s, which is %s, takes %" PRId64 "%s", SHAPE(x),
                  channels, SHAPE(w), weight_layout(wanted), needed, seems_channels_last ? layout_hint(x, needed) : "");
}

/* Fills all of the plan but the planes and plan->wanted. For a wanted input, x stands for the output. */
static bool plan_conv(gt_context *ctx, const tensor *x, const tensor *w, gt_tensor bias, const gt_conv_options *options,
                      conv_plan *plan) {
    if (!gt__check_planes(ctx, x) || !check_ranks(ctx, x, w, plan->wanted) ||
        !gt__check_dtype(ctx, w, x->dtype, "the weight") ||
        !gt__check_range(ctx, "groups", (double)options->groups, 0, INT32_MAX))
        return false;
    const int64_t groups = max64(options->groups, 1);
    if (!check_channels(ctx, x, w, groups, plan->wanted)) return false;
    const int64_t all_in_channels = gt__count(ctx, 2, (const int64_t[]){groups, w->shape[1]});
    const int64_t result_channels = plan->wanted == CONV_INPUT ? all_in_channels : w->shape[0];
    if (!ok(ctx) || !gt__check_planes(ctx, w) || !check_parameter(ctx, bias, x, 1, &result_channels, "the bias"))
        return false;
    plan->rank = spatial_rank(x);
    plan->sizes = (conv_sizes){
        .samples = x->shape[BATCH_AXIS],
        .groups = groups,
        .in_channels = w->shape[1],
        .out_channels = w->shape[0] / groups,
    };
    geometry *g = &plan->sizes.window;
    gt__plane_of(w, g->size);
    return gt__read_steps(ctx, &options->stride, &options->padding, &options->dilation, plan->rank, g);
}

/* See conv_problem. */
static bool check_padded_sample(gt_context *ctx, const conv_sizes *s) {
    if (is_depthwise(s) || has_no_products(s)) return true;
    int64_t shape[1 + PLANE_RANK] = {s->in_channels};
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        shape[1 + axis] = padded_length(&s->window, axis);
    }
    return gt__count(ctx, 1 + PLANE_RANK, shape) >= 0;
}

static gt_tensor conv(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias, const gt_conv_options *options) {
    conv_plan plan = {.wanted = CONV_OUTPUT};
    geometry *g = &plan.sizes.window;
    if (!plan_conv(ctx, tensor_of(x), tensor_of(weight), bias, options, &plan)) return failed(ctx);
    gt__plane_of(tensor_of(x), g->in);
    if (!gt__slide_window(ctx, g, plan.rank, false) || !check_padded_sample(ctx, &plan.sizes)) return failed(ctx);
    return convolve(ctx, &plan, (const gt_tensor[]){[CONV_INPUT] = x, [CONV_WEIGHT] = weight, [BIAS] = bias});
}

gt_tensor gt_conv(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? conv(ctx, x, weight, bias, &options) : GT_NONE);
}

/* Sets g->in from the rest. */
static bool plan_transposed_plane(gt_context *ctx, const gt_dims *output_padding, int rank, geometry *g) {
    int64_t extra[PLANE_RANK];
    if (!gt__read_optional_extents(ctx, output_padding, rank, "output_padding", 0, extra)) return false;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (extra[axis] >= max64(g->stride[axis], g->dilation[axis])) {
            return REJECT(ctx, GT_ERROR_ARGUMENT, "output_padding %s must be below the stride or the dilation",
                          DIMS(output_padding));
        }
        const int64_t covered = (g->out[axis] - 1) * g->stride[axis] + reach_of(g, axis);
        g->in[axis] = max64(covered - 2 * g->padding[axis] + extra[axis], 0);
    }
    return gt__check_plane(ctx, rank, g->in);
}

static gt_tensor conv_transpose(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias,
                                const gt_conv_options *options, const gt_dims *output_padding) {
    conv_plan plan = {.wanted = CONV_INPUT};
    geometry *g = &plan.sizes.window;
    if (!plan_conv(ctx, tensor_of(x), tensor_of(weight), bias, options, &plan)) return failed(ctx);
    gt__plane_of(tensor_of(x), g->out);
    if (!plan_transposed_plane(ctx, output_padding, plan.rank, g) || !check_padded_sample(ctx, &plan.sizes))
        return failed(ctx);
    return convolve(ctx, &plan, (const gt_tensor[]){[CONV_WEIGHT] = weight, [CONV_OUTPUT] = x, [BIAS] = bias});
}

gt_tensor gt_conv_transpose(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options,
                            gt_dims output_padding) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? conv_transpose(ctx, x, weight, bias, &options, &output_padding) : GT_NONE);
}
