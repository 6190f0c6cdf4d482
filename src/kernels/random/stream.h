/* The random stream: SplitMix64 (Steele, Lea and Flood, 2014). Its whole state is one counter, so any later draw can be
 * computed directly, on any thread. */
#ifndef GT_KERNELS_RANDOM_STREAM_H
#define GT_KERNELS_RANDOM_STREAM_H

#include <stdint.h>

enum { UNIT_BITS = 53 }; /* of a draw that make a double */

/* The state after this many draws. */
static inline uint64_t skipped(uint64_t state, int64_t draws) { return state + (uint64_t)draws * 0x9e3779b97f4a7c15U; }

static inline uint64_t next_bits(uint64_t *state) {
    *state = skipped(*state, 1);
    uint64_t z = *state;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* In [0, 1). */
static inline double next_unit(uint64_t *state) {
    return (double)(int64_t)(next_bits(state) >> (64 - UNIT_BITS)) * 0x1p-53;
}

/* What next_unit gives after `index` other draws. */
static inline double unit_at(uint64_t state, int64_t index) {
    state = skipped(state, index);
    return next_unit(&state);
}

/* In [0, bound), without the bias of a plain remainder. */
static inline uint64_t next_below(uint64_t *state, uint64_t bound) {
    for (;;) {
        const uint64_t bits = next_bits(state);
        const uint64_t rest = bits % bound;
        if (bits - rest <= UINT64_MAX - (bound - 1)) return rest;
    }
}

#endif
