/* Max pooling. */
#include "kernels/elementwise/copy.h"
#include "kernels/pool/planes.h"
#include "kernels/pool/pool.h"

enum { COST_PER_ELEMENT = 4 };

typedef struct {
    job base; /* items: planes, or bundles of them */
    window_map map;
    const real *x;
    real *out;
    int64_t *indices; /* may be NULL */
} max_pool_job;

typedef struct {
    vec value;
    ivec index; /* within the plane, which fits a lane */
} leader;

/* The first maximum stays, and the last NaN. */
ALWAYS_INLINE void challenge(leader *best, vec x, ivec index) {
#if VECTOR_BYTES == 64 /* compilers do not keep a vector of comparisons in a mask register */
    const lane_mask loses = COMPARE(x, best->value, _CMP_NGT_UQ) & COMPARE(x, x, _CMP_ORD_Q);
    best->value = X86(mask_mov)(x, loses, best->value);
    best->index = (ivec)X86(mask_mov)((vec)index, loses, (vec)best->index);
#else
    const ivec wins = (x > best->value) | is_nan(x);
    best->value = choose(wins, x, best->value);
    best->index = (wins & index) | (~wins & best->index);
#endif
}

/* An index of one half of a vector, and a 0 as its upper word. */
#define WIDENED(lane, half)                                                                                            \
    (((half)*LANES + (lane)) % 2 == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? ((half)*LANES + (lane)) / 2 : LANES)

ALWAYS_INLINE void store_indices(int64_t *to, ivec indices, int64_t left) {
#if KERNEL_BITS == 32
    store((real *)to, SHUFFLE((vec)indices, splat(0), WIDENED, 0), 2 * left);
    if (2 * left > LANES) store((real *)to + LANES, SHUFFLE((vec)indices, splat(0), WIDENED, 1), 2 * left - LANES);
#else
    store((real *)to, (vec)indices, left);
#endif
}

/* ---- Any window */

typedef struct {
    bundle base;
    real *indices; /* the bits of a lane_int for each element of base.out */
} indexed_bundle;

static indexed_bundle lay_out(const max_pool_job *m, carver *scratch) {
    indexed_bundle b = {.base = lay_out_bundle(&m->map, scratch)};
    if (m->indices) b.indices = carve(scratch, volume(m->map.g->out) * b.base.width, sizeof(lane_int));
    return b;
}

ALWAYS_INLINE ivec in_every_lane(int64_t index) { return (ivec){0} + (lane_int)index; }

static void find_maxima_and_indices(const bundle *shared, const window_run *shared_run) {
    const bundle b = *shared; /* copies that stores cannot alias */
    const window_run run = *shared_run;
    real *indices = ((const indexed_bundle *)shared)->indices;
    for (int64_t i = 0; i < run.count; i++) {
        const int64_t pixel = run.pixel + i * run.pixel_step;
        leader best = {.value = get(b.in, pixel, b.width), .index = in_every_lane(pixel)};
        for (int64_t t = 1; t < run.tap_count; t++) {
            const int64_t at = pixel + run.taps[t].pixel;
            challenge(&best, get(b.in, at, b.width), in_every_lane(at));
        }
        put(b.out, run.out + i * run.out_step, b.width, best.value);
        put(indices, run.out + i * run.out_step, b.width, (vec)best.index);
    }
}

static void find_maxima(const bundle *shared, const window_run *shared_run) {
    const bundle b = *shared;
    const window_run run = *shared_run;
    for (int64_t i = 0; i < run.count; i++) {
        const int64_t pixel = run.pixel + i * run.pixel_step;
        vec best = get(b.in, pixel, b.width);
        for (int64_t t = 1; t < run.tap_count; t++) {
            best = maximum(get(b.in, pixel + run.taps[t].pixel, b.width), best);
        }
        put(b.out, run.out + i * run.out_step, b.width, best);
    }
}

static void widen_indices(const real *narrow, int64_t count, int64_t *indices) {
    for (int64_t j = 0; j < count; j += LANES) {
        store_indices(indices + j, (ivec)load(narrow + j, count - j), count - j);
    }
}

static void pool_bundles(const job *work, const span *share) {
    const max_pool_job *m = (const max_pool_job *)work;
    const int64_t pixels = volume(m->map.g->in);
    const int64_t windows = volume(m->map.g->out);
    indexed_bundle b = lay_out(m, &(carver){.start = share->scratch});
    for (int64_t first = share->begin * LANES; first < share->end * LANES; first += LANES) {
        const int64_t width = min64(LANES, m->map.planes - first);
        real *out = m->out + first * windows;
        b.base.width = width;
        interleave(m->x + first * pixels, width, pixels, b.base.in);
        each_window(&b.base, m->indices ? find_maxima_and_indices : find_maxima);
        if (m->indices) {
            separate(b.indices, width, windows, out); /* which is free until the maxima go there */
            widen_indices(out, width * windows, m->indices + first * windows);
        }
        separate(b.base.out, width, windows, out);
    }
}

/* ---- Windows that pair off the last axis need no interleaving: its even and odd elements are two vectors of taps. */

