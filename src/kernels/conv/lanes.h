/* Moves elements between planes and vectors that have a lane for each plane. */
#ifndef GT_KERNELS_CONV_LANES_H
#define GT_KERNELS_CONV_LANES_H

#include "kernels/simd/vector.h"

/* `count` elements of each of `width` planes, which are `step` apart. The width is at most LANES. */
typedef struct {
    real *data;
    int64_t step, width, count;
    int64_t ahead; /* from an element to one that will be moved soon */
} plane_runs;

/* to[at[i] + lane] = element i of that plane. The lanes past the planes get 0. */
#define planes_to_lanes VARIANT(planes_to_lanes)
void planes_to_lanes(const plane_runs *planes, real *to, const int32_t *at);

/* The other way. */
#define lanes_to_planes VARIANT(lanes_to_planes)
void lanes_to_planes(const real *from, const int32_t *at, const plane_runs *planes);

#endif
