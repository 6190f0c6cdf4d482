/* A short store for loops that make many. AVX2's masked one takes AMD's Zen 3 as long as a dozen plain ones. */
#ifndef GT_KERNELS_SIMD_PIECES_H
#define GT_KERNELS_SIMD_PIECES_H

#include "kernels/simd/vector.h"

/* Does what `store` does, with a piece for each bit of `left`. */
ALWAYS_INLINE void store_in_pieces(real *to, vec v, int64_t left) {
#if VECTOR_BYTES == 32
    if (LIKELY(left >= LANES)) {
        store(to, v, LANES);
        return;
    }
    if (left == 1) { /* as with 2^n + 1 columns; it spares them 10% */
        to[0] = v[0];
        return;
    }
    if (LANES > 4 && (left & 4)) {
        memcpy(to, &v, 4 * sizeof(real));
        v = SHUFFLE(v, v, PARTNER, 4);
    }
    if (left & 2) {
        memcpy(to + (left & 4), &v, 2 * sizeof(real));
        v = SHUFFLE(v, v, PARTNER, 2);
    }
    if (left & 1) to[left - 1] = v[0];
#else
    store(to, v, left);
#endif
}

#endif
