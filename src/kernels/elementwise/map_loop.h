/* How a formula on vectors becomes a map. The family's header says `extern const map gt__silu_map;`, and its file:
 *
 *     ALWAYS_INLINE vec silu_of(map_values v) { return v.x * vec_sigmoid(v.x); }
 *     MAP(silu, 4) { map_one(row, silu_of); }
 */
#ifndef GT_KERNELS_ELEMENTWISE_MAP_LOOP_H
#define GT_KERNELS_ELEMENTWISE_MAP_LOOP_H

#include "kernels/elementwise/map.h"
#include "kernels/simd/vector_math.h"

/* The first variant's compilation also defines the map, which lists them all. */
#ifdef FIRST_VARIANT
#define DECLARE_MAP(name, element_cost)                                                                                \
    map_row_function EACH_VARIANT(name);                                                                               \
    const map gt__##name##_map = {.variants = {EACH_VARIANT(name)}, .cost = (element_cost)}
#else
#define DECLARE_MAP(name, element_cost) map_row_function VARIANT(name)
#endif

/* A cheap map leaves out the loop over rows for one row, and both loops for one element. Replays of short rows and of
 * scalar code gain 1.1 and 1.5 times. */
ALWAYS_INLINE void run_map(const map_row *row, double cost, map_row_function *one_row, map_row_function *all_rows) {
    enum { CHEAP = 2 };
    if (SAVES_SPACE || cost > CHEAP || row->block) {
        all_rows(row);
    } else if (row->count == 1) {
        one_row(&(map_row){
            .count = 1,
            .out = row->out,
            .in = {row->in[0], row->in[1], row->in[2]},
            .dtype = row->dtype,
            .parameters = row->parameters,
        });
    } else {
        one_row(row);
    }
}

/* Starts the function for one row. */
#define MAP(name, element_cost)                                                                                        \
    DECLARE_MAP(name, element_cost);                                                                                   \
    ALWAYS_INLINE void name##_one_row(const map_row *row);                                                             \
    NEVER_INLINE static void name##_all_rows(const map_row *row) { each_row(row, name##_one_row); }                    \
    void VARIANT(name)(const map_row *row) { run_map(row, element_cost, name##_one_row, name##_all_rows); }            \
    ALWAYS_INLINE void name##_one_row(const map_row *row)

typedef struct {
    vec x, y, z; /* the inputs; in a map for a unary op's backward, x is the gradient and y what the op saved */
    vec p, q;    /* the parameters */
} map_values;

typedef vec map_formula(map_values v);

/* The parameters, and the first element of each input, in every lane. */
ALWAYS_INLINE map_values first_values(const map_row *row, int inputs) {
    return (map_values){
        .x = splat(*(const real *)row->in[0]),
        .y = splat(inputs > 1 ? *(const real *)row->in[1] : 0),
        .z = splat(inputs > 2 ? *(const real *)row->in[2] : 0),
        .p = splat((real)row->parameters.p),
        .q = splat((real)row->parameters.q),
    };
}

/* v with the adjacent inputs' elements from j on. */
ALWAYS_INLINE map_values values_at(const map_row *row, int inputs, map_values v, int64_t j, int64_t left) {
    if (row->adjacent[0]) v.x = load((const real *)row->in[0] + j, left);
    if (inputs > 1 && row->adjacent[1]) v.y = load((const real *)row->in[1] + j, left);
    if (inputs > 2 && row->adjacent[2]) v.z = load((const real *)row->in[2] + j, left);
    return v;
}

ALWAYS_INLINE void map_vectors(const map_row *row, int inputs, map_formula *formula, map_values first, int64_t end) {
    for (int64_t j = 0; j < end; j += LANES) {
        store((real *)row->out + j, formula(values_at(row, inputs, first, j, LANES)), LANES);
    }
}

/* Where short stores are slow, the last vector steps back over the one before it, and is computed first, as the output
 * may be an input. With AVX-512 that would only make the next op wait for the two overlapping stores. */
ALWAYS_INLINE void map_inputs(const map_row *shared, int inputs, map_formula *formula) {
    const map_row row = *shared; /* a copy that stores cannot alias */
    const map_values first = first_values(&row, inputs);
    real *out = (real *)row.out;
    if (LANES == 1 || VECTOR_BYTES == 64) {
        const int64_t whole = row.count & -LANES;
        const int64_t left = row.count - whole;
        map_vectors(&row, inputs, formula, first, whole);
        if (left > 0) store(out + whole, formula(values_at(&row, inputs, first, whole, left)), left);
        return;
    }
    const int64_t last = max64(row.count - LANES, 0);
    const vec ending = formula(values_at(&row, inputs, first, last, row.count));
    map_vectors(&row, inputs, formula, first, last);
    store(out + last, ending, row.count);
}

ALWAYS_INLINE void map_one(const map_row *row, map_formula *formula) { map_inputs(row, 1, formula); }
ALWAYS_INLINE void map_two(const map_row *row, map_formula *formula) { map_inputs(row, 2, formula); }
ALWAYS_INLINE void map_three(const map_row *row, map_formula *formula) { map_inputs(row, 3, formula); }

/* For formulas on the C library's vector functions, which can be far off under any other rounding mode. */
ALWAYS_INLINE void map_rounding_to_nearest(const map_row *row, int inputs, map_formula *formula) {
    const int callers_mode = round_to_nearest();
    map_inputs(row, inputs, formula);
    restore_rounding(callers_mode);
}

/* For what has no vector form: formula(x, p) of one element at a time, in double. */
ALWAYS_INLINE void map_in_doubles(const map_row *row, double (*formula)(double x, double p)) {
    const real *x = (const real *)row->in[0];
    for (int64_t j = 0; j < row->count; j++) {
        ((real *)row->out)[j] = (real)formula((double)x[row->adjacent[0] ? j : 0], row->parameters.p);
    }
}

#endif
