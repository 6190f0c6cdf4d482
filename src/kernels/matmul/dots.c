#include "kernels/matmul/dots.h"

#include "kernels/simd/sum.h"

/* A tile has dot products of a few lines with a few others. */
enum {
    TILE_LINES = LANES == 1           ? 1
                 : VECTOR_BYTES == 64 ? 4
                                      : 3, /* as the registers allow */
    TILE_OTHERS = LANES < 4 ? LANES : 4,
    SUMS_PER_DOT = LANES == 1 ? 4 : LANES,
    RUN_LENGTH = TERMS_PER_RUN * SUMS_PER_DOT,
};

typedef struct {
    const real *lines[TILE_LINES], *others[TILE_OTHERS];
} tile;

#if LANES == 1

/* Over the elements from `l` to `end` - 1. Its sums stand in for lanes, as settling takes doubles in software. */
static void run_of_dots(const tile *t, int lines, int64_t l, int64_t end, vec *totals) {
    (void)lines;
    const real *x = t->lines[0] + l;
    const real *y = t->others[0] + l;
    const real *const x_end = t->lines[0] + end;
    real sums[SUMS_PER_DOT] = {0, 0, 0, 0};
    for (; x_end - x >= SUMS_PER_DOT; x += SUMS_PER_DOT, y += SUMS_PER_DOT) {
        HOT_UNROLLED
        for (int i = 0; i < SUMS_PER_DOT; i++) {
            sums[i] += x[i] * y[i];
        }
    }
    for (; x < x_end; x++, y++) {
        sums[0] += *x * *y;
    }
    totals[0] = splat((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

#else

/* The sums of neighbouring lanes: a's in the first half, and b's in the second. */
ALWAYS_INLINE vec pair_sums(vec a, vec b) { return SHUFFLE(a, b, EVERY_OTHER, 0) + SHUFFLE(a, b, EVERY_OTHER, 1); }

/* Lane i becomes the total of sums[i]. */
ALWAYS_INLINE vec totals_of(const vec sums[TILE_OTHERS]) {
    vec totals = pair_sums(sums[0], sums[1]);
    if (TILE_OTHERS > 2) totals = pair_sums(totals, pair_sums(sums[TILE_OTHERS - 2], sums[TILE_OTHERS - 1]));
    UNROLLED
    for (int lanes_each = LANES / TILE_OTHERS; lanes_each > 1; lanes_each /= 2) {
        totals = pair_sums(totals, totals);
    }
    return totals;
}

ALWAYS_INLINE void add_products(const tile *t, int lines, int64_t l, int64_t left, vec sums[][TILE_OTHERS]) {
    vec factors[TILE_LINES];
    UNROLLED
    for (int i = 0; i < lines; i++) {
        factors[i] = load(t->lines[i] + l, left);
    }
    UNROLLED
    for (int j = 0; j < TILE_OTHERS; j++) {
        const vec other = load(t->others[j] + l, left);
        UNROLLED
        for (int i = 0; i < lines; i++) {
            sums[i][j] += factors[i] * other;
        }
    }
}

/* Over the elements from `l` to `end` - 1. Lane j of totals[i] is for line i and the jth other. */
ALWAYS_INLINE void run_of_dots(const tile *t, int lines, int64_t l, int64_t end, vec *totals) {
    vec sums[TILE_LINES][TILE_OTHERS];
    UNROLLED
    for (int i = 0; i < lines * TILE_OTHERS; i++) {
        sums[i / TILE_OTHERS][i % TILE_OTHERS] = splat(0);
    }
    for (; l + LANES <= end; l += LANES) {
        add_products(t, lines, l, LANES, sums);
    }
    if (l < end) add_products(t, lines, l, end - l, sums);
    UNROLLED
    for (int i = 0; i < lines; i++) {
        totals[i] = totals_of(sums[i]);
    }
}

#endif

ALWAYS_INLINE void whole_dots(const tile *t, int lines, int64_t length, vec *totals) {
    if (length <= RUN_LENGTH) {
        run_of_dots(t, lines, 0, length, totals);
        return;
    }
    wide settled[TILE_LINES] = {0};
    for (int64_t l = 0; l < length; l += RUN_LENGTH) {
        run_of_dots(t, lines, l, min64(l + RUN_LENGTH, length), totals);
        UNROLLED
        for (int i = 0; i < lines; i++) {
            settle(&settled[i], totals[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < lines; i++) {
        totals[i] = narrowed(&settled[i]);
    }
}

/* The rows of a, or the columns of b. The fewer are the lines, and the rest the others. */
typedef struct {
    const real *data;
    int64_t count, step;
    int64_t c_step, bias_step;
} side;

ALWAYS_INLINE side side_of(const product *p, bool rows) {
    return (side){
        .data = rows ? p->a.data : p->b.data,
        .count = rows ? p->m : p->n,
        .step = rows ? p->a.row_step : p->b.col_step,
        .c_step = rows ? p->c_step : 1,
        .bias_step = rows == p->bias_by_rows,
    };
}

/* So many lines from the first on, with all the others. `count` is a constant. */
ALWAYS_INLINE void take_dots(const product *p, int64_t first, int count) {
    const side lines = side_of(p, p->m <= p->n);
    const side others = side_of(p, p->m > p->n);
    const int64_t length = p->k;
    const bool accumulate = p->accumulate;
    const real *bias = p->bias ? (const real *)p->bias + first * lines.bias_step : NULL;
    real *c = (real *)p->c + first * lines.c_step;
    tile t;
    UNROLLED
    for (int i = 0; i < count; i++) {
        t.lines[i] = lines.data + (first + i) * lines.step;
    }
    for (int64_t other = 0; other < others.count; other += TILE_OTHERS) {
        UNROLLED
        for (int j = 0; j < TILE_OTHERS; j++) { /* those past the count repeat the last */
            t.others[j] = others.data + min64(other + j, others.count - 1) * others.step;
        }
        vec totals[TILE_LINES];
        whole_dots(&t, count, length, totals);
        UNROLLED
        for (int j = 0; j < TILE_OTHERS; j++) {
            if (other + j == others.count) break;
            UNROLLED
            for (int i = 0; i < count; i++) {
                const real total = bias ? totals[i][j] + bias[i * lines.bias_step] : totals[i][j];
                c[i * lines.c_step] = accumulate ? total + c[i * lines.c_step] : total;
            }
            c += others.c_step;
            if (bias) bias += others.bias_step;
        }
    }
}

NEVER_INLINE static void take_tile_of_dots(const product *p, int64_t first) { take_dots(p, first, TILE_LINES); }

static void multiply_band(const product *p) {
    const int64_t lines = min64(p->m, p->n);
    int64_t line = 0;
    for (; TILE_LINES > 1 && line + TILE_LINES <= lines; line += TILE_LINES) {
        take_tile_of_dots(p, line);
    }
    for (; line < lines; line++) {
        take_dots(p, line, 1);
    }
}

/* Bands of the others stay in the cache from one tile of lines to the next. */
NEVER_INLINE static void multiply_in_bands(const product *p, int64_t others) {
    const bool cuts_rows = p->m > p->n;
    for (int64_t first = 0; first < max64(p->m, p->n); first += others) {
        const int64_t row = cuts_rows ? first : 0;
        const int64_t col = cuts_rows ? 0 : first;
        const product band = subproduct(p, row, cuts_rows ? others : p->m, col, cuts_rows ? p->n : others);
        multiply_band(&band);
    }
}

void multiply_by_dots(const product *p) {
    enum { BAND_ELEMENTS = 4096, FEWEST_OTHERS = 16 };
    INVARIANT(p->a.col_step == 1 && p->b.row_step == 1);
    if (SAVES_SPACE || p->m == 1 || max64(p->m, p->n) * p->k <= 2 * (int64_t)BAND_ELEMENTS) {
        multiply_band(p);
    } else {
        multiply_in_bands(p, max64(round_up(BAND_ELEMENTS / p->k, TILE_OTHERS), FEWEST_OTHERS));
    }
}
