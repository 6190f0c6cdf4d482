/* Each element becomes an unsigned key with the same order. A buffer collects those that may still be among the first
 * k; whenever it is full it is sorted and cut to k, and its last key is what a later element has to beat. */
#include "kernels/index/sort.h"

#include "kernels/element.h"
#include "kernels/lines.h"

#include <math.h>
#include <string.h>

enum { X, OUT }; /* operands of the axes */

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    KEY_BITS = 64,
    FEW_ENTRIES = 48, /* up to which insertion is quicker than sorting by digits */
    LEAST_SPARE = 4,  /* room in the buffer past the first k */
    RUN = 16,         /* of adjacent floats, which are passed over at once if none can be wanted */
    ELEMENT_COST = 16,
};

typedef struct {
    uint64_t key;
    int64_t position;
} entry;

typedef struct {
    job base; /* items: lines */
    const sort_problem *p;
    axis_list lines;
    line_axis along;
    int64_t wanted, capacity;
} sort_job;

typedef struct {
    entry *entries, *spare;
    int64_t *starts; /* of each digit's entries */
} workspace;

static workspace lay_out(carver *scratch, int64_t capacity) {
    workspace w;
    w.entries = carve(scratch, capacity, sizeof(entry));
    w.spare = carve(scratch, capacity, sizeof(entry));
    w.starts = carve(scratch, DIGITS, sizeof(int64_t));
    return w;
}

/* A float's magnitude orders as its bits do, so it counts up or down from the middle of the keys. */
ALWAYS_INLINE uint64_t key_of_float(uint64_t bits, uint64_t sign, uint64_t infinity) {
    const uint64_t size = bits & (sign - 1);
    const uint64_t negative = 0 - (uint64_t)(bits >= sign); /* a mask, as a branch on signs is a guess */
    const uint64_t key = sign + ((size ^ negative) - negative);
    return size > infinity ? sign + infinity + 1 : key;
}

ALWAYS_INLINE uint64_t key_of(gt_dtype dtype, const char *at) {
    uint32_t narrow;
    uint64_t bits;
    switch (dtype) {
    case GT_F32: memcpy(&narrow, at, sizeof narrow); return key_of_float(narrow, 0x80000000, 0x7f800000);
    case GT_F64: memcpy(&bits, at, sizeof bits); return key_of_float(bits, 0x8000000000000000, 0x7ff0000000000000);
    default: return (uint64_t)get_integer(dtype, at) ^ (uint64_t)INT64_MIN;
    }
}

static void sort_by_insertion(entry *entries, int64_t sorted, int64_t count) {
    for (int64_t i = sorted; i < count; i++) {
        const entry next = entries[i];
        int64_t place = i;
        for (; place > 0 && entries[place - 1].key > next.key; place--) {
            entries[place] = entries[place - 1];
        }
        entries[place] = next;
    }
}

static void sort_by_digit(workspace *w, int64_t count, int shift) {
    entry *from = w->entries;
    entry *to = w->spare;
    int64_t *starts = w->starts;
    memset(starts, 0, DIGITS * sizeof *starts);
    for (int64_t i = 0; i < count; i++) {
        starts[(from[i].key >> shift) % DIGITS]++;
    }
    int64_t start = 0;
    for (int digit = 0; digit < DIGITS; digit++) {
        const int64_t with_digit = starts[digit];
        starts[digit] = start;
        start += with_digit;
    }
    for (int64_t i = 0; i < count; i++) {
        to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
    }
    w->entries = to;
    w->spare = from;
}

/* The first `sorted` are in order already. */
static void sort_entries(workspace *w, int64_t sorted, int64_t count) {
    if (count <= FEW_ENTRIES) {
        sort_by_insertion(w->entries, sorted, count);
        return;
    }
    uint64_t differing = 0;
    for (int64_t i = 1; i < count; i++) {
        differing |= w->entries[i].key ^ w->entries[0].key;
    }
    for (int shift = 0; shift < KEY_BITS; shift += DIGIT_BITS) {
        if ((differing >> shift) % DIGITS) sort_by_digit(w, count, shift);
    }
}

