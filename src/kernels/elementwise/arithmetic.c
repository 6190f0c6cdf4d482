#include "kernels/elementwise/arithmetic.h"

#include "kernels/elementwise/slope.h"

ALWAYS_INLINE vec add_of(map_values v) { return v.x + v.y; }
MAP(add, 1) { map_two(row, add_of); }

ALWAYS_INLINE vec sub_of(map_values v) { return v.x - v.y; }
MAP(sub, 1) { map_two(row, sub_of); }

ALWAYS_INLINE vec negate_of(map_values v) { return -v.x; }
MAP(negate, 1) { map_one(row, negate_of); }

ALWAYS_INLINE vec mul_of(map_values v) { return v.x * v.y; }
MAP(mul, 1) { map_two(row, mul_of); }

ALWAYS_INLINE vec div_of(map_values v) { return v.x / v.y; }
MAP(div, 2) { map_two(row, div_of); }

ALWAYS_INLINE vec divisor_root(map_values v) { return -fourth_root(v.y) / square_root(magnitude(v.z)); }

ALWAYS_INLINE vec divisor_backward_of(map_values v) {
    const vec slope = v.y / v.z / -v.z;
    return mended(v, v.x * slope, is_out_of_range(slope) & (v.y != 0) & (v.z != 0), divisor_root);
}
MAP(divisor_backward, 4) { map_three(row, divisor_backward_of); }

ALWAYS_INLINE vec maximum_of(map_values v) { return maximum(v.x, v.y); }
MAP(maximum, 1) { map_two(row, maximum_of); }

ALWAYS_INLINE vec minimum_of(map_values v) { return minimum(v.x, v.y); }
MAP(minimum, 1) { map_two(row, minimum_of); }

ALWAYS_INLINE vec shift_of(map_values v) { return v.x + v.p; }
MAP(shift, 1) { map_one(row, shift_of); }

ALWAYS_INLINE vec scale_of(map_values v) { return v.x * v.p; }
static double product_in_double(double x, double p) { return x * p; }

/* A factor may lie outside the range of F32, and the products inside it. */
MAP(scale, 1) {
    const double factor = row->parameters.p;
    if (KERNEL_BITS == 32 && UNLIKELY(factor != 0 && !isnormal((real)factor))) {
        map_in_doubles(row, product_in_double);
    } else {
        map_one(row, scale_of);
    }
}
