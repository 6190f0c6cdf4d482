/* The maps behind the gradients of reductions. */
#ifndef GT_KERNELS_REDUCE_FOLD_MAPS_H
#define GT_KERNELS_REDUCE_FOLD_MAPS_H

#include "kernels/elementwise/map.h"

extern const map gt__is_tie_map;           /* 1 where x == y, else 0 */
extern const map gt__sign_times_map;       /* sign(x) * y */
extern const map gt__difference_times_map; /* (x - y) * z */
extern const map gt__quotient_times_map;   /* x / y * z */
extern const map gt__direction_times_map;  /* p * x / y * z, with a quotient of 0 where y is 0 */

#endif
