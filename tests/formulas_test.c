/* Each elementwise row of the op table against its formula, in a plain loop: on every instruction set and dtype, and at
 * every length up to past the widest unrolled vector loop. */
#include "op_table.h"
#include "support.h"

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
