/* Elementwise maps: a formula on vectors, and the one loop that they all inline. */
#include "kernels/functions.h"
#include "kernels/variant.h"

typedef struct {
    vec x, y, z; /* the inputs */
    vec p, q;    /* the parameters */
} values;

ALWAYS_INLINE void apply(const map_row *r, int inputs, vec (*of)(values v), values v, int64_t j, int64_t left) {
    if (r->adjacent[1]) v.x = load((const real *)r->data[1] + j, left);
    if (inputs > 1 && r->adjacent[2]) v.y = load((const real *)r->data[2] + j, left);
    if (inputs > 2 && r->adjacent[3]) v.z = load((const real *)r->data[3] + j, left);
    store((real *)r->data[0] + j, of(v), left);
}

ALWAYS_INLINE void run(const map_row *row, int inputs, vec (*of)(values v)) {
    const map_row r = *row; /* a copy that stores cannot alias */
    const values first = {splat(*(const real *)r.data[1]), splat(inputs > 1 ? *(const real *)r.data[2] : 0),
                          splat(inputs > 2 ? *(const real *)r.data[3] : 0), splat((real)r.parameter[0]),
                          splat((real)r.parameter[1])};
    int64_t j = 0;
    for (; j + LANES <= r.count; j += LANES)
        apply(&r, inputs, of, first, j, LANES);
    if (j < r.count) apply(&r, inputs, of, first, j, r.count & (LANES - 1));
}

ALWAYS_INLINE vec tanh_cdf(vec x) { return vec_sigmoid(x * ((real)GELU_TANH_LINEAR + (real)GELU_TANH_CUBIC * x * x)); }

ALWAYS_INLINE vec add_of(values v) { return v.x + v.y; }
static void map_add(const map_row *r) { run(r, 2, add_of); }

ALWAYS_INLINE vec sub_of(values v) { return v.x - v.y; }
static void map_sub(const map_row *r) { run(r, 2, sub_of); }

ALWAYS_INLINE vec mul_of(values v) { return v.x * v.y; }
static void map_mul(const map_row *r) { run(r, 2, mul_of); }

ALWAYS_INLINE vec div_of(values v) { return v.x / v.y; }
static void map_div(const map_row *r) { run(r, 2, div_of); }

ALWAYS_INLINE vec pow_of(values v) { return vec_pow(v.x, v.y); }
static void map_pow(const map_row *r) { run(r, 2, pow_of); }

ALWAYS_INLINE vec maximum_of(values v) { return maximum(v.x, v.y); }
static void map_maximum(const map_row *r) { run(r, 2, maximum_of); }

ALWAYS_INLINE vec minimum_of(values v) { return minimum(v.x, v.y); }
static void map_minimum(const map_row *r) { run(r, 2, minimum_of); }

ALWAYS_INLINE vec equal_of(values v) { return only(v.x == v.y, splat(1)); }
static void map_equal(const map_row *r) { run(r, 2, equal_of); }

ALWAYS_INLINE vec unequal_of(values v) { return only(v.x != v.y, splat(1)); }
static void map_unequal(const map_row *r) { run(r, 2, unequal_of); }

ALWAYS_INLINE vec less_of(values v) { return only(v.x < v.y, splat(1)); }
static void map_less(const map_row *r) { run(r, 2, less_of); }

ALWAYS_INLINE vec less_equal_of(values v) { return only(v.x <= v.y, splat(1)); }
static void map_less_equal(const map_row *r) { run(r, 2, less_equal_of); }

ALWAYS_INLINE vec select_of(values v) { return choose(v.x != 0, v.y, v.z); }
static void map_select(const map_row *r) { run(r, 3, select_of); }

ALWAYS_INLINE vec shift_of(values v) { return v.x + v.p; }
static void map_shift(const map_row *r) { run(r, 1, shift_of); }

ALWAYS_INLINE vec scale_of(values v) { return v.x * v.p; }
static void map_scale(const map_row *r) { run(r, 1, scale_of); }

ALWAYS_INLINE vec pow_scalar_of(values v) { return vec_pow(v.x, v.p); }
static void map_pow_scalar(const map_row *r) { run(r, 1, pow_scalar_of); }

