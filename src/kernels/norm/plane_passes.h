/* Passes over a block of planes that have one weight, for group norm and batch norm. The other arrays are laid out as
 * the block is.
 *
 * A run's `room` is its length and what the same thread writes next after it. A short store is slow on some processors,
 * so a run's last vector is whole if the room allows. */
#ifndef GT_KERNELS_NORM_PLANE_PASSES_H
#define GT_KERNELS_NORM_PLANE_PASSES_H

#include "kernels/norm/moments.h"
#include "kernels/simd/prefetch.h"

/* out = h * weight + bias. Only between runs does it pay to fetch ahead. */
ALWAYS_INLINE void write_result(block b, int64_t room, const lane_moments *given, vec weight, vec bias, real *out) {
    const lane_moments m = *given; /* a copy that stores cannot alias */
    const int64_t whole = min64(b.length, room & -LANES);
    for (int64_t run = 0; run < b.runs; run++) {
        const real *x = b.x + run * b.step;
        real *y = out + run * b.step;
        int64_t j = 0;
        for (; !SAVES_SPACE && b.runs == 1 && j < whole; j += LANES) {
            store(y + j, standardized(&m, load(x + j, LANES)) * weight + bias, LANES);
        }
        for (; j < b.length; j += LANES) {
            fetch_ahead(x + j, b.length);
            fetch_ahead(y + j, b.step);
            store(y + j, standardized(&m, load(x + j, room - j)) * weight + bias, room - j);
        }
    }
}

typedef struct {
    lane_sums of_grad, of_grad_h;
} gradient_sums;

ALWAYS_INLINE void add_gradients(gradient_sums *sums, block b, const lane_moments *m, const real *grad) {
    enum { AT_ONCE = 4 * LANES }; /* make one term, so that the sums wait for fewer additions */
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t first = 0; first < b.length; first += AT_ONCE) {
            vec of_grad = splat(0);
            vec of_grad_h = splat(0);
            UNROLLED
            for (int k = 0; k < AT_ONCE; k += LANES) {
                const int64_t at = run * b.step + first + k;
                const int64_t left = b.length - first - k;
                if (left <= 0) break;
                fetch_ahead(b.x + at, b.step);
                fetch_ahead(grad + at, b.step);
                const vec incoming = load(grad + at, left);
                of_grad += incoming;
                of_grad_h += incoming * trimmed(standardized(m, load(b.x + at, left)), left);
            }
            add_term(&sums->of_grad, of_grad);
            add_term(&sums->of_grad_h, of_grad_h);
        }
    }
}

ALWAYS_INLINE void write_gradient(block b, int64_t room, const lane_moments *given, const real *grad, vec weight,
                                  vec mean_g, vec mean_gh, real *out) {
    const lane_moments m = *given;
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            fetch_ahead(b.x + at, b.length);
            fetch_ahead(grad + at, b.length);
            fetch_ahead(out + at, b.step);
            const vec h = standardized(&m, load(b.x + at, room - j));
            const vec g = load(grad + at, room - j) * weight;
            store(out + at, input_gradient(&m, h, g, mean_g, mean_gh), room - j);
        }
    }
}

ALWAYS_INLINE void write_scaled(block b, int64_t room, vec factor, real *out) {
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            store(out + at, load(b.x + at, room - j) * factor, room - j);
        }
    }
}

#endif