static bool pairs_off(const geometry *g) {
    const int64_t columns = g->out[WIDTH_AXIS];
    return g->size[WIDTH_AXIS] == 2 && g->stride[WIDTH_AXIS] == 2 && g->dilation[WIDTH_AXIS] == 1 &&
           g->padding[WIDTH_AXIS] == 0 && 2 * columns <= g->in[WIDTH_AXIS] && 4 * columns >= LANES;
}

/* The leaders in the row that starts at `at`, for a vector of windows or the `left` that remain. */
ALWAYS_INLINE leader pool_pairs(const real *plane, int64_t at, int64_t left) {
    const uvec evens = (uvec){EACH_LANE(EVERY_OTHER, 0)} + (lane_bits)at;
    const vec low = load(plane + at, 2 * left);
    const vec high = 2 * left > LANES ? load(plane + at + LANES, 2 * left - LANES) : low;
    prefetch_next_page(plane + at);
    prefetch_next_page(plane + at + LANES);
    leader best = {.value = SHUFFLE(low, high, EVERY_OTHER, 0), .index = (ivec)evens};
    challenge(&best, SHUFFLE(low, high, EVERY_OTHER, 1), (ivec)(evens + 1));
    return best;
}

/* Rows `first` to `end` - 1 of those that are `step` apart from `at` on. */
ALWAYS_INLINE void challenge_with_rows(leader *best, const real *plane, int64_t at, int64_t step, int64_t first,
                                       int64_t end, int64_t left) {
    for (int64_t j = first; j < end; j++) {
        const leader of_row = pool_pairs(plane, at + j * step, left);
        challenge(best, of_row.value, of_row.index);
    }
}

/* A vector of the output's columns from `column` on, in one slice of a plane. Its loop needs all the registers. */
NEVER_INLINE static void pool_strip(const window_map *map, const tap_range *depth, const real *plane, int64_t column,
                                    real *out, int64_t *indices) {
    const geometry g = *map->g;
    const tap_range *heights = map->ranges[HEIGHT_AXIS];
    const int64_t left = g.out[WIDTH_AXIS] - column;
    const int64_t row_step = g.dilation[HEIGHT_AXIS] * g.in[WIDTH_AXIS];
    const int64_t slice_step = g.dilation[DEPTH_AXIS] * g.in[HEIGHT_AXIS] * g.in[WIDTH_AXIS];
    const tap_range slices = *depth;
    for (int64_t row = 0; row < g.out[HEIGHT_AXIS]; row++) {
        const tap_range *height = &heights[row];
        const int64_t rows = height->end - height->first;
        const int64_t at = row_at(&g, &slices, slices.first, height, height->first) + 2 * column;
        leader best = pool_pairs(plane, at, left);
        challenge_with_rows(&best, plane, at, row_step, 1, rows, left);
        for (int64_t i = 1; UNLIKELY(i < slices.end - slices.first); i++) {
            challenge_with_rows(&best, plane, at + i * slice_step, row_step, 0, rows, left);
        }
        prefetch_next_page(out + row * g.out[WIDTH_AXIS]);
        store(out + row * g.out[WIDTH_AXIS], best.value, left);
        if (!indices) continue;
        prefetch_next_page(indices + row * g.out[WIDTH_AXIS]);
        store_indices(indices + row * g.out[WIDTH_AXIS], best.index, left);
    }
}

static void pool_by_pairs(const job *work, const span *share) {
    const max_pool_job *m = (const max_pool_job *)work;
    const geometry *g = m->map.g;
    for (int64_t plane = share->begin; plane < share->end; plane++) {
        for (int64_t slice = 0; slice < g->out[DEPTH_AXIS]; slice++) {
            const int64_t start = (plane * g->out[DEPTH_AXIS] + slice) * g->out[HEIGHT_AXIS] * g->out[WIDTH_AXIS];
            for (int64_t column = 0; column < g->out[WIDTH_AXIS]; column += LANES) {
                pool_strip(&m->map, &m->map.ranges[DEPTH_AXIS][slice], m->x + plane * volume(g->in), column,
                           m->out + start + column, m->indices ? m->indices + start + column : NULL);
            }
        }
    }
}

void VARIANT(max_pool)(gt_context *ctx, const max_pool_problem *p) {
    if (p->out->count == 0) return;
    const int64_t planes = extent(p->x, 0, 2);
    max_pool_job m = {
        .base = {.run = pool_by_pairs, .items = planes, .cost = COST_PER_ELEMENT * (double)p->x->count},
        .x = gt__dense(ctx, p->x),
        .out = (real *)p->out->data,
        .indices = p->indices ? (int64_t *)p->indices->data : NULL,
    };
    if (!map_windows(ctx, &p->window, planes, &m.map)) return;
    if (!pairs_off(&p->window)) {
        carver measure = {0};
        lay_out(&m, &measure);
        m.base.run = pool_bundles;
        m.base.items = ceil_div(planes, LANES);
        m.base.scratch_bytes = measure.used;
    }
    gt__run_job(ctx, &m.base);
}
