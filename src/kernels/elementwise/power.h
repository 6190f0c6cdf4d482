/* The maps of powers and roots. A `_backward` map takes the gradient, then what the op saves. */
#ifndef GT_KERNELS_ELEMENTWISE_POWER_H
#define GT_KERNELS_ELEMENTWISE_POWER_H

#include "kernels/elementwise/map.h"

extern const map gt__zeroth_power_map, gt__zeroth_power_backward_map;
extern const map gt__pow_map;
extern const map gt__base_backward_map;     /* of the gradient, a and b: by b * a^(b - 1), but 0 where b is */
extern const map gt__exponent_backward_map; /* by a^b * log(a), but by 0 where a is 0 and b is not negative */
extern const map gt__pow_scalar_map, gt__pow_scalar_backward_map; /* x^p */
extern const map gt__fourth_power_backward_map, gt__half_power_backward_map, gt__three_halves_backward_map;
extern const map gt__square_map, gt__square_backward_map;
extern const map gt__cube_map, gt__cube_backward_map;
extern const map gt__reciprocal_map, gt__reciprocal_backward_map;
extern const map gt__inverse_square_map, gt__inverse_square_backward_map;
extern const map gt__sqrt_map, gt__sqrt_backward_map;
extern const map gt__rsqrt_map, gt__rsqrt_backward_map;

#endif
