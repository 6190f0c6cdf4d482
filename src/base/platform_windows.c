/* Windows, by MinGW-w64. */
#include "base/platform.h"

#include <malloc.h>

static void *allocate_aligned(void *user, size_t size, size_t alignment) {
    (void)user;
    return _aligned_malloc(size, alignment);
}

static void release_aligned(void *user, void *block, size_t size) {
    (void)user;
    (void)size;
    _aligned_free(block);
}

gt_allocator gt__default_allocator(void) {
    return (gt_allocator){.allocate = allocate_aligned, .release = release_aligned};
}

/* MinGW's lgamma is built on it, but no header declares it. */
double __lgamma_r(double x, int *sign);

double gt__log_gamma(double x) {
    int sign;
    return __lgamma_r(x, &sign);
}
