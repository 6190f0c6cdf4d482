/* Both variants compute on vectors of doubles, and differ only in what they load. So no intermediate of F32 leaves the
 * range, and its sums need no blocking. */
#include "kernels/reduce/fold_block.h"

#if KERNEL_BITS == 32
#define STORES_FLOATS 1
#define OWN_VARIANT(name) PASTE(gt__##name##_, KERNEL_ISA, _f32)
typedef float stored;
#undef KERNEL_BITS
#define KERNEL_BITS 64
#else
#define STORES_FLOATS 0
#define OWN_VARIANT(name) VARIANT(name)
typedef double stored;
#endif

#include "kernels/simd/vector.h"

#include <float.h>

typedef stored stored_vec __attribute__((vector_size(LANES * sizeof(stored))));

enum {
    GROUP = 4, /* vectors that are combined among themselves before they join a total */
    ROWS_AT_ONCE = 2 * GROUP,
};

_Static_assert(MOST_TERMS / (GROUP * LANES) < DBL_MAX_EXP, "the product of a block's mantissas must be in range");

/* ---- Loading */

ALWAYS_INLINE vec load_adjacent(const stored *at) {
#if STORES_FLOATS && VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(at));
#elif STORES_FLOATS && VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(at));
#else
    stored_vec v;
    memcpy(&v, at, sizeof v);
    return __builtin_convertvector(v, vec);
#endif
}

#define CLAMPED_LANE(lane, last) (double)at[min64(lane, last) * step]

NEVER_INLINE static vec load_apart(const stored *at, int64_t step, int64_t left) {
    const int64_t last = left - 1;
    return (vec){EACH_LANE(CLAMPED_LANE, last)};
}

/* Lanes past `left` are unspecified, and their memory is not touched. */
ALWAYS_INLINE vec load_any(const stored *at, int64_t step, int64_t left) {
    if (step != 1) return load_apart(at, step, left);
    if (left >= LANES) return load_adjacent(at);
#if STORES_FLOATS && VECTOR_BYTES == 64
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((lane_mask)FIRST_LANES(left), at));
#elif STORES_FLOATS && VECTOR_BYTES == 32
    return _mm256_cvtps_pd(_mm_maskload_ps(at, _mm_cmpgt_epi32(_mm_set1_epi32((int)left), _mm_setr_epi32(0, 1, 2, 3))));
#elif STORES_FLOATS
    return (vec){(double)at[0]};
#else
    return load(at, left);
#endif
}

/* ---- Terms */

/* The same for several results, or for several terms of one. */
typedef struct {
    vec total, exponent;
    vec origin, centre;
    vec position, nan_sign;
    vec scale;
} lanes;

/* Where the next vector of an operand lies. */
typedef struct {
    const stored *at;
    int64_t lane_step, advance;
} cursor;

ALWAYS_INLINE double identity_of(fold_pass pass) {
    switch (pass) {
    case PASS_PRODUCT: return 1;
    case PASS_MAX: return -HUGE_VAL;
    case PASS_MIN:
    case PASS_POSITION: return HUGE_VAL;
    default: return 0;
    }
}

ALWAYS_INLINE vec combined(fold_pass pass, vec a, vec b) {
    switch (pass) {
    case PASS_PRODUCT: return a * b;
    case PASS_MAX: return maximum(a, b);
    case PASS_MIN: return minimum(a, b);
    case PASS_POSITION: return smaller(a, b);
    default: return a + b;
    }
}

/* Moves the power of two of each normal number into the exponent. */
ALWAYS_INLINE vec mantissa_of(vec v, vec *exponent) {
#if VECTOR_BYTES == 64
    enum { ZERO_SUBNORMAL_OR_NOT_FINITE = 0xbf };
    const lane_mask normal = _knot_mask8(_mm512_fpclass_pd_mask(v, ZERO_SUBNORMAL_OR_NOT_FINITE));
    *exponent += _mm512_maskz_getexp_pd(normal, v);
    return _mm512_mask_getmant_pd(v, normal, v, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_src);
#else
    enum { FRACTION = DBL_MANT_DIG - 1, BIAS = DBL_MAX_EXP - 1 };
    const ivec normal = (magnitude(v) >= DBL_MIN) & (magnitude(v) <= DBL_MAX);
    const uvec field = (uvec)v & (uvec)splat(HUGE_VAL);
    const vec shifted = (vec)(field >> FRACTION | (uvec)splat(0x1p52)); /* 2^52 + the biased exponent */
    *exponent += only(normal, shifted - (0x1p52 + BIAS));
    return choose(normal, (vec)(((uvec)v ^ field) | (uvec)splat(1)), v);
#endif
}

