#include "kernels/index/rows.h"

#include "kernels/elementwise/copy_run.h"

ALWAYS_INLINE bool take_in_pieces(int lanes, const indexed_rows *shared, int64_t begin, int64_t end) {
    const indexed_rows r = *shared; /* a copy that stores cannot alias */
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = r.index[i * r.index_step];
        if ((uint64_t)row >= (uint64_t)r.table_length) return false;
        copy_run(lanes, (real *)r.list + i * r.list_step, (const real *)r.table + row * r.table_step, 1, r.cols);
    }
    return true;
}

bool VARIANT(take_rows)(const indexed_rows *r, int64_t begin, int64_t end) {
    return WITH_PIECES(r->cols, take_in_pieces, r, begin, end);
}

/* The last piece steps back, as in copy_run. It is computed first, while what it overlaps is unchanged. */
ALWAYS_INLINE void add_run(int lanes, real *sums, const real *terms, int64_t count) {
    const int64_t last = count - lanes;
    if (lanes == LANES) {
        const vec ending = load(sums + last, LANES) + load(terms + last, LANES);
        for (int64_t j = 0; j < last; j += LANES) {
            store(sums + j, load(sums + j, LANES) + load(terms + j, LANES), LANES);
        }
        store(sums + last, ending, LANES);
        return;
    }
    real pieces[2][LANES];
#pragma omp simd
    for (int j = 0; j < lanes; j++) {
        pieces[0][j] = sums[j] + terms[j];
        pieces[1][j] = sums[last + j] + terms[last + j];
    }
    memcpy(sums, pieces[0], (size_t)lanes * sizeof(real));
    memcpy(sums + last, pieces[1], (size_t)lanes * sizeof(real));
}

ALWAYS_INLINE void add_entry(int lanes, const indexed_rows *r, int64_t entry, int64_t row) {
    add_run(lanes, (real *)r->table + row * r->table_step, (const real *)r->list + entry * r->list_step, r->cols);
}

/* Without the picking below, rows of up to a vector gain 1.3 times. */
ALWAYS_INLINE bool add_to_all_rows(int lanes, const indexed_rows *shared) {
    const indexed_rows r = *shared; /* a copy that stores cannot alias */
    for (int64_t i = 0; i < r.list_length; i++) {
        const int64_t row = r.index[i * r.index_step];
        if ((uint64_t)row >= (uint64_t)r.table_length) return false;
        add_entry(lanes, &r, i, row);
    }
    return true;
}

/* The entries for these rows are picked out a batch at a time, as a branch on each could not be predicted. */
ALWAYS_INLINE bool add_to_some_rows(int lanes, const indexed_rows *shared, int64_t begin, int64_t end) {
    enum { BATCH = SAVES_SPACE ? 4 : 128 };
    const indexed_rows r = *shared;
    for (int64_t first = 0; first < r.list_length; first += BATCH) {
        int64_t entries[BATCH];
        int64_t rows[BATCH];
        int picked = 0;
        for (int64_t i = first; i < min64(first + BATCH, r.list_length); i++) {
            const int64_t row = r.index[i * r.index_step];
            if ((uint64_t)row >= (uint64_t)r.table_length) return false;
            entries[picked] = i;
            rows[picked] = row;
            picked += (uint64_t)(row - begin) < (uint64_t)(end - begin);
        }
        for (int i = 0; i < picked; i++) {
            add_entry(lanes, &r, entries[i], rows[i]);
        }
    }
    return true;
}

bool VARIANT(add_rows)(const indexed_rows *r, int64_t begin, int64_t end) {
    if (end - begin == r->table_length) return WITH_PIECES(r->cols, add_to_all_rows, r);
    return WITH_PIECES(r->cols, add_to_some_rows, r, begin, end);
}
