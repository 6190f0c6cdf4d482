/* Arithmetic on two tensors. */
#include "ops/op.h"

enum { FOR_A = 1, FOR_B = 2, FOR_BOTH = 3 };

typedef struct {
    map_choice map;
    integer_function integer; /* NULL: F32 and F64 only */
    void (*backward)(const gt_backward_args *args, gt_tensor *input_grads);
    unsigned saves_a, saves_b; /* for whose gradients */
} binary_rule;

static gt_tensor record(gt_context *ctx, gt_tensor result, gt_tensor a, gt_tensor b, const binary_rule *rule) {
    const unsigned tracked = (is_tracked(a) ? FOR_A : 0U) | (is_tracked(b) ? FOR_B : 0U);
    const gt_tensor saved[] = {rule->saves_a & tracked ? a : GT_NONE, rule->saves_b & tracked ? b : GT_NONE};
    return gt__record(
        ctx, result,
        &(gt_closure){.backward = rule->backward, INPUTS(a, b), .saved = saved, .saved_count = rule->saves_a ? 2 : 0});
}

static gt_tensor binary(gt_tensor a, gt_tensor b, const char *op, const binary_rule *rule) {
    gt_context *ctx = enter(op, LIST(a, b));
    if (!ok(ctx)) return failed(ctx);
    const gt_dtype dtype = tensor_of(a)->dtype;
    if (!is_real(dtype) && rule->integer) return gt__map_of_integers(ctx, rule->integer, a, b, dtype);
    const gt_tensor result = apply_map(ctx, rule->map, LIST(a, b), 0, 0);
    return needs_record(ctx, LIST(a, b)) ? record(ctx, result, a, b, rule) : result;
}

gt_tensor gt_add(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(add, 1), wrapping_add, gt__pass_gradient, 0, 0};
    return binary(a, b, __func__, &rule);
}

static int64_t wrapping_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }

static void sub_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = args->grad;
    if (args->needed[1]) grads[1] = gt_neg(args->grad);
}

gt_tensor gt_sub(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(sub, 1), wrapping_sub, sub_backward, 0, 0};
    return binary(a, b, __func__, &rule);
}

static int64_t wrapping_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

static void mul_backward(const gt_backward_args *args, gt_tensor *grads) {
    static const map_choice times = MAP(mul, 1);
    gt_context *ctx = context_of(args);
    const int last = args->needed[0] ? 0 : 1;
    if (last == 0 && args->needed[1]) grads[1] = gt_mul(args->grad, args->saved[0]);
    grads[last] = ctx->scope->recording ? gt_mul(args->grad, args->saved[1 - last])
                                        : gt__map_gradient(ctx, &times, args->grad, args->saved[1 - last], 0);
}

gt_tensor gt_mul(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(mul, 1), wrapping_mul, mul_backward, FOR_B, FOR_A};
    return binary(a, b, __func__, &rule);
}

static void div_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[0], b = args->saved[1];
    if (args->needed[0]) grads[0] = gt_div(args->grad, b);
    if (args->needed[1]) grads[1] = gt_mul(args->grad, gt_div(gt_div(a, b), gt_neg(b))); /* b * b could overflow */
}

gt_tensor gt_div(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(div, 2), NULL, div_backward, FOR_B, FOR_BOTH};
    return binary(a, b, __func__, &rule);
}

/* b * a^(b - 1), but 0 where b is; and a^b * log(a), but 0 where a is and b is not negative. */
static void pow_backward(const gt_backward_args *args, gt_tensor *grads) {
    const gt_tensor a = args->saved[0], b = args->saved[1], zero = gt_scalar_like(a, 0), one = gt_scalar_like(a, 1);
    /* The base is 1 at those places, so that no 0 * inf arises, at this order or the next. */
    if (args->needed[0]) {
        const gt_tensor base = gt_where(gt_mul(gt_eq(a, zero), gt_eq(b, zero)), one, a);
        const gt_tensor slope = gt_mul(b, gt_pow(base, gt_add_scalar(b, -1))), scaled = gt_mul(args->grad, slope);
        grads[0] = gt__only_where(gt_maximum(gt_ne(b, zero), gt_eq(scaled, zero)), scaled);
    }
    if (args->needed[1]) {
        const gt_tensor base = gt_where(gt_mul(gt_eq(a, zero), gt_ge(b, zero)), one, a);
        grads[1] = gt_mul(args->grad, gt_mul(gt_pow(base, b), gt_log(base)));
    }
}

gt_tensor gt_pow(gt_tensor base, gt_tensor exponent) {
    static const binary_rule rule = {MAP(pow, 16), NULL, pow_backward, FOR_BOTH, FOR_BOTH};
    return binary(base, exponent, __func__, &rule);
}

/* An input gets no gradient where it `loses`, and half in a tie. */
static void share_gradient(const gt_backward_args *args, gt_tensor *grads, gt_tensor (*loses)(gt_tensor, gt_tensor)) {
    const gt_tensor *x = args->saved, zero = gt_scalar_like(args->grad, 0);
    const gt_tensor share = gt_where(gt_eq(x[0], x[1]), gt_scale(args->grad, 0.5), args->grad);
    for (int i = 0; i < 2; i++)
        if (args->needed[i]) grads[i] = gt_where(loses(x[i], x[1 - i]), zero, share);
}

static void maximum_backward(const gt_backward_args *args, gt_tensor *grads) { share_gradient(args, grads, gt_lt); }
static void minimum_backward(const gt_backward_args *args, gt_tensor *grads) { share_gradient(args, grads, gt_gt); }

gt_tensor gt_maximum(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(maximum, 1), max64, maximum_backward, FOR_BOTH, FOR_BOTH};
    return binary(a, b, __func__, &rule);
}

gt_tensor gt_minimum(gt_tensor a, gt_tensor b) {
    static const binary_rule rule = {MAP(minimum, 1), min64, minimum_backward, FOR_BOTH, FOR_BOTH};
    return binary(a, b, __func__, &rule);
}
