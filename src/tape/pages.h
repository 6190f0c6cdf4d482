/* The tape's memory. Nodes lie side by side on pages, in the order of their recording, so a backward pass reads memory
 * in sequence however long the tape is. A page is a row of cells, with a bit for each. The cells of a node that ends
 * serve later ones, and an empty page goes back to the context's cache.
 *
 * Only the cells that are in use count as live memory. */
#ifndef GT_TAPE_PAGES_H
#define GT_TAPE_PAGES_H

#include "base/memory.h"

enum {
    HAS_PAGES = !SAVES_SPACE, /* or each node has a block of its own */
    CELL_BYTES = 32,
    PAGE_CELLS = 64,
    MOST_CELLS = 16, /* of one node. A page with that many free ones is open to new nodes */
    NO_CELL = UINT8_MAX,
    PAGES_AHEAD = 4, /* of a sweep, that are being fetched */
};

/* Takes up the first CACHE_LINE bytes of its block. The cells follow. */
typedef struct page {
    uint64_t free_cells;
    int used;                       /* cells */
    struct page *next, **link;      /* among the open pages, where *link points to this one; or NULL */
    uintptr_t earlier[PAGES_AHEAD]; /* the addresses of those that were taken before it, which may have gone */
} page;

/* A long tape has left the nearer caches by the time that it is read again. The address may be any at all. */
ALWAYS_INLINE void prefetch_lines(uintptr_t address, int lines) {
#pragma GCC unroll 4
    for (int i = 0; i < lines; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const char *)(address + (uintptr_t)i * CACHE_LINE), 1);
    }
}

/* Where a node lies. */
typedef struct {
    uint16_t size; /* in cells, or the size_class of a block of its own */
    uint8_t cell;  /* the first, or NO_CELL */
} tape_place;

ALWAYS_INLINE uint64_t run_of(int cells) { return ((uint64_t)1 << cells) - 1; }
ALWAYS_INLINE uint64_t cells_at(tape_place at) { return run_of(at.size) << at.cell; }

ALWAYS_INLINE page *page_of(const void *start, tape_place at) {
    INVARIANT(at.cell != NO_CELL);
    return (page *)((const char *)start - (size_t)at.cell * CELL_BYTES - CACHE_LINE);
}

/* For a sweep from the latest node to the earliest: fetches the same place on a page that it will soon come to. */
ALWAYS_INLINE void prefetch_earlier_page(const void *start, tape_place at) {
    if (!HAS_PAGES || UNLIKELY(at.cell == NO_CELL)) return;
    const uintptr_t earlier = page_of(start, at)->earlier[PAGES_AHEAD - 1];
    prefetch_lines(earlier, 1);
    prefetch_lines(earlier + CACHE_LINE + (uintptr_t)at.cell * CELL_BYTES, 2);
}

/* The first cell of the first open page with room for so many, which may be a new one. NO_CELL without memory, which
 * it reports, or if the context has no pages. */
int gt__find_room(gt_context *ctx, int cells);

/* For a page that has become empty, or has regained room. */
void gt__file_page(gt_context *ctx, page *p);

/* Memory of a block's alignment, off the pages. NULL, and a report, if there is none. */
ALWAYS_INLINE void *take_own_block(gt_context *ctx, int64_t size, tape_place *at) {
    void *block = take_block(ctx, size);
    if (block) *at = (tape_place){.size = class_of(size), .cell = NO_CELL};
    return block;
}

/* The next room on the tape. NULL, and a report, if there is none. */
ALWAYS_INLINE void *take_cells(gt_context *ctx, int64_t size, tape_place *at) {
    if (!HAS_PAGES || UNLIKELY(size > (int64_t)MOST_CELLS * CELL_BYTES)) return take_own_block(ctx, size, at);
    const int cells = (int)(((size_t)size + CELL_BYTES - 1) / CELL_BYTES);
    page *p = ctx->tape.open_pages;
    const uint64_t free_cells = p ? p->free_cells : 0;
    int first = free_cells ? __builtin_ctzll(free_cells) : 0;
    if (UNLIKELY(~(free_cells >> first) & run_of(cells))) {
        first = gt__find_room(ctx, cells);
        if (first == NO_CELL) return ok(ctx) ? take_own_block(ctx, size, at) : NULL;
        p = ctx->tape.open_pages;
    }
    *at = (tape_place){.size = (uint16_t)cells, .cell = (uint8_t)first};
    p->free_cells &= ~cells_at(*at);
    p->used += cells;
    count_as_live(&ctx->memory, (size_t)cells * CELL_BYTES);
    char *start = (char *)p + CACHE_LINE + (size_t)at->cell * CELL_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(start, (size_t)size);
    return start;
}

/* Gives back what either of the two took. */
ALWAYS_INLINE void give_cells(gt_context *ctx, void *start, tape_place at) {
    if (!HAS_PAGES || UNLIKELY(at.cell == NO_CELL)) {
        give_block(ctx, start, at.size);
        return;
    }
    page *p = page_of(start, at);
    INVARIANT((p->free_cells & cells_at(at)) == 0);
    p->free_cells |= cells_at(at);
    p->used -= at.size;
    ctx->memory.live -= (size_t)at.size * CELL_BYTES;
    ASAN_POISON_MEMORY_REGION(start, (size_t)at.size * CELL_BYTES);
    if (UNLIKELY(p->used == 0 || (!p->link && p->used <= PAGE_CELLS - MOST_CELLS))) gt__file_page(ctx, p);
}

#endif
