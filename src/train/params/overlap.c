/* Finding tensors of a set that share an element. Views of one array may interleave, as its columns do, so where ranges
 * of addresses meet, the elements themselves are marked. */
#include "base/addresses.h"
#include "train/params/set.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    address_range range;
    const member *member;
} region;

static int compare_starts(const void *left, const void *right) {
    const region *a = left;
    const region *b = right;
    if (a->range.begin != b->range.begin) return a->range.begin < b->range.begin ? -1 : 1;
    return (a->member > b->member) - (a->member < b->member);
}

static const tensor *tensor_in(const region *r) { return tensor_of(r->member->tensor); }

/* A bit for each `unit` bytes from `begin` on. */
typedef struct {
    uint8_t *bits;
    uintptr_t begin, unit;
} marks;

typedef enum { MARK, TEST } use;

/* Returns whether a TEST met a mark. */
static bool visit_elements(const marks *m, const tensor *t, use how) {
    layout distinct = {0}; /* without the axes of an expansion, which may be of any length */
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->stride[axis] != 0) append_axis(&distinct, t->shape[axis], t->stride[axis]);
    }
    const tensor part = gt__part_of(t, 0, &distinct);
    for (int64_t i = 0; i < part.count; i++) {
        const uintptr_t first = ((uintptr_t)gt__element(&part, i) - m->begin) / m->unit;
        for (uintptr_t bit = first; bit < first + (uintptr_t)size_of(t->dtype) / m->unit; bit++) {
            const uint8_t mask = (uint8_t)(1U << bit % CHAR_BIT);
            if (how == MARK) m->bits[bit / CHAR_BIT] |= mask;
            if (how == TEST && (m->bits[bit / CHAR_BIT] & mask)) return true;
        }
    }
    return false;
}

/* For regions that end by `end`, and whose ranges form one chain. */
static void check_chain(gt_context *ctx, const region *regions, int count, uintptr_t end) {
    marks m = {.begin = regions[0].range.begin, .unit = sizeof(double)};
    for (int i = 0; i < count; i++) {
        m.unit = (uintptr_t)min64((int64_t)m.unit, size_of(tensor_in(&regions[i])->dtype));
    }
    const size_t size = (end - m.begin) / m.unit / CHAR_BIT + 1;
    m.bits = gt__temporary(ctx, 1, size);
    if (!m.bits) return;
    memset(m.bits, 0, size);
    int later = 0;
    for (; later < count && !visit_elements(&m, tensor_in(&regions[later]), TEST); later++) {
        visit_elements(&m, tensor_in(&regions[later]), MARK);
    }
    if (later == count) return;

    memset(m.bits, 0, size);
    visit_elements(&m, tensor_in(&regions[later]), MARK);
    int earlier = 0;
    while (!visit_elements(&m, tensor_in(&regions[earlier]), TEST)) {
        earlier++;
    }
    gt__report(ctx, GT_ERROR_ARGUMENT,
               "'%s' and '%s' share memory, but are two tensors; to tie them, add one tensor under both names, and "
               "make any view of it where it is used",
               name_of(regions[earlier].member), name_of(regions[later].member));
}

static int list_regions(const gt_params *set, region *regions) {
    int count = 0;
    for (int i = 0; i < set->count; i++) {
        const member *m = &set->members[i];
        const tensor *t = tensor_of(m->tensor);
        if (m->first != i || t->count == 0 || t->storage->read_only) continue;
        regions[count] = (region){.range = gt__addresses_of(t), .member = m};
        count++;
    }
    return count;
}

bool gt__check_apart(gt_params *set) {
    gt_context *ctx = set->ctx;
    if (!set->has_views || set->known_apart == set->count) return ok(ctx);
    region *regions = gt__temporary(ctx, set->count, sizeof *regions);
    if (!regions) return false;
    const int count = list_regions(set, regions);
    qsort(regions, (size_t)count, sizeof *regions, compare_starts);
    for (int first = 0, next = 0; first < count && ok(ctx); first = next) {
        uintptr_t end = regions[first].range.end;
        for (next = first + 1; next < count && regions[next].range.begin < end; next++) {
            if (regions[next].range.end > end) end = regions[next].range.end;
        }
        if (next - first > 1) check_chain(ctx, regions + first, next - first, end);
    }
    if (ok(ctx)) set->known_apart = set->count;
    return ok(ctx);
}
