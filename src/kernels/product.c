/* Matrix products of the sizes where BLIS's packing and call overhead would dominate.
 * A tile of c stays in registers: each step multiplies single elements of a, at any address, by vectors of b. */
#include "kernels/variant.h"

enum {
    TILE_ROWS = 6,
    SHORT_TILE_ROWS = 4,
#if VECTOR_BYTES == 64 || defined(__aarch64__)
    TILE_VECTORS = 4, /* 32 registers */
#else
    TILE_VECTORS = 2,
#endif
    TILE_COLS = TILE_VECTORS * LANES,
    DEPTH = 128, /* steps of k at a time, so that b's share stays in the first-level cache */
};

/* Rows past m repeat the last one, and are not stored. */
ALWAYS_INLINE void tile(const panel *p, int64_t i, int rows, int vectors) {
    const int64_t left = p->n - (int64_t)(vectors - 1) * LANES, rows_left = p->m - i;
    const real *a[TILE_ROWS], *b = p->b;
    vec sum[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        const vec start = p->bias ? load(p->bias + v * LANES, v + 1 < vectors ? LANES : left) : splat(0);
        UNROLLED
        for (int r = 0; r < rows; r++)
            sum[r][v] = start;
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        const int64_t row = i + min64(r, rows_left - 1);
        a[r] = p->a + (p->a_rows ? p->a_rows[row] : row * p->a_step);
    }
    const int64_t b_step = p->b_step;
    for (const int64_t *col = p->a_cols, *end = col + p->k; col < end; col++, b += b_step) {
        vec factors[TILE_VECTORS];
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            factors[v] = load(b + v * LANES, LANES);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            const vec element = splat(a[r][*col]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sum[r][v] += element * factors[v];
        }
    }
    const bool adds = p->accumulate;
    real *const first = p->c;
    const int64_t *const c_rows = p->c_rows, c_step = p->c_step;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        if (r >= rows_left) break;
        real *c = first + (c_rows ? c_rows[i + r] : (i + r) * c_step);
        if (adds) {
            UNROLLED
            for (int64_t v = 0; v < vectors; v++)
                sum[r][v] += load(c + v * LANES, v + 1 < vectors ? LANES : left);
        }
        UNROLLED
        for (int64_t v = 0; v < vectors; v++)
            store(c + v * LANES, sum[r][v], v + 1 < vectors ? LANES : left);
    }
}

/* Two short tiles cover 7 or 8 rows with less waste than two tall ones. */
ALWAYS_INLINE void tiles(const panel *p, int vectors) {
    int64_t i = 0;
    for (int64_t left = p->m; left > 2 * (int64_t)SHORT_TILE_ROWS || (left > SHORT_TILE_ROWS && left <= TILE_ROWS);
         left -= TILE_ROWS, i += TILE_ROWS)
        tile(p, i, TILE_ROWS, vectors);
    for (; i < p->m; i += SHORT_TILE_ROWS)
        tile(p, i, SHORT_TILE_ROWS, vectors);
}

/* For n <= TILE_COLS. */
static void multiply_strip(const panel *p) {
    if (p->n <= LANES)
        tiles(p, 1);
    else if (TILE_VECTORS == 2 || p->n <= 2 * (int64_t)LANES)
        tiles(p, 2);
    else if (p->n <= 3 * (int64_t)LANES)
        tiles(p, TILE_VECTORS - 1);
    else
        tiles(p, TILE_VECTORS);
}

