/* The planes of a convolution's input inside a border of zeros, where a tap is at a fixed offset from its window. */
#ifndef GT_KERNELS_CONV_PADDING_H
#define GT_KERNELS_CONV_PADDING_H

#include "kernels/geometry.h"
#include "kernels/simd/vector.h"

static inline int64_t padded_volume(const geometry *g) {
    return padded_length(g, DEPTH_AXIS) * padded_length(g, HEIGHT_AXIS) * padded_length(g, WIDTH_AXIS);
}

static inline bool is_padded(const geometry *g) { return padded_volume(g) != volume(g->in); }

static inline int64_t padded_offset(const geometry *g, int64_t slice, int64_t row, int64_t column) {
    return (slice * padded_length(g, HEIGHT_AXIS) + row) * padded_length(g, WIDTH_AXIS) + column;
}

/* Where a row of the input starts in a padded plane. */
static inline int64_t start_of_row(const geometry *g, int64_t slice, int64_t row) {
    return padded_offset(g, slice + g->padding[DEPTH_AXIS], row + g->padding[HEIGHT_AXIS], g->padding[WIDTH_AXIS]);
}

/* In padded planes whose pixels are `unit` elements apart: where each window starts, and where each tap of each of
 * `channels` planes lies from there. */
#define list_windows VARIANT(list_windows)
#define list_patch VARIANT(list_patch)
void list_windows(const geometry *g, int64_t unit, int64_t *offsets);
void list_patch(const geometry *g, int64_t channels, int64_t unit, int64_t *offsets);

/* The input's gradient is a convolution too: of the output, with each window reversed and a stride of 1. For that the
 * output's elements lie `stride` apart, with zeros in any gaps. */
#define is_reversible VARIANT(is_reversible)
#define reversed VARIANT(reversed)
#define has_gaps VARIANT(has_gaps)
bool is_reversible(const geometry *g);
geometry reversed(const geometry *g);
bool has_gaps(const geometry *g);

static inline real *carve_zeros(carver *scratch, int64_t count) {
    real *room = carve(scratch, count, sizeof(real));
    if (room) memset(room, 0, (size_t)count * sizeof(real));
    return room;
}

/* Fills the interior of room [channels, padded...]. */
#define copy_into_border VARIANT(copy_into_border)
void copy_into_border(const geometry *g, const real *planes, int64_t channels, real *room);

/* The same two, but planes without padding stay where they are. */

static inline real *carve_padded(carver *scratch, const geometry *g, int64_t channels) {
    return carve_zeros(scratch, is_padded(g) ? channels * padded_volume(g) : 0);
}

static inline const real *padded(const geometry *g, const real *planes, int64_t channels, real *room) {
    if (!is_padded(g)) return planes;
    copy_into_border(g, planes, channels, room);
    return room;
}

#endif
