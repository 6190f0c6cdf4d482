/* The maps of arithmetic on F32 and F64. */
#ifndef GT_KERNELS_ELEMENTWISE_ARITHMETIC_H
#define GT_KERNELS_ELEMENTWISE_ARITHMETIC_H

#include "kernels/elementwise/map.h"

extern const map gt__add_map, gt__sub_map, gt__negate_map, gt__mul_map, gt__div_map;
extern const map gt__divisor_backward_map; /* of the gradient, the dividend and the divisor */
extern const map gt__maximum_map, gt__minimum_map;
extern const map gt__shift_map; /* x + p */
extern const map gt__scale_map; /* x * p */

#endif
