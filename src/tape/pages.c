#include "tape/pages.h"

#include "base/buffer.h"

enum { PAGE_BYTES = CACHE_LINE + PAGE_CELLS * CELL_BYTES };

_Static_assert(sizeof(page) <= CACHE_LINE, "the cells start after it");

static void open_page(tape_state *tape, page *p) {
    p->link = &tape->open_pages;
    p->next = tape->open_pages;
    if (p->next) p->next->link = &p->next;
    tape->open_pages = p;
}

static void close_page(page *p) {
    *p->link = p->next;
    if (p->next) p->next->link = p->link;
    p->link = NULL;
}

/* The cells of a page at which this many free ones start. */
static uint64_t room_for(const page *p, int cells) {
    uint64_t starts = p->free_cells;
    for (int i = 1; i < cells; i++) {
        starts &= p->free_cells >> i;
    }
    return starts;
}

int gt__find_room(gt_context *ctx, int cells) {
    tape_state *tape = &ctx->tape;
    const page *latest = tape->open_pages;
    while (tape->open_pages) {
        const uint64_t starts = room_for(tape->open_pages, cells);
        if (starts) return __builtin_ctzll(starts);
        close_page(tape->open_pages);
    }
    /* In a fixed buffer, the unused cells of pages would be lost to tensors. */
    if (gt__is_buffer(&ctx->memory.allocator)) return NO_CELL;
    page *fresh = gt__take_idle_block(ctx, PAGE_BYTES);
    if (!fresh) return NO_CELL;
    *fresh = (page){.free_cells = UINT64_MAX, .earlier = {(uintptr_t)latest}};
    for (int i = 1; latest && i < PAGES_AHEAD; i++) {
        fresh->earlier[i] = latest->earlier[i - 1];
    }
    prefetch_lines((uintptr_t)ctx->memory.cache[class_of(PAGE_BYTES)], PAGE_BYTES / CACHE_LINE);
    ASAN_POISON_MEMORY_REGION((char *)fresh + CACHE_LINE, PAGE_BYTES - CACHE_LINE);
    open_page(tape, fresh);
    return 0;
}

void gt__file_page(gt_context *ctx, page *p) {
    if (p->used > 0) {
        open_page(&ctx->tape, p);
        return;
    }
    if (p->link) close_page(p);
    cache_block(&ctx->memory, (cached_block *)p, class_of(PAGE_BYTES));
}
