/* Average pooling, and its adjoint. */
#include "kernels/elementwise/copy.h"
#include "kernels/pool/planes.h"
#include "kernels/pool/pool.h"
#include "kernels/simd/sum.h"

/* A window has fewer than 2^31 elements, so the sum of its terms times this cannot overflow. */
#define SAFE_SCALE ((real)0x1p-32)

typedef struct {
    job base; /* items: bundles of planes */
    window_map map;
    const averaging *how;
    const real *x;
    real *out;
} avg_pool_job;

typedef struct {
    bundle base;
    bool count_padding;
} averaging_bundle;

static real divisor_of(const bundle *b, const window_run *run) {
    return ((const averaging_bundle *)b)->count_padding ? (real)run->padded_tap_count : (real)run->tap_count;
}

/* Of the window whose first tap is at `pixel`, with each term times `scale`. */
ALWAYS_INLINE vec window_sum(const bundle *b, const window_run *run, int64_t pixel, real scale) {
    if (run->tap_count <= TERMS_PER_RUN) {
        vec sum = splat(0);
        for (int64_t t = 0; t < run->tap_count; t++) {
            sum += get(b->in, pixel + run->taps[t].pixel, b->width) * scale;
        }
        return sum;
    }
    lane_sums sums = {0};
    for (int64_t t = 0; t < run->tap_count; t++) {
        add_term(&sums, get(b->in, pixel + run->taps[t].pixel, b->width) * scale);
    }
    return lane_totals(&sums);
}

/* 0 where x is finite, and otherwise NaN. */
ALWAYS_INLINE vec nan_unless_finite(vec x) { return x * 0; }

RARELY_CALLED static void mend_overflows(const bundle *b, const window_run *run) {
    for (int64_t i = 0; i < run->count; i++) {
        const int64_t out = run->out + i * run->out_step;
        const vec scaled_sum = window_sum(b, run, run->pixel + i * run->pixel_step, SAFE_SCALE);
        const vec careful = scaled_sum / divisor_of(b, run) / SAFE_SCALE;
        const vec quick = get(b->out, out, b->width);
        put(b->out, out, b->width, choose(is_nan(nan_unless_finite(quick)), careful, quick));
    }
}

static void average(const bundle *shared, const window_run *shared_run) {
    const bundle b = *shared; /* copies that stores cannot alias */
    const window_run run = *shared_run;
    const real divisor = divisor_of(shared, &run);
    vec doubt = splat(0);
    for (int64_t i = 0; i < run.count; i++) {
        const vec sum = window_sum(&b, &run, run.pixel + i * run.pixel_step, 1);
        doubt += nan_unless_finite(sum);
        put(b.out, run.out + i * run.out_step, b.width, sum / divisor);
    }
    if (isnan(across(doubt, plus))) mend_overflows(shared, shared_run);
}

static void spread(const bundle *shared, const window_run *shared_run) {
    const bundle b = *shared;
    const window_run run = *shared_run;
    const real divisor = divisor_of(shared, &run);
    for (int64_t i = 0; i < run.count; i++) {
        const vec portion = get(b.out, run.out + i * run.out_step, b.width) / divisor;
        for (int64_t t = 0; t < run.tap_count; t++) {
            const int64_t at = run.pixel + i * run.pixel_step + run.taps[t].pixel;
            put(b.in, at, b.width, get(b.in, at, b.width) + portion);
        }
    }
}

static void pool_bundles(const job *work, const span *share) {
    const avg_pool_job *a = (const avg_pool_job *)work;
    const int64_t pixels = volume(a->map.g->in);
    const int64_t windows = volume(a->map.g->out);
    averaging_bundle b = {
        .base = lay_out_bundle(&a->map, &(carver){.start = share->scratch}),
        .count_padding = a->how->count_padding,
    };
    for (int64_t first = share->begin * LANES; first < share->end * LANES; first += LANES) {
        const int64_t width = min64(LANES, a->map.planes - first);
        b.base.width = width;
        if (a->how->adjoint) {
            interleave(a->x + first * windows, width, windows, b.base.out);
            memset(b.base.in, 0, (size_t)(pixels * width) * sizeof(real));
            each_window(&b.base, spread);
            separate(b.base.in, width, pixels, a->out + first * pixels);
        } else {
            interleave(a->x + first * pixels, width, pixels, b.base.in);
            each_window(&b.base, average);
            separate(b.base.out, width, windows, a->out + first * windows);
        }
    }
}

void VARIANT(avg_pool)(gt_context *ctx, const avg_pool_problem *p) {
    if (p->out->count == 0) return;
    const geometry *g = &p->how.window;
    const int64_t planes = extent(p->x, 0, 2);
    double terms = (double)planes;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        terms *= (double)g->out[axis] * (double)min64(g->size[axis], g->in[axis]);
    }
    avg_pool_job a = {
        .base = {.run = pool_bundles, .items = ceil_div(planes, LANES), .cost = terms},
        .how = &p->how,
        .x = gt__dense(ctx, p->x),
        .out = (real *)p->out->data,
    };
    if (!map_windows(ctx, g, planes, &a.map)) return;
    carver measure = {0};
    lay_out_bundle(&a.map, &measure);
    a.base.scratch_bytes = measure.used;
    gt__run_job(ctx, &a.base);
}
