#include "kernels/elementwise/compare.h"

#include "kernels/elementwise/map_loop.h"

/* A byte for each lane. */
typedef uint8_t bytes __attribute__((vector_size(LANES)));

ALWAYS_INLINE ivec load_mask(const char *from, int64_t left) {
    bytes mask = {0};
    if (LIKELY(left >= LANES)) {
        memcpy(&mask, from, sizeof mask);
    } else {
        for (int64_t lane = 0; lane < left; lane++) {
            mask[lane] = (uint8_t)from[lane];
        }
    }
    ivec widened;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) { /* GCC 12 makes scalar code of __builtin_convertvector here */
        widened[lane] = mask[lane];
    }
    return widened != 0;
}

ALWAYS_INLINE void store_mask(char *to, ivec holds, int64_t left) {
    const bytes mask = __builtin_convertvector(holds & 1, bytes);
    if (LIKELY(left >= LANES)) {
        memcpy(to, &mask, sizeof mask);
        return;
    }
    for (int64_t lane = 0; lane < left; lane++) {
        to[lane] = (char)mask[lane];
    }
}

ALWAYS_INLINE void compare(const map_row *shared, ivec (*relation)(map_values v)) {
    const map_row row = *shared; /* a copy that stores cannot alias */
    const map_values first = first_values(&row, 2);
    for (int64_t j = 0; j < row.count; j += LANES) {
        const int64_t left = row.count - j;
        store_mask(row.out + j, relation(values_at(&row, 2, first, j, left)), left);
    }
}

ALWAYS_INLINE ivec is_equal(map_values v) { return v.x == v.y; }
MAP(equal, 1) { compare(row, is_equal); }

ALWAYS_INLINE ivec is_unequal(map_values v) { return v.x != v.y; }
MAP(unequal, 1) { compare(row, is_unequal); }

ALWAYS_INLINE ivec is_less(map_values v) { return v.x < v.y; }
MAP(less, 1) { compare(row, is_less); }

ALWAYS_INLINE ivec is_at_most(map_values v) { return v.x <= v.y; }
MAP(at_most, 1) { compare(row, is_at_most); }

MAP(select, 1) {
    const map_row r = *row;
    const map_values first = first_values(&r, 2);
    const ivec first_condition = splat((real)(*r.in[2] != 0)) != 0;
    for (int64_t j = 0; j < r.count; j += LANES) {
        const int64_t left = r.count - j;
        const map_values v = values_at(&r, 2, first, j, left);
        const ivec condition = r.adjacent[2] ? load_mask(r.in[2] + j, left) : first_condition;
        store((real *)r.out + j, choose(condition, v.x, v.y), left);
    }
}
