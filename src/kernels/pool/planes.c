#include "kernels/pool/planes.h"

#include "kernels/elementwise/copy_matrix.h"

bool map_windows(gt_context *ctx, const geometry *g, int64_t planes, window_map *map) {
    const int64_t positions = g->out[DEPTH_AXIS] + g->out[HEIGHT_AXIS] + g->out[WIDTH_AXIS];
    tap_range *ranges = gt__scratch(ctx, positions, sizeof(tap_range));
    if (!ranges) return false;
    *map = (window_map){.g = g, .planes = planes};
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        for (int64_t i = 0; i < g->out[axis]; i++) {
            ranges[i] = taps_of_window(g, axis, i);
        }
        map->ranges[axis] = ranges;
        ranges += g->out[axis];
    }
    return true;
}

bundle lay_out_bundle(const window_map *map, carver *scratch) {
    const geometry *g = map->g;
    int64_t most_taps = 1;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        most_taps *= min64(g->size[axis], g->in[axis]);
    }
    bundle b = {.map = map, .width = min64(map->planes, LANES)};
    b.taps = carve(scratch, most_taps, sizeof(tap));
    b.in = carve(scratch, volume(g->in) * b.width, sizeof(real));
    b.out = carve(scratch, volume(g->out) * b.width, sizeof(real));
    return b;
}

void interleave(const real *planes, int64_t width, int64_t elements, real *interleaved) {
    const strided_matrix from = {.data = planes, .row_step = 1, .col_step = elements};
    copy_matrix(elements, width, &from, interleaved, width, false);
}

void separate(const real *interleaved, int64_t width, int64_t elements, real *planes) {
    const strided_matrix from = {.data = interleaved, .row_step = 1, .col_step = width};
    copy_matrix(width, elements, &from, planes, elements, false);
}

/* The windows from position `first` up to `end`. They differ only in where they start. */
typedef struct {
    int64_t first[PLANE_RANK];
    int64_t end[PLANE_RANK];
} box;

static bool are_alike(const tap_range *a, const tap_range *b) {
    return a->first == b->first && a->end == b->end && a->padded == b->padded;
}

/* Returns how many there are. */
static int64_t list_taps(const geometry *g, const tap_range *depth, const tap_range *height, const tap_range *width,
                         tap *taps) {
    const int64_t first_row = row_at(g, depth, depth->first, height, height->first);
    int64_t count = 0;
    for (int64_t i = depth->first; i < depth->end; i++) {
        for (int64_t j = height->first; j < height->end; j++) {
            const int64_t row = row_at(g, depth, i, height, j) - first_row;
            /* Unsigned, as a pool's window, which has no use for it, may have more than 2^63 taps. */
            const uint64_t row_index = (uint64_t)(i * g->size[HEIGHT_AXIS] + j) * (uint64_t)g->size[WIDTH_AXIS];
            for (int64_t l = width->first; l < width->end; l++) {
                taps[count] = (tap){
                    .pixel = row + (l - width->first) * g->dilation[WIDTH_AXIS],
                    .index = (int64_t)(row_index + (uint64_t)l),
                };
                count++;
            }
        }
    }
    return count;
}

/* Runs go along the rows, but down a box that is one column wide, as those at the left and right edges are. */
static void visit_box(const bundle *b, const box *windows, run_visitor *visit) {
    const geometry *g = b->map->g;
    const tap_range *depths = b->map->ranges[DEPTH_AXIS];
    const tap_range *heights = b->map->ranges[HEIGHT_AXIS];
    const tap_range *depth = &depths[windows->first[DEPTH_AXIS]];
    const tap_range *height = &heights[windows->first[HEIGHT_AXIS]];
    const tap_range *width = &b->map->ranges[WIDTH_AXIS][windows->first[WIDTH_AXIS]];
    const int64_t rows = windows->end[HEIGHT_AXIS] - windows->first[HEIGHT_AXIS];
    const int64_t columns = windows->end[WIDTH_AXIS] - windows->first[WIDTH_AXIS];
    const bool downwards = columns == 1;
    window_run run = {
        .count = downwards ? rows : columns,
        .pixel_step = downwards ? g->stride[HEIGHT_AXIS] * g->in[WIDTH_AXIS] : g->stride[WIDTH_AXIS],
        .out_step = downwards ? g->out[WIDTH_AXIS] : 1,
        .taps = b->taps,
        .tap_count = list_taps(g, depth, height, width, b->taps),
        .padded_tap_count = (double)depth->padded * (double)height->padded * (double)width->padded,
    };
    if (run.count == 1) run.pixel_step = 0; /* a stride past the plane must not take part in addresses */
    const int64_t column = width->start + width->first * g->dilation[WIDTH_AXIS];
    for (int64_t i = windows->first[DEPTH_AXIS]; i < windows->end[DEPTH_AXIS]; i++) {
        for (int64_t j = windows->first[HEIGHT_AXIS]; j < windows->end[HEIGHT_AXIS]; j += downwards ? rows : 1) {
            run.pixel = row_at(g, &depths[i], depth->first, &heights[j], height->first) + column;
            run.out = (i * g->out[HEIGHT_AXIS] + j) * g->out[WIDTH_AXIS] + windows->first[WIDTH_AXIS];
            visit(b, &run);
        }
    }
}

/* Cuts the windows into boxes along this axis and the later ones. */
static void visit_boxes(const bundle *b, box *windows, int axis, run_visitor *visit) {
    if (axis == PLANE_RANK) {
        visit_box(b, windows, visit);
        return;
    }
    const tap_range *ranges = b->map->ranges[axis];
    const int64_t positions = b->map->g->out[axis];
    int64_t end = 0;
    while (end < positions) {
        const int64_t first = end;
        while (end < positions && are_alike(&ranges[first], &ranges[end])) {
            end++;
        }
        windows->first[axis] = first;
        windows->end[axis] = end;
        if (ranges[first].first < ranges[first].end) visit_boxes(b, windows, axis + 1, visit);
    }
}

void each_window(const bundle *b, run_visitor *visit) {
    box windows;
    visit_boxes(b, &windows, 0, visit);
}
