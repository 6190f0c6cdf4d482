/* Matrix products of the sizes where BLIS's packing and call overhead would dominate.
 * A tile of c stays in registers: each step multiplies single elements of a, at any address, by vectors of b. */
#include "kernels/matmul/tile.h"

#include "kernels/elementwise/copy_matrix.h"
#include "kernels/matmul/dots.h"
#include "kernels/matmul/thin.h"
#include "kernels/simd/pieces.h"

enum {
    TILE_ROWS = 6,
    SHORT_TILE_ROWS = 4,
#if VECTOR_BYTES == 64 || defined(__aarch64__)
    TILE_VECTORS = 4, /* 32 registers */
#else
    TILE_VECTORS = 2,
#endif
    SLIM_TILE_ROWS = LANES > 1 ? 8 : TILE_ROWS, /* up to half as wide; fewer sums would wait for each other */
    LAST_TILE_ROWS = TILE_VECTORS / 2,          /* they take no longer than one row does */
    TILE_COLS = TILE_VECTORS * LANES,
    FEW_ROWS = 32, /* more repay a copy that puts b's share of a wide matrix side by side */
    BAND_ROWS = 216,
    NARROW_ROWS = 48,
    NARROW_DEPTH = 8, /* for each column */
    LARGE_SIDE = 512, /* in smaller products, packing b for each band costs more than bands gain */
};

/* ---- A tile: `rows` rows of c from row i on, each of `vectors` vectors. Both counts are constants. */

typedef vec tile_sums[SLIM_TILE_ROWS][TILE_VECTORS];

/* Only a row's last vector can be short. */
ALWAYS_INLINE int64_t left_at(int64_t n, int64_t v, int vectors) { return v + 1 < vectors ? LANES : n - v * LANES; }

ALWAYS_INLINE void start_tile(const panel *p, int64_t i, int rows, int vectors, tile_sums sums) {
    if (UNLIKELY(p->bias && p->bias_by_rows)) {
        UNROLLED
        for (int r = 0; r < rows; r++) {
            const vec start = splat(p->bias[min64(i + r, p->m - 1)]);
            UNROLLED
            for (int v = 0; v < vectors; v++) {
                sums[r][v] = start;
            }
        }
        return;
    }
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        const vec start = p->bias ? load(p->bias + v * LANES, left_at(p->n, v, vectors)) : splat(0);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            sums[r][v] = start;
        }
    }
}

/* Where the rows of a tile start in a or in c. Rows past m repeat the last one. */
ALWAYS_INLINE void find_rows(const int64_t *table, int64_t step, int64_t i, int64_t m, int rows, int64_t *offsets) {
    if (LIKELY(!table && i + rows <= m)) {
        UNROLLED
        for (int r = 0; r < rows; r++) {
            offsets[r] = r == 0 ? i * step : offsets[r - 1] + step;
        }
        return;
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        const int64_t row = min64(i + r, m - 1);
        offsets[r] = table ? table[row] : row * step;
    }
}

ALWAYS_INLINE void add_products(const panel *p, int64_t i, int rows, int vectors, tile_sums sums) {
    int64_t offsets[SLIM_TILE_ROWS];
    find_rows(p->a_rows, p->a_step, i, p->m, rows, offsets);
    const real *a[SLIM_TILE_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + offsets[r];
    }
    const real *b = p->b;
    const int64_t b_step = p->b_step;
    const int64_t *const end = p->a_cols + p->k;
    for (const int64_t *col = p->a_cols; col < end; col++) {
        vec factors[TILE_VECTORS];
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            factors[v] = load(b + v * LANES, LANES);
        }
        UNROLLED
        for (int r = 0; r < rows; r++) {
            const vec element = splat(a[r][*col]);
            UNROLLED
            for (int v = 0; v < vectors; v++) {
                sums[r][v] += element * factors[v];
            }
        }
        b += b_step;
    }
}

/* The first m rows and n columns. A row is finished before the next is read, as the rows of a table may overlap. */
ALWAYS_INLINE void store_rows(const panel *p, const int64_t *offsets, int64_t m, int64_t n, int rows, int vectors,
                              tile_sums sums) {
    const panel own = *p; /* the compiler must assume that a store changes *p */
    UNROLLED
    for (int r = 0; r < rows; r++) {
        if (r >= m) break;
        real *c = own.c + offsets[r];
        if (own.accumulate) {
            UNROLLED
            for (int64_t v = 0; v < vectors; v++) {
                sums[r][v] += load(c + v * LANES, left_at(n, v, vectors));
            }
        }
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            store_in_pieces(c + v * LANES, sums[r][v], left_at(n, v, vectors));
        }
    }
}

ALWAYS_INLINE void store_tile(const panel *p, int64_t i, int rows, int vectors, tile_sums sums) {
    int64_t offsets[SLIM_TILE_ROWS];
    find_rows(p->c_rows, p->c_step, i, p->m, rows, offsets);
    const int64_t cols = (int64_t)vectors * LANES;
    if (rows > LAST_TILE_ROWS && p->m - i >= rows && p->n == cols) { /* a full tile needs no tests of its edges */
        store_rows(p, offsets, rows, cols, rows, vectors, sums);
    } else {
        store_rows(p, offsets, p->m - i, p->n, rows, vectors, sums);
    }
}

