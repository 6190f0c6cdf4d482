/* Windows that treat each plane by itself, for max pooling and depthwise convolution.
 * LANES planes are interleaved in scratch, one to a lane, so any window vectorizes and padding needs no masks. */
#ifndef GT_KERNELS_PLANES_H
#define GT_KERNELS_PLANES_H

#include "kernels/variant.h"

typedef struct {
    int64_t pixel; /* in the input's plane, from the window's first tap inside it */
    int64_t index; /* in the window */
} tap;

typedef struct {
    const geometry *g;
    tap_range *ranges[PLANE_RANK]; /* for each output position */
    tap *taps;
    real *buffer[3]; /* by conv_role, [elements, width]; max pool has its indices for the weight */
    int64_t elements[3];
    wide *totals;  /* of a weight's gradient, for each tap */
    int64_t width; /* planes in the buffers */
    int64_t bytes;
} interleaved;

/* Neighbouring windows of a row, which have the same taps inside the input. */
typedef struct {
    int64_t pixel, step; /* the first one's first tap, and from there to the next one's */
    int64_t out, end;    /* in the output's plane */
    const tap *taps, *taps_end;
} window_run;

#define lay_out_planes VARIANT(lay_out_planes)
interleaved lay_out_planes(const geometry *g, int64_t planes, int64_t weights, char *start);

/* Between w->width planes and the buffer of that role. */
#define interleave VARIANT(interleave)
#define separate VARIANT(separate)
void interleave(const interleaved *w, conv_role role, const real *planes);
void separate(const interleaved *w, conv_role role, real *planes);

/* Visits every window that has a tap inside the input. Its taps are in row-major order. */
#define each_window VARIANT(each_window)
void each_window(const interleaved *w, void (*visit)(const interleaved *w, const window_run *run));

/* Where the input's row under taps i and j of the first two axes starts. */
ALWAYS_INLINE int64_t row_at(const geometry *g, const tap_range *d, int64_t i, const tap_range *h, int64_t j) {
    return ((d->start + i * g->dilation[0]) * g->in[1] + h->start + j * g->dilation[1]) * g->in[2];
}

ALWAYS_INLINE vec get(const interleaved *w, conv_role role, int64_t at) {
    return load(w->buffer[role] + at * w->width, w->width);
}

ALWAYS_INLINE void put(const interleaved *w, conv_role role, int64_t at, vec v) {
    store(w->buffer[role] + at * w->width, v, w->width);
}

#endif
