#include "kernels/elementwise/activation.h"

#include "kernels/elementwise/slope.h"

/* ---- Piecewise linear and quadratic */

/* A NaN in any of the three gives NaN. */
ALWAYS_INLINE vec clamped(vec x, vec low, vec high) { return minimum(high, maximum(low, x)); }

ALWAYS_INLINE vec clamp_of(map_values v) { return clamped(v.x, v.p, v.q); }
MAP(clamp, 1) { map_one(row, clamp_of); }

ALWAYS_INLINE vec clamp_backward_of(map_values v) { return only((v.y >= v.p) & (v.y <= v.q), v.x); }
MAP(clamp_backward, 1) { map_two(row, clamp_backward_of); }

ALWAYS_INLINE vec relu_of(map_values v) { return larger(splat(0), v.x); }
MAP(relu, 1) { map_one(row, relu_of); }

ALWAYS_INLINE vec relu_backward_of(map_values v) { return only(~(v.y <= 0), v.x); }
MAP(relu_backward, 1) { map_two(row, relu_backward_of); }

ALWAYS_INLINE vec relu6_backward_of(map_values v) { return only((v.y > v.p) & (v.y < v.q), v.x); }
MAP(relu6_backward, 1) { map_two(row, relu6_backward_of); }

ALWAYS_INLINE vec leaky_relu_of(map_values v) { return choose(v.x > 0, v.x, v.x * v.p); }
MAP(leaky_relu, 1) { map_one(row, leaky_relu_of); }

ALWAYS_INLINE vec leaky_relu_backward_of(map_values v) { return choose(v.y > 0, v.x, v.x * v.p); }
MAP(leaky_relu_backward, 1) { map_two(row, leaky_relu_backward_of); }

#define HARD_SLOPE ((real)1 / (2 * HARD_EDGE))

/* A product and not a quotient, but exactly 1 from the edge on. */
ALWAYS_INLINE vec hard_ramp(vec x) { return smaller(splat(1), larger(splat(0), (x + HARD_EDGE) * HARD_SLOPE)); }

ALWAYS_INLINE vec hardsigmoid_of(map_values v) { return hard_ramp(v.x); }
MAP(hardsigmoid, 1) { map_one(row, hardsigmoid_of); }

ALWAYS_INLINE vec hardsigmoid_backward_of(map_values v) { return only(magnitude(v.y) < HARD_EDGE, v.x * HARD_SLOPE); }
MAP(hardsigmoid_backward, 1) { map_two(row, hardsigmoid_backward_of); }

ALWAYS_INLINE vec hardswish_of(map_values v) { return v.x * hard_ramp(v.x); }
MAP(hardswish, 1) { map_one(row, hardswish_of); }

ALWAYS_INLINE vec hardswish_backward_of(map_values v) {
    const vec on_ramp = v.x * ((2 * v.y + HARD_EDGE) * HARD_SLOPE);
    return only(~(v.y <= -HARD_EDGE), choose(v.y < HARD_EDGE, on_ramp, v.x));
}
MAP(hardswish_backward, 1) { map_two(row, hardswish_backward_of); }

/* ---- Built on exp */

ALWAYS_INLINE vec tanh_of(map_values v) { return vec_tanh(v.x); }
MAP(tanh, 4) { map_one(row, tanh_of); }

ALWAYS_INLINE vec tanh_backward_of(map_values v) { return v.x * (1 - v.y * v.y); }
MAP(tanh_backward, 1) { map_two(row, tanh_backward_of); }

ALWAYS_INLINE vec sigmoid_of(map_values v) { return vec_sigmoid(v.x); }
MAP(sigmoid, 4) { map_one(row, sigmoid_of); }

ALWAYS_INLINE vec sigmoid_backward_of(map_values v) { return v.x * (1 - v.y) * v.y; }
MAP(sigmoid_backward, 1) { map_two(row, sigmoid_backward_of); }

ALWAYS_INLINE vec product_of_three_of(map_values v) { return v.x * v.y * v.z * v.p; }
MAP(product_of_three, 1) { map_three(row, product_of_three_of); }

ALWAYS_INLINE vec elu_of(map_values v) { return choose(v.x > 0, v.x, v.p * vec_expm1(smaller(splat(0), v.x))); }
MAP(elu, 6) { map_rounding_to_nearest(row, 1, elu_of); }

ALWAYS_INLINE vec elu_root(map_values v) { return fourth_root(v.p) * fourth_root_of_exp(v.y); }

ALWAYS_INLINE vec elu_backward_of(map_values v) {
    const vec power = vec_exp(v.y);
    const vec least = SMALLEST_NORMAL / clamped(magnitude(v.p), splat(SMALLEST_NORMAL), splat(1)); /* for p * power */
    return mended(v, choose(v.y <= 0, v.x * (v.p * power), v.x), power < least, elu_root);
}
MAP(elu_backward, 4) { map_two(row, elu_backward_of); }

ALWAYS_INLINE vec softplus_of(map_values v) {
    return choose(v.x > v.p, v.x, larger(splat(0), v.x) + vec_log1p(vec_exp(-magnitude(v.x))));
}
MAP(softplus, 10) { map_rounding_to_nearest(row, 1, softplus_of); }

/* In its tail, the sigmoid is exp. */
ALWAYS_INLINE vec softplus_root(map_values v) { return fourth_root_of_exp(v.y); }

ALWAYS_INLINE vec softplus_backward_of(map_values v) {
    return mended(v, choose(v.y > v.p, v.x, v.x * vec_sigmoid(v.y)), v.y < TAIL_OF_EXP, softplus_root);
}
MAP(softplus_backward, 4) { map_two(row, softplus_backward_of); }

