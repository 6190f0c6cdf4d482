#include "kernels/elementwise/functions.h"

#include "kernels/elementwise/slope.h"

/* ---- Signs and whole numbers */

ALWAYS_INLINE vec abs_of(map_values v) { return magnitude(v.x); }
MAP(abs, 1) { map_one(row, abs_of); }

ALWAYS_INLINE vec signs(vec x) { return only(x > 0, splat(1)) - only(x < 0, splat(1)); }

ALWAYS_INLINE vec abs_backward_of(map_values v) { return v.x * signs(v.y); }
MAP(abs_backward, 1) { map_two(row, abs_backward_of); }

ALWAYS_INLINE vec sign_of(map_values v) { return signs(v.x); }
MAP(sign, 1) { map_one(row, sign_of); }

ALWAYS_INLINE vec floor_of(map_values v) { return vec_floor(v.x); }
MAP(floor, 1) { map_one(row, floor_of); }

ALWAYS_INLINE vec round_of(map_values v) { return vec_nearbyint(v.x); }
MAP(round, 1) { map_rounding_to_nearest(row, 1, round_of); }

/* ---- Exponentials and logarithms */

ALWAYS_INLINE vec exp_of(map_values v) { return vec_exp(v.x); }
MAP(exp, 3) { map_one(row, exp_of); }

ALWAYS_INLINE vec expm1_of(map_values v) { return vec_expm1(v.x); }
MAP(expm1, 6) { map_rounding_to_nearest(row, 1, expm1_of); }

ALWAYS_INLINE vec expm1_root(map_values v) { return fourth_root_of_exp(v.y); }

/* The result plus 1 would cancel. */
ALWAYS_INLINE vec expm1_backward_of(map_values v) {
    return mended(v, v.x * vec_exp(v.y), magnitude(v.y) > -TAIL_OF_EXP, expm1_root);
}
MAP(expm1_backward, 4) { map_two(row, expm1_backward_of); }

ALWAYS_INLINE vec log_of(map_values v) { return vec_log(v.x); }
MAP(log, 6) { map_rounding_to_nearest(row, 1, log_of); }

ALWAYS_INLINE vec log1p_of(map_values v) { return vec_log1p(v.x); }
MAP(log1p, 6) { map_rounding_to_nearest(row, 1, log1p_of); }

/* ---- Angles */

ALWAYS_INLINE vec sin_of(map_values v) { return vec_sin(v.x); }
MAP(sin, 6) { map_rounding_to_nearest(row, 1, sin_of); }

ALWAYS_INLINE vec sin_backward_of(map_values v) { return v.x * vec_cos(v.y); }
MAP(sin_backward, 6) { map_rounding_to_nearest(row, 2, sin_backward_of); }

ALWAYS_INLINE vec cos_of(map_values v) { return vec_cos(v.x); }
MAP(cos, 6) { map_rounding_to_nearest(row, 1, cos_of); }

ALWAYS_INLINE vec cos_backward_of(map_values v) { return v.x * -vec_sin(v.y); }
MAP(cos_backward, 6) { map_rounding_to_nearest(row, 2, cos_backward_of); }

ALWAYS_INLINE vec tan_of(map_values v) { return vec_tan(v.x); }
MAP(tan, 8) { map_rounding_to_nearest(row, 1, tan_of); }

ALWAYS_INLINE vec asin_of(map_values v) { return vec_asin(v.x); }
MAP(asin, 8) { map_rounding_to_nearest(row, 1, asin_of); }

ALWAYS_INLINE vec acos_of(map_values v) { return vec_acos(v.x); }
MAP(acos, 8) { map_rounding_to_nearest(row, 1, acos_of); }

ALWAYS_INLINE vec atan_of(map_values v) { return vec_atan(v.x); }
MAP(atan, 8) { map_rounding_to_nearest(row, 1, atan_of); }

ALWAYS_INLINE vec atan_root(map_values v) { return 1 / square_root(magnitude(v.y)); }

ALWAYS_INLINE vec atan_backward_of(map_values v) {
    const vec squares = 1 + v.y * v.y;
    return mended(v, v.x / squares, squares > LARGEST_FINITE, atan_root);
}
MAP(atan_backward, 2) { map_two(row, atan_backward_of); }

ALWAYS_INLINE vec atan2_of(map_values v) { return vec_atan2(v.x, v.y); }
MAP(atan2, 12) { map_rounding_to_nearest(row, 2, atan2_of); }

ALWAYS_INLINE vec atan2_root(map_values v) {
    const vec longer = maximum(magnitude(v.y), magnitude(v.z));
    const vec ratio = minimum(magnitude(v.y), magnitude(v.z)) / longer;
    return fourth_root(v.p * v.z) / (square_root(longer) * fourth_root(1 + ratio * ratio));
}

ALWAYS_INLINE vec atan2_backward_of(map_values v) {
    const ivec off_origin = (v.y != 0) | (v.z != 0);
    const vec squares = v.y * v.y + v.z * v.z;
    const vec slope = v.p * v.z / squares;
    const ivec doubtful = (is_out_of_range(squares) & off_origin) | (is_out_of_range(slope) & (v.z != 0));
    return only(off_origin, mended(v, v.x * slope, doubtful, atan2_root));
}
MAP(atan2_backward, 3) { map_three(row, atan2_backward_of); }

/* ---- Special functions */

ALWAYS_INLINE vec erf_of(map_values v) { return vec_erf(v.x); }
MAP(erf, 6) { map_rounding_to_nearest(row, 1, erf_of); }

#define ERF_PEAK ((real)(2 * NORMAL_PEAK / SQRT_HALF)) /* 2 / sqrt(pi) */

ALWAYS_INLINE vec erf_root(map_values v) { return fourth_root(splat(ERF_PEAK)) * fourth_root_of_exp(-v.y * v.y); }

ALWAYS_INLINE vec erf_backward_of(map_values v) {
    const vec exponent = -v.y * v.y;
    return mended(v, v.x * (ERF_PEAK * vec_exp(exponent)), exponent < TAIL_OF_EXP, erf_root);
}
MAP(erf_backward, 4) { map_two(row, erf_backward_of); }
