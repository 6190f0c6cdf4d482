/* The maps of I64 and U8. Arithmetic wraps around. */
#ifndef GT_KERNELS_ELEMENTWISE_INTEGERS_H
#define GT_KERNELS_ELEMENTWISE_INTEGERS_H

#include "kernels/elementwise/map.h"

extern const map gt__integer_add_map, gt__integer_sub_map, gt__integer_mul_map;
extern const map gt__integer_maximum_map, gt__integer_minimum_map;

/* x + p and x * p, for a p that the dtype holds. */
extern const map gt__integer_shift_map, gt__integer_scale_map;

extern const map gt__integer_sign_map;

/* As in compare.h. */
extern const map gt__integer_equal_map, gt__integer_unequal_map, gt__integer_less_map, gt__integer_at_most_map;
extern const map gt__integer_select_map;

#endif
