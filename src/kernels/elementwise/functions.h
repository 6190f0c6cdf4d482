/* The maps of mathematical functions. A `_backward` map takes the gradient, then what the op saves. */
#ifndef GT_KERNELS_ELEMENTWISE_FUNCTIONS_H
#define GT_KERNELS_ELEMENTWISE_FUNCTIONS_H

#include "kernels/elementwise/map.h"

extern const map gt__abs_map, gt__abs_backward_map;
extern const map gt__sign_map, gt__floor_map, gt__round_map;
extern const map gt__exp_map, gt__expm1_map, gt__log_map, gt__log1p_map;
extern const map gt__sin_map, gt__sin_backward_map, gt__cos_map, gt__cos_backward_map, gt__tan_map;
extern const map gt__asin_map, gt__acos_map, gt__atan_map, gt__atan2_map;
extern const map gt__expm1_backward_map, gt__atan_backward_map, gt__erf_backward_map;
extern const map gt__atan2_backward_map; /* of the gradient, a and b: by p * b / (a^2 + b^2), and 0 at the origin */
extern const map gt__erf_map, gt__lgamma_map;
extern const map gt__polygamma_map, gt__polygamma_backward_map; /* of order p; the second also of -1, lgamma */

#endif
