/* Linux with glibc or musl, macOS, Emscripten, and other C libraries like them. */
#define _DEFAULT_SOURCE /* for lgamma_r */
#ifndef _REENTRANT
#define _REENTRANT /* the same on macOS */
#endif

#include "base/platform.h"

#include <math.h>
#include <stdlib.h>

static void *allocate_aligned(void *user, size_t size, size_t alignment) {
    (void)user;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release_aligned(void *user, void *block, size_t size) {
    (void)user;
    (void)size;
    free(block);
}

gt_allocator gt__default_allocator(void) {
    return (gt_allocator){.allocate = allocate_aligned, .release = release_aligned};
}

double gt__log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}
