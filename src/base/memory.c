#include "base/memory.h"

#include "base/buffer.h"

#include <string.h>

/* Steps of fixed shapes cache about their peak. Far more than that is left over from shapes that have gone. */
enum { CACHE_PER_PEAK = 3, CACHE_ALLOWANCE = 1 << 20 };

/* Takes up the first BLOCK_ALIGNMENT bytes of its block. */
typedef struct permanent_block {
    struct permanent_block *next;
    size_t size;
} permanent_block;

static void return_to_allocator(memory_pool *pool, void *block, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION(block, size);
    pool->held -= size;
    pool->allocator.release(pool->allocator.user, block, size);
}

static size_t cached_bytes(const memory_pool *pool) { return pool->pooled - pool->live; }

static void empty_cache(memory_pool *pool) {
    for (size_class bin = 0; bin < SIZE_CLASSES && cached_bytes(pool) > 0; bin++) {
        while (pool->cache[bin]) {
            cached_block *first = pool->cache[bin];
            pool->cache[bin] = first->next;
            pool->pooled -= size_of_class(bin);
            return_to_allocator(pool, first, size_of_class(bin));
        }
    }
}

static bool is_within_limit(const memory_pool *pool, int64_t size) {
    return pool->limit == 0 || (uint64_t)size <= pool->limit - pool->held;
}

static void *ask_allocator(memory_pool *pool, size_t size) {
    if (!is_within_limit(pool, (int64_t)size)) return NULL;
    pool->allocator_calls++;
    void *block = pool->allocator.allocate(pool->allocator.user, size, BLOCK_ALIGNMENT);
    if (block) pool->held += size;
    return block;
}

static void report_refusal(gt_context *ctx, int64_t size) {
    const memory_pool *pool = &ctx->memory;
    const buffer_usage buffer = gt__buffer_usage(&pool->allocator);
    if (is_within_limit(pool, size) && buffer.size > 0) {
        gt__report(ctx, GT_ERROR_MEMORY,
                   "out of memory: %" PRId64
                   " bytes were refused, with %zu held in a buffer of %zu, whose largest gap is %zu",
                   size, pool->held, buffer.size, buffer.largest_gap);
    } else if (is_within_limit(pool, size)) {
        gt__report(ctx, GT_ERROR_MEMORY, "out of memory: %" PRId64 " bytes were refused, with %zu held", size,
                   pool->held);
    } else {
        gt__report(ctx, GT_ERROR_MEMORY, "%" PRId64 " more bytes, with %zu held, would pass the memory limit of %zu",
                   size, pool->held, pool->limit);
    }
}

/* The cache gives way before a refusal is final. In a fixed buffer it always does, or it would strew the blocks in use,
 * and the size that a job needs would depend on the size that it is given. */
void *gt__take_uncached(gt_context *ctx, size_t size) {
    memory_pool *pool = &ctx->memory;
    if (gt__is_buffer(&pool->allocator)) empty_cache(pool);
    void *block = ask_allocator(pool, size);
    if (block || cached_bytes(pool) == 0) return block;
    empty_cache(pool);
    return ask_allocator(pool, size);
}

void gt__give_uncached(gt_context *ctx, void *block, size_t size) { return_to_allocator(&ctx->memory, block, size); }

static void *obtain(gt_context *ctx, size_t size) {
    void *block = gt__take_uncached(ctx, size);
    if (!block) report_refusal(ctx, (int64_t)size);
    return block;
}

static bool is_cache_too_large(const memory_pool *pool) {
    return cached_bytes(pool) > CACHE_PER_PEAK * (uint64_t)pool->peak + CACHE_ALLOWANCE;
}

/* Puts a new block for this size in the cache, or reports why not. */
RARELY_CALLED static bool try_refilling(gt_context *ctx, int64_t size) {
    if (size > LARGEST_BLOCK) {
        report_refusal(ctx, size);
        return false;
    }
    memory_pool *pool = &ctx->memory;
    if (is_cache_too_large(pool)) empty_cache(pool);
    const size_class bin = class_of(size);
    INVARIANT(bin < SIZE_CLASSES && !pool->cache[bin]);
    cached_block *fresh = obtain(ctx, size_of_class(bin));
    if (!fresh) return false;
    pool->pooled += size_of_class(bin);
    cache_block(pool, fresh, bin);
    return true;
}

void *gt__take_idle_block(gt_context *ctx, int64_t size) {
    const bool is_cached = size <= LARGEST_BLOCK && ctx->memory.cache[class_of(size)];
    return is_cached || try_refilling(ctx, size) ? uncache_block(&ctx->memory, class_of(size), size) : NULL;
}

void *gt__take_any_block(gt_context *ctx, int64_t size) {
    void *block = gt__take_idle_block(ctx, size);
    if (block) count_as_live(&ctx->memory, size_of_class(class_of(size)));
    return block;
}

void *gt__take_permanent(gt_context *ctx, size_t size) {
    permanent_block *fresh = obtain(ctx, BLOCK_ALIGNMENT + size);
    if (!fresh) return NULL;
    *fresh = (permanent_block){.next = ctx->memory.permanent, .size = BLOCK_ALIGNMENT + size};
    ctx->memory.permanent = fresh;
    return memset((char *)fresh + BLOCK_ALIGNMENT, 0, size);
}

void gt__end_memory(gt_context *ctx) {
    memory_pool *pool = &ctx->memory;
    INVARIANT(pool->live == 0); /* every reference that was taken has been dropped */
    empty_cache(pool);
    while (pool->permanent) {
        permanent_block *first = pool->permanent;
        pool->permanent = first->next;
        return_to_allocator(pool, first, first->size);
    }
}

gt_memory gt_memory_usage(const gt_context *ctx) {
    if (!ctx) return (gt_memory){0};
    const memory_pool *pool = &ctx->memory;
    return (gt_memory){
        .live_bytes = pool->live,
        .peak_bytes = pool->peak,
        .cached_bytes = cached_bytes(pool),
        .allocator_calls = pool->allocator_calls,
        .buffer_bytes = gt__buffer_usage(&pool->allocator).needed_size,
    };
}

void gt_release_cache(gt_context *ctx) {
    if (ctx) empty_cache(&ctx->memory);
}

void gt__give_any_block(gt_context *ctx, void *block, size_class bin) { give_block_in_line(ctx, block, bin); }
