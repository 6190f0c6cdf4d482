/* Windows that treat each plane by itself: max pooling and depthwise convolution.
 * LANES planes are interleaved in scratch, one to a lane, so any window vectorizes and padding needs no masks. */
#include "kernels/variant.h"

typedef struct {
    const geometry *g;
    tap_range *ranges[PLANE_RANK]; /* for each output position */
    real *buffer[3];               /* by conv_role, [elements, width]; max pool has its indices for the weight */
    int64_t elements[3];
    int64_t width; /* planes in the buffers */
    int64_t bytes;
} workspace;

static workspace lay_out(const geometry *g, int64_t planes, int64_t weights, char *start) {
    workspace w = {.g = g, .elements = {volume(g->in), weights, volume(g->out)}};
    carver scratch = {start, 0};
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        w.ranges[axis] = carve(&scratch, g->out[axis], sizeof(tap_range));
        for (int64_t i = 0; start && i < g->out[axis]; i++) w.ranges[axis][i] = taps_inside(g, axis, i);
    }
    for (int role = 0; role < 3; role++)
        w.buffer[role] = carve(&scratch, w.elements[role] * min64(planes, LANES), sizeof(real));
    w.bytes = scratch.used;
    return w;
}

static void interleave(const workspace *w, conv_role role, const real *planes) {
    copy_matrix(w->elements[role], w->width, &(matrix){planes, 1, w->elements[role]}, w->buffer[role], w->width, false);
}

static void separate(const workspace *w, conv_role role, real *planes) {
    copy_matrix(w->width, w->elements[role], &(matrix){w->buffer[role], 1, w->width}, planes, w->elements[role], false);
}

typedef struct {
    vec value;
    ivec index;
} window_state;

/* What happens at one tap: `pixel` and `tap` are offsets in the input's plane and in the window. */
typedef void (*tap_visitor)(const workspace *w, window_state *s, int64_t pixel, int64_t tap);

/* Where the input's row under taps i and j of the first two axes starts. */
ALWAYS_INLINE int64_t row_at(const geometry *g, const tap_range *d, int64_t i, const tap_range *h, int64_t j) {
    return ((d->start + i * g->dilation[0]) * g->in[1] + h->start + j * g->dilation[1]) * g->in[2];
}

/* Visits the taps of one window that fall inside the input, in row-major order. */
ALWAYS_INLINE void each_tap(const workspace *w, const tap_range *d, const tap_range *h, const tap_range *x,
                            window_state *s, tap_visitor visit) {
    const geometry *g = w->g;
    for (int64_t i = d->first; i < d->end; i++)
        for (int64_t j = h->first; j < h->end; j++) {
            const int64_t row = row_at(g, d, i, h, j);
            /* Unsigned, as a pool's window, which has no use for it, may have more than 2^63 taps. */
            const uint64_t taps = (uint64_t)(i * g->size[1] + j) * (uint64_t)g->size[2];
            for (int64_t l = x->first; l < x->end; l++)
                visit(w, s, row + x->start + l * g->dilation[2], (int64_t)(taps + (uint64_t)l));
        }
}

ALWAYS_INLINE vec get(const workspace *w, conv_role role, int64_t at) {
    return load(w->buffer[role] + at * w->width, w->width);
}

ALWAYS_INLINE void put(const workspace *w, conv_role role, int64_t at, vec v) {
    store(w->buffer[role] + at * w->width, v, w->width);
}

ALWAYS_INLINE void challenge(window_state *s, vec x, ivec index) {
    const ivec wins = (x > s->value) | is_nan(x);
    s->value = choose(wins, x, s->value);
    s->index = (wins & index) | (~wins & s->index);
}

ALWAYS_INLINE void track_maximum(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    (void)tap;
    challenge(s, get(w, CONV_INPUT, pixel), (ivec){0} + (lane_int)pixel);
}

ALWAYS_INLINE void keep_maximum(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    (void)tap;
    s->value = maximum(get(w, CONV_INPUT, pixel), s->value);
}

ALWAYS_INLINE void add_to_output(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    s->value += get(w, CONV_INPUT, pixel) * get(w, CONV_WEIGHT, tap);
}

ALWAYS_INLINE void add_to_input(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    put(w, CONV_INPUT, pixel, get(w, CONV_INPUT, pixel) + s->value * get(w, CONV_WEIGHT, tap));
}