void multiply_panel(const panel *p) {
    /* A narrow b may be deeper for the same footprint. */
    const int64_t deepest = (int64_t)DEPTH * TILE_COLS / min64(TILE_COLS, round_up(p->n, LANES));
    const int64_t depth = ceil_div(p->k, ceil_div(p->k, deepest + deepest / 4));
    panel strip = *p;
    for (int64_t j = 0; j < p->n; j += TILE_COLS)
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

/* For a thin c whose operands both run along k, where tiles would spend their time on transposing b. */
static void multiply_by_dots(const product *p) {
    for (int64_t i = 0; i < p->m; i++)
        for (int64_t j = 0; j < p->n; j++) {
            const real *a = (const real *)p->a.data + i * p->a.row_step;
            const real *b = (const real *)p->b.data + j * p->b.col_step;
            lane_sums sum = {0};
            for (int64_t l = 0; l < p->k; l += LANES)
                add_term(&sum, load(a + l, p->k - l) * load(b + l, p->k - l));
            real *c = (real *)p->c + i * p->c_step + j;
            *c = (real)grand_total(&sum) + (p->bias ? ((const real *)p->bias)[j] : 0) + (p->accumulate ? *c : 0);
        }
}

int64_t multiply_scratch(int64_t k) { return min64(k, DEPTH) * (int64_t)(TILE_COLS * sizeof(real) + sizeof(int64_t)); }

void multiply(const product *p, char *scratch) {
    if (min64(p->m, p->n) <= 2 && p->k >= LANES && p->a.col_step == 1 && p->b.row_step == 1) {
        multiply_by_dots(p);
        return;
    }
    const int64_t depth = min64(p->k, DEPTH);
    real *packed = (real *)scratch;
    int64_t *a_cols = (int64_t *)(packed + depth * TILE_COLS);
    for (int64_t l = 0; l < depth; l++)
        a_cols[l] = l * p->a.col_step;
    panel strip = {.m = p->m, .a_cols = a_cols, .a_step = p->a.row_step, .c_step = p->c_step};
    for (int64_t l = 0; l < p->k; l += depth)
        for (int64_t j = 0; j < p->n; j += TILE_COLS) {
            strip.n = min64(TILE_COLS, p->n - j);
            strip.k = min64(depth, p->k - l);
            strip.a = (const real *)p->a.data + l * p->a.col_step;
            strip.b = (const real *)p->b.data + l * p->b.row_step + j * p->b.col_step;
            strip.b_step = p->b.row_step;
            /* Many rows repay a copy that puts b's share of a wide matrix side by side. */
            const bool in_place =
                p->b.col_step == 1 && strip.n % LANES == 0 && (p->m <= 32 || p->b.row_step <= TILE_COLS);
            if (!in_place) {
                strip.b_step = round_up(strip.n, LANES);
                copy_matrix(strip.k, strip.n, &(matrix){strip.b, p->b.row_step, p->b.col_step}, packed, strip.b_step,
                            true);
                strip.b = packed;
            }
            strip.c = (real *)p->c + j;
            strip.bias = p->bias && l == 0 ? (const real *)p->bias + j : NULL;
            strip.accumulate = p->accumulate || l > 0;
            multiply_strip(&strip);
        }
}

static void multiply_part(const product_job *j, const product *part, char *scratch) {
    if (j->on_blis)
        gt__blis_multiply(KERNEL_BITS == 32 ? GT_F32 : GT_F64, part);
    else
        multiply(part, scratch);
}

static void run_product(const old_job *work, const span *share) {
    const product_job *j = (const product_job *)work;
    const product *whole = &j->whole;
    const real *a = whole->a.data, *b = whole->b.data;
    product part = *whole;
    if (j->batch) {
        for (int64_t item = share->begin; item < share->end; item++) {
            part.a.data = a + batch_offset(j->batch, 0, item);
            part.b.data = b + batch_offset(j->batch, 1, item);
            part.c = (real *)whole->c + item * whole->m * whole->n;
            multiply_part(j, &part, share->scratch);
        }
        return;
    }
    const int64_t row = share->begin * j->strip_rows, col = share->begin * j->strip_cols;
    if (j->strip_rows) part.m = min64(share->end * j->strip_rows, whole->m) - row;
    if (j->strip_cols) part.n = min64(share->end * j->strip_cols, whole->n) - col;
    part.a.data = a + row * whole->a.row_step;
    part.b.data = b + col * whole->b.col_step;
    part.c = (real *)whole->c + row * whole->c_step + col;
    if (whole->bias) part.bias = (const real *)whole->bias + col;
    multiply_part(j, &part, share->scratch);
}

static int64_t product_scratch(const old_job *work) { return multiply_scratch(((const product_job *)work)->whole.k); }

void VARIANT(install_product)(kernel_set *set) { set->product = (kernel){run_product, product_scratch}; }
