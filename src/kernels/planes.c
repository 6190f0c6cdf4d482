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

/* Visits the taps of one window that fall inside the input, in row-major order. */
ALWAYS_INLINE void each_tap(const workspace *w, const tap_range *d, const tap_range *h, const tap_range *x,
                            window_state *s, tap_visitor visit) {
    const geometry *g = w->g;
    for (int64_t i = d->first; i < d->end; i++)
        for (int64_t j = h->first; j < h->end; j++) {
            const int64_t row = ((d->start + i * g->dilation[0]) * g->in[1] + h->start + j * g->dilation[1]) * g->in[2];
            for (int64_t l = x->first; l < x->end; l++)
                visit(w, s, row + x->start + l * g->dilation[2], (i * g->size[1] + j) * g->size[2] + l);
        }
}

ALWAYS_INLINE vec get(const workspace *w, conv_role role, int64_t at) {
    return load(w->buffer[role] + at * w->width, w->width);
}

ALWAYS_INLINE void put(const workspace *w, conv_role role, int64_t at, vec v) {
    store(w->buffer[role] + at * w->width, v, w->width);
}

ALWAYS_INLINE void track_maximum(const workspace *w, window_state *s, int64_t pixel, int64_t tap) {
    (void)tap;
    const vec x = get(w, CONV_INPUT, pixel);
    const ivec wins = (x > s->value) | is_nan(x);
    s->value = choose(wins, x, s->value);
    s->index = (wins & (lane_int)pixel) | (~wins & s->index);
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
            const int64_t first_row =
                ((d->start + d->first * g.dilation[0]) * g.in[1] + h->start + h->first * g.dilation[1]) * g.in[2];
            for (const tap_range *x = w.ranges[2]; x < w.ranges[2] + g.out[2]; x++, out++) {
                window_state s = {effect == READS_OUTPUT ? get(&w, CONV_OUTPUT, out) : start, {0}};
                s.index += (lane_int)(first_row + x->start + x->first * g.dilation[2]);
                each_tap(&w, d, h, x, &s, visit);
                if (effect != READS_OUTPUT) put(&w, CONV_OUTPUT, out, s.value);
                if (effect == WRITES_INDICES) put(&w, CONV_WEIGHT, out, (vec)s.index);
            }
        }
}

static workspace lay_out_max_pool(const max_pool_job *m, char *start) {
    return lay_out(&m->window, m->planes, m->indices ? volume(m->window.out) : 0, start);
}

typedef int64_t wide_indices __attribute__((vector_size(LANES * sizeof(int64_t))));

static void widen(const real *bits, int64_t count, int64_t *indices) {
    for (int64_t j = 0; j < count; j += LANES) {
        const wide_indices wide = __builtin_convertvector((ivec)load(bits + j, count - j), wide_indices);
        if (count - j >= LANES)
            memcpy(indices + j, &wide, sizeof wide);
        else
            memcpy(indices + j, &wide, (size_t)(count - j) * sizeof *indices);
    }
}

static void run_max_pool(const job *work, const span *share) {
    const max_pool_job *m = (const max_pool_job *)work;
    workspace w = lay_out_max_pool(m, share->scratch);
    for (int64_t first = share->begin * LANES; first < min64(share->end * LANES, m->planes); first += LANES) {
        const int64_t pixels = w.elements[CONV_OUTPUT];
        real *out = (real *)m->out + first * pixels;
        w.width = min64(LANES, m->planes - first);
        interleave(&w, CONV_INPUT, (const real *)m->x + first * w.elements[CONV_INPUT]);
        if (m->indices) {
            each_window(&w, splat(-(real)INFINITY), WRITES_INDICES, track_maximum);
            separate(&w, CONV_WEIGHT, out); /* on their way to being widened */
            widen(out, w.width * pixels, m->indices + first * pixels);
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