ALWAYS_INLINE void add_to_weight(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    put(w, CONV_WEIGHT, tap, get(w, CONV_WEIGHT, tap) + s->value * get(w, CONV_INPUT, pixel));
}

typedef enum { READS_OUTPUT, WRITES_OUTPUT, WRITES_INDICES } window_effect;

ALWAYS_INLINE void each_window(const workspace *shared, vec start, window_effect effect, tap_visitor visit) {
    /* Copies that stores cannot alias, so they stay in registers. */
    const geometry g = *shared->g;
    workspace w = *shared;
    w.g = &g;
    int64_t out = 0;
    for (const tap_range *d = w.ranges[0]; d < w.ranges[0] + g.out[0]; d++)
        for (const tap_range *h = w.ranges[1]; h < w.ranges[1] + g.out[1]; h++) {
            const int64_t first_row = row_at(&g, d, d->first, h, h->first);
            for (const tap_range *x = w.ranges[2]; x < w.ranges[2] + g.out[2]; x++, out++) {
                window_state s = {effect == READS_OUTPUT ? get(&w, CONV_OUTPUT, out) : start, {0}};
                s.index += (lane_int)(first_row + x->start + x->first * g.dilation[2]);
                each_tap(&w, d, h, x, &s, visit);
                if (effect != READS_OUTPUT) put(&w, CONV_OUTPUT, out, s.value);
                if (effect == WRITES_INDICES) put(&w, CONV_WEIGHT, out, (vec)s.index);
            }
        }
}

/* Windows that pair off the last axis need no interleaving: its even and its odd elements are two vectors of taps. */
static bool pairs_off(const geometry *g) {
    return g->size[2] == 2 && g->stride[2] == 2 && g->dilation[2] == 1 && g->padding[2] == 0 &&
           2 * g->out[2] <= g->in[2] && 4 * g->out[2] >= LANES;
}

static workspace lay_out_max_pool(const max_pool_job *m, char *start) {
    return lay_out(&m->window, pairs_off(&m->window) ? 0 : m->planes, m->indices ? volume(m->window.out) : 0, start);
}

typedef int64_t wide_indices __attribute__((vector_size(LANES * sizeof(int64_t))));

ALWAYS_INLINE void store_indices(int64_t *to, ivec indices, int64_t left) {
    const wide_indices wide = __builtin_convertvector(indices, wide_indices);
    vec halves[sizeof wide / sizeof(vec)];
    memcpy(halves, &wide, sizeof wide);
    left *= (int64_t)(sizeof *to / sizeof(real));
    UNROLLED
    for (int64_t i = 0; i < (int64_t)(sizeof wide / sizeof(vec)); i++)
        if (left > i * LANES) store((real *)to + i * LANES, halves[i], left - i * LANES);
}

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))

/* `left` windows from column `col` on, in the rows that d and h give. */
ALWAYS_INLINE window_state pool_pairs(const geometry *g, const real *plane, const tap_range *d, const tap_range *h,
                                      int64_t col, int64_t left) {
    const ivec evens = {EACH_LANE(EVERY_OTHER, 0)};
    window_state s = {splat(-(real)INFINITY),
                      (ivec)((uvec)evens + (lane_bits)(row_at(g, d, d->first, h, h->first) + col))};
    for (int64_t i = d->first; i < d->end; i++)
        for (int64_t j = h->first; j < h->end; j++) {
            const int64_t at = row_at(g, d, i, h, j) + col;
            const vec low = load(plane + at, 2 * left),
                      high = 2 * left > LANES ? load(plane + at + LANES, 2 * left - LANES) : low;
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 0), (ivec)((uvec)evens + (lane_bits)at));
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 1), (ivec)((uvec)evens + (lane_bits)(at + 1)));
        }
    return s;
}

static void pool_by_pairs(const max_pool_job *m, const workspace *w, int64_t first, int64_t end) {
    const geometry g = m->window;
    int64_t row = first * volume(g.out), *const indices = m->indices;
    real *const out = m->out;
    for (const real *plane = (const real *)m->x + first * volume(g.in); first < end; first++, plane += volume(g.in))
        for (const tap_range *d = w->ranges[0]; d < w->ranges[0] + g.out[0]; d++)
            for (const tap_range *h = w->ranges[1]; h < w->ranges[1] + g.out[1]; h++, row += g.out[2])
                for (int64_t j = 0; j < g.out[2]; j += LANES) {
                    const window_state s = pool_pairs(&g, plane, d, h, 2 * j, g.out[2] - j);
                    store(out + row + j, s.value, g.out[2] - j);
                    if (indices) store_indices(indices + row + j, s.index, g.out[2] - j);
                }
}