ALWAYS_INLINE vec clamp_of(values v) { return minimum(v.q, maximum(v.p, v.x)); }
static void map_clamp(const map_row *r) { run(r, 1, clamp_of); }

ALWAYS_INLINE vec abs_of(values v) { return magnitude(v.x); }
static void map_abs(const map_row *r) { run(r, 1, abs_of); }

ALWAYS_INLINE vec sign_of(values v) { return only(v.x > 0, splat(1)) - only(v.x < 0, splat(1)); }
static void map_sign(const map_row *r) { run(r, 1, sign_of); }

ALWAYS_INLINE vec square_of(values v) { return v.x * v.x; }
static void map_square(const map_row *r) { run(r, 1, square_of); }

ALWAYS_INLINE vec sqrt_of(values v) { return square_root(v.x); }
static void map_sqrt(const map_row *r) { run(r, 1, sqrt_of); }

ALWAYS_INLINE vec rsqrt_of(values v) { return 1 / square_root(v.x); }
static void map_rsqrt(const map_row *r) { run(r, 1, rsqrt_of); }

ALWAYS_INLINE vec exp_of(values v) { return vec_exp(v.x); }
static void map_exp(const map_row *r) { run(r, 1, exp_of); }

ALWAYS_INLINE vec log_of(values v) { return vec_log(v.x); }
static void map_log(const map_row *r) { run(r, 1, log_of); }

ALWAYS_INLINE vec log1p_of(values v) { return vec_log1p(v.x); }
static void map_log1p(const map_row *r) { run(r, 1, log1p_of); }

ALWAYS_INLINE vec sin_of(values v) { return vec_sin(v.x); }
static void map_sin(const map_row *r) { run(r, 1, sin_of); }

ALWAYS_INLINE vec cos_of(values v) { return vec_cos(v.x); }
static void map_cos(const map_row *r) { run(r, 1, cos_of); }

ALWAYS_INLINE vec erf_of(values v) { return vec_erf(v.x); }
static void map_erf(const map_row *r) { run(r, 1, erf_of); }

ALWAYS_INLINE vec tanh_of(values v) { return vec_tanh(v.x); }
static void map_tanh(const map_row *r) { run(r, 1, tanh_of); }

ALWAYS_INLINE vec sigmoid_of(values v) { return vec_sigmoid(v.x); }
static void map_sigmoid(const map_row *r) { run(r, 1, sigmoid_of); }

ALWAYS_INLINE vec relu_of(values v) { return larger(splat(0), v.x); }
static void map_relu(const map_row *r) { run(r, 1, relu_of); }

ALWAYS_INLINE vec leaky_relu_of(values v) { return choose(v.x > 0, v.x, v.x * v.p); }
static void map_leaky_relu(const map_row *r) { run(r, 1, leaky_relu_of); }

ALWAYS_INLINE vec softplus_of(values v) {
    return choose(v.x > v.p, v.x, larger(splat(0), v.x) + vec_log1p(vec_exp(-magnitude(v.x))));
}
static void map_softplus(const map_row *r) { run(r, 1, softplus_of); }

ALWAYS_INLINE vec silu_of(values v) { return v.x * vec_sigmoid(v.x); }
static void map_silu(const map_row *r) { run(r, 1, silu_of); }

ALWAYS_INLINE vec gelu_of(values v) { return v.x * normal_cdf(v.x, bell(v.x)); }
static void map_gelu(const map_row *r) { run(r, 1, gelu_of); }

ALWAYS_INLINE vec gelu_tanh_of(values v) { return v.x * tanh_cdf(v.x); }
static void map_gelu_tanh(const map_row *r) { run(r, 1, gelu_tanh_of); }

ALWAYS_INLINE vec relu_backward_of(values v) { return only(~(v.y <= 0), v.x); }
static void map_relu_backward(const map_row *r) { run(r, 2, relu_backward_of); }

