#include "kernels/kernels.h"
#include "kernels/map_loop.h"

ALWAYS_INLINE vec squared_difference_of(map_values v) { return (v.x - v.y) * (v.x - v.y); }
MAP(squared_difference, 1) { map_two(row, squared_difference_of); }

ALWAYS_INLINE vec scaled_difference_of(map_values v) { return v.x * v.p * (v.y - v.z); }
MAP(scaled_difference, 1) { map_three(row, scaled_difference_of); }