static void run_max_pool(const job *work, const span *share) {
    const max_pool_job *m = (const max_pool_job *)work;
    const int64_t end = min64(share->end * LANES, m->planes);
    workspace w = lay_out_max_pool(m, share->scratch);
    if (pairs_off(&m->window)) {
        pool_by_pairs(m, &w, share->begin * LANES, end);
        return;
    }
    for (int64_t first = share->begin * LANES; first < end; first += LANES) {
        const int64_t pixels = w.elements[CONV_OUTPUT];
        real *out = (real *)m->out + first * pixels;
        w.width = min64(LANES, m->planes - first);
        interleave(&w, CONV_INPUT, (const real *)m->x + first * w.elements[CONV_INPUT]);
        if (m->indices) {
            each_window(&w, splat(-(real)INFINITY), WRITES_INDICES, track_maximum);
            separate(&w, CONV_WEIGHT, out); /* on their way to being widened */
            for (int64_t j = 0, count = w.width * pixels; j < count; j += LANES)
                store_indices(m->indices + first * pixels + j, (ivec)load(out + j, count - j), count - j);
        } else {
            each_window(&w, splat(-(real)INFINITY), WRITES_OUTPUT, keep_maximum);
        }
        separate(&w, CONV_OUTPUT, out);
    }
}

static workspace lay_out_depthwise(const conv_job *c, char *start) {
    return lay_out(&c->window, c->samples * c->groups, volume(c->window.size), start);
}

/* Interleaves the weights of the planes from `first` on, and returns their biases. */
static vec gather_weights(const conv_job *c, const workspace *w, int64_t first) {
    const int64_t taps = w->elements[CONV_WEIGHT];
    vec bias = {0};
    for (int64_t lane = 0; lane < w->width; lane++) {
        const int64_t channel = (first + lane) % c->groups;
        const real *weight = (const real *)c->operand[CONV_WEIGHT] + channel * taps;
        for (int64_t tap = 0; tap < taps; tap++) w->buffer[CONV_WEIGHT][tap * w->width + lane] = weight[tap];
        if (c->bias) bias[lane] = ((const real *)c->bias)[channel];
    }
    return bias;
}

static void run_depthwise(const job *work, const span *share) {
    const conv_job *c = (const conv_job *)work;
    const int64_t planes = c->samples * c->groups;
    const conv_role wanted = c->wanted;
    workspace w = lay_out_depthwise(c, share->scratch);
    for (int64_t first = share->begin * LANES; first < min64(share->end * LANES, planes); first += LANES) {
        w.width = min64(LANES, planes - first);
        const vec bias = wanted == CONV_WEIGHT ? splat(0) : gather_weights(c, &w, first);
        for (conv_role role = CONV_INPUT; role <= CONV_OUTPUT; role += CONV_OUTPUT)
            if (role != wanted) interleave(&w, role, (const real *)c->operand[role] + first * w.elements[role]);
        if (wanted != CONV_OUTPUT) memset(w.buffer[wanted], 0, (size_t)(w.elements[wanted] * w.width) * sizeof(real));
        switch (wanted) {
        case CONV_INPUT: each_window(&w, bias, READS_OUTPUT, add_to_input); break;
        case CONV_WEIGHT: each_window(&w, bias, READS_OUTPUT, add_to_weight); break;
        case CONV_OUTPUT: each_window(&w, bias, WRITES_OUTPUT, add_to_output); break;
        }
        separate(&w, wanted, (real *)c->operand[wanted] + first * w.elements[wanted]);
    }
}

static int64_t max_pool_scratch(const job *work) { return lay_out_max_pool((const max_pool_job *)work, NULL).bytes; }
static int64_t depthwise_scratch(const job *work) { return lay_out_depthwise((const conv_job *)work, NULL).bytes; }

void VARIANT(install_planes)(kernel_set *set) {
    set->max_pool = (kernel){run_max_pool, max_pool_scratch};
    set->depthwise = (kernel){run_depthwise, depthwise_scratch};
}
