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

/* As in a map, the last vector steps back, and is computed first. */
ALWAYS_INLINE void add_run(real *sums, const real *terms, int64_t count) {
    if (count < LANES) {
        for (int64_t j = 0; j < count; j++) {
            sums[j] += terms[j];
        }
        return;
    }
    const int64_t last = count - LANES;
    const vec ending = load(sums + last, LANES) + load(terms + last, LANES);
    for (int64_t j = 0; j < last; j += LANES) {
        store(sums + j, load(sums + j, LANES) + load(terms + j, LANES), LANES);
    }
    store(sums + last, ending, LANES);
}

/* The entries for these rows are picked out a batch at a time, as a branch on each could not be predicted. */
bool VARIANT(add_rows)(const indexed_rows *shared, int64_t begin, int64_t end) {
    enum { BATCH = SAVES_SPACE ? 4 : 128 };
    const indexed_rows r = *shared; /* a copy that stores cannot alias */
    for (int64_t first = 0; first < r.list_length; first += BATCH) {
        int64_t places[BATCH];
        int64_t rows[BATCH];
        int picked = 0;
        for (int64_t i = first; i < min64(first + BATCH, r.list_length); i++) {
            const int64_t row = r.index[i * r.index_step];
            if ((uint64_t)row >= (uint64_t)r.table_length) return false;
            places[picked] = i;
            rows[picked] = row;
            picked += (uint64_t)(row - begin) < (uint64_t)(end - begin);
        }
        for (int i = 0; i < picked; i++) {
            add_run((real *)r.table + rows[i] * r.table_step, (const real *)r.list + places[i] * r.list_step, r.cols);
        }
    }
    return true;
}
