/* An allocator in one fixed buffer. Large blocks go as low as they can and small ones as high, so that small ones do
 * not cut up the room between. A block in use has no header, as `release` is told its size.
 *
 * Where a block goes, counted from its own end of the buffer, never depends on the buffer's size: the middle is used
 * as if the buffer were just as large as has been needed so far. So that high-water mark is the exact size for a job.
 */
#include "base/buffer.h"

#include "base/memory.h"

typedef enum { LOW, HIGH } side;

/* Free memory, which starts with this description of itself. Its address and size are multiples of BLOCK_ALIGNMENT, and
 * it touches no other gap, nor the middle. A long tape leaves many, so they form a treap: a search tree by address,
 * which is balanced because each gap also has a higher pseudo-random priority than its children. NULL is an empty tree.
 */
typedef struct gap {
    struct gap *child[2]; /* on each side */
    size_t size;
    size_t largest; /* size in its tree */
} gap;

/* Takes up the first HEADER_BYTES of the buffer. */
typedef struct {
    gap *gaps;
    char *middle, *middle_end; /* the free memory between the low blocks and the high ones */
    size_t capacity;
    size_t high_water; /* the most that has lain outside the middle */
    size_t size;       /* as it was given */
} buffer;

/* The most that alignment can take is always set aside, so that a size is enough or not at any address. */
enum { HEADER_BYTES = 64, OVERHEAD = HEADER_BYTES + BLOCK_ALIGNMENT - 1 };

_Static_assert(sizeof(buffer) <= HEADER_BYTES && sizeof(gap) <= BLOCK_ALIGNMENT, "each must fit its room");

/* ---- The tree */

static char *end_of(gap *g) { return (char *)g + g->size; }

static size_t largest_in(const gap *tree) { return tree ? tree->largest : 0; }

static uint32_t priority_of(const gap *g) {
    const uint32_t golden_ratio = 0x9e3779b1;
    const uint32_t once = (uint32_t)((uintptr_t)g / BLOCK_ALIGNMENT) * golden_ratio;
    return (once ^ once >> 16) * golden_ratio;
}

/* A tree of one gap, or an empty one for a size of 0. */
static gap *new_gap(char *start, size_t size) {
    if (size == 0) return NULL;
    gap *g = (gap *)start;
    *g = (gap){.size = size, .largest = size};
    return g;
}

static gap *with_child(gap *parent, side which, gap *child) {
    parent->child[which] = child;
    const size_t other = largest_in(parent->child[!which]);
    parent->largest = largest_in(child) > other ? largest_in(child) : other;
    if (parent->size > parent->largest) parent->largest = parent->size;
    return parent;
}

/* All of `low` lies below all of `high`. */
static gap *joined(gap *low, gap *high) {
    if (!low || !high) return low ? low : high;
    if (priority_of(low) > priority_of(high)) return with_child(low, HIGH, joined(low->child[HIGH], high));
    return with_child(high, LOW, joined(low, high->child[LOW]));
}

typedef struct {
    gap *low, *high;
} halves;

/* The gaps that start below `address`, and the others. */
static halves split(gap *tree, const char *address) {
    if (!tree) return (halves){0};
    if ((char *)tree < address) {
        const halves rest = split(tree->child[HIGH], address);
        return (halves){.low = with_child(tree, HIGH, rest.low), .high = rest.high};
    }
    const halves rest = split(tree->child[LOW], address);
    return (halves){.low = rest.low, .high = with_child(tree, LOW, rest.high)};
}

/* The gap furthest to that side which has room, or NULL. */
static gap *outermost(gap *tree, side wanted, size_t size) {
    if (largest_in(tree) < size) return NULL;
    if (largest_in(tree->child[wanted]) >= size) return outermost(tree->child[wanted], wanted, size);
    return tree->size >= size ? tree : outermost(tree->child[!wanted], wanted, size);
}

/* ---- The allocator */

static size_t padding_to_align(uintptr_t number) { return (size_t)(-number % BLOCK_ALIGNMENT); }