ALWAYS_INLINE void multiply_tile(const panel *p, int64_t i, int rows, int vectors) {
    tile_sums sums;
    start_tile(p, i, rows, vectors, sums);
    add_products(p, i, rows, vectors, sums);
    store_tile(p, i, rows, vectors, sums);
}

/* ---- A strip: all rows of at most TILE_COLS columns */

/* Two short tiles cover 7 or 8 rows with less waste than two of 6. */
ALWAYS_INLINE bool suits_tall_tile(int64_t rows_left, int tall) {
    return rows_left > 2 * (int64_t)SHORT_TILE_ROWS || (rows_left > SHORT_TILE_ROWS && rows_left <= tall);
}

ALWAYS_INLINE void multiply_tiles(const panel *p, int vectors) {
    const int tall = 2 * vectors <= TILE_VECTORS ? SLIM_TILE_ROWS : TILE_ROWS;
    int64_t i = 0;
    for (; suits_tall_tile(p->m - i, tall); i += tall) {
        multiply_tile(p, i, tall, vectors);
    }
    for (; i + LAST_TILE_ROWS < p->m; i += SHORT_TILE_ROWS) {
        multiply_tile(p, i, SHORT_TILE_ROWS, vectors);
    }
    if (i < p->m) multiply_tile(p, i, LAST_TILE_ROWS, vectors);
}

/* Not inlined, as together they would leave the innermost loops short of registers. */
NEVER_INLINE static void multiply_one_vector(const panel *p) { multiply_tiles(p, 1); }
NEVER_INLINE static void multiply_two_vectors(const panel *p) { multiply_tiles(p, 2); }
NEVER_INLINE static void multiply_three_vectors(const panel *p) { multiply_tiles(p, TILE_VECTORS - 1); }
NEVER_INLINE static void multiply_four_vectors(const panel *p) { multiply_tiles(p, TILE_VECTORS); }

ALWAYS_INLINE void multiply_strip(const panel *p) {
    INVARIANT(p->n <= TILE_COLS);
    if (p->n <= LANES) {
        multiply_one_vector(p);
    } else if (TILE_VECTORS == 2 || p->n <= 2 * (int64_t)LANES) {
        multiply_two_vectors(p);
    } else if (p->n <= 3 * (int64_t)LANES) {
        multiply_three_vectors(p);
    } else {
        multiply_four_vectors(p);
    }
}

/* ---- Whole products */

void multiply_panel(const panel *p) {
    INVARIANT(!p->bias_by_rows);
    /* A narrow b may be deeper for the same footprint. */
    const int64_t deepest = (int64_t)PRODUCT_DEPTH * TILE_COLS / min64(TILE_COLS, round_up(p->n, LANES));
    const int64_t depth = ceil_div(p->k, ceil_div(p->k, deepest + deepest / 4));
    panel strip = *p;
    for (int64_t j = 0; j < p->n; j += TILE_COLS) {
        for (int64_t l = 0; l < p->k; l += depth) {
            strip.n = min64(TILE_COLS, p->n - j);
            strip.k = min64(depth, p->k - l);
            strip.a_cols = p->a_cols + l;
            strip.b = p->b + l * p->b_step + j;
            strip.c = p->c + j;
            strip.bias = p->bias && l == 0 ? p->bias + j : NULL;
            strip.accumulate = p->accumulate || l > 0;
            multiply_strip(&strip);
        }
    }
}

int64_t multiply_scratch(int64_t k) {
    if (ALL_ARE_THIN) return 0;
    return min64(k, PRODUCT_DEPTH) * (int64_t)(TILE_COLS * sizeof(real) + sizeof(int64_t));
}

/* Points a strip to its share of b: in place where that is as quick, else as a padded copy in `packed`. */
ALWAYS_INLINE void give_b(panel *strip, const strided_matrix *share, real *packed) {
    const bool whole_vectors = share->col_step == 1 && strip->n % LANES == 0;
    if (whole_vectors && (strip->m <= FEW_ROWS || share->row_step <= TILE_COLS)) {
        strip->b = share->data;
        strip->b_step = share->row_step;
    } else {
        strip->b = packed;
        strip->b_step = round_up(strip->n, LANES);
        copy_matrix(strip->k, strip->n, share, packed, strip->b_step, true);
    }
}

