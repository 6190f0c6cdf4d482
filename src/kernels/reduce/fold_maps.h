/* The maps behind the gradients of reductions. */
#ifndef GT_KERNELS_REDUCE_FOLD_MAPS_H
#define GT_KERNELS_REDUCE_FOLD_MAPS_H

#include "kernels/elementwise/map.h"

extern const map gt__is_tie_map;         /* 1 where x == y, else 0 */
extern const map gt__sign_times_map;     /* sign(x) * y */
extern const map gt__quotient_times_map; /* x / y * z */

/* In these, q is the fourth root of p, with p's sign; p itself may be beyond the range of F32. */
extern const map gt__times_difference_map; /* x * p * (y - z) */
extern const map gt__times_direction_map;  /* x * p^2 * y / z, with a quotient of 0 where z is 0 */

#endif