/* Whether a whole run comes after `last`, or ties with it. False if there is a NaN. */
ALWAYS_INLINE bool all_lose(gt_dtype dtype, const char *run, const char *last, bool descending) {
    const double sign = descending ? 1 : -1;
    const double bound = sign * get_real(dtype, last);
    int losers = 0;
#pragma omp simd reduction(+ : losers)
    for (int j = 0; j < RUN; j++) {
        if (dtype == GT_F32) {
            losers += (float)sign * ((const float *)run)[j] <= (float)bound;
        } else {
            losers += sign * ((const double *)run)[j] <= bound;
        }
    }
    return losers == RUN;
}

ALWAYS_INLINE void sort_line(const sort_job *s, gt_dtype dtype, offsets start, workspace *w) {
    const sort_problem *p = s->p;
    const int64_t size = size_of(dtype);
    const char *x = p->x->data + start.of[X] * size;
    const int64_t step = s->along.step.of[X] * size;
    const int64_t length = s->along.length;
    const uint64_t flip = p->descending ? UINT64_MAX : 0;
    for (int64_t i = 0; i < s->capacity; i++) {
        w->entries[i] = (entry){.key = key_of(dtype, x + i * step) ^ flip, .position = i};
    }
    sort_entries(w, 0, s->capacity);
    for (int64_t i = s->capacity; i < length;) {
        const uint64_t to_beat = w->entries[s->wanted - 1].key;
        const char *last = x + w->entries[s->wanted - 1].position * step;
        int64_t count = s->wanted;
        while (i < length && count < s->capacity) {
            const int64_t end = min64(i + RUN, length);
            const bool is_run = is_real(dtype) && step == size && end - i == RUN;
            if (is_run && all_lose(dtype, x + i * size, last, p->descending)) i = end;
            for (; i < end && count < s->capacity; i++) {
                const uint64_t key = key_of(dtype, x + i * step) ^ flip;
                if (UNLIKELY(key < to_beat)) w->entries[count++] = (entry){.key = key, .position = i};
            }
        }
        sort_entries(w, s->wanted, count);
    }
    for (int64_t i = 0; i < s->wanted; i++) {
        const int64_t position = w->entries[i].position;
        const int64_t to = moved(start, &s->along, i).of[OUT];
        memcpy(p->values->data + to * size, x + position * step, (size_t)size);
        ((int64_t *)p->positions->data)[to] = position;
    }
}

static void sort_lines(const job *work, const span *share) {
    const sort_job *s = (const sort_job *)work;
    workspace w = lay_out(&(carver){.start = share->scratch}, s->capacity);
    for (int64_t line = share->begin; line < share->end; line++) {
        const offsets start = locate_from(&s->lines, 0, line);
        switch (s->p->x->dtype) {
        case GT_F32: sort_line(s, GT_F32, start, &w); break;
        case GT_F64: sort_line(s, GT_F64, start, &w); break;
        case GT_I64: sort_line(s, GT_I64, start, &w); break;
        case GT_U8: sort_line(s, GT_U8, start, &w); break;
        }
    }
}

void gt__sort(gt_context *ctx, const sort_problem *p) {
    if (p->values->count == 0) return;
    const tensor *operands[LINE_OPERANDS] = {[X] = p->x, [OUT] = p->values};
    sort_job s = {
        .base = {.run = sort_lines, .cost = ELEMENT_COST * (double)p->x->count},
        .p = p,
        .along = axis_through(operands, p->axis),
        .wanted = length_of(p->values, p->axis),
    };
    s.capacity = min64(s.along.length, s.wanted + max64(s.wanted, LEAST_SPARE));
    list_axes(&s.lines, operands, all_axes_except(p->axis));
    carver scratch = {0};
    lay_out(&scratch, s.capacity);
    s.base.items = s.lines.count;
    s.base.scratch_bytes = scratch.used;
    gt__run_job(ctx, &s.base);
}
