/* Functions of one tensor. Each has a rule: its kernel, what it saves, and the chain rule in differentiable ops. */
#include "ops/op.h"

typedef enum { SAVES_NOTHING, SAVES_INPUT, SAVES_RESULT } saving;

typedef struct {
    map_choice map;
    saving saves;
    /* x or y is what was saved, and p the op's parameters. */
    gt_tensor (*chain)(gt_tensor grad, gt_tensor saved, const double *p);
    map_choice fused; /* optional: `chain` as one kernel, for when the backward pass is not being recorded */
} unary_rule;

typedef struct {
    const unary_rule *rule;
    double p[2];
} unary_state;

static void unary_backward(const gt_backward_args *args, gt_tensor *grads) {
    const unary_state *state = args->state;
    const unary_rule *rule = state->rule;
    gt_context *ctx = context_of(args);
    if (rule->fused.offset && !ctx->scope->recording)
        grads[0] = gt__map_gradient(ctx, &rule->fused, args->grad, args->saved[0], state->p[0]);
    else
        grads[0] = rule->chain(args->grad, args->saved_count ? args->saved[0] : GT_NONE, state->p);
}

static gt_tensor unary(const char *op, const unary_rule *rule, gt_tensor x, double p, double q) {
    gt_context *ctx = enter(op, &x, 1);
    if (!ok(ctx)) return failed(ctx);
    const gt_tensor y = apply_map(ctx, rule->map, &x, 1, p, q);
    if (!needs_record(ctx, &x, 1)) return y;
    const unary_state state = {rule, {p, q}};
    return gt__record(ctx, y,
                      &(gt_closure){.backward = unary_backward,
                                    INPUTS(x),
                                    .saved = rule->saves == SAVES_INPUT ? &x : &y,
                                    .saved_count = rule->saves != SAVES_NOTHING,
                                    STATE(state)});
}

/* A chain rule that leaves some of its arguments alone. */
#define CHAIN(name, saved)                                                                                             \
    static gt_tensor name##_chain(gt_tensor grad, gt_tensor saved __attribute__((unused)),                             \
                                  const double *p __attribute__((unused)))

static gt_tensor square(gt_tensor x) { return gt_mul(x, x); }
static gt_tensor one_minus(gt_tensor x) { return gt_sub(gt_scalar_like(x, 1), x); }

/* ---- With a plain number */

static gt_tensor with_number(const char *op, const unary_rule *rule, gt_tensor (*binary)(gt_tensor, gt_tensor),
                             gt_tensor x, double number) {
    if (!is_live(x) || is_real(tensor_of(x)->dtype)) return unary(op, rule, x, number, 0);
    gt_context *ctx = gt__begin(op, &x, 1);
    return ok(ctx) ? gt__finish(ctx, binary(x, gt_scalar_like(x, number))) : failed(ctx);
}

CHAIN(shift, none) { return grad; }

gt_tensor gt_add_scalar(gt_tensor x, double addend) {
    static const unary_rule rule = {MAP(shift, 1), .chain = shift_chain};
    return with_number(__func__, &rule, gt_add, x, addend);
}

CHAIN(scale, none) { return gt_scale(grad, p[0]); }

static const unary_rule scale_rule = {MAP(scale, 1), .chain = scale_chain};

gt_tensor gt_scale(gt_tensor x, double factor) { return with_number(__func__, &scale_rule, gt_mul, x, factor); }

gt_tensor gt_neg(gt_tensor x) { return unary(__func__, &scale_rule, x, -1, 0); }

CHAIN(pow_scalar, x) {
    if (p[0] == 0) return gt__only_where(gt_lt(x, x), grad); /* 0, whatever grad is */
    return gt_mul(grad, gt_scale(gt_pow_scalar(x, p[0] - 1), p[0]));
}

