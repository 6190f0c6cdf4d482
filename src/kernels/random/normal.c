/* Normal draws by Marsaglia's polar method: a point of the square that falls inside the unit disc gives two draws.
 * Both variants compute in double. */
#include "kernels/random/random.h"
#include "kernels/random/stream.h"
#include "kernels/simd/vector_math.h"

enum { MOST_POINTS = 32 };

/* Takes this many points from the stream, and returns how many standard normal draws they gave. */
#define try_points PASTE(gt__try_points_, KERNEL_ISA, _f64)
int64_t try_points(uint64_t state, int64_t points, double *draws);

/* A build without F64 compiles that variant for try_points, but its headers do not declare it. */
void VARIANT(draw_normal)(gt_context *ctx, const normal_problem *p);

void VARIANT(draw_normal)(gt_context *ctx, const normal_problem *p) {
    const double mean = p->mean;
    const double std = p->std;
    const int callers_mode = round_to_nearest();
    real *out = (real *)p->out->data;
    for (int64_t left = p->out->count; left > 0;) {
        double draws[2 * MOST_POINTS];
        const int64_t points = min64(ceil_div(left, 2), MOST_POINTS); /* so the stream never goes too far */
        const int64_t count = min64(try_points(ctx->random, points, draws), left);
        ctx->random = skipped(ctx->random, 2 * points);
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            out[i] = (real)(mean + std * draws[i]);
        }
        out += count;
        left -= count;
    }
    restore_rounding(callers_mode);
}

#if KERNEL_BITS == 64

/* In short loops, so that the processor can overlap the work on several vectors. A point outside is written too, and
 * then written over, as a branch on it could not be predicted. */
int64_t try_points(uint64_t state, int64_t points, double *draws) {
    double xs[MOST_POINTS];
    double ys[MOST_POINTS];
    int64_t gains[MOST_POINTS];
    const int64_t room = round_up(points, LANES);
#pragma omp simd
    for (int64_t i = 0; i < room; i++) {
        xs[i] = 2 * unit_at(state, 2 * i) - 1;
        ys[i] = 2 * unit_at(state, 2 * i + 1) - 1;
    }
    for (int64_t i = 0; i < room; i += LANES) {
        const vec x = load(xs + i, LANES);
        const vec y = load(ys + i, LANES);
        const vec radius_squared = x * x + y * y;
        const ivec inside = (radius_squared < 1) & (radius_squared > 0);
        const vec usable = choose(inside, radius_squared, splat(1));
        const vec factor = square_root(-2 * vec_log(usable) / usable);
        const ivec gain = inside & 2;
        store(xs + i, x * factor, LANES);
        store(ys + i, y * factor, LANES);
        memcpy(gains + i, &gain, sizeof gain);
    }
    int64_t count = 0;
    for (int64_t i = 0; i < points; i++) {
        draws[count] = xs[i];
        draws[count + 1] = ys[i];
        count += gains[i];
    }
    return count;
}

#endif
