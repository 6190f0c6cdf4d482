#include "core/pool.h"

#include <stdlib.h>
#include <string.h>

/* Steps of fixed shapes cache about their peak. Far more than that is left over from shapes that have gone. */
enum { CACHE_PER_PEAK = 3, CACHE_ALLOWANCE = 1 << 20 };

static void *allocate_aligned(void *user, size_t size, size_t alignment) {
    (void)user;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release_aligned(void *user, void *memory, size_t size) {
    (void)user, (void)size;
    free(memory);
}

gt_allocator gt__default_allocator(void) { return (gt_allocator){allocate_aligned, release_aligned, NULL}; }

static void give_back(pool *p, void *memory, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    p->held -= size;
    p->allocator.release(p->allocator.user, memory, size);
}

static void empty_cache(pool *p) {
    for (size_t bin = 0; bin < SIZE_CLASSES; bin++)
        while (p->cache[bin]) {
            cached_block *first = p->cache[bin];
            p->cache[bin] = first->next;
            p->pooled -= class_size(bin);
            give_back(p, first, class_size(bin));
        }
}

static void *ask(pool *p, size_t size) {
    p->at_limit = p->limit && p->held + size > p->limit;
    if (p->at_limit) return NULL;
    p->calls++;
    void *memory = p->allocator.allocate(p->allocator.user, size, POOL_UNIT);
    if (memory) p->held += size;
    return memory;
}

static void *obtain(pool *p, size_t size) {
    void *memory = ask(p, size);
    if (memory || p->pooled == p->live) return memory;
    empty_cache(p);
    return ask(p, size);
}

bool gt__pool_refill(pool *p, size_t bin) {
    if (p->pooled - p->live > CACHE_PER_PEAK * p->peak + CACHE_ALLOWANCE) empty_cache(p);
    cached_block *fresh = obtain(p, class_size(bin));
    if (!fresh) return false;
    fresh->next = NULL;
    ASAN_POISON_MEMORY_REGION(fresh + 1, class_size(bin) - sizeof *fresh);
    p->cache[bin] = fresh;
    p->pooled += class_size(bin);
    return true;
}

void *gt__pool_resident(pool *p, size_t size) {
    resident *fresh = obtain(p, POOL_UNIT + size);
    if (!fresh) return NULL;
    *fresh = (resident){p->residents, POOL_UNIT + size};
    p->residents = fresh;
    return memset((char *)fresh + POOL_UNIT, 0, size);
}

void gt__pool_end(pool *p) {
    empty_cache(p);
    while (p->residents) {
        resident *first = p->residents;
        p->residents = first->next;
        give_back(p, first, first->size);
    }
}