gt_tensor gt_pow_scalar(gt_tensor base, double exponent) {
    static const unary_rule rule = {MAP(pow_scalar, 16), SAVES_INPUT, .chain = pow_scalar_chain};
    static const unary_rule squared = {MAP(square, 1), SAVES_INPUT, .chain = pow_scalar_chain};
    static const unary_rule root = {MAP(sqrt, 3), SAVES_INPUT, .chain = pow_scalar_chain};
    static const unary_rule inverse_root = {MAP(rsqrt, 4), SAVES_INPUT, .chain = pow_scalar_chain};
    /* Roots, as in PyTorch; pow differs from them at -0 and -inf. */
    if (fabs(exponent) == 0.5) return unary(__func__, exponent > 0 ? &root : &inverse_root, base, exponent, 0);
    if (exponent == 1) return unary(__func__, &scale_rule, base, 1, 0);
    return unary(__func__, exponent == 2 ? &squared : &rule, base, exponent, 0);
}

CHAIN(clamp, x) {
    return gt__only_where(gt_mul(gt_ge(x, gt_scalar_like(x, p[0])), gt_le(x, gt_scalar_like(x, p[1]))), grad);
}

gt_tensor gt_clamp(gt_tensor x, double low, double high) {
    static const unary_rule rule = {MAP(clamp, 1), SAVES_INPUT, .chain = clamp_chain};
    return unary(__func__, &rule, x, low, high);
}

/* ---- Mathematical functions */

CHAIN(abs, x) { return gt_mul(grad, gt__map(gt_context_of(x), (map_choice)MAP(sign, 1), &x, 1, 0, 0)); }

