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

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))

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

/* The rows of a and the columns of b: the fewer are the lines, and the rest the others. */
typedef struct {
    const real *data;
    int64_t count, step;
    int64_t c_step, bias_step;
} side;

/* Those past the count repeat the last. */
ALWAYS_INLINE const real *start_of(const side *s, int64_t i) { return s->data + min64(i, s->count - 1) * s->step; }

/* `count` is a constant. */
ALWAYS_INLINE void multiply_tile(const product *p, const side *lines, int64_t line, int count, const side *others,
                                 int64_t other, tile *t) {
    const real *bias = p->bias;
    vec totals[TILE_LINES];
    UNROLLED
    for (int i = 0; i < count; i++) {
        t->lines[i] = lines->data + (line + i) * lines->step;
    }
    whole_dots(t, count, p->k, totals);
    UNROLLED
    for (int j = 0; j < TILE_OTHERS; j++) {
        if (other + j == others->count) break;
        UNROLLED
        for (int i = 0; i < count; i++) {
            real *c = (real *)p->c + (line + i) * lines->c_step + (other + j) * others->c_step;
            real total = totals[i][j];
            if (bias) total += bias[(line + i) * lines->bias_step + (other + j) * others->bias_step];
            *c = p->accumulate ? total + *c : total;
        }
    }
}

void multiply_by_dots(const product *shared) {
    const product p = *shared; /* a copy that stores cannot alias */
    INVARIANT(p.a.col_step == 1 && p.b.row_step == 1);
    const side rows = {
        .data = p.a.data, .count = p.m, .step = p.a.row_step, .c_step = p.c_step, .bias_step = p.bias_by_rows};
    const side columns = {
        .data = p.b.data, .count = p.n, .step = p.b.col_step, .c_step = 1, .bias_step = !p.bias_by_rows};
    const side lines = p.m <= p.n ? rows : columns;
    const side others = p.m <= p.n ? columns : rows;
    for (int64_t other = 0; other < others.count; other += TILE_OTHERS) {
        tile t;
        UNROLLED
        for (int j = 0; j < TILE_OTHERS; j++) {
            t.others[j] = start_of(&others, other + j);
        }
        int64_t line = 0;
        for (; TILE_LINES > 1 && line + TILE_LINES <= lines.count; line += TILE_LINES) {
            multiply_tile(&p, &lines, line, TILE_LINES, &others, other, &t);
        }
        for (; line < lines.count; line++) {
            multiply_tile(&p, &lines, line, 1, &others, other, &t);
        }
    }
}
