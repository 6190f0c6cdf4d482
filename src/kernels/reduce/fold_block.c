/* A pass over any block: along each result's terms, or across the results. */
#include "kernels/reduce/fold_terms.h"

enum { ROWS_AT_ONCE = 2 * GROUP };

_Static_assert(MOST_TERMS / (GROUP * LANES) < DBL_MAX_EXP, "the product of a block's mantissas must be in range");

/* ---- Reading */

/* Where the next vector of an operand lies. */
typedef struct {
    const stored *at;
    int64_t lane_step, advance;
} cursor;

typedef struct {
    cursor x, y;
    double positions_apart; /* from one vector to the next */
} reader;

ALWAYS_INLINE bool is_quick(fold_pass pass, const reader *r) {
    if (pass != PASS_DOT) return r->x.lane_step == 1;
    return (uint64_t)r->x.lane_step <= 1 && (uint64_t)r->y.lane_step <= 1;
}

/* A `quick` one has adjacent elements or, in a dot product, one repeated element. */
ALWAYS_INLINE vec next_vector(fold_pass pass, cursor *c, bool quick, int64_t left) {
    const stored *at = c->at;
    c->at += c->advance;
    if (!quick) return load_any(at, c->lane_step, left);
    return pass == PASS_DOT && c->lane_step == 0 ? splat((double)*at) : load_any(at, 1, left);
}

/* Lanes past `left` leave a total as it is, but are unspecified in a quick one. */
ALWAYS_INLINE vec next_term(fold_pass pass, lanes *s, reader *r, bool quick, int64_t left) {
    vec x = next_vector(pass, &r->x, quick, left);
    const vec y = pass == PASS_DOT ? next_vector(pass, &r->y, quick, left) : x;
    if (!STORES_FLOATS) x *= s->scale;
    if (!quick && pass == PASS_PRODUCT) x = choose(leading(left), x, splat(1));
    const vec term = term_of(pass, s, x, y);
    s->position += r->positions_apart;
    return quick ? term : choose(leading(left), term, splat(identity_of(pass)));
}

ALWAYS_INLINE vec next_group(fold_pass pass, lanes *s, reader *r, int64_t left) {
    const vec a = next_term(pass, s, r, true, left);
    const vec b = next_term(pass, s, r, true, left);
    const vec c = next_term(pass, s, r, true, left);
    const vec d = next_term(pass, s, r, true, left);
    return combined(pass, combined(pass, a, b), combined(pass, c, d));
}

ALWAYS_INLINE void absorb(fold_pass pass, lanes *s, vec term) {
    s->total = combined(pass, s->total, term);
    if (pass == PASS_PRODUCT) s->total = mantissa_of(s->total, &s->exponent);
}

/* ---- Loops */

/* In every lane. */
ALWAYS_INLINE vec all_combined(fold_pass pass, vec v) {
    if (LANES > 4) v = combined(pass, v, SHUFFLE(v, v, PARTNER, 4));
    if (LANES > 2) v = combined(pass, v, SHUFFLE(v, v, PARTNER, 2));
    if (LANES > 1) v = combined(pass, v, SHUFFLE(v, v, PARTNER, 1));
    return v;
}

ALWAYS_INLINE cursor along_terms(const fold_operand *o, int64_t result) {
    return (cursor){
        .at = (const stored *)o->data + result * o->result_step,
        .lane_step = o->term_step,
        .advance = LANES * o->term_step,
    };
}

