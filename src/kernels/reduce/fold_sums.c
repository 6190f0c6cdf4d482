/* Writing totals as results, and the plain sums that write theirs at once. */
#include "kernels/reduce/fold_terms.h"

/* Returns the lanes that are finite. */
ALWAYS_INLINE ivec write_scaled(stored *to, vec totals, double divisor, double factor, int64_t left) {
    const vec v = (divisor == 1 ? totals : totals / divisor) * factor;
    const stored_vec narrow = __builtin_convertvector(v, stored_vec);
    if (left >= LANES) {
        memcpy(to, &narrow, sizeof narrow);
        return magnitude(v) <= DBL_MAX;
    }
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        if (lane < left) to[lane] = narrow[lane];
    }
    return magnitude(trimmed(v, left)) <= DBL_MAX;
}

/* 2^exponent, for a whole exponent in the normal range. */
ALWAYS_INLINE vec power_of_two(vec exponent) {
    enum { FRACTION = DBL_MANT_DIG - 1, BIAS = DBL_MAX_EXP - 1 };
    return (vec)((uvec)(exponent + (0x1p52 + BIAS)) << FRACTION);
}

/* Returns the lanes that need no second look. */
ALWAYS_INLINE ivec write_vector(const fold_state *state, int64_t i, int64_t left, const totals_scaling *by,
                                stored *out) {
    enum { SAFE_EXPONENT = DBL_MAX_EXP - 2 };
    vec v = load(&state->totals[i].number, LANES);
    ivec doubtful = v < by->least_sure;
    if (by->takes_root) v = square_root(v);
    if (by->has_exponents) {
        const vec exponent = load(&state->exponents[i].number, LANES);
        doubtful |= magnitude(exponent) >= SAFE_EXPONENT;
        v *= power_of_two(exponent);
    }
    return write_scaled(out + i, v, by->divisor, by->factor, left) & ~(doubtful & leading(left));
}

bool OWN_VARIANT(write_totals)(const fold_state *shared_state, int64_t count, const totals_scaling *shared, char *out) {
    const fold_state state = *shared_state; /* copies that stores cannot alias */
    const totals_scaling by = *shared;
    const int64_t tail = count % LANES;
    ivec sure = leading(LANES);
    for (int64_t i = 0; i < count - tail; i += LANES) {
        sure &= write_vector(&state, i, LANES, &by, (stored *)out);
    }
    if (tail > 0) sure &= write_vector(&state, count - tail, tail, &by, (stored *)out);
    return !in_any_lane(~sure);
}

/* Of `count` vectors that are `step` elements apart. */
ALWAYS_INLINE vec sum_of_vectors(const stored *x, int64_t step, int64_t count, int64_t left) {
    vec total = splat(0);
    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        const stored *at = x + i * step;
        if (step == LANES) prefetch_next_page(at);
        const vec first_two = load_any(at, 1, left) + load_any(at + step, 1, left);
        total += first_two + (load_any(at + 2 * step, 1, left) + load_any(at + 3 * step, 1, left));
    }
    for (; i < count; i++) {
        total += load_any(x + i * step, 1, left);
    }
    return total;
}

/* Totals are scaled and checked by whole vectors, as for short rows that is half of the work. */
static bool sum_rows(const plain_sums *m, int64_t begin, int64_t end) {
    enum { BATCH = 32 };
    const int64_t terms = m->terms;
    const int64_t tail = terms % LANES;
    ivec finite = leading(LANES);
    for (int64_t first = begin; first < end; first += BATCH) {
        const int64_t rows = min64(BATCH, end - first);
        double totals[BATCH];
        for (int64_t i = 0; i < rows; i++) {
            const stored *row = (const stored *)m->x + (first + i) * terms;
            vec total = sum_of_vectors(row, LANES, terms / LANES, LANES);
            if (tail) total += trimmed(load_any(row + terms - tail, 1, tail), tail);
            totals[i] = across(total, plus);
        }
        for (int64_t i = 0; i < rows; i += LANES) {
            finite &=
                write_scaled((stored *)m->out + first + i, load(totals + i, rows - i), m->divisor, m->factor, rows - i);
        }
    }
    return !in_any_lane(~finite);
}

static bool sum_columns(const plain_sums *shared, int64_t begin, int64_t end) {
    const plain_sums m = *shared; /* a copy that stores cannot alias */
    const int64_t tail = m.inner % LANES;
    const int64_t whole = m.inner - tail;
    ivec finite = leading(LANES);
    for (int64_t outer = begin; outer < end; outer++) {
        const stored *x = (const stored *)m.x + outer * m.terms * m.inner;
        stored *out = (stored *)m.out + outer * m.inner;
        for (int64_t i = 0; i < whole; i += LANES) {
            finite &= write_scaled(out + i, sum_of_vectors(x + i, m.inner, m.terms, LANES), m.divisor, m.factor, LANES);
        }
        if (tail == 0) continue;
        finite &=
            write_scaled(out + whole, sum_of_vectors(x + whole, m.inner, m.terms, tail), m.divisor, m.factor, tail);
    }
    return !in_any_lane(~finite);
}

bool OWN_VARIANT(sum_plainly)(const plain_sums *m, int64_t begin, int64_t end) {
    return m->inner == 1 ? sum_rows(m, begin, end) : sum_columns(m, begin, end);
}
