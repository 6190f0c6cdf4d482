/* An allocator in one fixed buffer. The free gaps form a list in the order of their addresses, and each holds its own
 * entry. A block in use has no header, as `release` is told its size. */
#include "base/memory.h"

/* Every gap starts at a multiple of BLOCK_ALIGNMENT, has such a size, and does not touch another. */
typedef struct gap {
    struct gap *next;
    size_t size;
} gap;

/* Takes up the first BLOCK_ALIGNMENT bytes of the buffer. */
typedef struct {
    gap *lowest;
} buffer;

static size_t padding_to_align(uintptr_t number) { return (size_t)(-number % BLOCK_ALIGNMENT); }

static char *end_of(gap *g) { return (char *)g + g->size; }

/* The smallest gap that has room, or NULL. */
static gap **best_fit(buffer *b, size_t size) {
    gap **best = NULL;
    for (gap **link = &b->lowest; *link; link = &(*link)->next) {
        const size_t room = (*link)->size;
        if (room == size) return link;
        if (room > size && (!best || room < (*best)->size)) best = link;
    }
    return best;
}

static void *allocate_in_buffer(void *user, size_t size, size_t alignment) {
    if (!user || size == 0 || size > SIZE_MAX - BLOCK_ALIGNMENT || alignment > BLOCK_ALIGNMENT) return NULL;
    const size_t taken = size + padding_to_align(size);
    gap **link = best_fit(user, taken);
    if (!link) return NULL;
    gap *chosen = *link;
    chosen->size -= taken;
    if (chosen->size == 0) *link = chosen->next;
    return end_of(chosen);
}

static void join_if_touching(gap *g) {
    if (end_of(g) != (char *)g->next) return;
    *g = (gap){.next = g->next->next, .size = g->size + g->next->size};
}

static void release_in_buffer(void *user, void *block, size_t size) {
    buffer *b = user;
    gap *freed = block;
    gap *below = NULL;
    gap **link = &b->lowest;
    while (*link && *link < freed) {
        below = *link;
        link = &below->next;
    }
    *freed = (gap){.next = *link, .size = size + padding_to_align(size)};
    INVARIANT(!below || end_of(below) <= (char *)freed);
    INVARIANT(!freed->next || end_of(freed) <= (char *)freed->next);
    *link = freed;
    join_if_touching(freed);
    if (below) join_if_touching(below);
}

gt_allocator gt_buffer_allocator(void *memory, size_t size) {
    gt_allocator allocator = {.allocate = allocate_in_buffer, .release = release_in_buffer};
    const size_t skipped = padding_to_align((uintptr_t)memory);
    if (!memory || size < skipped + 2 * (size_t)BLOCK_ALIGNMENT) return allocator;
    char *start = (char *)memory + skipped;
    gap *all = (gap *)(start + BLOCK_ALIGNMENT);
    *all = (gap){.size = (size - skipped) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT - BLOCK_ALIGNMENT};
    buffer *b = (buffer *)start;
    b->lowest = all;
    allocator.user = b;
    return allocator;
}
