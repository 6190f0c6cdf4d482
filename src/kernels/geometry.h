/* Where sliding windows lie on a plane. A plane always has three axes here: absent leading ones have length 1. */
#ifndef GT_KERNELS_GEOMETRY_H
#define GT_KERNELS_GEOMETRY_H

#include "base/integer.h"

enum { DEPTH_AXIS, HEIGHT_AXIS, WIDTH_AXIS, PLANE_RANK };

/* Every number is below 2^31, and so are the volumes of `in` and `out`. */
typedef struct {
    int64_t in[PLANE_RANK];
    int64_t out[PLANE_RANK]; /* how many windows there are */
    int64_t size[PLANE_RANK];
    int64_t stride[PLANE_RANK];
    int64_t padding[PLANE_RANK];
    int64_t dilation[PLANE_RANK];
} geometry;

static inline int64_t volume(const int64_t *extents) {
    return extents[DEPTH_AXIS] * extents[HEIGHT_AXIS] * extents[WIDTH_AXIS];
}

/* From a window's first tap to its last, inclusive. */
static inline int64_t reach_of(const geometry *g, int axis) { return g->dilation[axis] * (g->size[axis] - 1) + 1; }

static inline int64_t padded_length(const geometry *g, int axis) { return g->in[axis] + 2 * g->padding[axis]; }

/* One window along one axis. Its tap t is at start + t * dilation. */
typedef struct {
    int64_t start;
    int64_t first, end; /* the taps that fall inside the input */
    int64_t padded;     /* how many fall inside the input or its padding */
} tap_range;

/* How many of a window's taps lie before `limit`. */
static inline int64_t taps_before(const geometry *g, int axis, int64_t start, int64_t limit) {
    if (limit <= start) return 0;
    if (limit - start >= reach_of(g, axis)) return g->size[axis];
    return ceil_div(limit - start, g->dilation[axis]);
}

static inline tap_range taps_of_window(const geometry *g, int axis, int64_t position) {
    const int64_t start = position * g->stride[axis] - g->padding[axis];
    return (tap_range){
        .start = start,
        .first = taps_before(g, axis, start, 0),
        .end = taps_before(g, axis, start, g->in[axis]),
        .padded = taps_before(g, axis, start, g->in[axis] + g->padding[axis]),
    };
}

#endif
