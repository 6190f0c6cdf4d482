#include "kernels/conv/lanes.h"

#include "kernels/simd/prefetch.h"
#include "kernels/simd/transpose.h"

ALWAYS_INLINE void square_to_lanes(const real *from, int64_t step, int64_t width, int64_t count, real *to,
                                   const int32_t *at) {
    vec square[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        square[lane] = lane < width ? load(from + lane * step, count) : splat(0);
    }
    transpose_within_groups(square);
    transpose_groups(square);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        if (i < count) store(to + at[i], square[i], LANES);
    }
}

ALWAYS_INLINE void square_to_planes(const real *from, const int32_t *at, int64_t width, int64_t count, real *to,
                                    int64_t step) {
    vec square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        square[i] = i < count ? load(from + at[i], LANES) : splat(0);
    }
    transpose_within_groups(square);
    transpose_groups(square);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < width) store(to + lane * step, square[lane], count);
    }
}

/* A square's worth of what lies ahead. A line holds several vectors, so the planes take turns. */
ALWAYS_INLINE void fetch_square(const plane_runs *p, int64_t i) {
    enum { LINE_BYTES = 64, PER_LINE = LINE_BYTES / sizeof(vec) };
    const int64_t turn = i / LANES % PER_LINE;
    UNROLLED
    for (int lane = 0; lane < LANES; lane += PER_LINE) {
        fetch_ahead(p->data, p->ahead + (lane + turn) * p->step + i);
    }
}

/* In both directions, the last square steps back over the one before it, if that makes it whole. */

void planes_to_lanes(const plane_runs *planes, real *to, const int32_t *at) {
    const plane_runs p = *planes; /* a copy that stores cannot alias */
    const int64_t last = max64(p.count - LANES, 0);
    if (p.width == LANES && p.count >= LANES) {
        for (int64_t next = 0; next < p.count; next += LANES) {
            const int64_t i = min64(next, last);
            fetch_square(&p, next);
            square_to_lanes(p.data + i, p.step, LANES, LANES, to, at + i);
        }
        return;
    }
    for (int64_t next = 0; next < p.count; next += LANES) {
        const int64_t i = min64(next, last);
        square_to_lanes(p.data + i, p.step, p.width, p.count - i, to, at + i);
    }
}

void lanes_to_planes(const real *from, const int32_t *at, const plane_runs *planes) {
    const plane_runs p = *planes;
    const int64_t last = max64(p.count - LANES, 0);
    if (p.width == LANES && p.count >= LANES) {
        for (int64_t next = 0; next < p.count; next += LANES) {
            const int64_t i = min64(next, last);
            fetch_square(&p, next);
            square_to_planes(from, at + i, LANES, LANES, p.data + i, p.step);
        }
        return;
    }
    for (int64_t next = 0; next < p.count; next += LANES) {
        const int64_t i = min64(next, last);
        square_to_planes(from, at + i, p.width, p.count - i, p.data + i, p.step);
    }
}
