/* Strided copies, with transposition in registers. */
#include "kernels/elementwise/copy_matrix.h"

#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/copy_narrow.h"
#include "kernels/elementwise/copy_run.h"
#include "kernels/simd/transpose.h"

/* Reads `cols` runs of `rows` elements, and writes `rows` runs of `written`; each count is at most LANES. */
ALWAYS_INLINE void transpose_square(const real *from, int64_t from_step, int64_t rows, int64_t cols, real *to,
                                    int64_t to_step, int64_t written) {
    vec square[LANES];
    UNROLLED
    for (int j = 0; j < LANES; j++) {
        square[j] = j < cols ? load(from, rows) : splat(0);
        if (j + 1 < cols) from += from_step;
    }
    transpose_within_groups(square);
    transpose_groups(square);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        if (i < rows) store(to, square[i], written);
        if (i + 1 < rows) to += to_step;
    }
}

/* Not inlined, as a loop around them would keep an address for every run. */
NEVER_INLINE static void transpose_whole(const real *from, int64_t from_step, real *to, int64_t to_step) {
    transpose_square(from, from_step, LANES, LANES, to, to_step, LANES);
}

NEVER_INLINE static void transpose_edge(const real *from, int64_t from_step, int64_t rows, int64_t cols, real *to,
                                        int64_t to_step, int64_t written) {
    transpose_square(from, from_step, rows, cols, to, to_step, written);
}

/* The last square along a side steps back over the one before it, if that makes it whole. */
static void transpose(int64_t rows, int64_t cols, const real *from, int64_t from_step, real *to, int64_t to_step,
                      bool padded) {
    const int64_t last_row = max64(rows - LANES, 0);
    const int64_t last_col = padded ? cols : max64(cols - LANES, 0);
    for (int64_t col = 0; col < cols; col += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            const int64_t i = min64(row, last_row);
            const int64_t j = min64(col, last_col);
            const real *source = from + j * from_step + i;
            real *target = to + i * to_step + j;
            if (rows >= LANES && cols - j >= LANES) {
                transpose_whole(source, from_step, target, to_step);
            } else {
                /* A whole vector may run on into the next rows, which are written later. That spares a mask. */
                const bool has_room = padded || (to_step == cols && (rows - i - LANES) * cols >= LANES);
                transpose_edge(source, from_step, rows - i, cols - j, target, to_step, has_room ? LANES : cols - j);
            }
        }
    }
}

/* Rows of adjacent elements, or with a `step` of 0 of one element. */
ALWAYS_INLINE void copy_rows(int lanes, int64_t rows, int64_t cols, const real *from, int64_t row_step, int64_t step,
                             real *to, int64_t to_step) {
    for (int64_t i = 0; i < rows; i++) {
        copy_run(lanes, to + i * to_step, from + i * row_step, step, cols);
    }
}

/* The same, with zeros up to a whole number of vectors. */
ALWAYS_INLINE void copy_rows_padded(int64_t rows, int64_t cols, const real *from, int64_t row_step, int64_t step,
                                    real *to, int64_t to_step) {
    const int64_t tail = cols & (LANES - 1);
    const int64_t whole = cols - tail;
    for (int64_t i = 0; i < rows; i++) {
        const real *source = from + i * row_step;
        real *target = to + i * to_step;
        const vec first = splat(*source);
        for (int64_t j = 0; j < whole; j += LANES) {
            store(target + j, step ? load(source + j, LANES) : first, LANES);
        }
        store(target + whole, step ? load(source + whole, tail) : first, LANES);
    }
}

#define MIRRORED(lane, unused) (LANES - 1 - (lane))

/* to[j] = from[-j] */
static void copy_reversed(int64_t count, const real *from, real *to) {
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        const vec v = load(from - j - (LANES - 1), LANES);
        store(to + j, SHUFFLE(v, v, MIRRORED, 0), LANES);
    }
    for (; j < count; j++) {
        to[j] = from[-j];
    }
}

void copy_matrix(int64_t rows, int64_t cols, const strided_matrix *from, real *to, int64_t to_step, bool padded) {
    const real *x = from->data;
    const int64_t step = cols == 1 ? 1 : from->col_step;
    const int64_t row_step = from->row_step;
    if (cols == 0) return;
    if (LANES > 1 && !SAVES_SPACE && !padded && try_copying_narrow(rows, cols, from, to, to_step)) return;
    if ((step == 0 || step == 1) && padded && cols % LANES != 0) {
        copy_rows_padded(rows, cols, x, row_step, step, to, to_step);
    } else if (LANES > 1 && step == 1) {
        WITH_PIECES(cols, copy_rows, rows, cols, x, row_step, 1, to, to_step);
    } else if (LANES > 1 && step == 0) {
        WITH_PIECES(cols, copy_rows, rows, cols, x, row_step, 0, to, to_step);
    } else if (LANES > 1 && row_step == 1 && rows > 2) {
        transpose(rows, cols, x, step, to, to_step, padded);
    } else {
        for (int64_t i = 0; i < rows; i++) {
            if (padded) store(to + i * to_step + (cols - 1) / LANES * LANES, splat(0), LANES);
            if (LANES > 1 && step == -1) {
                copy_reversed(cols, x + i * row_step, to + i * to_step);
                continue;
            }
#pragma GCC unroll 4
            for (int64_t j = 0; j < cols; j++) {
                to[i * to_step + j] = x[i * row_step + j * step];
            }
        }
    }
}

void VARIANT(copy_block)(const loop_block *b) {
    const int64_t size = sizeof(real);
    if (b->col_step[0] != size) {
        gt__convert_block(b);
        return;
    }
    const strided_matrix from = {
        .data = b->data[1], .row_step = b->row_step[1] / size, .col_step = b->col_step[1] / size};
    copy_matrix(b->rows, b->cols, &from, (real *)b->data[0], b->row_step[0] / size, false);
}
