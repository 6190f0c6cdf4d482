/* Testing a name against a pattern, without trying each of its alternatives. */
#include "io/params.h"

#include <stdlib.h>
#include <string.h>

static int compare_fixed(const void *left, const void *right) {
    const alternative *a = left;
    const alternative *b = right;
    if (a->fixed != b->fixed) return a->fixed < b->fixed ? -1 : 1;
    return memcmp(a->text, b->text, a->fixed);
}

name_filter gt__new_filter(const file *f, const char *pattern) {
    name_filter filter = {0};
    for (const char *rest = pattern; rest; filter.count++) {
        next_alternative(&rest);
    }
    filter.alternatives = gt__buffer(f, filter.count * (int64_t)sizeof *filter.alternatives);
    if (!filter.alternatives) return (name_filter){0};
    for (alternative *a = filter.alternatives; pattern; a++) {
        *a = next_alternative(&pattern);
        if (a->fixed > filter.longest_fixed) filter.longest_fixed = a->fixed;
    }
    qsort(filter.alternatives, (size_t)filter.count, sizeof *filter.alternatives, compare_fixed);
    return filter;
}

/* Tries the alternatives whose fixed text is the name's first `length` bytes. */
static bool matches_by_start(const name_filter *filter, const char *name, size_t length) {
    const alternative start = {.text = name, .fixed = length};
    const alternative *a = bsearch(&start, filter->alternatives, (size_t)filter->count, sizeof start, compare_fixed);
    if (!a) return false;
    while (a > filter->alternatives && compare_fixed(a - 1, &start) == 0) {
        a--;
    }
    for (; a < filter->alternatives + filter->count && compare_fixed(a, &start) == 0; a++) {
        if (alternative_matches(*a, name)) return true;
    }
    return false;
}

bool gt__filter_matches(const name_filter *filter, const char *name) {
    if (filter->count == 0) return false;
    const size_t name_length = strlen(name);
    for (size_t length = 0; length <= name_length && length <= filter->longest_fixed; length++) {
        if (matches_by_start(filter, name, length)) return true;
    }
    return false;
}
