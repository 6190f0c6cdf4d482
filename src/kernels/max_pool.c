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

/* An index of one half of a vector, and a 0 as its upper word. */
#define WIDENED(lane, half)                                                                                            \
    ((lane) % 2 == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? ((half)*LANES + (lane)) / 2 : LANES)

ALWAYS_INLINE void store_indices(int64_t *to, ivec indices, int64_t left) {
#if KERNEL_BITS == 32
    store((real *)to, SHUFFLE((vec)indices, splat(0), WIDENED, 0), 2 * left);
    if (2 * left > LANES) store((real *)to + LANES, SHUFFLE((vec)indices, splat(0), WIDENED, 1), 2 * left - LANES);
#else
    store((real *)to, (vec)indices, left);
#endif
}

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))

/* The rows of a plane under one output row's windows. */
typedef struct {
    int64_t first;
    int64_t count[2], step[2]; /* along the first two axes */
} rows_under;

/* `left` windows from column `col` on. */
ALWAYS_INLINE leader pool_pairs(const real *plane, const rows_under *rows, int64_t col, int64_t left) {
    const uvec evens = {EACH_LANE(EVERY_OTHER, 0)};
    leader s = {splat(-(real)INFINITY), (ivec)(evens + (lane_bits)(rows->first + col))};
    for (int64_t i = 0; i < rows->count[0]; i++)
        for (int64_t j = 0, at = rows->first + col + i * rows->step[0]; j < rows->count[1]; j++, at += rows->step[1]) {
            const vec low = load(plane + at, 2 * left);
            const vec high = 2 * left > LANES ? load(plane + at + LANES, 2 * left - LANES) : low;
            prefetch_next_page(plane + at);
            prefetch_next_page(plane + at + LANES);
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 0), (ivec)(evens + (lane_bits)at));
            challenge(&s, SHUFFLE(low, high, EVERY_OTHER, 1), (ivec)(evens + (lane_bits)at + 1));
        }
    return s;
}

/* `left` columns of the output from `col` on, in one slice of a plane.
 * Not inlined, so that its loop has the registers to itself. */
__attribute__((noinline)) static void pool_strip(const interleaved *w, const tap_range *d, const real *plane,
                                                 int64_t col, real *out, int64_t *indices) {
    const geometry g = *w->g;
    const int64_t left = g.out[2] - col;
    for (const tap_range *h = w->ranges[1], *end = h + g.out[1]; h < end; h++, out += g.out[2]) {
        const rows_under rows = {row_at(&g, d, d->first, h, h->first),
                                 {d->end - d->first, h->end - h->first},
                                 {g.dilation[0] * g.in[1] * g.in[2], g.dilation[1] * g.in[2]}};
        const leader s = pool_pairs(plane, &rows, 2 * col, left);
        store(out, s.value, left);
        if (indices) store_indices(indices, s.index, left), indices += g.out[2];
    }
}

static void pool_by_pairs(const max_pool_job *m, const interleaved *w, int64_t first, int64_t end) {
    const geometry *g = &m->window;
    for (int64_t plane = first; plane < end; plane++)
        for (int64_t d = 0; d < g->out[0]; d++)
            for (int64_t col = 0; col < g->out[2]; col += LANES) {
                const int64_t at = (plane * g->out[0] + d) * g->out[1] * g->out[2] + col;
                pool_strip(w, w->ranges[0] + d, (const real *)m->x + plane * volume(g->in), col, (real *)m->out + at,
                           m->indices ? m->indices + at : NULL);
            }
}

static void run_max_pool(const old_job *work, const span *share) {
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
        each_window(&w, m->indices ? track_maxima : keep_maxima);
        if (m->indices) {
            separate(&w, CONV_WEIGHT, out); /* on their way to being widened */
            for (int64_t j = 0, count = w.width * pixels; j < count; j += LANES)
                store_indices(m->indices + first * pixels + j, (ivec)load(out + j, count - j), count - j);
        }
        separate(&w, CONV_OUTPUT, out);
    }
}

static int64_t max_pool_scratch(const old_job *work) {
    return lay_out_max_pool((const max_pool_job *)work, NULL).bytes;
}

void VARIANT(install_max_pool)(kernel_set *set) { set->max_pool = (kernel){run_max_pool, max_pool_scratch}; }
