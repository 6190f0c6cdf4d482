/* Convolution. Its forward pass and its two gradients are one op, which is its own closure. */
#include "ops/op.h"

static const int64_t ones[PLANE_RANK] = {1, 1, 1}, no_padding[PLANE_RANK] = {0};

static gt_dims shape_for(const conv_plan *p, conv_role role) {
    const geometry *g = &p->window;
    if (role == CONV_INPUT) return gt__planes_shape(p->samples, p->groups * p->in_channels, p->rank, g->in);
    if (role == CONV_OUTPUT) return gt__planes_shape(p->samples, p->groups * p->out_channels, p->rank, g->out);
    return gt__planes_shape(p->groups * p->out_channels, p->in_channels, p->rank, g->size);
}

static void conv_backward(const closure_args *args, gt_tensor *grads) {
    conv_plan plan = *(const conv_plan *)args->state;
    gt_context *ctx = args->ctx;
    gt_tensor operands[] = {args->saved[0], args->saved[1], args->saved[2]};
    operands[plan.wanted] = args->grad;
    for (plan.wanted = CONV_INPUT; plan.wanted <= CONV_OUTPUT; plan.wanted++)
        if (args->needed[plan.wanted]) grads[plan.wanted] = gt__convolve(ctx, &plan, operands, GT_NONE);
    if (args->needed[3]) /* the bias */
        grads[3] = gt__sum_over(ctx, args->grad, ~2U, 1, 1, tensor_of(args->grad)->shape + 1);
}

static const op_definition conv_op = {.name = "gt_conv", .closure = conv_backward};

/* A view of a bias that broadcasts against the output. */
static gt_tensor by_channel(gt_tensor bias, int rank) {
    return gt_reshape(bias, (gt_dims){{gt_numel(bias), 1, 1, 1}, 1 + rank});
}

/* The kernel pads one sample in its scratch, whose size must not overflow. */
static bool check_padded_sample(gt_context *ctx, const conv_plan *p) {
    int64_t padded[1 + PLANE_RANK] = {p->in_channels};
    for (int i = 0; i < PLANE_RANK; i++)
        padded[1 + i] = p->window.in[i] + 2 * p->window.padding[i];
    return gt__count(ctx, 1 + PLANE_RANK, padded) >= 0;
}

/* No operand is empty. Not recorded. */
static gt_tensor run_conv(gt_context *ctx, const conv_plan *p, const gt_tensor *operands, gt_tensor bias,
                          gt_dtype dtype) {
    const kernel_set *kernels = gt__kernel_set(ctx, dtype);
    const geometry *g = &p->window;
    const bool depthwise = p->in_channels == 1 && p->out_channels == 1;
    if (!depthwise && !check_padded_sample(ctx, p)) return failed(ctx);
    const double products = (double)p->samples * (double)p->groups * (double)volume(g->out) * (double)volume(g->size) *
                            (double)p->in_channels * (double)p->out_channels;
    conv_job c = {
        {depthwise ? ceil_div(p->samples * p->groups, kernels->lanes) : p->samples, products / (depthwise ? 1 : 4)},
        *g,
        p->samples,
        p->groups,
        p->in_channels,
        p->out_channels,
        p->wanted,
        {0},
        dense_or_null(ctx, bias)};
    for (conv_role role = CONV_INPUT; role <= CONV_OUTPUT; role++)
        if (role != p->wanted) c.operand[role] = dense_data(ctx, tensor_of(operands[role]));
    const gt_dims shape = shape_for(p, p->wanted);
    const int64_t stacked = p->wanted != CONV_WEIGHT ? 1 : depthwise ? p->samples : parts_of(ctx, &c.base);
    const gt_tensor result = stacked == 1
                                 ? gt__new(ctx, dtype, shape.count, shape.at)
                                 : gt__new(ctx, dtype, 2, (int64_t[]){stacked, gt__count(ctx, shape.count, shape.at)});
    if (!ok(ctx)) return result;
    c.operand[p->wanted] = tensor_of(result)->data;
    gt__run(ctx, depthwise ? &kernels->depthwise : &kernels->conv, &c.base);
    return stacked == 1 ? result : gt__sum_over(ctx, result, 1, 1, shape.count, shape.at);
}

gt_tensor gt__convolve(gt_context *ctx, const conv_plan *plan, const gt_tensor *operands, gt_tensor bias) {
    if (!ok(ctx)) return failed(ctx);
    const conv_role a = (plan->wanted + 1) % 3, b = (plan->wanted + 2) % 3;
    const gt_dtype dtype = tensor_of(operands[a])->dtype;
    gt_tensor result, inputs[4] = {[3] = bias}, saved[3] = {{0}};
    if (plan->samples && plan->groups && plan->in_channels && plan->out_channels) {
        result = run_conv(ctx, plan, operands, bias, dtype);
    } else {
        const gt_dims shape = shape_for(plan, plan->wanted);
        result = zeros(ctx, dtype, shape.count, shape.at);
        if (!is_none(bias)) gt_copy(result, by_channel(bias, plan->rank));
    }
    inputs[a] = operands[a];
    inputs[b] = operands[b];
    saved[a] = if_tracked(operands[b], operands[a]);
    saved[b] = if_tracked(operands[a], operands[b]);
    return gt__record(
        ctx, result,
        &(op_record){
            .op = &conv_op, .inputs = inputs, .input_count = 4, .saved = saved, .saved_count = 3, STATE(*plan)});
}

