/* Division that rounds down, and its remainder, which has the divisor's sign. */
#ifndef GT_KERNELS_ELEMENTWISE_DIVISION_H
#define GT_KERNELS_ELEMENTWISE_DIVISION_H

#include "kernels/elementwise/map.h"

extern const map gt__floor_divide_map, gt__remainder_map;
extern const map gt__remainder_backward_map; /* for the divisor: of the gradient, the dividend and the divisor */

/* A divisor of 0 gives 0. */
extern const map gt__integer_floor_divide_map, gt__integer_remainder_map;

/* Reports an integer divisor of 0. */
typedef struct {
    WRITES_NOTHING;
    READS(divisors);
} divisor_check;
FORM(divisor_check, CHECKS_VALUES);

void gt__check_divisors(gt_context *ctx, const divisor_check *p);

#endif
