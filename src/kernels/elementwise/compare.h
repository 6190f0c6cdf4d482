/* The maps between F32 or F64 and masks of U8. */
#ifndef GT_KERNELS_ELEMENTWISE_COMPARE_H
#define GT_KERNELS_ELEMENTWISE_COMPARE_H

#include "kernels/elementwise/map.h"

/* Their output is U8. */
extern const map gt__equal_map, gt__unequal_map, gt__less_map, gt__at_most_map;

/* x where the third input, which is U8, is not 0; else y. */
extern const map gt__select_map;

#endif
