#include "kernels/reduce/fold_maps.h"

#include "kernels/elementwise/map_loop.h"

ALWAYS_INLINE vec is_tie_of(map_values v) { return only(v.x == v.y, splat(1)); }
MAP(is_tie, 1) { map_two(row, is_tie_of); }

ALWAYS_INLINE vec sign_times_of(map_values v) { return (only(v.x > 0, splat(1)) - only(v.x < 0, splat(1))) * v.y; }
MAP(sign_times, 1) { map_two(row, sign_times_of); }

ALWAYS_INLINE vec difference_times_of(map_values v) { return (v.x - v.y) * v.z; }
MAP(difference_times, 1) { map_three(row, difference_times_of); }

ALWAYS_INLINE vec quotient_times_of(map_values v) { return v.x / v.y * v.z; }
MAP(quotient_times, 2) { map_three(row, quotient_times_of); }

ALWAYS_INLINE vec direction_times_of(map_values v) { return only(v.y != 0, v.p * v.x / v.y) * v.z; }
MAP(direction_times, 2) { map_three(row, direction_times_of); }
