/* In all of these, `count` is at least LANES, and the last vectors step back to be whole. */
#include "kernels/elementwise/copy_narrow.h"

/* Formulas for SHUFFLE: the kth vector of those that hold each lane several times */
#define TWICE(lane, k) (((k)*LANES + (lane)) / 2)
#define THRICE(lane, k) (((k)*LANES + (lane)) / 3)
#define FOUR_TIMES(lane, k) (((k)*LANES + (lane)) / 4)

ALWAYS_INLINE void repeat_lanes(vec v, int times, vec *out) {
    if (times == 2) {
        out[0] = SHUFFLE(v, v, TWICE, 0);
        out[1] = SHUFFLE(v, v, TWICE, 1);
    } else if (times == 3) {
        out[0] = SHUFFLE(v, v, THRICE, 0);
        out[1] = SHUFFLE(v, v, THRICE, 1);
        out[2] = SHUFFLE(v, v, THRICE, 2);
    } else {
        out[0] = SHUFFLE(v, v, FOUR_TIMES, 0);
        out[1] = SHUFFLE(v, v, FOUR_TIMES, 1);
        out[2] = SHUFFLE(v, v, FOUR_TIMES, 2);
        out[3] = SHUFFLE(v, v, FOUR_TIMES, 3);
    }
}

ALWAYS_INLINE void repeat_vectors(const real *from, int64_t count, int times, real *to) {
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t i = min64(next, count - LANES);
        vec out[WIDEST_NARROW];
        repeat_lanes(load(from + i, LANES), times, out);
        UNROLLED
        for (int64_t k = 0; k < times; k++) {
            store(to + i * times + k * LANES, out[k], LANES);
        }
    }
}

void repeat_each(const real *from, int64_t count, int64_t times, real *to) {
    INVARIANT(count >= LANES && times >= NARROWEST && times <= WIDEST_NARROW);
    switch (times) {
    case 2: repeat_vectors(from, count, 2, to); break;
    case 3: repeat_vectors(from, count, 3, to); break;
    default: repeat_vectors(from, count, 4, to); break;
    }
}

/* Every third lane of three vectors takes two shuffles: of the first two, and of that with the last. */
#define THIRDS_OF_TWO(lane, first) ((3 * (lane) + (first)) % (2 * LANES))
#define THIRDS_OF_LAST(lane, first) (3 * (lane) + (first) < 2 * LANES ? (lane) : 3 * (lane) + (first)-LANES)
#define EVERY_THIRD(v, first) SHUFFLE(SHUFFLE((v)[0], (v)[1], THIRDS_OF_TWO, first), (v)[2], THIRDS_OF_LAST, first)

ALWAYS_INLINE void unzip(vec a, vec b, vec *even, vec *odd) {
    *even = SHUFFLE(a, b, EVERY_OTHER, 0);
    *odd = SHUFFLE(a, b, EVERY_OTHER, 1);
}

ALWAYS_INLINE void split_lanes(const vec *v, int width, vec *columns) {
    if (width == 2) {
        unzip(v[0], v[1], &columns[0], &columns[1]);
    } else if (width == 3) {
        columns[0] = EVERY_THIRD(v, 0);
        columns[1] = EVERY_THIRD(v, 1);
        columns[2] = EVERY_THIRD(v, 2);
    } else {
        vec even[2];
        vec odd[2];
        unzip(v[0], v[1], &even[0], &odd[0]);
        unzip(v[2], v[3], &even[1], &odd[1]);
        unzip(even[0], even[1], &columns[0], &columns[2]);
        unzip(odd[0], odd[1], &columns[1], &columns[3]);
    }
}

ALWAYS_INLINE void split_vectors(const real *from, int64_t count, int width, real *to, int64_t to_step) {
    for (int64_t next = 0; next < count; next += LANES) {
        const int64_t i = min64(next, count - LANES);
        vec v[WIDEST_NARROW];
        vec columns[WIDEST_NARROW];
        UNROLLED
        for (int64_t k = 0; k < width; k++) {
            v[k] = load(from + i * width + k * LANES, LANES);
        }
        split_lanes(v, width, columns);
        UNROLLED
        for (int64_t k = 0; k < width; k++) {
            store(to + k * to_step + i, columns[k], LANES);
        }
    }
}

void split_columns(const real *from, int64_t count, int64_t width, real *to, int64_t to_step) {
    INVARIANT(count >= LANES && width >= NARROWEST && width <= WIDEST_NARROW);
    switch (width) {
    case 2: split_vectors(from, count, 2, to, to_step); break;
    case 3: split_vectors(from, count, 3, to, to_step); break;
    default: split_vectors(from, count, 4, to, to_step); break;
    }
}

/* A vector that starts with a row holds a few whole ones, and the next is stored over the rest. */
void repeat_row(const real *from, int64_t count, int64_t width, real *to) {
    INVARIANT(count >= LANES && width < LANES);
    real rows[LANES];
    for (int64_t lane = 0, column = 0; lane < LANES; lane++) {
        rows[lane] = from[column];
        column = column + 1 == width ? 0 : column + 1;
    }
    const vec pattern = load(rows, LANES);
    const int64_t step = LANES / width * width;
    for (int64_t j = 0; j < count * width; j += step) {
        store(to + j, pattern, count * width - j);
    }
}