/* A group of floats cannot leave the range of doubles. */
ALWAYS_INLINE vec factor_of(vec x, vec *exponent) {
    if (STORES_FLOATS) return x;
    enum { LIFT = 64 };
    const ivec subnormal = magnitude(x) < DBL_MIN;
    *exponent -= only(subnormal, splat(LIFT));
    return mantissa_of(choose(subnormal, x * 0x1p64, x), exponent);
}

ALWAYS_INLINE vec term_of(fold_pass pass, lanes *s, vec x, vec y) {
    switch (pass) {
    case PASS_MAGNITUDES: return magnitude(x);
    case PASS_SQUARES: return x * x;
    case PASS_DOT: return x * y;
    case PASS_OFFSETS: return x - s->origin;
    case PASS_DEVIATIONS: return (x - s->origin - s->centre) * (x - s->origin - s->centre);
    case PASS_PRODUCT: return factor_of(x, &s->exponent);
    case PASS_POSITION:
        return choose(is_nan(x), s->position * s->nan_sign, choose(x == s->origin, s->position, splat(HUGE_VAL)));
    default: return x;
    }
}

typedef struct {
    cursor x, y;
    double positions_apart; /* from one vector to the next */
} reader;

ALWAYS_INLINE bool is_quick(fold_pass pass, const reader *r) {
    if (pass != PASS_DOT) return r->x.lane_step == 1;
    return (uint64_t)r->x.lane_step <= 1 && (uint64_t)r->y.lane_step <= 1;
}

/* A `quick` one is a whole vector of adjacent elements or, in a dot product, of one repeated element. */
ALWAYS_INLINE vec next_vector(fold_pass pass, cursor *c, bool quick, int64_t left) {
    const stored *at = c->at;
    c->at += c->advance;
    if (!quick) return load_any(at, c->lane_step, left);
    return pass == PASS_DOT && c->lane_step == 0 ? splat((double)*at) : load_adjacent(at);
}

/* Lanes past `left` leave a total as it is. */
ALWAYS_INLINE vec next_term(fold_pass pass, lanes *s, reader *r, bool quick, int64_t left) {
    vec x = next_vector(pass, &r->x, quick, left);
    const vec y = pass == PASS_DOT ? next_vector(pass, &r->y, quick, left) : x;
    if (!STORES_FLOATS) x *= s->scale;
    if (!quick && pass == PASS_PRODUCT) x = choose(leading(left), x, splat(1));
    const vec term = term_of(pass, s, x, y);
    s->position += r->positions_apart;
    return quick ? term : choose(leading(left), term, splat(identity_of(pass)));
}

ALWAYS_INLINE vec next_group(fold_pass pass, lanes *s, reader *r) {
    const vec a = next_term(pass, s, r, true, LANES);
    const vec b = next_term(pass, s, r, true, LANES);
    const vec c = next_term(pass, s, r, true, LANES);
    const vec d = next_term(pass, s, r, true, LANES);
    return combined(pass, combined(pass, a, b), combined(pass, c, d));
}

ALWAYS_INLINE void absorb(fold_pass pass, lanes *s, vec term) {
    s->total = combined(pass, s->total, term);
    if (pass == PASS_PRODUCT) s->total = mantissa_of(s->total, &s->exponent);
}

/* ---- Loops */

ALWAYS_INLINE bool reads_origins(fold_pass pass) {
    return pass == PASS_OFFSETS || pass == PASS_DEVIATIONS || pass == PASS_POSITION;
}

