/* The random stream: SplitMix64 (Steele, Lea and Flood, 2014), whose whole state is one counter. */
#ifndef GT_KERNELS_STREAM_H
#define GT_KERNELS_STREAM_H

#include <stdint.h>

static inline uint64_t next_bits(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* In [0, 1). */
static inline double next_unit(uint64_t *state) { return (double)(int64_t)(next_bits(state) >> 11) * 0x1p-53; }

/* In [0, bound), without the bias of a plain remainder. */
static inline uint64_t next_below(uint64_t *state, uint64_t bound) {
    for (;;) {
        const uint64_t bits = next_bits(state), rest = bits % bound;
        if (bits - rest <= UINT64_MAX - (bound - 1)) return rest;
    }
}

#endif
