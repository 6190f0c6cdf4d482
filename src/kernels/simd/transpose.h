/* Transposition of a square of LANES vectors, in registers. */
#ifndef GT_KERNELS_SIMD_TRANSPOSE_H
#define GT_KERNELS_SIMD_TRANSPOSE_H

#include "kernels/simd/vector.h"

/* Shuffles are quickest within groups of 16 bytes, or of whole groups. */
enum { GROUP = LANES == 1 ? 1 : 16 / sizeof(real), GROUPS = LANES / GROUP };

/* In each group, the lanes of its first (0) or second half, from the two vectors in turns. */
#define ZIP_LANES(lane, half) ((lane) % 2 * LANES + (lane) / GROUP * GROUP + ((lane) % GROUP + (half)*GROUP) / 2)
/* The even (0) or odd groups of both vectors. */
#define EVERY_OTHER_GROUP(lane, first) ((2 * ((lane) / GROUP) + (first)) * GROUP % (2 * LANES) + (lane) % GROUP)

ALWAYS_INLINE void copy_square(vec *to, const vec *from) {
    UNROLLED
    for (int j = 0; j < LANES; j++) {
        to[j] = from[j];
    }
}

/* Transposes each small square of GROUP lanes by GROUP vectors. */
ALWAYS_INLINE void transpose_within_groups(vec *square) {
    UNROLLED
    for (int round = 1; round < GROUP; round *= 2) {
        vec next[LANES];
        UNROLLED
        for (int j = 0; j < LANES; j += 2) {
            const int a = j / GROUP * GROUP + j % GROUP / 2;
            const int b = a + GROUP / 2;
            next[j] = SHUFFLE(square[a], square[b], ZIP_LANES, 0);
            next[j + 1] = SHUFFLE(square[a], square[b], ZIP_LANES, 1);
        }
        copy_square(square, next);
    }
}

/* Moves the small squares to their transposed places. */
ALWAYS_INLINE void transpose_groups(vec *square) {
    UNROLLED
    for (int round = 1; round < GROUPS; round *= 2) {
        vec next[LANES];
        UNROLLED
        for (int j = 0; j < LANES / 2; j++) {
            const int a = j + j / GROUP * GROUP;
            const int b = a + GROUP;
            next[j] = SHUFFLE(square[a], square[b], EVERY_OTHER_GROUP, 0);
            next[j + LANES / 2] = SHUFFLE(square[a], square[b], EVERY_OTHER_GROUP, 1);
        }
        copy_square(square, next);
    }
}

#endif
