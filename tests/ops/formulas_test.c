/* Each elementwise row of the op table against its formula, in a plain loop: on every instruction set and dtype, and at
 * every length up to past the widest unrolled vector loop. */
#include "op_table.h"
#include "support.h"

#include <float.h>
#include <string.h>

enum { LONGEST_TAIL = 70, LONG = 1037, TIE_EVERY = 5, NO_INPUT = -1 };

static const double STEP = 1e-6;

static op_row row;
static int count;

/* The inputs' values, LONG of each. A case takes a stretch of them. */
static double values[MAX_INPUTS][LONG];
static gt_dtype dtypes[MAX_INPUTS];

typedef struct {
    int64_t first, length;
    int scalar; /* the input that is 0-d and is broadcast, or NO_INPUT */
} stretch;

static bool is_float(gt_dtype dtype) { return dtype == GT_F32 || dtype == GT_F64; }

static void draw_values(gt_dtype real) {
    for (int i = 0; i < count; i++) {
        op_input input = row.inputs[i];
        input.shape = GT_DIMS(LONG);
        const gt_tensor drawn = op_draw(ctx, &input, real);
        dtypes[i] = gt_dtype_of(drawn);
        gt_read(drawn, GT_F64, values[i], LONG);
    }
    /* Comparisons need some equal operands. */
    const op_input *a = &row.inputs[0];
    const op_input *b = &row.inputs[1];
    if (a->kind != b->kind || a->scale != b->scale || a->offset != b->offset || a->end != b->end) return;
    for (int j = TIE_EVERY - 1; j < LONG; j += TIE_EVERY) {
        values[1][j] = values[0][j];
    }
}

/* The formula at element j, with `shift` added to one input. */
static double formula_at(stretch s, int64_t j, int shifted, double shift) {
    double x[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        x[i] = values[i][i == s.scalar ? 0 : s.first + j] + (i == shifted ? shift : 0);
    }
    return row.formula(x, row.parameters);
}

static gt_tensor make_input(stretch s, int i) {
    const gt_tensor plain = i == s.scalar ? gt_from_data(ctx, GT_F64, GT_NO_DIMS, values[i])
                                          : gt_from_data(ctx, GT_F64, GT_DIMS(s.length), values[i] + s.first);
    const gt_tensor input = guarded(gt_cast(plain, dtypes[i]), false);
    return is_float(dtypes[i]) ? gt_require_grad(input) : input;
}

static void expect_formula(stretch s, gt_tensor y, double tolerance) {
    double expected[LONG];
    for (int64_t j = 0; j < s.length; j++) {
        expected[j] = formula_at(s, j, NO_INPUT, 0);
    }
    expect_close_at(__FILE__, __LINE__, "the result", y, vector_of(gt_dtype_of(y), expected, (int)s.length), tolerance);
}

/* Elements at a kink, where the differences to the left and to the right disagree, are not judged. */
static void expect_differences(stretch s, int input, gt_tensor seed, gt_tensor grad, double tolerance) {
    const double *seeds = gt_data(gt_cast(seed, GT_F64), GT_F64);
    const double *grads = gt_data(gt_cast(grad, GT_F64), GT_F64);
    int64_t judged = 0;
    for (int64_t j = 0; j < s.length; j++) {
        const double middle = formula_at(s, j, input, 0);
        const double left = (middle - formula_at(s, j, input, -STEP)) / STEP;
        const double right = (formula_at(s, j, input, STEP) - middle) / STEP;
        if (fabs(left - right) > 1e-4 * (1 + fabs(left))) continue;
        judged++;
        const double expected = seeds[j] * (left + right) / 2;
        if (!(fabs(grads[j] - expected) <= tolerance * (1 + fabs(expected))))
            fail_case("element %d of input %d's gradient is %.17g, but differences of the formula give %.17g", (int)j,
                      input, grads[j], expected);
    }
    if (s.length == LONG && judged < LONG / 2) fail_case("most values of input %d lie at kinks", input);
}

static void check_stretch(stretch s, gt_dtype real) {
    const double rounding = real == GT_F32 ? 1e-5 : 1e-12;
    name_case("%s of %s [%d]%s", row.name, gt_dtype_name(real), (int)s.length,
              s.scalar == NO_INPUT ? "" : " and a scalar");
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor x[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        x[i] = make_input(s, i);
    }
    const gt_tensor y = op_call(&row, x);
    expect_formula(s, y, rounding);
    for (int i = 0; i < count && is_float(gt_dtype_of(y)); i++) {
        if (!is_float(dtypes[i]) || i == s.scalar) continue;
        const gt_tensor seed = guarded(gt_uniform(ctx, real, gt_shape(y), -2, 2), false);
        gt_tensor fused;
        gt_gradients(y, seed, &x[i], 1, &fused, GT_RETAIN_GRAPH);
        expect_close_at(__FILE__, __LINE__, "the fused gradient against the composed one", fused,
                        recorded_gradient(y, seed, x[i]), rounding);
        expect_differences(s, i, seed, fused, fmax(rounding, 1e-7));
    }
    gt_scope_end(scope);
}

