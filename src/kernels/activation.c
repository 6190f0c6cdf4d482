#include "kernels/activation.h"

#include "kernels/map_loop.h"

ALWAYS_INLINE vec tanh_cdf(vec x) { return vec_sigmoid(x * ((real)GELU_TANH_LINEAR + (real)GELU_TANH_CUBIC * x * x)); }

ALWAYS_INLINE vec clamp_of(map_values v) { return minimum(v.q, maximum(v.p, v.x)); }
MAP(clamp, 1) { map_one(row, clamp_of); }

ALWAYS_INLINE vec relu_of(map_values v) { return larger(splat(0), v.x); }
MAP(relu, 1) { map_one(row, relu_of); }

ALWAYS_INLINE vec relu_backward_of(map_values v) { return only(~(v.y <= 0), v.x); }
MAP(relu_backward, 1) { map_two(row, relu_backward_of); }

ALWAYS_INLINE vec leaky_relu_of(map_values v) { return choose(v.x > 0, v.x, v.x * v.p); }
MAP(leaky_relu, 1) { map_one(row, leaky_relu_of); }

ALWAYS_INLINE vec leaky_relu_backward_of(map_values v) { return choose(v.y > 0, v.x, v.x * v.p); }
MAP(leaky_relu_backward, 1) { map_two(row, leaky_relu_backward_of); }

ALWAYS_INLINE vec tanh_of(map_values v) { return vec_tanh(v.x); }
MAP(tanh, 4) { map_one(row, tanh_of); }

ALWAYS_INLINE vec tanh_backward_of(map_values v) { return v.x * (1 - v.y * v.y); }
MAP(tanh_backward, 1) { map_two(row, tanh_backward_of); }

ALWAYS_INLINE vec sigmoid_of(map_values v) { return vec_sigmoid(v.x); }
MAP(sigmoid, 4) { map_one(row, sigmoid_of); }

ALWAYS_INLINE vec sigmoid_backward_of(map_values v) { return v.x * (1 - v.y) * v.y; }
MAP(sigmoid_backward, 1) { map_two(row, sigmoid_backward_of); }

ALWAYS_INLINE vec softplus_of(map_values v) {
    return choose(v.x > v.p, v.x, larger(splat(0), v.x) + vec_log1p(vec_exp(-magnitude(v.x))));
}
MAP(softplus, 10) { map_one(row, softplus_of); }

ALWAYS_INLINE vec silu_of(map_values v) { return v.x * vec_sigmoid(v.x); }
MAP(silu, 4) { map_one(row, silu_of); }

ALWAYS_INLINE vec silu_backward_of(map_values v) {
    const vec s = vec_sigmoid(v.y);
    return v.x * s * (1 + v.y * (1 - s));
}
MAP(silu_backward, 4) { map_two(row, silu_backward_of); }

ALWAYS_INLINE vec gelu_of(map_values v) { return v.x * normal_cdf(v.x, bell(v.x)); }
MAP(gelu, 6) { map_one(row, gelu_of); }

ALWAYS_INLINE vec gelu_backward_of(map_values v) {
    const vec height = bell(v.y);
    return v.x * (normal_cdf(v.y, height) + v.y * (real)NORMAL_PEAK * height);
}
MAP(gelu_backward, 8) { map_two(row, gelu_backward_of); }

ALWAYS_INLINE vec gelu_tanh_of(map_values v) { return v.x * tanh_cdf(v.x); }
MAP(gelu_tanh, 5) { map_one(row, gelu_tanh_of); }

ALWAYS_INLINE vec gelu_tanh_backward_of(map_values v) {
    const vec s = tanh_cdf(v.y), slope = (real)GELU_TANH_LINEAR + (real)(3 * GELU_TANH_CUBIC) * v.y * v.y;
    return v.x * (s + v.y * s * (1 - s) * slope);
}
MAP(gelu_tanh_backward, 6) { map_two(row, gelu_tanh_backward_of); }
