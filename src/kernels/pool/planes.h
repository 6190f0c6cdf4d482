/* Windows that treat each plane by itself, for pooling and depthwise convolution. A bundle of up to LANES planes is
 * interleaved in scratch, one plane to a lane. So any window vectorizes, and padding needs no masks. */
#ifndef GT_KERNELS_POOL_PLANES_H
#define GT_KERNELS_POOL_PLANES_H

#include "kernels/geometry.h"
#include "kernels/simd/vector.h"

/* What all threads share. */
typedef struct {
    const geometry *g;
    const tap_range *ranges[PLANE_RANK]; /* for each position of a window along the axis */
    int64_t planes;
} window_map;

/* False for lack of scratch. */
#define map_windows VARIANT(map_windows)
bool map_windows(gt_context *ctx, const geometry *g, int64_t planes, window_map *map);

typedef struct {
    int64_t pixel; /* in the input's plane, from the window's first tap inside it */
    int64_t index; /* in the window */
} tap;

/* One thread's scratch. A kernel that needs more makes this the first member of a struct, and casts back to that. */
typedef struct {
    const window_map *map;
    tap *taps;
    real *in, *out; /* [elements of a plane, width] */
    int64_t width;  /* how many planes it holds now */
} bundle;

#define lay_out_bundle VARIANT(lay_out_bundle)
bundle lay_out_bundle(const window_map *map, carver *scratch);

/* From [width, elements] to [elements, width], and back. */
#define interleave VARIANT(interleave)
#define separate VARIANT(separate)
void interleave(const real *planes, int64_t width, int64_t elements, real *interleaved);
void separate(const real *interleaved, int64_t width, int64_t elements, real *planes);

/* Neighbouring windows of a row or of a column, which have the same taps inside the input. */
typedef struct {
    int64_t count;
    int64_t pixel, pixel_step; /* the first one's first tap in the input's plane, and from there to the next one's */
    int64_t out, out_step;     /* likewise in the output's plane */
    const tap *taps;           /* in row-major order */
    int64_t tap_count;
    double padded_tap_count; /* with those in the padding */
} window_run;

typedef void run_visitor(const bundle *b, const window_run *run);

/* Visits every window that has a tap inside the input. */
#define each_window VARIANT(each_window)
void each_window(const bundle *b, run_visitor *visit);

/* Where the input's row under tap i of a window's depth and tap j of its height starts. */
ALWAYS_INLINE int64_t row_at(const geometry *g, const tap_range *depth, int64_t i, const tap_range *height, int64_t j) {
    const int64_t slice = depth->start + i * g->dilation[DEPTH_AXIS];
    const int64_t row = height->start + j * g->dilation[HEIGHT_AXIS];
    return (slice * g->in[HEIGHT_AXIS] + row) * g->in[WIDTH_AXIS];
}

/* One element of each of the interleaved planes. */
ALWAYS_INLINE vec get(const real *interleaved, int64_t at, int64_t width) {
    return load(interleaved + at * width, width);
}

ALWAYS_INLINE void put(real *interleaved, int64_t at, int64_t width, vec v) {
    store(interleaved + at * width, v, width);
}

#endif
