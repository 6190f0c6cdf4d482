/* Memory for many small things that end together. It comes straight from the allocator. */
#ifndef GT_REPLAY_ARENA_H
#define GT_REPLAY_ARENA_H

#include "base/memory.h"

typedef struct {
    gt_context *ctx;
    bool is_exhausted; /* it has been refused, which it does not report */
    struct chunk *chunks;
    size_t used, total; /* bytes of the newest chunk, and of all */
} arena;

/* Zeroed; NULL if there is no memory. The alignment is at most BLOCK_ALIGNMENT. */
void *gt__arena_take(arena *a, size_t size, size_t alignment);

#define ARENA_NEW(a, type) ((type *)gt__arena_take(a, sizeof(type), _Alignof(type)))

void gt__end_arena(arena *a);

#endif