static void multiply_band(const product *p, char *scratch) {
    const int64_t depth = min64(p->k, PRODUCT_DEPTH);
    real *packed = (real *)scratch;
    int64_t *a_cols = (int64_t *)(packed + depth * TILE_COLS);
    for (int64_t l = 0; l < depth; l++) {
        a_cols[l] = l * p->a.col_step;
    }
    panel strip = {.m = p->m, .a_cols = a_cols, .a_step = p->a.row_step, .c_step = p->c_step};
    strip.bias_by_rows = p->bias_by_rows;
    for (int64_t l = 0; l < p->k; l += depth) {
        for (int64_t j = 0; j < p->n; j += TILE_COLS) {
            strip.n = min64(TILE_COLS, p->n - j);
            strip.k = min64(depth, p->k - l);
            strip.a = submatrix(p->a, 0, l).data;
            const strided_matrix share = submatrix(p->b, l, j);
            give_b(&strip, &share, packed);
            strip.c = (real *)p->c + j;
            strip.bias = l == 0 ? bias_at(p, 0, j) : NULL;
            strip.accumulate = p->accumulate || l > 0;
            multiply_strip(&strip);
        }
    }
}

/* Whether c's rows are so short that vectors had better run down its columns, and k repays the turning. That is free
 * for an a that lies by columns. The backward pass of a layer with 2 inputs gains 1.7 times. */
ALWAYS_INLINE bool is_narrow(const product *p) {
    const int64_t widest = p->a.row_step == 1 ? LANES - 1 : LANES / 2;
    return p->n <= widest && p->m > p->n && p->k >= NARROW_DEPTH * p->n;
}

/* c^T = b^T a^T, in bands of c's rows. */
NEVER_INLINE static void multiply_narrow(const product *p, char *scratch) {
    real columns[LANES][NARROW_ROWS];
    product turned = {.m = p->n, .k = p->k, .a = transposed(p->b), .c = columns, .c_step = NARROW_ROWS};
    turned.bias_by_rows = !p->bias_by_rows;
    for (int64_t first = 0; first < p->m; first += NARROW_ROWS) {
        turned.n = min64(NARROW_ROWS, p->m - first);
        turned.b = transposed(submatrix(p->a, first, 0));
        turned.bias = bias_at(p, first, 0);
        multiply_band(&turned, scratch);
        const product own = *p;
        for (int64_t j = 0; j < own.n; j++) {
            real *c = (real *)own.c + first * own.c_step + j;
            for (int64_t i = 0; i < turned.n; i++) {
                c[i * own.c_step] = own.accumulate ? columns[j][i] + c[i * own.c_step] : columns[j][i];
            }
        }
    }
}

/* A large product goes in bands of rows, whose share of a stays in the second-level cache from one strip to the next.
 */
static void multiply_in_bands(const product *p, char *scratch) {
    if (min64(p->m, min64(p->n, p->k)) < LARGE_SIDE) {
        multiply_band(p, scratch);
        return;
    }
    const int64_t rows = round_up(ceil_div(p->m, ceil_div(p->m, BAND_ROWS)), TILE_ROWS);
    for (int64_t i = 0; i < p->m; i += rows) {
        const product band = subproduct(p, i, rows, 0, p->n);
        multiply_band(&band, scratch);
    }
}

/* Whether the columns after the last whole vector would leave most of it idle, and had better be dot products. One
 * sample's pointwise convolution on a plane of 36 gains 1.2 times. */
ALWAYS_INLINE bool has_stragglers(const product *p) {
    enum {
        FEWEST_ROWS = 16,    /* that repay transposing those columns */
        SUMMING_VECTORS = 8, /* a dot product's lanes take as long to add up as so many vectors to multiply */
    };
    const int64_t last_columns = p->n % LANES;
    if (last_columns == 0 || p->a.col_step != 1 || p->m < FEWEST_ROWS || p->k < 4 * (int64_t)LANES) return false;
    return last_columns * (p->k + SUMMING_VECTORS * (int64_t)LANES) < LANES * p->k;
}

NEVER_INLINE static void multiply_with_stragglers(const product *p, char *scratch) {
    const int64_t whole = p->n - p->n % LANES;
    product part = subproduct(p, 0, p->m, 0, whole);
    if (whole > 0) multiply_in_bands(&part, scratch);
    part = subproduct(p, 0, p->m, whole, LANES);
    const strided_matrix columns = transposed(part.b);
    const int64_t depth = min64(p->k, PRODUCT_DEPTH) * (TILE_COLS / LANES); /* as much as the scratch holds */
    for (int64_t l = 0; l < p->k; l += depth) {
        part.k = min64(depth, p->k - l);
        part.a = submatrix(p->a, 0, l);
        part.b = (strided_matrix){.data = scratch, .row_step = 1, .col_step = round_up(part.k, LANES)};
        const strided_matrix share = submatrix(columns, 0, l);
        copy_matrix(part.n, part.k, &share, (real *)scratch, part.b.col_step, true);
        multiply_by_dots(&part);
        part.bias = NULL;
        part.accumulate = true;
    }
}

void multiply(const product *p, char *scratch) {
    INVARIANT(p->m > 0 && p->n > 0 && p->k > 0);
    if (try_multiplying_thin(p) || ALL_ARE_THIN) return;
    if (has_stragglers(p)) {
        multiply_with_stragglers(p, scratch);
    } else if (is_narrow(p)) {
        multiply_narrow(p, scratch);
    } else {
        multiply_in_bands(p, scratch);
    }
}