static void check_lengths(gt_dtype real, int scalar) {
    for (int64_t length = 1; length <= LONGEST_TAIL; length++) {
        check_stretch((stretch){.first = 13 * length, .length = length, .scalar = scalar}, real);
    }
    check_stretch((stretch){.length = LONG, .scalar = scalar}, real);
}

TEST_EACH(follows_its_formula, EACH_FORMULA) {
    row = op_at(_i, SIZE_TEST);
    count = op_input_count(&row);
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++) {
        if (!restart_on(isa, 1)) continue;
        for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
            draw_values(real);
            check_lengths(real, NO_INPUT);
            for (int scalar = 0; scalar < count && count > 1; scalar++) {
                check_lengths(real, scalar);
            }
        }
    }
}

/* ---- F32 against F64, from one end of the range to the other */

/* None is a round number, at which a parameter may put a step that F32 and F64 place differently. */
static const double MAGNITUDES[] = {2e-38, 3e-30, 1.1e-19, 7e-10, 1.3e-4, 0.317,  0.9999, 1.73, 5.31,   9.1,
                                    12.7,  17.3,  45.1,    86.9,  90.3,   1.01e4, 3e9,    3e19, 1.3e30, 3e38};
enum { POINTS = 2 * sizeof MAGNITUDES / sizeof *MAGNITUDES };

/* Input i takes every point along its own axis, and is expanded so that each combination has its own gradient. */
static gt_tensor sweep_input(int i, gt_dtype real) {
    const gt_tensor sizes = gt_cast(vector_of(GT_F32, MAGNITUDES, POINTS / 2), real);
    const gt_tensor points = append(gt_neg(sizes), sizes);
    const gt_tensor grid =
        gt_expand(i == 0 ? gt_unsqueeze(points, 1) : points, GT_DIMS(POINTS, count == 1 ? 1 : POINTS));
    return gt_require_grad(gt_clone(grid));
}

/* Where F64's value is finite in F32, F32's must have the same leading digits, or be within `negligible` of it. */
static void expect_digits(const char *what, const gt_tensor *x, gt_tensor narrow, gt_tensor wide, double negligible) {
    const double *actual = gt_data(gt_cast(narrow, GT_F64), GT_F64);
    const double *exact = gt_data(gt_cast(wide, GT_F64), GT_F64);
    ck_assert(actual && exact);
    for (int64_t j = 0; j < gt_numel(wide); j++) {
        if (!(fabs(exact[j]) <= FLT_MAX) || fabs(actual[j] - exact[j]) <= 5e-5 * fabs(exact[j]) + negligible) continue;
        fail_case("%s at %g (and %g) is %g, not %g", what, ((const double *)gt_data(x[0], GT_F64))[j],
                  ((const double *)gt_data(x[count - 1], GT_F64))[j], actual[j], exact[j]);
    }
}

TEST_EACH(keeps_its_digits_over_the_whole_range, EACH_FORMULA) {
    row = op_at(_i, SIZE_TEST);
    count = op_input_count(&row);
    for (int i = 0; i < count; i++) {
        if (row.inputs[i].kind != INPUT_REAL && row.inputs[i].kind != INPUT_POSITIVE) return; /* it only chooses */
    }
    /* These two take their gradients from the result, whose distance from 1 has no more digits than this. */
    const bool saturates = strcmp(row.name, "tanh") == 0 || strcmp(row.name, "sigmoid") == 0;
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++) {
        if (!restart_on(isa, 1)) continue;
        name_case("%s", row.name);
        gt_tensor narrow[MAX_INPUTS];
        gt_tensor wide[MAX_INPUTS];
        for (int i = 0; i < count; i++) {
            narrow[i] = sweep_input(i, GT_F32);
            wide[i] = sweep_input(i, GT_F64);
        }
        const gt_tensor y = op_call(&row, narrow);
        const gt_tensor exact = op_call(&row, wide);
        expect_digits("the result", wide, y, exact, FLT_MIN);
        for (int i = 0; i < count && is_float(gt_dtype_of(y)); i++) {
            const gt_tensor slope = recorded_gradient(total(exact), GT_NONE, wide[i]);
            const double negligible = saturates ? 4 * FLT_EPSILON : FLT_MIN;
            gt_tensor fused;
            gt_gradients(total(y), GT_NONE, &narrow[i], 1, &fused, GT_RETAIN_GRAPH);
            expect_digits("the fused gradient", wide, fused, slope, negligible);
            expect_digits("the composed gradient", wide, recorded_gradient(total(y), GT_NONE, narrow[i]), slope,
                          negligible);
        }
    }
}

