/* Max pooling. */
#include "kernels/planes.h"

typedef struct {
    vec value;
    ivec index;
} leader;

/* The first maximum stays, and the last NaN. */
ALWAYS_INLINE void challenge(leader *s, vec x, ivec index) {
#if VECTOR_BYTES == 64 /* compilers do not keep a vector of comparisons in a mask register */
    const lane_mask wins = COMPARE(x, s->value, _CMP_GT_OQ) | COMPARE(x, x, _CMP_UNORD_Q);
    *s = (leader){X86(mask_mov)(s->value, wins, x), (ivec)X86(mask_mov)((vec)s->index, wins, (vec)index)};
#else
    const ivec wins = (x > s->value) | is_nan(x);
    *s = (leader){choose(wins, x, s->value), (wins & index) | (~wins & s->index)};
#endif
}

static void track_maxima(const interleaved *shared, const window_run *run) {
    const interleaved w = *shared; /* a copy that stores cannot alias */
    for (int64_t out = run->out, pixel = run->pixel; out < run->end; out++, pixel += run->step) {
        leader s = {get(&w, CONV_INPUT, pixel), (ivec){0} + (lane_int)pixel};
        for (const tap *t = run->taps + 1; t < run->taps_end; t++)
            challenge(&s, get(&w, CONV_INPUT, pixel + t->pixel), (ivec){0} + (lane_int)(pixel + t->pixel));
        put(&w, CONV_OUTPUT, out, s.value);
        put(&w, CONV_WEIGHT, out, (vec)s.index);
    }
}

static void keep_maxima(const interleaved *shared, const window_run *run) {
    const interleaved w = *shared;
    for (int64_t out = run->out, pixel = run->pixel; out < run->end; out++, pixel += run->step) {
        vec best = get(&w, CONV_INPUT, pixel);
        for (const tap *t = run->taps + 1; t < run->taps_end; t++)
            best = maximum(get(&w, CONV_INPUT, pixel + t->pixel), best);
        put(&w, CONV_OUTPUT, out, best);
    }
}

/* Windows that pair off the last axis need no interleaving: its even and its odd elements are two vectors of taps. */
static bool pairs_off(const geometry *g) {
    return g->size[2] == 2 && g->stride[2] == 2 && g->dilation[2] == 1 && g->padding[2] == 0 &&
           2 * g->out[2] <= g->in[2] && 4 * g->out[2] >= LANES;
}

static interleaved lay_out_max_pool(const max_pool_job *m, char *start) {
    return lay_out_planes(&m->window, pairs_off(&m->window) ? 0 : m->planes, m->indices ? volume(m->window.out) : 0,
                          start);
}

typedef int64_t wide_indices __attribute__((vector_size(LANES * sizeof(int64_t))));

ALWAYS_INLINE void store_indices(int64_t *to, ivec indices, int64_t left) {
    const wide_indices widened = __builtin_convertvector(indices, wide_indices);
    vec halves[sizeof widened / sizeof(vec)];
    memcpy(halves, &widened, sizeof widened);
    left *= (int64_t)(sizeof *to / sizeof(real));
    UNROLLED
    for (int64_t i = 0; i < (int64_t)(sizeof widened / sizeof(vec)); i++)
        if (left > i * LANES) store((real *)to + i * LANES, halves[i], left - i * LANES);
}

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))

/* `left` windows from column `col` on, in the rows that d and h give. */
ALWAYS_INLINE leader pool_pairs(const geometry *g, const real *plane, const tap_range *d, const tap_range *h,
                                int64_t col, int64_t left) {
    const ivec evens = {EACH_LANE(EVERY_OTHER, 0)};
    leader s = {splat(-(real)INFINITY), (ivec)((uvec)evens + (lane_bits)(row_at(g, d, d->first, h, h->first) + col))};
    for (int64_t i = d->first; i < d->end; i++)
        for (int64_t j = h->first; j < h->end; j++) {
            const int64_t at = row_at(g, d, i, h, j) + col;
            const vec low = load(plane + at, 2 * left),
                      high = 2 * left > LANES ? load(plane + at + LANES, 2 * left - LANES) : low;
            prefetch_next_page(plane + at);
            prefetch_next_page(plane + at + LANES);
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 0), (ivec)((uvec)evens + (lane_bits)at));
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 1), (ivec)((uvec)evens + (lane_bits)(at + 1)));
        }
    return s;
}

static void pool_by_pairs(const max_pool_job *m, const interleaved *w, int64_t first, int64_t end) {
    const geometry g = m->window;
    int64_t row = first * volume(g.out), *const indices = m->indices;
    real *const out = m->out;
    for (const real *plane = (const real *)m->x + first * volume(g.in); first < end; first++, plane += volume(g.in))
        for (const tap_range *d = w->ranges[0]; d < w->ranges[0] + g.out[0]; d++)
            for (const tap_range *h = w->ranges[1]; h < w->ranges[1] + g.out[1]; h++, row += g.out[2])
                for (int64_t j = 0; j < g.out[2]; j += LANES) {
                    const leader s = pool_pairs(&g, plane, d, h, 2 * j, g.out[2] - j);
                    store(out + row + j, s.value, g.out[2] - j);
                    if (indices) store_indices(indices + row + j, s.index, g.out[2] - j);
                }
}

static void run_max_pool(const job *work, const span *share) {
    const max_pool_job *m = (const max_pool_job *)work;
    const int64_t end = min64(share->end * LANES, m->planes);
    interleaved w = lay_out_max_pool(m, share->scratch);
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
            each_window(&w, track_maxima);
            separate(&w, CONV_WEIGHT, out); /* on their way to being widened */
            for (int64_t j = 0, count = w.width * pixels; j < count; j += LANES)
                store_indices(m->indices + first * pixels + j, (ivec)load(out + j, count - j), count - j);
        } else {
            each_window(&w, keep_maxima);
        }
        separate(&w, CONV_OUTPUT, out);
    }
}

static int64_t max_pool_scratch(const job *work) { return lay_out_max_pool((const max_pool_job *)work, NULL).bytes; }

void VARIANT(install_max_pool)(kernel_set *set) { set->max_pool = (kernel){run_max_pool, max_pool_scratch}; }
