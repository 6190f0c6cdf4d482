/* The maps of mathematical functions. */
#ifndef GT_KERNELS_FUNCTIONS_H
#define GT_KERNELS_FUNCTIONS_H

#include "kernels/map.h"

extern const map gt__abs_map, gt__sign_map;
extern const map gt__pow_map, gt__pow_scalar_map, gt__square_map, gt__sqrt_map, gt__rsqrt_map;
extern const map gt__exp_map, gt__log_map, gt__log1p_map;
extern const map gt__sin_map, gt__cos_map;
extern const map gt__erf_map;

#endif
