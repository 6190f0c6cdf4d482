/* Memory: aligned blocks from the user's allocator, which are cached by size class when they are given back. */
#ifndef GT_BASE_MEMORY_H
#define GT_BASE_MEMORY_H

#include "base/error.h"

#if defined(__SANITIZE_ADDRESS__)
#define POISONS_CACHED_BLOCKS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POISONS_CACHED_BLOCKS
#endif
#endif

#ifdef POISONS_CACHED_BLOCKS
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

/* Small size classes are one BLOCK_ALIGNMENT apart. A large one is HEADER_ROOM plus 8 to 15 times a power of 2, so that
 * a tensor of a round size wastes nothing, and any other an eighth at most. */
enum {
    HEADER_ROOM = 3 * CACHE_LINE,
    STEP_BITS = 3,
    STEPS_PER_DOUBLING = 1 << STEP_BITS,
    FIRST_STEP_BITS = 7,
};

_Static_assert(LARGEST_SMALL_BLOCK == HEADER_ROOM + (STEPS_PER_DOUBLING << FIRST_STEP_BITS),
               "the large ones follow on");

/* No address space has room for more, and its class still fits a ptrdiff_t. */
#define LARGEST_BLOCK (SIZE_MAX > UINT32_MAX ? (int64_t)1 << 48 : (int64_t)15 << 27)

typedef uint16_t size_class;

typedef struct cached_block {
    struct cached_block *next;
} cached_block;

ALWAYS_INLINE size_class class_of(int64_t size) {
    INVARIANT(size >= 1 && size <= LARGEST_BLOCK);
    if (size <= LARGEST_SMALL_BLOCK) return (size_class)(((size_t)size + BLOCK_ALIGNMENT - 1) / BLOCK_ALIGNMENT);
    const uint64_t last_byte = (uint64_t)size - HEADER_ROOM - 1;
    const int highest_bit = 63 - __builtin_clzll(last_byte);
    const int step_bits = highest_bit - STEP_BITS;
    const int steps = (int)(last_byte >> step_bits) + 1 - STEPS_PER_DOUBLING;
    return (size_class)(SMALL_CLASSES + STEPS_PER_DOUBLING * (step_bits - FIRST_STEP_BITS) + steps);
}

ALWAYS_INLINE size_t size_of_class(size_class bin) {
    if (bin <= SMALL_CLASSES) return (size_t)bin * BLOCK_ALIGNMENT;
    const size_t doublings = (size_t)(bin - SMALL_CLASSES) / STEPS_PER_DOUBLING;
    const size_t steps = (size_t)(bin - SMALL_CLASSES) % STEPS_PER_DOUBLING;
    return HEADER_ROOM + ((STEPS_PER_DOUBLING + steps) << (FIRST_STEP_BITS + doublings));
}

ALWAYS_INLINE void count_as_live(memory_pool *pool, size_t size) {
    pool->live += size;
    if (pool->live > pool->peak) pool->peak = pool->live;
}

/* The first block of a class that has one in the cache. */
ALWAYS_INLINE void *uncache_block(memory_pool *pool, size_class bin, int64_t size) {
    cached_block *taken = pool->cache[bin];
    pool->cache[bin] = taken->next;
    __builtin_prefetch(taken->next, 1); /* a long step's blocks have left the nearer caches */
    ASAN_UNPOISON_MEMORY_REGION(taken, (size_t)size);
    (void)size;
    return taken;
}

ALWAYS_INLINE void cache_block(memory_pool *pool, cached_block *block, size_class bin) {
    block->next = pool->cache[bin];
    pool->cache[bin] = block;
    ASAN_POISON_MEMORY_REGION(block + 1, size_of_class(bin) - sizeof *block);
}

ALWAYS_INLINE void *take_cached(memory_pool *pool, size_class bin, int64_t size) {
    count_as_live(pool, size_of_class(bin));
    return uncache_block(pool, bin, size);
}

/* A block that does not count as live, and that cache_block takes back. NULL, and a report, if there is none. */
void *gt__take_idle_block(gt_context *ctx, int64_t size);

/* take_block for any size, and whatever the cache holds. */
void *gt__take_any_block(gt_context *ctx, int64_t size);

ALWAYS_INLINE bool has_small_block(const gt_context *ctx, int64_t size) {
    return size <= LARGEST_SMALL_BLOCK && ctx->memory.cache[class_of(size)];
}

/* A block of at least `size` bytes, from 1 to INT64_MAX. NULL, and a report, if there is none. */
ALWAYS_INLINE void *take_block(gt_context *ctx, int64_t size) {
    if (!SAVES_SPACE && LIKELY(has_small_block(ctx, size))) return take_cached(&ctx->memory, class_of(size), size);
    return gt__take_any_block(ctx, size);
}

/* `bin` is class_of the size that was asked for. */
ALWAYS_INLINE void give_block_in_line(gt_context *ctx, void *block, size_class bin) {
    memory_pool *pool = &ctx->memory;
    INVARIANT(pool->live >= size_of_class(bin));
    pool->live -= size_of_class(bin);
    cache_block(pool, block, bin);
}

void gt__give_any_block(gt_context *ctx, void *block, size_class bin);
#define give_block INLINE_OR_SHARED(give_block_in_line, gt__give_any_block)

/* Zeroed memory that lasts as long as the context, for what a user's stale reference may still point to. NULL, and a
 * report, if there is none. */
void *gt__take_permanent(gt_context *ctx, size_t size);

/* A block that is neither cached nor counted as live, for the library's own records. NULL, and no report, if there is
 * none.
 */
void *gt__take_uncached(gt_context *ctx, size_t size);
void gt__give_uncached(gt_context *ctx, void *block, size_t size);

/* Gives the allocator everything back. No block may be in use. */
void gt__end_memory(gt_context *ctx);

#endif
