#include "kernels/matmul/thin.h"

#include "kernels/matmul/dots.h"
#include "kernels/simd/pieces.h"

enum {
    ROW_VECTORS = 4,
    ROW_COLS = ROW_VECTORS * LANES,
};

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
        sums[v] = p->bias ? 0 + *bias_at(p, i, j + v) : 0;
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
    if (p->bias && !p->bias_by_rows) add_row(bias_at(p, i, j), vectors, left, sums);
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        if (p->bias && p->bias_by_rows) sums[v] += *bias_at(p, i, j);
    }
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
    if (p->a.col_step == 1 && p->b.row_step == 1 && (ALL_ARE_THIN || suits_dots(min64(p->m, p->n), p->k))) {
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
