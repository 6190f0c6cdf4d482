#include "kernels/reduce/fold_maps.h"

#include "kernels/elementwise/slope.h"

ALWAYS_INLINE vec is_tie_of(map_values v) { return only(v.x == v.y, splat(1)); }
MAP(is_tie, 1) { map_two(row, is_tie_of); }

ALWAYS_INLINE vec sign_times_of(map_values v) { return (only(v.x > 0, splat(1)) - only(v.x < 0, splat(1))) * v.y; }
MAP(sign_times, 1) { map_two(row, sign_times_of); }

ALWAYS_INLINE vec difference_root(map_values v) { return v.q * fourth_root(v.y - v.z); }

ALWAYS_INLINE vec quick_difference_of(map_values v) { return v.x * v.p * (v.y - v.z); }

ALWAYS_INLINE vec times_difference_of(map_values v) {
    const ivec doubtful = (is_out_of_range(v.x * v.p) & (v.x != 0)) | is_out_of_range(v.p);
    return mended(v, quick_difference_of(v), doubtful, difference_root);
}

/* A row with one gradient is checked once, which saves a tenth of gt_mse_loss's forward and backward. */
MAP(times_difference, 1) {
    const real factor = (real)row->parameters.p;
    const real grad = *(const real *)row->in[0];
    if (!row->adjacent[0] && isnormal(factor) && (grad == 0 || isnormal(grad * factor))) {
        map_three(row, quick_difference_of);
    } else {
        map_three(row, times_difference_of);
    }
}

ALWAYS_INLINE vec quotient_times_of(map_values v) { return v.x / v.y * v.z; }
MAP(quotient_times, 2) { map_three(row, quotient_times_of); }

ALWAYS_INLINE vec direction_root(map_values v) { return fourth_root(v.y) / fourth_root(v.z) * v.q * v.q; }

/* p * y is no larger than z, so nothing overflows. */
ALWAYS_INLINE vec times_direction_of(map_values v) {
    const vec scaled = v.p * v.y;
    const vec direction = only(v.z != 0, scaled / v.z);
    const vec least = smaller(magnitude(scaled), magnitude(direction) * smaller(magnitude(v.p), splat(1)));
    return mended(v, v.x * (v.p * direction), (least < SMALLEST_NORMAL) & (v.y != 0) & (v.z != 0), direction_root);
}
MAP(times_direction, 2) { map_three(row, times_direction_of); }
