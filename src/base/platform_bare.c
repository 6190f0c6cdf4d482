/* Bare metal, with picolibc or newlib. */
#define _DEFAULT_SOURCE /* for lgamma_r */

#include "base/platform.h"

#include <math.h>
#include <stdlib.h>

/* These are NULL unless the program links them, so that one without a heap gets none from us. */
#pragma weak malloc
#pragma weak free

/* newlib's aligned_alloc does not link. The byte before a block says how far back malloc's own starts. */
static void *allocate_aligned(void *user, size_t size, size_t alignment) {
    (void)user;
    unsigned char *start = malloc(size + alignment);
    if (!start) return NULL;
    const size_t skipped = alignment - (uintptr_t)start % alignment;
    start[skipped - 1] = (unsigned char)skipped;
    return start + skipped;
}

static void release_aligned(void *user, void *block, size_t size) {
    (void)user;
    (void)size;
    unsigned char *aligned = block;
    free(aligned - aligned[-1]);
}

gt_allocator gt__default_allocator(void) {
    if (!malloc || !free) return (gt_allocator){0};
    return (gt_allocator){.allocate = allocate_aligned, .release = release_aligned};
}

double gt__log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}
