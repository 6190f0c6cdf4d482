#include "replay/arena.h"

#include <string.h>

/* A new chunk is this part of those before it, which bounds both their number and what is wasted. */
enum { SMALLEST_CHUNK = 1024, GROWTH_DIVISOR = 16 };

typedef struct chunk {
    struct chunk *next;
    size_t size;
} chunk;

static bool try_growing(arena *a, size_t needed) {
    const int64_t wanted = max64((int64_t)needed, max64(SMALLEST_CHUNK, (int64_t)(a->total / GROWTH_DIVISOR)));
    const size_t size = (size_t)round_up(wanted, BLOCK_ALIGNMENT);
    chunk *fresh = gt__take_uncached(a->ctx, size);
    if (!fresh) {
        a->is_exhausted = true;
        return false;
    }
    *fresh = (chunk){.next = a->chunks, .size = size};
    a->chunks = fresh;
    a->used = sizeof *fresh;
    a->total += size;
    return true;
}

static size_t aligned(size_t offset, size_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

void *gt__arena_take(arena *a, size_t size, size_t alignment) {
    if (a->is_exhausted) return NULL;
    const bool fits = a->chunks && aligned(a->used, alignment) + size <= a->chunks->size;
    if (!fits && !try_growing(a, aligned(sizeof(chunk), alignment) + size)) return NULL;
    char *start = (char *)a->chunks + aligned(a->used, alignment);
    a->used = aligned(a->used, alignment) + size;
    return memset(start, 0, size);
}

void gt__end_arena(arena *a) {
    while (a->chunks) {
        chunk *first = a->chunks;
        a->chunks = first->next;
        gt__give_uncached(a->ctx, first, first->size);
    }
}
