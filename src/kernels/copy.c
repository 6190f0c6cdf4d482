/* Strided copies, with transposition in registers. */
#include "kernels/variant.h"

#define KEPT(lane, distance) (((lane) & (distance) ? LANES + (lane) - (distance) : (lane)) % (2 * LANES))
#define MOVED(lane, distance) (((lane) & (distance) ? LANES + (lane) : (lane) + (distance)) % (2 * LANES))

/* Swaps the off-diagonal blocks of side `distance` that rows a and b take part in. */
ALWAYS_INLINE void exchange(vec *a, vec *b, int distance) {
    const vec x = *a, y = *b;
    switch (distance) {
    case 1: *a = SHUFFLE(x, y, KEPT, 1), *b = SHUFFLE(x, y, MOVED, 1); break;
    case 2: *a = SHUFFLE(x, y, KEPT, 2), *b = SHUFFLE(x, y, MOVED, 2); break;
    case 4: *a = SHUFFLE(x, y, KEPT, 4), *b = SHUFFLE(x, y, MOVED, 4); break;
    default: *a = SHUFFLE(x, y, KEPT, 8), *b = SHUFFLE(x, y, MOVED, 8); break;
    }
}

/* Reads `cols` runs of `rows` elements, and writes `rows` runs of `written`; each count is at most LANES. */
ALWAYS_INLINE void transpose_square(const real *from, int64_t from_step, int64_t rows, int64_t cols, real *to,
                                    int64_t to_step, int64_t written) {
    vec square[LANES];
    UNROLLED
    for (int j = 0; j < LANES; j++) square[j] = j < cols ? load(from + j * from_step, rows) : splat(0);
    UNROLLED
    for (int stage = 0; stage < 4; stage++) {
        const int distance = 1 << stage;
        UNROLLED
        for (int j = 0; j < LANES; j++)
            if (distance < LANES && !(j & distance)) exchange(&square[j], &square[j + distance], distance);
    }
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < rows) store(to + i * to_step, square[i], written);
}

static void transpose(int64_t rows, int64_t cols, const real *from, int64_t from_step, real *to, int64_t to_step,
                      bool padded) {
    for (int64_t j = 0; j < cols; j += LANES)
        for (int64_t i = 0; i < rows; i += LANES) {
            const real *source = from + j * from_step + i;
            real *target = to + i * to_step + j;
            if (rows - i >= LANES && cols - j >= LANES)
                transpose_square(source, from_step, LANES, LANES, target, to_step, LANES);
            else
                transpose_square(source, from_step, rows - i, cols - j, target, to_step, padded ? LANES : cols - j);
        }
}

void copy_matrix(int64_t rows, int64_t cols, const matrix *from, real *to, int64_t to_step, bool padded) {
    const real *x = from->data;
    const int64_t step = cols == 1 ? 1 : from->col_step, row_step = from->row_step;
    if (step != 0 && step != 1 && row_step == 1 && rows > 2) {
        transpose(rows, cols, x, step, to, to_step, padded);
        return;
    }
    for (int64_t i = 0; i < rows; i++) {
        const real *source = x + i * row_step;
        real *target = to + i * to_step;
        if (step == 1) {
            for (int64_t j = 0; j < cols; j += LANES)
                store(target + j, load(source + j, cols - j), padded ? LANES : cols - j);
        } else if (step == 0) {
            const vec value = splat(*source);
            for (int64_t j = 0; j < cols; j += LANES) store(target + j, value, padded ? LANES : cols - j);
        } else {
            if (padded) store(target + (cols - 1) / LANES * LANES, splat(0), LANES);
            for (int64_t j = 0; j < cols; j++) target[j] = source[j * step];
        }
    }
}

static void copy(const block *b) {
    const int64_t size = sizeof(real);
    if (b->col_step[0] != size) {
        gt__convert(b);
        return;
    }
    const matrix from = {b->data[1], b->row_step[1] / size, b->col_step[1] / size};
    copy_matrix(b->rows, b->cols, &from, (real *)b->data[0], b->row_step[0] / size, false);
}

void VARIANT(install_copy)(kernel_set *set) { set->copy = copy; }
