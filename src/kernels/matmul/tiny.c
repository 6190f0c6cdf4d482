/* A group of matrices is transposed into scratch, where each element has a line with its value in all of them. The
 * plain triple loop then runs on lines in place of numbers. */
#include "kernels/matmul/tiny.h"

#include "kernels/elementwise/copy_matrix.h"

enum {
    LINE_VECTORS = VECTOR_BYTES == 64 ? 2 : 4,
    LINE = LINE_VECTORS * LANES,
    /* Times, in multiply-adds of this way, as measured with AVX2 */
    ELEMENT_TIME = 4,       /* to transpose an element */
    TILE_TIME = 170,        /* of a tiny product in tiles: about 50 ns, nearly all for setting up */
    RAGGED_TILE_TIME = 230, /* the same, if its rows are not whole vectors */
    MOST_LANES = 8,         /* more would admit matrices whose lines overflow the first-level cache */
};

bool suits_lanes(const product *p, int64_t count) {
    const int64_t allowed = (p->n % LANES == 0 ? TILE_TIME : RAGGED_TILE_TIME) * min64(LANES, MOST_LANES);
    if (count < LANES || max64(p->m, max64(p->n, p->k)) > allowed) return false;
    return ELEMENT_TIME * elements_of(p) + p->m * p->n * p->k <= allowed;
}

int64_t series_scratch(const product *p) { return elements_of(p) * LINE * (int64_t)sizeof(real); }

/* Puts `count` matrices [rows, cols], which lie `step` apart, into lines, and returns where each element's line is. */
static strided_matrix gather(strided_matrix from, int64_t rows, int64_t cols, int64_t step, int64_t count,
                             real *lines) {
    const bool by_columns = cols == 1 || (rows > 1 && from.row_step == 1);
    if (by_columns) from = transposed(from);
    const int64_t length = by_columns ? rows : cols;
    const int64_t run = from.row_step == length * from.col_step ? rows * cols : length; /* of evenly spaced elements */
    strided_matrix across = {.data = from.data, .row_step = from.col_step, .col_step = step};
    for (int64_t done = 0; done < rows * cols; done += run) {
        copy_matrix(run, count, &across, lines + done * LINE, LINE, true);
        across.data = (const real *)across.data + from.row_step;
    }
    const strided_matrix gathered = {.data = lines, .row_step = length * LINE, .col_step = LINE};
    return by_columns ? transposed(gathered) : gathered;
}

/* So many vectors of each line, from `lane` on. */
ALWAYS_INLINE void multiply_lines(const product *p, int64_t lane, int vectors) {
    const product own = *p; /* the compiler must assume that a store changes *p */
    real *c = (real *)own.c + lane;
    for (int64_t i = 0; i < own.m; i++) {
        for (int64_t j = 0; j < own.n; j++) {
            const real *a = (const real *)own.a.data + i * own.a.row_step + lane;
            const real *b = (const real *)own.b.data + j * own.b.col_step + lane;
            vec sums[LINE_VECTORS] = {0};
            for (int64_t l = 0; l < own.k; l++) {
                UNROLLED
                for (int64_t v = 0; v < vectors; v++) {
                    sums[v] += load(a + l * own.a.col_step + v * LANES, LANES) *
                               load(b + l * own.b.row_step + v * LANES, LANES);
                }
            }
            UNROLLED
            for (int64_t v = 0; v < vectors; v++) {
                store(c + v * LANES, own.accumulate ? sums[v] + load(c + v * LANES, LANES) : sums[v], LANES);
            }
            c += LINE;
        }
    }
}

static void multiply_group(const product *p, int64_t count) {
    if (count > LINE - LANES) {
        multiply_lines(p, 0, LINE_VECTORS);
        return;
    }
    for (int64_t lane = 0; lane < count; lane += LANES) {
        multiply_lines(p, lane, 1);
    }
}

/* c[e] += the first `count` lanes of line e */
static void add_lanes(const real *lines, int64_t elements, int64_t count, real *c) {
    for (int64_t e = 0; e < elements; e++) {
        vec sum = splat(0);
        for (int64_t lane = 0; lane < count; lane += LANES) {
            sum += load(lines + e * LINE + lane, count - lane);
        }
        c[e] += across(sum, plus);
    }
}

void multiply_series(const product_series *s, char *scratch) {
    const product *p = &s->first;
    INVARIANT(!p->bias && p->c_step == p->n);
    const int64_t results = p->m * p->n;
    const bool is_summed = s->c_step == 0;
    real *a_lines = (real *)scratch;
    real *b_lines = a_lines + p->m * p->k * LINE;
    real *c_lines = b_lines + p->k * p->n * LINE;
    product lines = {.m = p->m, .n = p->n, .k = p->k, .c = c_lines, .accumulate = p->accumulate && !is_summed};
    if (is_summed && !p->accumulate) memset(p->c, 0, (size_t)results * sizeof(real));
    for (int64_t done = 0; done < s->count; done += LINE) {
        const int64_t count = min64(LINE, s->count - done);
        strided_matrix a = p->a;
        strided_matrix b = p->b;
        a.data = (const real *)a.data + done * s->a_step;
        b.data = (const real *)b.data + done * s->b_step;
        real *c = (real *)p->c + done * s->c_step;
        if (done == 0 || s->a_step != 0) lines.a = gather(a, p->m, p->k, s->a_step, count, a_lines);
        if (done == 0 || s->b_step != 0) lines.b = gather(b, p->k, p->n, s->b_step, count, b_lines);
        if (lines.accumulate) gather((strided_matrix){.data = c, .col_step = 1}, 1, results, s->c_step, count, c_lines);
        multiply_group(&lines, count);
        if (is_summed) {
            add_lanes(c_lines, results, count, c);
        } else {
            copy_matrix(count, results, &(strided_matrix){.data = c_lines, .row_step = 1, .col_step = LINE}, c,
                        s->c_step, false);
        }
    }
}