gt_tensor gt_abs(gt_tensor x) {
    static const unary_rule rule = {MAP(abs, 1), SAVES_INPUT, .chain = abs_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(sqrt, y) { return gt_div(grad, gt_scale(y, 2)); }

gt_tensor gt_sqrt(gt_tensor x) {
    static const unary_rule rule = {MAP(sqrt, 3), SAVES_RESULT, .chain = sqrt_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(rsqrt, y) { return gt_mul(gt_scale(grad, -0.5), gt_mul(square(y), y)); }

gt_tensor gt_rsqrt(gt_tensor x) {
    static const unary_rule rule = {MAP(rsqrt, 4), SAVES_RESULT, .chain = rsqrt_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(exp, y) { return gt_mul(grad, y); }

gt_tensor gt_exp(gt_tensor x) {
    static const unary_rule rule = {MAP(exp, 3), SAVES_RESULT, .chain = exp_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(log, x) { return gt_div(grad, x); }

gt_tensor gt_log(gt_tensor x) {
    static const unary_rule rule = {MAP(log, 6), SAVES_INPUT, .chain = log_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(log1p, x) { return gt_div(grad, gt_add_scalar(x, 1)); }

gt_tensor gt_log1p(gt_tensor x) {
    static const unary_rule rule = {MAP(log1p, 6), SAVES_INPUT, .chain = log1p_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(sin, x) { return gt_mul(grad, gt_cos(x)); }

gt_tensor gt_sin(gt_tensor x) {
    static const unary_rule rule = {MAP(sin, 6), SAVES_INPUT, .chain = sin_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(cos, x) { return gt_mul(grad, gt_neg(gt_sin(x))); }

gt_tensor gt_cos(gt_tensor x) {
    static const unary_rule rule = {MAP(cos, 6), SAVES_INPUT, .chain = cos_chain};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(erf, x) { return gt_mul(grad, gt_scale(gt_exp(gt_neg(square(x))), 2 * NORMAL_PEAK / SQRT_HALF)); }

gt_tensor gt_erf(gt_tensor x) {
    static const unary_rule rule = {MAP(erf, 6), SAVES_INPUT, .chain = erf_chain};
    return unary(__func__, &rule, x, 0, 0);
}

/* ---- Activations */

CHAIN(relu, y) { return gt_where(gt_le(y, gt_scalar_like(y, 0)), gt_scalar_like(y, 0), grad); }

gt_tensor gt_relu(gt_tensor x) {
    static const unary_rule rule = {MAP(relu, 1), SAVES_RESULT, relu_chain, MAP(relu_backward, 1)};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(leaky_relu, x) { return gt_where(gt_gt(x, gt_scalar_like(x, 0)), grad, gt_scale(grad, p[0])); }

gt_tensor gt_leaky_relu(gt_tensor x, double slope) {
    static const unary_rule rule = {MAP(leaky_relu, 1), SAVES_INPUT, leaky_relu_chain, MAP(leaky_relu_backward, 1)};
    return unary(__func__, &rule, x, slope, 0);
}

CHAIN(tanh, y) { return gt_mul(grad, one_minus(square(y))); }

gt_tensor gt_tanh(gt_tensor x) {
    static const unary_rule rule = {MAP(tanh, 4), SAVES_RESULT, tanh_chain, MAP(tanh_backward, 1)};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(sigmoid, y) { return gt_mul(gt_mul(grad, one_minus(y)), y); }

gt_tensor gt_sigmoid(gt_tensor x) {
    static const unary_rule rule = {MAP(sigmoid, 4), SAVES_RESULT, sigmoid_chain, MAP(sigmoid_backward, 1)};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(softplus, x) { return gt_where(gt_gt(x, gt_scalar_like(x, p[0])), grad, gt_mul(grad, gt_sigmoid(x))); }

static const unary_rule softplus_rule = {MAP(softplus, 10), SAVES_INPUT, .chain = softplus_chain};

gt_tensor gt_softplus(gt_tensor x) { return unary(__func__, &softplus_rule, x, 20, 0); }
gt_tensor gt__exact_softplus(gt_tensor x) { return unary("gt_softplus", &softplus_rule, x, INFINITY, 0); }

CHAIN(silu, x) {
    const gt_tensor s = gt_sigmoid(x);
    return gt_mul(gt_mul(grad, s), gt_add_scalar(gt_mul(x, one_minus(s)), 1));
}

gt_tensor gt_silu(gt_tensor x) {
    static const unary_rule rule = {MAP(silu, 4), SAVES_INPUT, silu_chain, MAP(silu_backward, 4)};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(gelu, x) {
    const gt_tensor cdf = gt_scale(gt_add_scalar(gt_erf(gt_scale(x, SQRT_HALF)), 1), 0.5);
    const gt_tensor density = gt_scale(gt_exp(gt_scale(square(x), -0.5)), NORMAL_PEAK);
    return gt_mul(grad, gt_add(cdf, gt_mul(x, density)));
}

gt_tensor gt_gelu(gt_tensor x) {
    static const unary_rule rule = {MAP(gelu, 6), SAVES_INPUT, gelu_chain, MAP(gelu_backward, 8)};
    return unary(__func__, &rule, x, 0, 0);
}

CHAIN(gelu_tanh, x) {
    x = gt_clamp(x, -30, 30); /* the slope is exactly 0 or 1 from there on, and the next order could overflow */
    const gt_tensor cubic = gt_scale(square(x), GELU_TANH_CUBIC);
    const gt_tensor u = gt_mul(x, gt_add_scalar(cubic, GELU_TANH_LINEAR)), s = gt_sigmoid(u);
    const gt_tensor rest = gt_sigmoid(gt_neg(u)); /* 1 - s would cancel, and the next order magnifies that error */
    const gt_tensor slope = gt_add_scalar(gt_scale(cubic, 3), GELU_TANH_LINEAR);
    return gt_mul(grad, gt_add(s, gt_mul(gt_mul(gt_mul(x, s), rest), slope)));
}

gt_tensor gt_gelu_tanh(gt_tensor x) {
    static const unary_rule rule = {MAP(gelu_tanh, 5), SAVES_INPUT, gelu_tanh_chain, MAP(gelu_tanh_backward, 6)};
    return unary(__func__, &rule, x, 0, 0);
}
