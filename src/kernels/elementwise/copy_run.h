/* Copying a run of adjacent elements, which may be short. It goes in pieces of one size, of which the last steps back
 * over the one before it. That needs neither a call of memcpy nor a masked store, which takes AMD's Zen 3 as long as a
 * dozen plain ones. */
#ifndef GT_KERNELS_ELEMENTWISE_COPY_RUN_H
#define GT_KERNELS_ELEMENTWISE_COPY_RUN_H

#include "kernels/simd/vector.h"

/* to[j] = from[j * step], with a step of 1 or 0. A piece has `lanes` elements, as WITH_PIECES chose for `count`. */
ALWAYS_INLINE void copy_run(int lanes, real *to, const real *from, int64_t step, int64_t count) {
    const size_t bytes = (size_t)lanes * sizeof(real);
    const vec first = splat(*from);
    const int64_t last = count - lanes;
    if (lanes == LANES) {
        for (int64_t j = 0; j < last; j += LANES) {
            store(to + j, step ? load(from + j, LANES) : first, LANES);
        }
    } else if (lanes > 1 && last > 0) {
        memcpy(to, step ? (const void *)from : &first, bytes);
    }
    memcpy(to + last, step ? (const void *)(from + last) : &first, bytes);
}

/* Calls loop(lanes, ...) with the longest piece that fits in `count` elements, as a constant. */
#define WITH_PIECES(count, loop, ...)                                                                                  \
    (LANES == 1 || (count) >= LANES ? loop(LANES, __VA_ARGS__)                                                         \
     : LANES > 8 && (count) >= 8    ? loop(8 % LANES, __VA_ARGS__)                                                     \
     : LANES > 4 && (count) >= 4    ? loop(4 % LANES, __VA_ARGS__)                                                     \
     : LANES > 2 && (count) >= 2    ? loop(2 % LANES, __VA_ARGS__)                                                     \
                                    : loop(1, __VA_ARGS__))

#endif
