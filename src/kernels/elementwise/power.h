/* The maps of powers and roots. A `_backward` map takes the gradient, then what the op saves. */
#ifndef GT_KERNELS_ELEMENTWISE_POWER_H
#define GT_KERNELS_ELEMENTWISE_POWER_H

#include "kernels/elementwise/map.h"

extern const map gt__zeroth_power_map, gt__zeroth_power_backward_map;
extern const map gt__pow_map;
extern const map gt__pow_scalar_map; /* x^p */
extern const map gt__square_map, gt__square_backward_map;
extern const map gt__cube_map, gt__cube_backward_map;
extern const map gt__reciprocal_map;
extern const map gt__inverse_square_map, gt__inverse_square_backward_map;
extern const map gt__sqrt_map, gt__sqrt_backward_map;
extern const map gt__rsqrt_map, gt__rsqrt_backward_map;

#endif