/* sigmoid(u) as `scaled` * `unit`. Far below 0 the sigmoid itself is too small for the dtype, though its product with a
 * large factor is not; so that product is taken with `scaled` first. */
typedef struct {
    vec scaled, unit;
} split_sigmoid;

ALWAYS_INLINE split_sigmoid sigmoid_in_two(vec u) {
    enum { SHIFT = 32 };
    const real exp_of_minus_shift = (real)1.2664165549094176e-14;
    const ivec in_tail = u < -2 * SHIFT;
    const vec unit = choose(in_tail, splat(exp_of_minus_shift), splat(1));
    return (split_sigmoid){.scaled = 1 / (unit + vec_exp(-u - only(in_tail, splat(SHIFT)))), .unit = unit};
}

ALWAYS_INLINE vec gated_root(map_values v) { return fourth_root(1 + v.z) * fourth_root_of_exp(v.y); }

/* The gradient of x * sigmoid(u), where `x_times_slope` is x * du/dx. */
ALWAYS_INLINE vec gated_gradient(vec grad, vec u, vec x_times_slope) {
    const vec s = vec_sigmoid(u);
    const map_values v = {.x = grad, .y = u, .z = x_times_slope};
    return mended(v, grad * ((1 + x_times_slope * (1 - s)) * s), u < TAIL_OF_EXP, gated_root);
}

ALWAYS_INLINE vec gated(vec x, vec u) {
    const split_sigmoid s = sigmoid_in_two(u);
    return x * s.scaled * s.unit;
}

ALWAYS_INLINE vec silu_of(map_values v) { return gated(v.x, v.x); }
MAP(silu, 4) { map_one(row, silu_of); }

ALWAYS_INLINE vec silu_backward_of(map_values v) { return gated_gradient(v.x, v.y, v.y); }
MAP(silu_backward, 4) { map_two(row, silu_backward_of); }

/* ---- GELU */

ALWAYS_INLINE vec gelu_tanh_argument(vec x) { return x * ((real)GELU_TANH_LINEAR + (real)GELU_TANH_CUBIC * x * x); }

ALWAYS_INLINE vec gelu_tanh_of(map_values v) { return gated(v.x, gelu_tanh_argument(v.x)); }
MAP(gelu_tanh, 5) { map_one(row, gelu_tanh_of); }

ALWAYS_INLINE vec gelu_tanh_backward_of(map_values v) {
    const vec x = smaller(splat(GELU_FLAT), larger(splat(-GELU_FLAT), v.y));
    const vec slope = (real)GELU_TANH_LINEAR + (real)(3 * GELU_TANH_CUBIC) * x * x;
    return gated_gradient(v.x, gelu_tanh_argument(x), x * slope);
}
MAP(gelu_tanh_backward, 6) { map_two(row, gelu_tanh_backward_of); }

ALWAYS_INLINE vec bell(vec x) { return vec_exp((real)-0.5 * x * x); }

#if KERNEL_BITS == 64
#define TAIL_START (-3.5) /* below this 1 + erf keeps fewer than 12 digits, and erfc is slower */

ALWAYS_INLINE vec normal_cdf_by_erf(vec x) { return 0.5 * (1 + vec_erf(x * SQRT_HALF)); }

NEVER_INLINE static vec normal_cdf_with_tail(vec x) {
    return choose(x < TAIL_START, 0.5 * vec_erfc(-x * SQRT_HALF), normal_cdf_by_erf(x));
}
#endif

/* The standard normal distribution function; `height` is bell(x). For F32 it is within 3e-7. */
ALWAYS_INLINE vec normal_cdf(vec x, vec height) {
#if KERNEL_BITS == 32
    /* cdf(-a) / bell(a) as a minimax quotient on [0, 15], past which the bell is 0. It is quicker than erfc. */
    const vec a = smaller(splat(15), magnitude(x));
    const vec above = (((0.00412198855F * a + 0.0406871662F) * a + 0.183418125F) * a + 0.438577712F) * a + 0.5F;
    const vec below =
        ((((0.0103321793F * a + 0.101993836F) * a + 0.469946653F) * a + 1.20332086F) * a + 1.67504036F) * a + 1;
    const vec tail = height * (above / below);
    return choose(x > 0, 1 - tail, tail);
#else
    (void)height;
    return UNLIKELY(in_any_lane(x < TAIL_START)) ? normal_cdf_with_tail(x) : normal_cdf_by_erf(x);
#endif
}

ALWAYS_INLINE vec gelu_of(map_values v) { return v.x * normal_cdf(v.x, bell(v.x)); }
MAP(gelu, 6) { map_rounding_to_nearest(row, 1, gelu_of); }

/* Far below 0, cdf(x) / density(x) is -1/x + 1/x^3 - 3/x^5 + 15/x^7 (Abramowitz and Stegun, 26.2.12). */
ALWAYS_INLINE vec gelu_root(map_values v) {
    const vec t = 1 / (v.y * v.y);
    const vec factor = (real)NORMAL_PEAK * v.y * (1 - t * (1 - t * (1 - t * (3 - t * 15))));
    return fourth_root(factor) * fourth_root_of_exp((real)-0.5 * v.y * v.y);
}

ALWAYS_INLINE vec gelu_backward_of(map_values v) {
    const vec height = bell(v.y);
    const vec slope = normal_cdf(v.y, height) + v.y * (real)NORMAL_PEAK * height;
    return mended(v, v.x * slope, v.y < -LIBM(sqrt)(-2 * TAIL_OF_EXP), gelu_root);
}
MAP(gelu_backward, 8) { map_rounding_to_nearest(row, 2, gelu_backward_of); }
