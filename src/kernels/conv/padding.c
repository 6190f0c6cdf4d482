#include "kernels/conv/padding.h"

/* Of a grid of points that are `step` apart. */
static void list_offsets(const geometry *g, const int64_t *count, const int64_t *step, int64_t unit, int64_t *offsets) {
    for (int64_t i = 0; i < count[DEPTH_AXIS]; i++) {
        for (int64_t j = 0; j < count[HEIGHT_AXIS]; j++) {
            const int64_t row = padded_offset(g, i * step[DEPTH_AXIS], j * step[HEIGHT_AXIS], 0);
            for (int64_t l = 0; l < count[WIDTH_AXIS]; l++) {
                offsets[l] = (row + l * step[WIDTH_AXIS]) * unit;
            }
            offsets += count[WIDTH_AXIS];
        }
    }
}

void list_windows(const geometry *g, int64_t unit, int64_t *offsets) {
    list_offsets(g, g->out, g->stride, unit, offsets);
}

void list_patch(const geometry *g, int64_t channels, int64_t unit, int64_t *offsets) {
    const int64_t taps = volume(g->size);
    const int64_t plane = padded_volume(g) * unit;
    list_offsets(g, g->size, g->dilation, unit, offsets);
    for (int64_t l = taps; l < channels * taps; l++) {
        offsets[l] = offsets[l - taps] + plane;
    }
}

/* How many windows a stride of 1 would give. */
static int64_t positions_along(const geometry *g, int axis) { return padded_length(g, axis) - reach_of(g, axis) + 1; }

geometry reversed(const geometry *g) {
    geometry r = *g;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        r.in[axis] = positions_along(g, axis);
        r.out[axis] = g->in[axis];
        r.stride[axis] = 1;
        r.padding[axis] = reach_of(g, axis) - 1 - g->padding[axis];
    }
    return r;
}

bool is_reversible(const geometry *g) {
    enum { MOST_GROWTH = 4 }; /* of the output by its padding */
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        const int64_t reach = reach_of(g, axis);
        if (g->padding[axis] >= reach || g->in[axis] + reach - 1 > MOST_GROWTH * positions_along(g, axis)) return false;
    }
    return true;
}

bool has_gaps(const geometry *g) {
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        if (g->out[axis] != positions_along(g, axis)) return true;
    }
    return false;
}

/* The processor does not fetch ahead of loads of less than a vector. */
ALWAYS_INLINE void copy_rows(const real *from, int64_t rows, int64_t columns, real *to, int64_t to_step) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t j = 0; j < columns; j += LANES) {
            prefetch_next_page(from + j);
            store(to + row * to_step + j, load(from + j, columns - j), columns - j);
        }
        from += columns;
    }
}

void copy_into_border(const geometry *g, const real *planes, int64_t channels, real *room) {
    const int64_t rows = g->in[HEIGHT_AXIS];
    const int64_t columns = g->in[WIDTH_AXIS];
    const int64_t plane = volume(g->in);
    const int64_t padded_plane = padded_volume(g);
    const int64_t padded_row = padded_length(g, WIDTH_AXIS);
    for (int64_t slice = 0; slice < g->in[DEPTH_AXIS]; slice++) {
        real *interior = room + start_of_row(g, slice, 0);
        for (int64_t channel = 0; channel < channels; channel++) {
            const real *from = planes + channel * plane + slice * rows * columns;
            real *to = interior + channel * padded_plane;
            copy_rows(from, rows, columns, to, padded_row);
        }
    }
}
