/* A pass over short rows of adjacent terms. They go LANES at a time, and share the work of combining their lanes. */
#include "kernels/reduce/fold_terms.h"

/* Pairs of lanes that are d apart, from the first vector where bit d of the lane is 0, and else from the second. */
#define LOW_OF_PAIR(lane, d) ((lane) & (d) ? LANES + (lane) - (d) : (lane))
#define HIGH_OF_PAIR(lane, d) (((lane) & (d) ? LANES + (lane) : (lane) + (d)) % (2 * LANES))
#define PAIRED(pass, a, b, d) combined(pass, SHUFFLE(a, b, LOW_OF_PAIR, d), SHUFFLE(a, b, HIGH_OF_PAIR, d))

/* Lane k of the result combines all lanes of rows[k]. */
ALWAYS_INLINE vec each_combined(fold_pass pass, vec *rows) {
    UNROLLED
    for (int k = 0; k + 1 < LANES; k += 2) {
        rows[k] = PAIRED(pass, rows[k], rows[k + 1], 1);
    }
    UNROLLED
    for (int k = 0; k + 2 < LANES; k += 4) {
        rows[k] = PAIRED(pass, rows[k], rows[k + 2], 2);
    }
    return LANES > 4 ? PAIRED(pass, rows[0], rows[4 % LANES], 4) : rows[0];
}

/* One vector of the terms of result i, from `first` on. Lanes past `left` leave a total as it is. */
ALWAYS_INLINE vec terms_of_row(fold_pass pass, const fold_block *b, int64_t i, int64_t first, int64_t left) {
    lanes s = first_lanes(pass, b);
    s.position += (vec){EACH_LANE(PARTNER, 0)} + (double)first;
    if (reads_origins(pass)) s.origin = splat(b->state.origins[i].number);
    if (pass == PASS_DEVIATIONS) s.centre = splat(b->state.centres[i].number);
    const vec x = load_any((const stored *)b->x.data + i * b->x.result_step + first, 1, left);
    const vec y = pass == PASS_DOT ? load_any((const stored *)b->y.data + i * b->y.result_step + first, 1, left) : x;
    const vec terms = term_of(pass, &s, x, y);
    return left < LANES ? choose(leading(left), terms, splat(identity_of(pass))) : terms;
}

/* The totals of LANES results from i on. Each row starts with its last vector, which has `tail` terms. */
ALWAYS_INLINE vec fold_bundle(fold_pass pass, const fold_block *b, int64_t i, int64_t tail) {
    const int64_t whole = b->terms - tail;
    vec rows[LANES];
    UNROLLED
    for (int k = 0; k < LANES; k++) {
        rows[k] = terms_of_row(pass, b, i + k, whole, tail);
    }
    for (int64_t first = 0; first < whole; first += LANES) {
        UNROLLED
        for (int k = 0; k < LANES; k++) {
            rows[k] = combined(pass, rows[k], terms_of_row(pass, b, i + k, first, LANES));
        }
    }
    return each_combined(pass, rows);
}

/* The last bundle steps back over the one before it, and keeps only its new results. */
ALWAYS_INLINE void fold_bundles(fold_pass pass, const fold_block *shared) {
    if (pass == PASS_PRODUCT) return;
    const fold_block b = *shared; /* a copy that stores cannot alias */
    const int64_t tail = ((b.terms - 1) & (LANES - 1)) + 1;
    for (int64_t next = 0; next < b.results; next += LANES) {
        const int64_t i = min64(next, b.results - LANES);
        const vec before = load(&b.state.totals[i].number, LANES);
        const vec after = combined(pass, before, fold_bundle(pass, &b, i, tail));
        store(&b.state.totals[i].number, i == next ? after : choose(leading(next - i), before, after), LANES);
    }
}

void OWN_VARIANT(fold_short_rows)(const fold_block *b) {
    INVARIANT(b->x.term_step == 1 && b->pass != PASS_PRODUCT);
    if (b->results < LANES || b->scale != 1) {
        OWN_VARIANT(fold_block)(b);
    } else {
        with_pass(b, fold_bundles);
    }
}