ALWAYS_INLINE vec leaky_relu_backward_of(values v) { return choose(v.y > 0, v.x, v.x * v.p); }
static void map_leaky_relu_backward(const map_row *r) { run(r, 2, leaky_relu_backward_of); }

ALWAYS_INLINE vec tanh_backward_of(values v) { return v.x * (1 - v.y * v.y); }
static void map_tanh_backward(const map_row *r) { run(r, 2, tanh_backward_of); }

ALWAYS_INLINE vec sigmoid_backward_of(values v) { return v.x * (1 - v.y) * v.y; }
static void map_sigmoid_backward(const map_row *r) { run(r, 2, sigmoid_backward_of); }

ALWAYS_INLINE vec silu_backward_of(values v) {
    const vec s = vec_sigmoid(v.y);
    return v.x * s * (1 + v.y * (1 - s));
}
static void map_silu_backward(const map_row *r) { run(r, 2, silu_backward_of); }

ALWAYS_INLINE vec gelu_backward_of(values v) {
    const vec height = bell(v.y);
    return v.x * (normal_cdf(v.y, height) + v.y * (real)NORMAL_PEAK * height);
}
static void map_gelu_backward(const map_row *r) { run(r, 2, gelu_backward_of); }

ALWAYS_INLINE vec gelu_tanh_backward_of(values v) {
    const vec s = tanh_cdf(v.y), slope = (real)GELU_TANH_LINEAR + (real)(3 * GELU_TANH_CUBIC) * v.y * v.y;
    return v.x * (s + v.y * s * (1 - s) * slope);
}
static void map_gelu_tanh_backward(const map_row *r) { run(r, 2, gelu_tanh_backward_of); }

ALWAYS_INLINE vec logsumexp_backward_of(values v) { return only(v.z != -(real)INFINITY, v.x * vec_exp(v.y - v.z)); }
static void map_logsumexp_backward(const map_row *r) { run(r, 3, logsumexp_backward_of); }

ALWAYS_INLINE vec squared_difference_of(values v) { return (v.x - v.y) * (v.x - v.y); }
static void map_squared_difference(const map_row *r) { run(r, 2, squared_difference_of); }

ALWAYS_INLINE vec scaled_difference_of(values v) { return v.x * v.p * (v.y - v.z); }
static void map_scaled_difference(const map_row *r) { run(r, 3, scaled_difference_of); }

void VARIANT(install_map)(kernel_set *set) {
    map_kernels *map = &set->map;
    map->add = map_add;
    map->sub = map_sub;
    map->mul = map_mul;
    map->div = map_div;
    map->pow = map_pow;
    map->maximum = map_maximum;
    map->minimum = map_minimum;
    map->equal = map_equal;
    map->unequal = map_unequal;
    map->less = map_less;
    map->less_equal = map_less_equal;
    map->select = map_select;
    map->shift = map_shift;
    map->scale = map_scale;
    map->pow_scalar = map_pow_scalar;
    map->clamp = map_clamp;
    map->abs = map_abs;
    map->sign = map_sign;
    map->square = map_square;
    map->sqrt = map_sqrt;
    map->rsqrt = map_rsqrt;
    map->exp = map_exp;
    map->log = map_log;
    map->log1p = map_log1p;
    map->sin = map_sin;
    map->cos = map_cos;
    map->erf = map_erf;
    map->tanh = map_tanh;
    map->sigmoid = map_sigmoid;
    map->relu = map_relu;
    map->leaky_relu = map_leaky_relu;
    map->softplus = map_softplus;
    map->silu = map_silu;
    map->gelu = map_gelu;
    map->gelu_tanh = map_gelu_tanh;
    map->relu_backward = map_relu_backward;
    map->leaky_relu_backward = map_leaky_relu_backward;
    map->tanh_backward = map_tanh_backward;
    map->sigmoid_backward = map_sigmoid_backward;
    map->silu_backward = map_silu_backward;
    map->gelu_backward = map_gelu_backward;
    map->gelu_tanh_backward = map_gelu_tanh_backward;
    map->logsumexp_backward = map_logsumexp_backward;
    map->squared_difference = map_squared_difference;
    map->scaled_difference = map_scaled_difference;
}
