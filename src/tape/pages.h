/* The tape's memory. Nodes lie side by side on pages, in the order of their recording, so a backward pass reads memory
 * in sequence however long the tape is. A page is a row of cells, with a bit for each. The cells of a node that ends
 * serve later ones, and an empty page goes back to the context's cache.
 *
 * Only the cells that are in use count as live memory. */
#ifndef GT_TAPE_PAGES_H
#define GT_TAPE_PAGES_H

#include "base/memory.h"

enum {
    CELL_BYTES = SAVES_SPACE ? 16 : 32,
    PAGE_CELLS = 64,
    MOST_CELLS = 16, /* of one node. A page with that many free ones is open to new nodes */
    NO_CELL = UINT8_MAX,
};

/* Takes up the first BLOCK_ALIGNMENT bytes of its block. The cells follow. */
typedef struct page {
    uint64_t free_cells;
    int used;                  /* cells */
    struct page *next, **link; /* among the open pages, where *link points to this one; or NULL */
} page;

/* Where a node lies. */
typedef struct {
    uint16_t size; /* in cells, or the size_class of a block of its own */
    uint8_t cell;  /* the first, or NO_CELL */
} tape_place;

ALWAYS_INLINE uint64_t cells_at(tape_place at) { return (((uint64_t)1 << at.size) - 1) << at.cell; }

/* The cells of a page at which this many free ones start. */
ALWAYS_INLINE uint64_t room_for(const page *p, int cells) {
    uint64_t starts = p->free_cells;
    for (int i = 1; i < cells; i++) {
        starts &= p->free_cells >> i;
    }
    return starts;
}

/* Makes the first open page one with that room. False, and a report, without memory. */
bool gt__find_page(gt_context *ctx, int cells);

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
    if (UNLIKELY(size > (int64_t)MOST_CELLS * CELL_BYTES)) return take_own_block(ctx, size, at);
    const int cells = (int)(((size_t)size + CELL_BYTES - 1) / CELL_BYTES);
    uint64_t starts = ctx->tape.open_pages ? room_for(ctx->tape.open_pages, cells) : 0;
    if (UNLIKELY(!starts)) {
        if (!gt__find_page(ctx, cells)) return NULL;
        starts = room_for(ctx->tape.open_pages, cells);
    }
    page *p = ctx->tape.open_pages;
    *at = (tape_place){.size = (uint16_t)cells, .cell = (uint8_t)__builtin_ctzll(starts)};
    p->free_cells &= ~cells_at(*at);
    p->used += cells;
    count_as_live(&ctx->memory, (size_t)cells * CELL_BYTES);
    char *start = (char *)p + BLOCK_ALIGNMENT + (size_t)at->cell * CELL_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(start, (size_t)size);
    return start;
}

/* Gives back what either of the two took. */
ALWAYS_INLINE void give_cells(gt_context *ctx, void *start, tape_place at) {
    if (UNLIKELY(at.cell == NO_CELL)) {
        give_block(ctx, start, at.size);
        return;
    }
    page *p = (page *)((char *)start - (size_t)at.cell * CELL_BYTES - BLOCK_ALIGNMENT);
    INVARIANT((p->free_cells & cells_at(at)) == 0);
    p->free_cells |= cells_at(at);
    p->used -= at.size;
    ctx->memory.live -= (size_t)at.size * CELL_BYTES;
    ASAN_POISON_MEMORY_REGION(start, (size_t)at.size * CELL_BYTES);
    if (UNLIKELY(p->used == 0 || (!p->link && p->used <= PAGE_CELLS - MOST_CELLS))) gt__file_page(ctx, p);
}

#endif