static size_t size_of_middle(const buffer *b) { return (size_t)(b->middle_end - b->middle); }

/* The part of the middle that can be used without raising the high-water mark. */
static size_t slack_of(const buffer *b) { return size_of_middle(b) - (b->capacity - b->high_water); }

static void *take_from_middle(buffer *b, side wanted, size_t size) {
    if (size > size_of_middle(b)) return NULL;
    if (size > slack_of(b)) b->high_water += size - slack_of(b);
    if (wanted == HIGH) return b->middle_end -= size;
    b->middle += size;
    return b->middle - size;
}

static void *take_from_gap(buffer *b, gap *chosen, side wanted, size_t size) {
    char *start = (char *)chosen;
    const size_t left = chosen->size - size;
    const halves parts = split(b->gaps, start);
    gap *above = split(parts.high, end_of(chosen)).high;
    b->gaps = joined(joined(parts.low, new_gap(wanted == HIGH ? start : start + size, left)), above);
    return wanted == HIGH ? start + left : start;
}

static void *allocate_in_buffer(void *user, size_t size, size_t alignment) {
    buffer *b = user;
    if (!b || size == 0 || size > b->capacity || alignment > BLOCK_ALIGNMENT) return NULL;
    const size_t taken = size + padding_to_align(size);
    const side wanted = taken <= LARGEST_SMALL_BLOCK ? HIGH : LOW;
    gap *chosen = outermost(b->gaps, wanted, taken);
    if (!chosen) return take_from_middle(b, wanted, taken);
    const side found = (char *)chosen < b->middle ? LOW : HIGH;
    if (found != wanted && taken <= slack_of(b)) return take_from_middle(b, wanted, taken);
    return take_from_gap(b, chosen, wanted, taken);
}

static void release_in_buffer(void *user, void *block, size_t size) {
    buffer *b = user;
    char *start = block;
    char *end = start + size + padding_to_align(size);
    halves parts = split(b->gaps, start);
    gap *below = outermost(parts.low, HIGH, 1);
    gap *above = outermost(parts.high, LOW, 1);
    INVARIANT((!below || end_of(below) <= start) && (!above || end <= (char *)above));
    if (below && end_of(below) == start) {
        start = (char *)below;
        parts.low = split(parts.low, start).low;
    }
    if (above && end == (char *)above) {
        end = end_of(above);
        parts.high = split(parts.high, end).high;
    }
    if (end == b->middle) {
        b->middle = start;
    } else if (start == b->middle_end) {
        b->middle_end = end;
    } else {
        parts.low = joined(parts.low, new_gap(start, (size_t)(end - start)));
    }
    b->gaps = joined(parts.low, parts.high);
    if (size_of_middle(b) == b->capacity) b->high_water = 0; /* the next context starts afresh */
}

gt_allocator gt_buffer_allocator(void *memory, size_t size) {
    gt_allocator allocator = {.allocate = allocate_in_buffer, .release = release_in_buffer};
    if (!memory || size < OVERHEAD) return allocator;
    if (size > PTRDIFF_MAX) return allocator; /* a negative number, as no buffer is that large */
    char *start = (char *)memory + padding_to_align((uintptr_t)memory);
    char *blocks = start + HEADER_BYTES;
    const size_t capacity = (size - OVERHEAD) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    buffer *b = (buffer *)start;
    *b = (buffer){.middle = blocks, .middle_end = blocks + capacity, .capacity = capacity, .size = size};
    allocator.user = b;
    return allocator;
}

bool gt__is_buffer(const gt_allocator *allocator) { return allocator->allocate == allocate_in_buffer; }

buffer_usage gt__buffer_usage(const gt_allocator *allocator) {
    if (!gt__is_buffer(allocator) || !allocator->user) return (buffer_usage){0};
    const buffer *b = allocator->user;
    return (buffer_usage){
        .size = b->size,
        .needed_size = OVERHEAD + b->high_water,
        .largest_gap = largest_in(b->gaps) > size_of_middle(b) ? largest_in(b->gaps) : size_of_middle(b),
    };
}
