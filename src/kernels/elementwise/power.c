#include "kernels/elementwise/power.h"

#include "kernels/elementwise/map_loop.h"

ALWAYS_INLINE vec pow_of(map_values v) { return vec_pow(v.x, v.y); }
MAP(pow, 16) { map_rounding_to_nearest(row, 2, pow_of); }

ALWAYS_INLINE vec pow_scalar_of(map_values v) { return vec_pow(v.x, v.p); }

/* The C library's vector form takes negative bases one at a time. q has the sign bit if the exponent is odd. */
ALWAYS_INLINE vec whole_power_of(map_values v) {
    return (vec)((ivec)vec_pow(magnitude(v.x), v.p) | ((ivec)v.x & (ivec)v.q));
}

MAP(pow_scalar, 16) {
    const real exponent = (real)row->parameters.p;
    if (exponent != LIBM(floor)(exponent)) {
        map_rounding_to_nearest(row, 1, pow_scalar_of);
        return;
    }
    map_row with_sign = *row;
    with_sign.parameters.q = exponent / 2 == LIBM(floor)(exponent / 2) ? 0.0 : -0.0;
    map_rounding_to_nearest(&with_sign, 1, whole_power_of);
}

/* p is the exponent, 0 or -0. */
ALWAYS_INLINE vec zeroth_power_of(map_values v) { return v.p + 1; }
MAP(zeroth_power, 1) { map_one(row, zeroth_power_of); }

ALWAYS_INLINE vec zeroth_power_backward_of(map_values v) { return magnitude(v.p); }
MAP(zeroth_power_backward, 1) { map_one(row, zeroth_power_backward_of); }

ALWAYS_INLINE vec square_of(map_values v) { return v.x * v.x; }
MAP(square, 1) { map_one(row, square_of); }

ALWAYS_INLINE vec square_backward_of(map_values v) { return v.x * (2 * v.y); }
MAP(square_backward, 1) { map_two(row, square_backward_of); }

ALWAYS_INLINE vec cube_of(map_values v) { return v.x * v.x * v.x; }
MAP(cube, 1) { map_one(row, cube_of); }

ALWAYS_INLINE vec cube_backward_of(map_values v) { return v.x * (3 * v.y * v.y); }
MAP(cube_backward, 1) { map_two(row, cube_backward_of); }

ALWAYS_INLINE vec reciprocal_of(map_values v) { return 1 / v.x; }
MAP(reciprocal, 2) { map_one(row, reciprocal_of); }

ALWAYS_INLINE vec inverse_square_of(map_values v) { return (1 / v.x) * (1 / v.x); }
MAP(inverse_square, 2) { map_one(row, inverse_square_of); }

ALWAYS_INLINE vec inverse_square_backward_of(map_values v) { return -2 * (v.x / v.y / v.y / v.y); }
MAP(inverse_square_backward, 4) { map_two(row, inverse_square_backward_of); }

ALWAYS_INLINE vec sqrt_of(map_values v) { return square_root(v.x); }
MAP(sqrt, 3) { map_one(row, sqrt_of); }

ALWAYS_INLINE vec sqrt_backward_of(map_values v) { return v.x / (2 * v.y); }
MAP(sqrt_backward, 2) { map_two(row, sqrt_backward_of); }

ALWAYS_INLINE vec rsqrt_of(map_values v) { return 1 / square_root(v.x); }
MAP(rsqrt, 4) { map_one(row, rsqrt_of); }

ALWAYS_INLINE vec rsqrt_backward_of(map_values v) { return v.x * ((real)-0.5 * v.y) * v.y * v.y; }
MAP(rsqrt_backward, 1) { map_two(row, rsqrt_backward_of); }