/* A vector holds terms of one result. */
ALWAYS_INLINE void fold_rows(fold_pass pass, const fold_block *b) {
    const fold_state *state = &b->state;
    for (int64_t i = 0; i < b->results; i++) {
        reader r = {.x = along_terms(&b->x, i), .y = along_terms(&b->y, i), .positions_apart = (int)LANES};
        lanes s = first_lanes(pass, b);
        s.position += (vec){EACH_LANE(PARTNER, 0)};
        if (reads_origins(pass)) s.origin = splat(state->origins[i].number);
        if (pass == PASS_DEVIATIONS) s.centre = splat(state->centres[i].number);
        int64_t left = b->terms;
        if (is_quick(pass, &r)) {
            for (; left >= (int64_t)GROUP * LANES; left -= (int64_t)GROUP * LANES) {
                prefetch_next_page(r.x.at);
                vec group = next_group(pass, &s, &r, LANES);
                if (pass == PASS_PRODUCT) group = mantissa_of(group, &s.exponent);
                s.total = combined(pass, s.total, group);
            }
            /* A block's mantissas cannot overflow, so the loop's chain need not wait for this. */
            if (pass == PASS_PRODUCT) s.total = mantissa_of(s.total, &s.exponent);
            for (; left >= LANES; left -= LANES) {
                absorb(pass, &s, next_term(pass, &s, &r, true, LANES));
            }
        }
        for (; left > 0; left -= LANES) {
            absorb(pass, &s, next_term(pass, &s, &r, false, left));
        }
        s.total = all_combined(pass, s.total);
        if (pass == PASS_PRODUCT) s.exponent = all_combined(PASS_SUM, s.exponent);
        absorb(pass, &s, splat(state->totals[i].number));
        state->totals[i].number = s.total[0];
        if (pass == PASS_PRODUCT) state->exponents[i].number += s.exponent[0];
    }
}

ALWAYS_INLINE cursor across_results(const fold_operand *o, int64_t result, int64_t term) {
    return (cursor){
        .at = (const stored *)o->data + result * o->result_step + term * o->term_step,
        .lane_step = o->result_step,
        .advance = o->term_step,
    };
}

/* A vector holds one term of the results from i on. */
ALWAYS_INLINE void fold_column(fold_pass pass, const fold_block *b, int64_t i, int64_t first, int64_t rows, bool quick,
                               int64_t left) {
    const fold_state *state = &b->state;
    reader r = {.x = across_results(&b->x, i, first), .y = across_results(&b->y, i, first), .positions_apart = 1};
    lanes s = first_lanes(pass, b);
    s.position += (double)first;
    s.total = load(&state->totals[i].number, LANES);
    if (reads_origins(pass)) s.origin = load(&state->origins[i].number, LANES);
    if (pass == PASS_DEVIATIONS) s.centre = load(&state->centres[i].number, LANES);
    if (pass == PASS_PRODUCT) s.exponent = load(&state->exponents[i].number, LANES);
    if (quick && rows == ROWS_AT_ONCE) {
        vec first_group = next_group(pass, &s, &r, left);
        if (pass == PASS_PRODUCT) first_group = mantissa_of(first_group, &s.exponent);
        absorb(pass, &s, combined(pass, first_group, next_group(pass, &s, &r, left)));
    } else {
        for (int64_t row = 0; row < rows; row++) {
            absorb(pass, &s, next_term(pass, &s, &r, quick, left));
        }
    }
    store(&state->totals[i].number, s.total, LANES);
    if (pass == PASS_PRODUCT) store(&state->exponents[i].number, s.exponent, LANES);
}

ALWAYS_INLINE void fold_columns(fold_pass pass, const fold_block *shared) {
    const fold_block b = *shared; /* a copy that stores cannot alias */
    const reader start = {.x = across_results(&b.x, 0, 0), .y = across_results(&b.y, 0, 0)};
    const bool quick = is_quick(pass, &start);
    const int64_t tail = b.results % LANES;
    const int64_t whole = b.results - tail;
    for (int64_t first = 0; first < b.terms; first += ROWS_AT_ONCE) {
        const int64_t rows = min64(ROWS_AT_ONCE, b.terms - first);
        if (!quick) {
            for (int64_t i = 0; i < b.results; i += LANES) {
                fold_column(pass, &b, i, first, rows, false, b.results - i);
            }
            continue;
        }
        for (int64_t i = 0; i < whole; i += LANES) {
            fold_column(pass, &b, i, first, rows, true, LANES);
        }
        if (tail > 0) fold_column(pass, &b, whole, first, rows, true, tail);
    }
}

ALWAYS_INLINE void fold_by(fold_pass pass, const fold_block *b) {
    if (suits_rows(b)) {
        fold_rows(pass, b);
    } else {
        fold_columns(pass, b);
    }
}

void OWN_VARIANT(fold_block)(const fold_block *b) { with_pass(b, fold_by); }
