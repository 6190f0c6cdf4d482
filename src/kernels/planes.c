#include "kernels/planes.h"

interleaved lay_out_planes(const geometry *g, int64_t planes, int64_t weights, char *start) {
    interleaved w = {.g = g, .elements = {volume(g->in), weights, volume(g->out)}};
    carver scratch = {start, 0};
    int64_t taps = planes > 0;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        w.ranges[axis] = carve(&scratch, g->out[axis], sizeof(tap_range));
        for (int64_t i = 0; start && i < g->out[axis]; i++)
            w.ranges[axis][i] = taps_inside(g, axis, i);
        taps *= min64(g->size[axis], g->in[axis]);
    }
    w.taps = carve(&scratch, taps, sizeof(tap));
    for (int role = 0; role < 3; role++)
        w.buffer[role] = carve(&scratch, w.elements[role] * min64(planes, LANES), sizeof(real));
    w.bytes = scratch.used;
    return w;
}

void interleave(const interleaved *w, conv_role role, const real *planes) {
    copy_matrix(w->elements[role], w->width, &(matrix){planes, 1, w->elements[role]}, w->buffer[role], w->width, false);
}

void separate(const interleaved *w, conv_role role, real *planes) {
    copy_matrix(w->width, w->elements[role], &(matrix){w->buffer[role], 1, w->width}, planes, w->elements[role], false);
}

/* The end of the positions from `first` on whose windows have the same taps inside. */
static int64_t end_of_alike(const interleaved *w, int axis, int64_t first) {
    const tap_range *r = w->ranges[axis];
    int64_t end = first + 1;
    while (end < w->g->out[axis] && r[end].first == r[first].first && r[end].end == r[first].end)
        end++;
    return end;
}

static const tap *list_taps(const interleaved *w, const tap_range *d, const tap_range *h, const tap_range *x) {
    const geometry *g = w->g;
    tap *next = w->taps;
    for (int64_t i = d->first; i < d->end; i++)
        for (int64_t j = h->first; j < h->end; j++) {
            const int64_t row = row_at(g, d, i, h, j) - row_at(g, d, d->first, h, h->first);
            /* Unsigned, as a pool's window, which has no use for it, may have more than 2^63 taps. */
            const uint64_t index = (uint64_t)(i * g->size[1] + j) * (uint64_t)g->size[2];
            for (int64_t l = x->first; l < x->end; l++)
                *next++ = (tap){row + (l - x->first) * g->dilation[2], (int64_t)(index + (uint64_t)l)};
        }
    return next;
}

/* The windows from position `first` up to `end` share one list of taps. */
static void visit_box(const interleaved *w, const int64_t *first, const int64_t *end,
                      void (*visit)(const interleaved *w, const window_run *run)) {
    const geometry *g = w->g;
    const tap_range *d = w->ranges[0], *h = w->ranges[1], *x = w->ranges[2] + first[2];
    window_run run = {.step = g->stride[2], .taps = w->taps, .taps_end = list_taps(w, d + first[0], h + first[1], x)};
    for (int64_t i = first[0]; i < end[0] && run.taps < run.taps_end; i++)
        for (int64_t j = first[1]; j < end[1]; j++) {
            run.pixel = row_at(g, d + i, d[i].first, h + j, h[j].first) + x->start + x->first * g->dilation[2];
            run.out = (i * g->out[1] + j) * g->out[2] + first[2];
            run.end = run.out + end[2] - first[2];
            visit(w, &run);
        }
}

void each_window(const interleaved *w, void (*visit)(const interleaved *w, const window_run *run)) {
    const int64_t *out = w->g->out;
    int64_t first[PLANE_RANK], end[PLANE_RANK];
    for (first[0] = 0; first[0] < out[0]; first[0] = end[0]) {
        end[0] = end_of_alike(w, 0, first[0]);
        for (first[1] = 0; first[1] < out[1]; first[1] = end[1]) {
            end[1] = end_of_alike(w, 1, first[1]);
            for (first[2] = 0; first[2] < out[2]; first[2] = end[2]) {
                end[2] = end_of_alike(w, 2, first[2]);
                visit_box(w, first, end, visit);
            }
        }
    }
}
