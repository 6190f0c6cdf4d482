#include "kernels/functions.h"

#include "kernels/map_loop.h"

ALWAYS_INLINE vec abs_of(map_values v) { return magnitude(v.x); }
MAP(abs, 1) { map_one(row, abs_of); }

ALWAYS_INLINE vec sign_of(map_values v) { return only(v.x > 0, splat(1)) - only(v.x < 0, splat(1)); }
MAP(sign, 1) { map_one(row, sign_of); }

ALWAYS_INLINE vec pow_of(map_values v) { return vec_pow(v.x, v.y); }
MAP(pow, 16) { map_two(row, pow_of); }

ALWAYS_INLINE vec pow_scalar_of(map_values v) { return vec_pow(v.x, v.p); }
MAP(pow_scalar, 16) { map_one(row, pow_scalar_of); }

ALWAYS_INLINE vec square_of(map_values v) { return v.x * v.x; }
MAP(square, 1) { map_one(row, square_of); }

ALWAYS_INLINE vec sqrt_of(map_values v) { return square_root(v.x); }
MAP(sqrt, 3) { map_one(row, sqrt_of); }

ALWAYS_INLINE vec rsqrt_of(map_values v) { return 1 / square_root(v.x); }
MAP(rsqrt, 4) { map_one(row, rsqrt_of); }

ALWAYS_INLINE vec exp_of(map_values v) { return vec_exp(v.x); }
MAP(exp, 3) { map_one(row, exp_of); }

ALWAYS_INLINE vec log_of(map_values v) { return vec_log(v.x); }
MAP(log, 6) { map_one(row, log_of); }

ALWAYS_INLINE vec log1p_of(map_values v) { return vec_log1p(v.x); }
MAP(log1p, 6) { map_one(row, log1p_of); }

ALWAYS_INLINE vec sin_of(map_values v) { return vec_sin(v.x); }
MAP(sin, 6) { map_one(row, sin_of); }

ALWAYS_INLINE vec cos_of(map_values v) { return vec_cos(v.x); }
MAP(cos, 6) { map_one(row, cos_of); }

ALWAYS_INLINE vec erf_of(map_values v) { return vec_erf(v.x); }
MAP(erf, 6) { map_one(row, erf_of); }