/* All of the plan but the planes. x is the convolution's output if it is `transposed`. */
static bool plan_conv(gt_context *ctx, const tensor *x, const tensor *w, gt_tensor bias, const gt_conv_options *options,
                      bool transposed, conv_plan *p) {
    if (!gt__check_planes(ctx, x) || !gt__check_dtype(ctx, w, x->dtype, "the weight") ||
        !gt__check_range(ctx, "groups", (double)options->groups, 0, INT32_MAX))
        return false;
    const int64_t groups = max64(options->groups, 1), channels = x->shape[1];
    if (w->rank != x->rank || w->shape[0] % groups ||
        (transposed ? channels != w->shape[0] : channels % groups || channels / groups != w->shape[1]))
        return REJECT(ctx, GT_ERROR_SHAPE, "x %s does not go with weight %s in %" PRId64 " groups", SHAPE(x), SHAPE(w),
                      groups);
    *p = (conv_plan){.rank = x->rank - 2,
                     .samples = x->shape[0],
                     .groups = groups,
                     .in_channels = w->shape[1],
                     .out_channels = w->shape[0] / groups,
                     .wanted = transposed ? CONV_INPUT : CONV_OUTPUT};
    geometry *g = &p->window;
    gt__plane_of(w, g->size);
    return gt__check_planes(ctx, w) && gt__count(ctx, 2, (int64_t[]){groups, w->shape[1]}) >= 0 &&
           check_parameter(ctx, bias, x, 1, &(int64_t){transposed ? groups * w->shape[1] : w->shape[0]}, "the bias") &&
           gt__read_extents(ctx, &options->stride, p->rank, "stride", 1, ones, g->stride) &&
           gt__read_extents(ctx, &options->padding, p->rank, "padding", 0, no_padding, g->padding) &&
           gt__read_extents(ctx, &options->dilation, p->rank, "dilation", 1, ones, g->dilation);
}

static gt_tensor conv(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias, const gt_conv_options *options) {
    conv_plan p;
    if (!plan_conv(ctx, tensor_of(x), tensor_of(weight), bias, options, false, &p)) return failed(ctx);
    gt__plane_of(tensor_of(x), p.window.in);
    gt__slide_window(ctx, &p.window, p.rank, false);
    return gt__convolve(ctx, &p, (const gt_tensor[]){x, weight, GT_NONE}, bias);
}

gt_tensor gt_conv(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? conv(ctx, x, weight, bias, &options) : GT_NONE);
}

static gt_tensor conv_transpose(gt_context *ctx, gt_tensor x, gt_tensor weight, gt_tensor bias,
                                const gt_conv_options *options, const gt_dims *output_padding) {
    conv_plan p;
    geometry *g = &p.window;
    int64_t extra[PLANE_RANK], given[PLANE_RANK];
    if (!plan_conv(ctx, tensor_of(x), tensor_of(weight), bias, options, true, &p) ||
        !gt__read_extents(ctx, output_padding, p.rank, "output_padding", 0, no_padding, extra))
        return failed(ctx);
    gt__plane_of(tensor_of(x), given);
    for (int i = 0; i < PLANE_RANK; i++) {
        if (extra[i] >= max64(g->stride[i], g->dilation[i]))
            return FAIL(ctx, GT_ERROR_ARGUMENT, "output_padding %s must be below the stride or the dilation",
                        DIMS(output_padding));
        g->in[i] = max64(0, (given[i] - 1) * g->stride[i] - 2 * g->padding[i] + g->dilation[i] * (g->size[i] - 1) +
                                extra[i] + 1);
    }
    gt__slide_window(ctx, g, p.rank, false);
    gt__plane_of(tensor_of(x), g->out); /* output padding may leave room for windows that x does not have */
    const gt_tensor result = gt__convolve(ctx, &p, (const gt_tensor[]){GT_NONE, weight, x}, GT_NONE);
    return is_none(bias) ? result : gt_add(result, by_channel(bias, p.rank));
}

gt_tensor gt_conv_transpose(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options,
                            gt_dims output_padding) {
    call c;
    gt_context *ctx = ENTER(&c, x, weight);
    return gt__leave(&c, ok(ctx) ? conv_transpose(ctx, x, weight, bias, &options, &output_padding) : GT_NONE);
}
