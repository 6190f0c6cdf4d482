#include "kernels/elementwise/power.h"

#include "kernels/elementwise/exponentiation.h"
#include "kernels/elementwise/slope.h"

/* ---- Any exponent */

MAP(pow, 16) {
    const int callers_mode = round_to_nearest();
    raise_to_powers(row);
    restore_rounding(callers_mode);
}

MAP(pow_scalar, 8) {
    const int callers_mode = round_to_nearest();
    raise_to_parameter(row);
    restore_rounding(callers_mode);
}

enum { PART_LENGTH = LANES == 1 ? 16 : 32 * LANES };

/* Sets powers[j] for each element of a part of a row, whose inputs are the gradient, the base and the exponent. */
typedef void power_function(const map_row *part, real *powers);

/* A map whose formula needs a power, which it finds in v.q. */
ALWAYS_INLINE void map_with_power(const map_row *row, int inputs, power_function *take_powers, map_formula *formula) {
    const int callers_mode = round_to_nearest();
    const map_values first = first_values(row, inputs);
    real powers[PART_LENGTH];
    map_row part = *row;
    for (int64_t start = 0; start < row->count; start += PART_LENGTH) {
        part.count = min64(PART_LENGTH, row->count - start);
        for (int i = 0; i < inputs; i++) {
            if (row->adjacent[i]) part.in[i] = (const char *)((const real *)row->in[i] + start);
        }
        take_powers(&part, powers);
        real *out = (real *)row->out + start;
        for (int64_t j = 0; j < part.count; j += LANES) {
            map_values v = values_at(&part, inputs, first, j, part.count - j);
            v.q = load(powers + j, part.count - j);
            store(out + j, formula(v), part.count - j);
        }
    }
    restore_rounding(callers_mode);
}

/* A row of the base and the exponent alone. */
ALWAYS_INLINE map_row without_gradient(const map_row *part, real *powers) {
    return (map_row){
        .count = part->count,
        .out = (char *)powers,
        .in = {part->in[1], part->in[2]},
        .adjacent = {part->adjacent[1], part->adjacent[2]},
    };
}

/* The fourth root of exponent * base^(exponent - 1), without its sign. */
ALWAYS_INLINE vec base_root(map_values v) {
    return fourth_root(magnitude(v.z)) * vec_pow(magnitude(v.y), (v.z - 1) * (real)0.25);
}

/* The gradient of the base v.y under the exponent v.z, where v.q is v.y^(v.z - 1). */
ALWAYS_INLINE vec base_backward_of(map_values v) {
    const vec slope = v.z * v.q;
    const ivec doubtful = (is_out_of_range(v.q) | is_out_of_range(slope)) & ~is_nan(slope) & (v.y != 0) & (v.z != 0);
    const vec product = v.x * slope;
    v.x *= with_sign_of(slope, splat(1));
    return only(v.z != 0, mended(v, product, doubtful, base_root));
}

ALWAYS_INLINE vec lowered_exponent(map_values v) { return v.y - 1; }

ALWAYS_INLINE void take_lower_powers(const map_row *part, real *powers) {
    map_row row = without_gradient(part, powers);
    map_two(&row, lowered_exponent);
    row.in[1] = row.out;
    row.adjacent[1] = true;
    raise_to_powers(&row);
}

MAP(base_backward, 16) { map_with_power(row, 3, take_lower_powers, base_backward_of); }

ALWAYS_INLINE vec pow_scalar_backward_of(map_values v) {
    v.z = v.p;
    return base_backward_of(v);
}

ALWAYS_INLINE void take_lower_power(const map_row *part, real *powers) {
    map_row row = without_gradient(part, powers);
    row.parameters.p = (double)((real)part->parameters.p - 1);
    raise_to_parameter(&row);
}

MAP(pow_scalar_backward, 8) { map_with_power(row, 2, take_lower_power, pow_scalar_backward_of); }

ALWAYS_INLINE vec exponent_root(map_values v) { return fourth_root(vec_log(v.y)) * vec_pow(v.y, v.z * (real)0.25); }

/* v.q is v.y^v.z. */
ALWAYS_INLINE vec exponent_backward_of(map_values v) {
    const ivec is_flat = (v.y == 0) & (v.z >= 0);
    v.y = choose(is_flat, splat(1), v.y);
    const vec slope = only(~is_flat, v.q) * vec_log(v.y);
    const ivec doubtful = (is_out_of_range(v.q) | is_out_of_range(slope)) & (v.y > 0) & (v.y != 1);
    return mended(v, v.x * slope, doubtful, exponent_root);
}

ALWAYS_INLINE void take_own_powers(const map_row *part, real *powers) {
    const map_row row = without_gradient(part, powers);
    raise_to_powers(&row);
}

MAP(exponent_backward, 22) { map_with_power(row, 3, take_own_powers, exponent_backward_of); }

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