/* ---- One element, which takes the path of ops/direct.h, against a vector */

static const double SPECIAL[] = {0, -0.0, 1, -1, 0.317, -2.5, 90.3, 1e-42, 3e38, INFINITY, -INFINITY, NAN};
enum { SPECIALS = sizeof SPECIAL / sizeof *SPECIAL, PAIRS = SPECIALS * SPECIALS };
enum { MOST_OUTCOMES = 1 + MAX_INPUTS * (2 + MAX_INPUTS) };

typedef struct {
    double values[MOST_OUTCOMES][PAIRS];
    int count;
} outcomes;

static void note(outcomes *o, gt_tensor t, int first) {
    gt_read(t, GT_F64, o->values[o->count++] + first, gt_numel(t));
}

/* Each real input is a leaf or, where `recorded` has its bit, a recorded result. */
static gt_tensor call_on(const gt_tensor *leaves, unsigned recorded) {
    gt_tensor x[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        x[i] = is_float(dtypes[i]) && (recorded >> i & 1) ? gt_scale(leaves[i], 1) : leaves[i];
    }
    return op_call(&row, x);
}

/* The result, the fused and the composed gradients, and the second derivatives, at `values` from `first` on. */
static void find_outcomes(outcomes *o, int first, gt_dims shape, unsigned recorded) {
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor x[MAX_INPUTS] = {{0}};
    gt_tensor leaves[MAX_INPUTS];
    int leaf_count = 0;
    for (int i = 0; i < count; i++) {
        x[i] = gt_cast(gt_from_data(ctx, GT_F64, shape, values[i] + first), dtypes[i]);
        if (is_float(dtypes[i])) leaves[leaf_count++] = gt_require_grad(x[i]);
    }
    o->count = 0;
    const gt_tensor y = call_on(x, recorded);
    note(o, y, first);
    for (int i = 0; i < leaf_count && gt_requires_grad(y); i++) {
        const gt_tensor seed = gt_full(ctx, gt_dtype_of(y), shape, 0.7);
        gt_tensor grads[MAX_INPUTS];
        gt_gradients(call_on(x, recorded), seed, &leaves[i], 1, grads, 0);
        note(o, grads[0], first);
        const gt_tensor slope = recorded_gradient(call_on(x, recorded), seed, leaves[i]);
        note(o, slope, first);
        gt_gradients(slope, gt_cast(seed, gt_dtype_of(slope)), leaves, leaf_count, grads, GT_ALLOW_UNUSED);
        for (int j = 0; j < leaf_count; j++) {
            note(o, grads[j], first);
        }
    }
    gt_scope_end(scope);
}

static bool are_same(double a, double b) { return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b); }

static void compare_scalars_with_vector(int points, unsigned recorded) {
    static outcomes in_vector;
    static outcomes alone;
    find_outcomes(&in_vector, 0, GT_DIMS(points), recorded);
    for (int j = 0; j < points; j++) {
        find_outcomes(&alone, j, j % 2 ? GT_DIMS(1) : GT_NO_DIMS, recorded);
        if (gt_error(ctx)) fail_case("%s", gt_error_message(ctx));
        for (int k = 0; k < in_vector.count; k++) {
            if (are_same(alone.values[k][j], in_vector.values[k][j])) continue;
            fail_case("outcome %d at %g (and %g) is %a, but %a in a vector", k, values[0][j], values[count - 1][j],
                      alone.values[k][j], in_vector.values[k][j]);
        }
    }
}

TEST_EACH(gives_one_element_the_bits_of_a_vector, EACH_FORMULA) {
    row = op_at(_i, SIZE_TEST);
    count = op_input_count(&row);
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++) {
        if (!restart_on(isa, 1)) continue;
        for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
            name_case("%s of %s", row.name, gt_dtype_name(real));
            draw_values(real);
            compare_scalars_with_vector(SPECIALS, 1);
            for (int i = 0; i < count; i++) {
                for (int j = 0; j < PAIRS && is_float(dtypes[i]); j++) {
                    values[i][j] = SPECIAL[(i % 2 ? j / SPECIALS : j) % SPECIALS];
                }
            }
            compare_scalars_with_vector(count > 1 ? PAIRS : SPECIALS, 0);
            compare_scalars_with_vector(count > 1 ? PAIRS : SPECIALS, ~0U);
        }
    }
}
