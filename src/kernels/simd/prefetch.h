/* The processor fetches ahead only within a page and along a few streams. Kernels that go from plane to plane ask for
 * the next ones themselves, a line at a time, so that memory is busy while they compute. */
#ifndef GT_KERNELS_SIMD_PREFETCH_H
#define GT_KERNELS_SIMD_PREFETCH_H

#include "kernels/simd/vector.h"

/* Fetches into the second-level cache what lies `ahead` elements further on. Any address will do. */
ALWAYS_INLINE void fetch_ahead(const real *at, int64_t ahead) {
    const uintptr_t address = (uintptr_t)at + (uintptr_t)ahead * sizeof(real);
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
