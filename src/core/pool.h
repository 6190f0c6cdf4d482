/* The memory pool: 64-byte aligned blocks from the allocator, recycled by size class. */
#ifndef GT_CORE_POOL_H
#define GT_CORE_POOL_H

#include "kernels/kernels.h"

#if defined(__SANITIZE_ADDRESS__)
#define POOL_POISONS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOL_POISONS
#endif
#endif

#ifdef POOL_POISONS
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum {
    POOL_UNIT = 64,
    HEADER_ROOM = 3 * POOL_UNIT,
    EXACT_CLASSES = (HEADER_ROOM + 1024) / POOL_UNIT,
    SIZE_CLASSES = 440
};

typedef struct cached_block {
    struct cached_block *next;
} cached_block;

typedef struct resident {
    struct resident *next;
    size_t size;
} resident;

typedef struct {
    size_t live, peak;
    cached_block *cache[SIZE_CLASSES];
    size_t pooled; /* live and cached */
    size_t held;   /* pooled and resident */
    size_t limit;
    bool at_limit; /* the limit, and not the allocator, refused last */
    uint64_t calls;
    resident *residents;
    gt_allocator allocator;
} pool;

/* Small classes are one unit apart. Large ones are room for a tensor's headers, plus 8 to 15 times a power of 2. */
ALWAYS_INLINE size_t class_of(size_t size) {
    if (size <= (size_t)EXACT_CLASSES * POOL_UNIT) return (size + POOL_UNIT - 1) / POOL_UNIT;
    const size_t rest = size - HEADER_ROOM - 1, shift = (size_t)(60 - __builtin_clzll(rest));
    return EXACT_CLASSES + 8 * (shift - 7) + (rest >> shift) - 7;
}

ALWAYS_INLINE size_t class_size(size_t bin) {
    if (bin <= EXACT_CLASSES) return bin * POOL_UNIT;
    return HEADER_ROOM + ((8 + (bin - EXACT_CLASSES) % 8) << ((bin - EXACT_CLASSES) / 8 + 7));
}

/* Puts a block of that class in the cache, if the allocator and the limit allow. */
bool gt__pool_refill(pool *p, size_t bin);

/* Zeroed memory that lasts as long as the pool, for what a stale reference may still point to. */
void *gt__pool_resident(pool *p, size_t size);

/* Gives everything back; no block may be live. */
void gt__pool_end(pool *p);

gt_allocator gt__default_allocator(void);

/* `size` is from 1 to 2^60. NULL without memory. */
ALWAYS_INLINE void *pool_take(pool *p, size_t size) {
    const size_t bin = class_of(size);
    if (__builtin_expect(!p->cache[bin], 0) && !gt__pool_refill(p, bin)) return NULL;
    cached_block *taken = p->cache[bin];
    p->cache[bin] = taken->next;
    __builtin_prefetch(taken->next, 1); /* a long tape's blocks have left the nearer caches */
    p->live += class_size(bin);
    if (p->live > p->peak) p->peak = p->live;
    ASAN_UNPOISON_MEMORY_REGION(taken, size);
    return taken;
}

ALWAYS_INLINE void pool_give(pool *p, void *memory, size_t size) {
    const size_t bin = class_of(size);
    cached_block *given = memory;
    given->next = p->cache[bin];
    p->cache[bin] = given;
    p->live -= class_size(bin);
    ASAN_POISON_MEMORY_REGION(given + 1, class_size(bin) - sizeof *given);
}

#endif
