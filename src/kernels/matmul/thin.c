#include "kernels/matmul/thin.h"

#include "kernels/simd/pieces.h"
#include "kernels/simd/sum.h"

enum {
    DOTS = LANES < 4 ? LANES : 4, /* that are taken at once */
    SUMS_PER_DOT = LANES == 1 ? 4 : LANES,
    RUN_LENGTH = TERMS_PER_RUN * SUMS_PER_DOT,
    ROW_VECTORS = 4,
    ROW_COLS = ROW_VECTORS * LANES,
};

/* ---- Dot products, where both operands run along k */

/* One vector x, and `count` others that lie `step` apart. */
typedef struct {
    const real *x, *others;
    int64_t count, step, length;
    real *out;
    const real *bias; /* may be NULL */
    int64_t out_step, bias_step;
    bool accumulate;
} dots;

#if LANES == 1

/* Over the elements from `l` to `end` - 1. Its sums stand in for lanes, as settling takes doubles in software. */
static vec run_of_dots(const real *x, const real *const others[DOTS], int64_t l, int64_t end) {
    const real *const x_end = x + end;
    const real *y = others[0] + l;
    real sums[SUMS_PER_DOT] = {0, 0, 0, 0};
    for (x += l; x_end - x >= SUMS_PER_DOT; x += SUMS_PER_DOT, y += SUMS_PER_DOT) {
        HOT_UNROLLED
        for (int i = 0; i < SUMS_PER_DOT; i++) {
            sums[i] += x[i] * y[i];
        }
    }
    for (; x < x_end; x++, y++) {
        sums[0] += *x * *y;
    }
    return splat((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

#else

#define EVERY_OTHER(lane, first) (2 * (lane) + (first))

/* The sums of neighbouring lanes: a's in the first half, and b's in the second. */
ALWAYS_INLINE vec pair_sums(vec a, vec b) { return SHUFFLE(a, b, EVERY_OTHER, 0) + SHUFFLE(a, b, EVERY_OTHER, 1); }

/* Lane i becomes the total of sums[i]. */
ALWAYS_INLINE vec totals_of(const vec sums[DOTS]) {
    vec totals = pair_sums(sums[0], sums[1]);
    if (DOTS > 2) totals = pair_sums(totals, pair_sums(sums[DOTS - 2], sums[DOTS - 1]));
    UNROLLED
    for (int lanes_each = LANES / DOTS; lanes_each > 1; lanes_each /= 2) {
        totals = pair_sums(totals, totals);
    }
    return totals;
}

ALWAYS_INLINE void add_to_dots(const real *x, const real *const others[DOTS], int64_t l, int64_t left, vec sums[DOTS]) {
    const vec factor = load(x + l, left);
    UNROLLED
    for (int i = 0; i < DOTS; i++) {
        sums[i] += factor * load(others[i] + l, left);
    }
}

/* Over the elements from `l` to `end` - 1, with a lane for each dot product. */
ALWAYS_INLINE vec run_of_dots(const real *x, const real *const others[DOTS], int64_t l, int64_t end) {
    vec sums[DOTS] = {0};
    for (; l + LANES <= end; l += LANES) {
        add_to_dots(x, others, l, LANES, sums);
    }
    if (l < end) add_to_dots(x, others, l, end - l, sums);
    return totals_of(sums);
}

#endif

ALWAYS_INLINE vec whole_dots(const real *x, const real *const others[DOTS], int64_t length) {
    if (length <= RUN_LENGTH) return run_of_dots(x, others, 0, length);
    wide totals = {0};
    for (int64_t l = 0; l < length; l += RUN_LENGTH) {
        settle(&totals, run_of_dots(x, others, l, min64(l + RUN_LENGTH, length)));
    }
    return narrowed(&totals);
}

ALWAYS_INLINE void take_dots(const dots *d) {
    for (int64_t first = 0; first < d->count; first += DOTS) {
        const real *others[DOTS]; /* those past the count repeat the last */
        UNROLLED
        for (int i = 0; i < DOTS; i++) {
            others[i] = d->others + min64(first + i, d->count - 1) * d->step;
        }
        const vec totals = whole_dots(d->x, others, d->length);
        UNROLLED
        for (int i = 0; i < DOTS; i++) {
            if (first + i == d->count) break;
            real *out = d->out + (first + i) * d->out_step;
            real total = totals[i];
            if (d->bias) total += d->bias[(first + i) * d->bias_step];
            *out = d->accumulate ? total + *out : total;
        }
    }
}

/* Goes through c by rows or by columns, whichever are fewer. */
static void multiply_by_dots(const product *p) {
    const bool by_rows = p->m <= p->n;
    const strided_matrix few = by_rows ? p->a : transposed(p->b);
    const strided_matrix many = by_rows ? transposed(p->b) : p->a;
    for (int64_t line = 0; line < min64(p->m, p->n); line++) {
        const int64_t row = by_rows ? line : 0;
        const int64_t col = by_rows ? 0 : line;
        take_dots(&(dots){
            .x = submatrix(few, line, 0).data,
            .others = many.data,
            .count = max64(p->m, p->n),
            .step = many.row_step,
            .length = p->k,
            .out = (real *)p->c + row * p->c_step + col,
            .bias = p->bias ? (const real *)p->bias + col : NULL,
            .out_step = by_rows ? 1 : p->c_step,
            .bias_step = by_rows ? 1 : 0,
            .accumulate = p->accumulate,
        });
    }
}

#if LANES == 1

/* ---- Plain loops, as GCC passes vectors of one lane through memory, which doubles the instructions of these two */

/* So many elements of row i of c, from column j on. Several need adjacent columns in b. */
HOT_INLINE void combine_rows(const product *p, int64_t i, int64_t j, int cols) {
    const real *a = (const real *)p->a.data + i * p->a.row_step;
    const real *b = (const real *)p->b.data + j * (cols == 1 ? p->b.col_step : 1);
    real *c = (real *)p->c + i * p->c_step + j;
    real sums[ROW_COLS];
    HOT_UNROLLED
    for (int v = 0; v < cols; v++) {
        sums[v] = p->bias ? 0 + ((const real *)p->bias)[j + v] : 0;
    }
    for (int l = 0; l < (int)p->k; l++) {
        HOT_UNROLLED
        for (int v = 0; v < cols; v++) {
            sums[v] += a[l * p->a.col_step] * b[l * p->b.row_step + v];
        }
    }
    HOT_UNROLLED
    for (int v = 0; v < cols; v++) {
        c[v] = p->accumulate ? sums[v] + c[v] : sums[v];
    }
}

NEVER_INLINE static void multiply_by_rows(const product *p) {
    for (int64_t i = 0; i < p->m; i++) {
        int64_t j = 0;
        for (; j + ROW_COLS <= p->n && p->b.col_step == 1; j += ROW_COLS) {
            combine_rows(p, i, j, ROW_COLS);
        }
        for (; j < p->n; j++) {
            combine_rows(p, i, j, 1);
        }
    }
}

NEVER_INLINE static void multiply_outer(const product *p) {
    const product own = *p;
    const real *const b_end = (const real *)own.b.data + own.n;
    for (int64_t i = 0; i < own.m && own.n > 0; i++) {
        const real factor = ((const real *)own.a.data)[i * own.a.row_step];
        real *c = (real *)own.c + i * own.c_step;
        const real *b = own.b.data;
        do {
            *c++ = 0 + factor * *b++;
        } while (b < b_end);
    }
}

#else

/* ---- Multiples of b's rows */

/* Only the last of the vectors can be short. */
ALWAYS_INLINE int64_t lanes_of(int64_t v, int vectors, int64_t left) { return v == vectors - 1 ? left : LANES; }

ALWAYS_INLINE void add_row(const real *row, int vectors, int64_t left, vec *sums) {
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        sums[v] += load(row + v * LANES, lanes_of(v, vectors, left));
    }
}

/* This many vectors of row i of c from column j on. */
ALWAYS_INLINE void combine_rows(const product *p, int64_t i, int64_t j, int vectors, int64_t left) {
    const real *a = (const real *)p->a.data + i * p->a.row_step;
    const real *b = (const real *)p->b.data + j;
    real *c = (real *)p->c + i * p->c_step + j;
    vec sums[ROW_VECTORS] = {0};
    if (p->bias) add_row((const real *)p->bias + j, vectors, left, sums);
    for (int64_t l = 0; l < p->k; l++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            sums[v] += a[l * p->a.col_step] * load(b + l * p->b.row_step + v * LANES, lanes_of(v, vectors, left));
        }
    }
    if (p->accumulate) add_row(c, vectors, left, sums);
    UNROLLED
    for (int64_t v = 0; v < vectors; v++) {
        store_in_pieces(c + v * LANES, sums[v], lanes_of(v, vectors, left));
    }
}

/* The vectors that are left over go together too, or each would wait for its own sums. */
static void multiply_by_rows(const product *p) {
    const product own = *p; /* the compiler must assume that a store changes *p */
    for (int64_t i = 0; i < own.m; i++) {
        int64_t j = 0;
        for (; j + ROW_COLS <= own.n; j += ROW_COLS) {
            combine_rows(&own, i, j, ROW_VECTORS, LANES);
        }
        UNROLLED
        for (int vectors = 1; vectors <= ROW_VECTORS; vectors++) {
            const int64_t left = own.n - j - (int64_t)(vectors - 1) * LANES;
            if (left > 0 && left <= LANES) combine_rows(&own, i, j, vectors, left);
        }
    }
}

/* ---- A column times a row */

/* The last vector of a row overlaps the one before it, if there is one, as a short store is slow. */
static void multiply_outer(const product *p) {
    const product own = *p;
    const real *b = own.b.data;
    const int64_t last = max64(own.n - LANES, 0);
    const vec last_of_b = load(b + last, own.n - last);
    const vec zero = splat(0); /* as in any other product, a sum starts from it, and so is never -0 */
    for (int64_t i = 0; i < own.m; i++) {
        const real factor = ((const real *)own.a.data)[i * own.a.row_step];
        real *c = (real *)own.c + i * own.c_step;
        for (int64_t j = 0; j < last; j += LANES) {
            store(c + j, zero + factor * load(b + j, LANES), LANES);
        }
        store_in_pieces(c + last, zero + factor * last_of_b, own.n - last);
    }
}

#endif

/* Any product, in slices of k. */
static void multiply_in_slices(const product *p) {
    product slice = *p;
    for (int64_t left = p->k; left > 0; left -= PRODUCT_DEPTH) {
        slice.k = min64(left, PRODUCT_DEPTH);
        multiply_by_rows(&slice);
        slice.a = submatrix(slice.a, 0, slice.k);
        slice.b = submatrix(slice.b, slice.k, 0);
        slice.bias = NULL;
        slice.accumulate = true;
    }
}

bool try_multiplying_thin(const product *p) {
    const bool has_few_lines = ALL_ARE_THIN || min64(p->m, p->n) <= THIN_SIDE;
    if (has_few_lines && p->k >= LANES && p->a.col_step == 1 && p->b.row_step == 1) {
        multiply_by_dots(p);
    } else if (p->k == 1 && p->b.col_step == 1 && !p->bias && !p->accumulate) {
        multiply_outer(p);
    } else if (ALL_ARE_THIN) {
        multiply_in_slices(p);
    } else if ((p->k == 1 || (p->m == 1 && p->k <= PRODUCT_DEPTH)) && p->b.col_step == 1) {
        multiply_by_rows(p);
    } else {
        return false;
    }
    return true;
}