ALWAYS_INLINE lanes first_lanes(fold_pass pass, const fold_block *b) {
    return (lanes){
        .total = splat(identity_of(pass)),
        .position = splat((double)b->first_position),
        .nan_sign = splat(b->last_nan ? -1 : 1),
        .scale = splat(b->scale),
    };
}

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
                vec group = next_group(pass, &s, &r);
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
ALWAYS_INLINE void fold_column(fold_pass pass, const fold_block *b, int64_t i, int64_t first, int64_t rows,
                               bool quick) {
    const fold_state *state = &b->state;
    reader r = {.x = across_results(&b->x, i, first), .y = across_results(&b->y, i, first), .positions_apart = 1};
    lanes s = first_lanes(pass, b);
    s.position += (double)first;
    s.total = load(&state->totals[i].number, LANES);
    if (reads_origins(pass)) s.origin = load(&state->origins[i].number, LANES);
    if (pass == PASS_DEVIATIONS) s.centre = load(&state->centres[i].number, LANES);
    if (pass == PASS_PRODUCT) s.exponent = load(&state->exponents[i].number, LANES);
    if (quick && rows == ROWS_AT_ONCE) {
        vec first_group = next_group(pass, &s, &r);
        if (pass == PASS_PRODUCT) first_group = mantissa_of(first_group, &s.exponent);
        absorb(pass, &s, combined(pass, first_group, next_group(pass, &s, &r)));
    } else {
        for (int64_t row = 0; row < rows; row++) {
            absorb(pass, &s, next_term(pass, &s, &r, quick, b->results - i));
        }
    }
    store(&state->totals[i].number, s.total, LANES);
    if (pass == PASS_PRODUCT) store(&state->exponents[i].number, s.exponent, LANES);
}

ALWAYS_INLINE void fold_columns(fold_pass pass, const fold_block *shared) {
    const fold_block b = *shared; /* a copy that stores cannot alias */
    const reader start = {.x = across_results(&b.x, 0, 0), .y = across_results(&b.y, 0, 0)};
    const int64_t quick_results = is_quick(pass, &start) ? b.results - b.results % LANES : 0;
    for (int64_t first = 0; first < b.terms; first += ROWS_AT_ONCE) {
        const int64_t rows = min64(ROWS_AT_ONCE, b.terms - first);
        for (int64_t i = 0; i < quick_results; i += LANES) {
            fold_column(pass, &b, i, first, rows, true);
        }
        for (int64_t i = quick_results; i < b.results; i += LANES) {
            fold_column(pass, &b, i, first, rows, false);
        }
    }
}

ALWAYS_INLINE void fold_by(fold_pass pass, const fold_block *b) {
    if (suits_rows(b)) {
        fold_rows(pass, b);
    } else {
        fold_columns(pass, b);
    }
}

void OWN_VARIANT(fold_block)(const fold_block *b) {
    switch (b->pass) {
    case PASS_SUM: fold_by(PASS_SUM, b); break;
    case PASS_MAGNITUDES: fold_by(PASS_MAGNITUDES, b); break;
    case PASS_SQUARES: fold_by(PASS_SQUARES, b); break;
    case PASS_DOT: fold_by(PASS_DOT, b); break;
    case PASS_OFFSETS: fold_by(PASS_OFFSETS, b); break;
    case PASS_DEVIATIONS: fold_by(PASS_DEVIATIONS, b); break;
    case PASS_PRODUCT: fold_by(PASS_PRODUCT, b); break;
    case PASS_MAX: fold_by(PASS_MAX, b); break;
    case PASS_MIN: fold_by(PASS_MIN, b); break;
    case PASS_POSITION: fold_by(PASS_POSITION, b); break;
    }
}

/* ---- Results */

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

bool OWN_VARIANT(write_totals)(const fold_value *totals, int64_t count, double divisor, double factor, char *out) {
    ivec finite = leading(LANES);
    for (int64_t i = 0; i < count; i += LANES) {
        finite &= write_scaled((stored *)out + i, load(&totals[i].number, LANES), divisor, factor, count - i);
    }
    return !in_any_lane(~finite);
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
