#include "kernels/elementwise/power.h"

#include "kernels/elementwise/slope.h"

/* ---- Any exponent */

/* The fourth root of exponent * base^(exponent - 1), without its sign. */
ALWAYS_INLINE vec root_of_power_slope(vec base, vec exponent) {
    return fourth_root(magnitude(exponent)) * vec_pow(magnitude(base), (exponent - 1) * (real)0.25);
}

ALWAYS_INLINE vec base_root(map_values v) { return root_of_power_slope(v.y, v.z); }

/* The gradient of the base v.y under the exponent v.z, where `power` is v.y^(v.z - 1). */
ALWAYS_INLINE vec base_gradient(map_values v, vec power) {
    const vec slope = v.z * power;
    const ivec doubtful = (is_out_of_range(power) | is_out_of_range(slope)) & ~is_nan(slope) & (v.y != 0) & (v.z != 0);
    const vec product = v.x * slope;
    v.x *= with_sign_of(slope, splat(1));
    return only(v.z != 0, mended(v, product, doubtful, base_root));
}

ALWAYS_INLINE vec pow_of(map_values v) { return vec_pow(v.x, v.y); }
MAP(pow, 16) { map_rounding_to_nearest(row, 2, pow_of); }

ALWAYS_INLINE vec base_backward_of(map_values v) { return base_gradient(v, vec_pow(v.y, v.z - 1)); }
MAP(base_backward, 16) { map_rounding_to_nearest(row, 3, base_backward_of); }

ALWAYS_INLINE vec exponent_root(map_values v) { return fourth_root(vec_log(v.y)) * vec_pow(v.y, v.z * (real)0.25); }

ALWAYS_INLINE vec exponent_backward_of(map_values v) {
    v.y = choose((v.y == 0) & (v.z >= 0), splat(1), v.y);
    const vec power = vec_pow(v.y, v.z);
    const vec slope = power * vec_log(v.y);
    const ivec doubtful = (is_out_of_range(power) | is_out_of_range(slope)) & (v.y > 0) & (v.y != 1);
    return mended(v, v.x * slope, doubtful, exponent_root);
}
MAP(exponent_backward, 22) { map_rounding_to_nearest(row, 3, exponent_backward_of); }

/* The C library's vector form takes negative bases one at a time. `odd` has the sign bit if the exponent is odd. */
ALWAYS_INLINE vec whole_power(vec base, vec exponent, vec odd) {
    return (vec)((ivec)vec_pow(magnitude(base), exponent) | ((ivec)base & (ivec)odd));
}

static bool is_whole(real exponent) { return exponent == LIBM(floor)(exponent); }

ALWAYS_INLINE vec pow_scalar_of(map_values v) { return vec_pow(v.x, v.p); }
ALWAYS_INLINE vec whole_power_of(map_values v) { return whole_power(v.x, v.p, v.q); }

MAP(pow_scalar, 16) {
    const real exponent = (real)row->parameters.p;
    if (!is_whole(exponent)) {
        map_rounding_to_nearest(row, 1, pow_scalar_of);
        return;
    }
    map_row with_sign = *row;
    with_sign.parameters.q = is_whole(exponent / 2) ? 0.0 : -0.0;
    map_rounding_to_nearest(&with_sign, 1, whole_power_of);
}

ALWAYS_INLINE vec pow_scalar_backward_of(map_values v) {
    v.z = v.p;
    return base_backward_of(v);
}

ALWAYS_INLINE vec whole_power_backward_of(map_values v) {
    v.z = v.p;
    return base_gradient(v, whole_power(v.y, v.p - 1, v.q));
}

MAP(pow_scalar_backward, 16) {
    const real exponent = (real)row->parameters.p;
    if (!is_whole(exponent)) {
        map_rounding_to_nearest(row, 2, pow_scalar_backward_of);
        return;
    }
    map_row with_sign = *row;
    with_sign.parameters.q = is_whole(exponent / 2) ? -0.0 : 0.0;
    map_rounding_to_nearest(&with_sign, 2, whole_power_backward_of);
}

/* ---- The usual exponents. Their gradients take one factor at a time, so no step leaves the range. */

/* p is the exponent, 0 or -0. */
ALWAYS_INLINE vec zeroth_power_of(map_values v) { return v.p + 1; }
MAP(zeroth_power, 1) { map_one(row, zeroth_power_of); }

ALWAYS_INLINE vec zeroth_power_backward_of(map_values v) { return magnitude(v.p); }
MAP(zeroth_power_backward, 1) { map_one(row, zeroth_power_backward_of); }

ALWAYS_INLINE vec square_of(map_values v) { return v.x * v.x; }
MAP(square, 1) { map_one(row, square_of); }

ALWAYS_INLINE vec square_backward_of(map_values v) { return v.x * v.y * 2; }
MAP(square_backward, 1) { map_two(row, square_backward_of); }

ALWAYS_INLINE vec cube_of(map_values v) { return v.x * v.x * v.x; }
MAP(cube, 1) { map_one(row, cube_of); }

ALWAYS_INLINE vec cube_backward_of(map_values v) { return v.x * v.y * v.y * 3; }
MAP(cube_backward, 1) { map_two(row, cube_backward_of); }

ALWAYS_INLINE vec fourth_power_backward_of(map_values v) { return v.x * v.y * v.y * v.y * 4; }
MAP(fourth_power_backward, 1) { map_two(row, fourth_power_backward_of); }

ALWAYS_INLINE vec reciprocal_of(map_values v) { return 1 / v.x; }
MAP(reciprocal, 2) { map_one(row, reciprocal_of); }

ALWAYS_INLINE vec reciprocal_backward_of(map_values v) { return -v.x * (1 / v.y) * (1 / v.y); }
MAP(reciprocal_backward, 2) { map_two(row, reciprocal_backward_of); }

ALWAYS_INLINE vec inverse_square_of(map_values v) { return (1 / v.x) * (1 / v.x); }
MAP(inverse_square, 2) { map_one(row, inverse_square_of); }

ALWAYS_INLINE vec inverse_square_backward_of(map_values v) { return -2 * (v.x / v.y / v.y / v.y); }
MAP(inverse_square_backward, 4) { map_two(row, inverse_square_backward_of); }

ALWAYS_INLINE vec sqrt_of(map_values v) { return square_root(v.x); }
MAP(sqrt, 3) { map_one(row, sqrt_of); }

ALWAYS_INLINE vec sqrt_backward_of(map_values v) { return v.x / (2 * v.y); }
MAP(sqrt_backward, 2) { map_two(row, sqrt_backward_of); }

ALWAYS_INLINE vec half_power_backward_of(map_values v) { return v.x / (2 * square_root(v.y)); }
MAP(half_power_backward, 4) { map_two(row, half_power_backward_of); }

ALWAYS_INLINE vec three_halves_backward_of(map_values v) { return v.x * (v.p * square_root(v.y)); }
MAP(three_halves_backward, 3) { map_two(row, three_halves_backward_of); }

ALWAYS_INLINE vec rsqrt_of(map_values v) { return 1 / square_root(v.x); }
MAP(rsqrt, 4) { map_one(row, rsqrt_of); }

ALWAYS_INLINE vec rsqrt_backward_of(map_values v) { return v.x * ((real)-0.5 * v.y) * v.y * v.y; }
MAP(rsqrt_backward, 1) { map_two(row, rsqrt_backward_of); }
