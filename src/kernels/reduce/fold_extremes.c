/* Extremes and their positions along adjacent terms. They are exact in the dtype, which has the most lanes. */
#include "kernels/reduce/fold_block.h"
#include "kernels/simd/vector.h"

/* Two chains, as each step waits for the one before it. `best` is one of the elements, or an infinity. */
ALWAYS_INLINE real extreme_of(const real *x, int64_t length, real best, vec (*pick)(vec, vec)) {
    const int64_t pair = 2 * (int64_t)LANES;
    vec even = splat(best);
    vec odd = even;
    int64_t j = 0;
    for (; j + pair <= length; j += pair) {
        even = pick(even, load(x + j, LANES));
        odd = pick(odd, load(x + j + LANES, LANES));
    }
    for (; j < length; j += LANES) {
        even = pick(even, load_or(x + j, length - j, best));
    }
    return across(pick(even, odd), pick);
}

/* These two give `length` if there is none. The lane is found without a branch, which could not be predicted. */
ALWAYS_INLINE int64_t find_number(const real *x, int64_t length, real wanted) {
    int64_t j = 0;
    while (j + LANES < length && !in_any_lane(load(x + j, LANES) == wanted)) {
        j += LANES;
    }
    const ivec matches = load(x + j, length - j) == wanted;
    const real lane = across(choose(matches, (vec){EACH_LANE(PARTNER, 0)}, splat((int)LANES)), smaller);
    return min64(j + (int64_t)lane, length);
}

static int64_t find_nan(const real *x, int64_t length, bool last) {
    for (int64_t step = 0; step < length; step++) {
        const int64_t j = last ? length - 1 - step : step;
        if (isnan(x[j])) return j;
    }
    return length;
}

/* The position so far is infinite until an earlier block has found one. */
ALWAYS_INLINE double position_in(const fold_block *b, const real *x, real wanted, double so_far) {
    const bool looks_for_nan = isnan(wanted);
    if (!isinf(so_far) && !(looks_for_nan && b->last_nan)) return so_far;
    const int64_t found = looks_for_nan ? find_nan(x, b->terms, b->last_nan) : find_number(x, b->terms, wanted);
    return found < b->terms ? (double)(b->first_position + found) : so_far;
}

void VARIANT(fold_extremes)(const fold_block *b) {
    INVARIANT(b->x.term_step == 1);
    for (int64_t i = 0; i < b->results; i++) {
        const real *x = (const real *)b->x.data + i * b->x.result_step;
        double *total = &b->state.totals[i].number;
        switch (b->pass) {
        case PASS_MAX: *total = (double)extreme_of(x, b->terms, (real)*total, maximum); break;
        case PASS_MIN: *total = (double)extreme_of(x, b->terms, (real)*total, minimum); break;
        default: *total = position_in(b, x, (real)b->state.origins[i].number, *total); break;
        }
    }
}
