/* gt_gradcheck_kernel on the conventions of hand-written kernels, and its advice on those that it was not told of. */
#include "support.h"
#include "zoo/zoo.h"

#include <stdlib.h>
#include <string.h>

static gt_gradcheck_report last; /* of `expect` */

static void expect(const gt_kernel *kernel, gt_gradcheck_options options, bool passed, const char *text) {
    last = gt_gradcheck_kernel(kernel, &options);
    ck_assert_msg(last.status == GT_OK && last.passed == passed && strstr(last.message, text),
                  "expected a %s with '%s', but got: %s", passed ? "pass" : "failure", text, last.message);
}

static const gt_gradcheck_options DEFAULTS = {0};

/* ---- Strides: y = a * b, where a and b take turns in one buffer, and y is stored backwards and by columns */

enum { ROWS = 3, COLUMNS = 5, PITCH = 2 * COLUMNS + 1, COUNT = ROWS * COLUMNS };

typedef struct {
    float ab[ROWS][PITCH], dab[ROWS][PITCH], y[COLUMNS][ROWS], dy[ROWS][COLUMNS];
    bool is_wrong;
} product;

static void multiply(void *user) {
    product *p = user;
    for (int i = 0; i < COUNT; i++) {
        const float *pair = &p->ab[i / COLUMNS][(ptrdiff_t)2 * (i % COLUMNS)];
        p->y[COLUMNS - 1 - i % COLUMNS][i / COLUMNS] = pair[0] * pair[1];
    }
}

static void multiply_back(void *user) {
    product *p = user;
    for (int i = 0; i < COUNT; i++) {
        const int row = i / COLUMNS;
        const int at = 2 * (i % COLUMNS);
        p->dab[row][at] = p->dy[row][i % COLUMNS] * p->ab[row][at + 1];
        p->dab[row][at + 1] += p->dy[row][i % COLUMNS] * p->ab[row][at] * (p->is_wrong && i == 7 ? 2.0F : 1.0F);
    }
}

TEST(takes_any_strides_and_leaves_the_gaps_alone) {
    static product p;
    for (int i = 0; i < ROWS * PITCH; i++) {
        p.ab[i / PITCH][i % PITCH] = sinf((float)i + 1);
        p.dab[i / PITCH][i % PITCH] = 42;
    }
    const product before = p;
    const gt_dims shape = GT_DIMS(ROWS, COLUMNS);
    gt_array inputs[] = {{.name = "a", .shape = shape, .data = p.ab, .grad = p.dab, .strides = GT_DIMS(PITCH, 2)},
                         {.name = "b",
                          .shape = shape,
                          .data = &p.ab[0][1],
                          .grad = &p.dab[0][1],
                          .strides = GT_DIMS(PITCH, 2),
                          .accumulates = true}};
    const gt_array y = {.name = "y",
                        .shape = shape,
                        .data = p.y[COLUMNS - 1],
                        .grad = p.dy,
                        .strides = GT_DIMS(1, -ROWS),
                        .grad_strides = GT_DIMS(COLUMNS, 1)};
    const gt_kernel kernel = {multiply, multiply_back, &p, inputs, &y, 2, 1, false};
    expect(&kernel, DEFAULTS, true, "passed: 30 entries");
    p.is_wrong = true;
    expect(&kernel, DEFAULTS, false, "d y[1, 2] / d b[1, 2]");
    ck_assert_mem_eq(p.ab, before.ab, sizeof p.ab);
    for (int row = 0; row < ROWS; row++) {
        ck_assert(p.dab[row][PITCH - 1] == 42);
    }
    inputs[1].data = &p.ab[0][2];
    const gt_gradcheck_report report = gt_gradcheck_kernel(&kernel, NULL);
    ck_assert(report.status == GT_ERROR_ARGUMENT && strstr(report.message, "input 1 overlaps"));
}

/* ---- Functions of each element, on the zoo's arrays */

enum { LENGTH = 32 };

typedef struct {
    double (*function)(double x);
    double (*derivative)(double x);
    int gradients_dtype;                                 /* that they are rounded to */
    double x[LENGTH], dx[LENGTH], y[LENGTH], dy[LENGTH]; /* large enough for any dtype */
    gt_array input, output;
    gt_kernel kernel;
} mapping;

static double get(const gt_array *a, bool of_grad, int i) {
    const void *array = of_grad ? a->grad : a->data;
    if (of_grad && a->grad_is_f32) return ((const float *)array)[i];
    return a->dtype == GT_F64 ? ((const double *)array)[i] : zoo_get(a, of_grad, i);
}

static void set(const gt_array *a, bool of_grad, int i, double value) {
    void *array = of_grad ? a->grad : a->data;
    if (of_grad && a->grad_is_f32) {
        ((float *)array)[i] = (float)value;
    } else if (a->dtype == GT_F64) {
        ((double *)array)[i] = value;
    } else {
        zoo_set(a, of_grad, i, (float)value);
    }
}

static void map(void *user) {
    const mapping *m = user;
    for (int i = 0; i < LENGTH; i++) {
        set(&m->output, false, i, m->function(get(&m->input, false, i)));
    }
}

static void map_back(void *user) {
    const mapping *m = user;
    for (int i = 0; i < LENGTH; i++) {
        const double gradient = get(&m->output, true, i) * m->derivative(get(&m->input, false, i));
        set(&m->input, true, i, m->gradients_dtype ? zoo_round(m->gradients_dtype, (float)gradient) : gradient);
    }
}

static mapping *mapping_of(int dtype, double (*function)(double), double (*derivative)(double)) {
    static mapping m;
    m = (mapping){.function = function,
                  .derivative = derivative,
                  .input = {.name = "x", .dtype = dtype, .shape = GT_DIMS(LENGTH), .data = m.x, .grad = m.dx},
                  .output = {.name = "y", .dtype = dtype, .shape = GT_DIMS(LENGTH), .data = m.y, .grad = m.dy},
                  .kernel = {map, map_back, &m, &m.input, &m.output, 1, 1, false}};
    for (int i = 0; i < LENGTH; i++) {
        set(&m.input, false, i, 2 * sin(i * 1.7 + 1));
    }
    return &m;
}

static double half_cos(double x) { return cos(x) / 2; }

TEST_EACH(takes_16_bit_arrays, 4) {
    mapping *m = mapping_of(_i & 1 ? GT_BF16 : GT_F16, sin, cos);
    m->input.grad_is_f32 = _i & 2;
    set(&m->input, false, 0, -0.0);
    set(&m->input, false, 1, 3e-7); /* subnormal in F16 */
    const mapping before = *m;
    expect(&m->kernel, DEFAULTS, true, "passed: 32 entries");
    m->derivative = half_cos;
    expect(&m->kernel, DEFAULTS, false, "all by a factor of 0.5");
    ck_assert_mem_eq(m->x, before.x, sizeof m->x);
}

static double lowest_seen, highest_seen;

static double watched_sin(double x) {
    lowest_seen = fmin(lowest_seen, x);
    highest_seen = fmax(highest_seen, x);
    return sin(x);
}

TEST_EACH(steps_in_16_bits_go_as_far_down_as_up, 2) {
    const double centre = 1.5; /* with the same spacing on both sides */
    mapping *m = mapping_of(_i ? GT_BF16 : GT_F16, watched_sin, cos);
    for (int i = 0; i < LENGTH; i++) {
        set(&m->input, false, i, centre);
    }
    lowest_seen = highest_seen = centre;
    expect(&m->kernel, DEFAULTS, true, "passed");
    ck_assert_double_gt(highest_seen, centre);
    ck_assert_double_eq(highest_seen - centre, centre - lowest_seen);
}

TEST_EACH(advises_to_state_a_precision, 2) {
    const gt_array_dtype precision = _i ? GT_BF16 : GT_F16;
    mapping *m = mapping_of(GT_F32, sin, cos);
    m->gradients_dtype = precision;
    expect(&m->kernel, DEFAULTS, false, "set `precision`");
    expect(&m->kernel, (gt_gradcheck_options){.precision = precision}, true, "passed");
}

/* The number after `name` in the last report, or 0. */
static double advised(const char *name) {
    const char *at = strstr(last.message, name);
    return at ? strtod(at + strlen(name), NULL) : 0;
}

static gt_gradcheck_options advised_options(void) {
    return (gt_gradcheck_options){.step = advised("step = "), .atol = advised("atol = "), .rtol = advised("rtol = ")};
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double from_table(double x) { return sigmoid(round(x * 4096 / 30) * 30 / 4096); }
static double table_slope(double x) { return from_table(x) * (1 - from_table(x)); }
static double doubled_slope(double x) { return 2 * table_slope(x); }

TEST_EACH(advises_a_step_for_a_table, 2) {
    mapping *m = mapping_of(_i ? GT_F32 : GT_F64, from_table, table_slope);
    const gt_gradcheck_report unaided = gt_gradcheck_kernel(&m->kernel, NULL);
    gt_gradcheck_options options = DEFAULTS;
    if (!_i || !unaided.passed) { /* the steps of F32 are large, and may do */
        expect(&m->kernel, DEFAULTS, false, "set step = ");
        options = advised_options();
    }
    expect(&m->kernel, options, true, "passed");
    m->derivative = doubled_slope;
    expect(&m->kernel, options, false, "by backward");
}

static double gelu(double x) { return x * erfc(-x / sqrt(2)) / 2; }
static double quick_gelu_slope(double x) { return sigmoid(1.702 * x) * (1 + 1.702 * x * sigmoid(-1.702 * x)); }
static double rough_exp(double x) { return exp(x) * (1 + 0.004 * sin(9 * x)); }
static double scaled_exp(double x) { return 1.02 * exp(x); }

TEST_EACH(advises_tolerances_that_pass_an_approximate_backward, 6) {
    double (*const derivatives[])(double) = {quick_gelu_slope, rough_exp, scaled_exp};
    const mapping *m = mapping_of(_i & 1 ? GT_F32 : GT_F64, _i < 2 ? gelu : exp, derivatives[_i / 2]);
    expect(&m->kernel, DEFAULTS, false, "approximate, set rtol = ");
    ck_assert(advised("rtol = ") <= 0.2 && (advised("atol = ") > 0) == (_i < 2));
    expect(&m->kernel, advised_options(), true, "passed");
}

static double exp_if_one(double x) { return exp(x) * (1 + (x - 1) / 5); }

TEST(advises_no_tolerance_that_would_hide_what_the_second_point_found) {
    const mapping *m = mapping_of(GT_F32, exp, exp_if_one);
    for (int i = 0; i < LENGTH; i++) {
        set(&m->input, false, i, 1);
    }
    expect(&m->kernel, DEFAULTS, false, "No error showed at the given point");
    ck_assert_msg(!strstr(last.message, "rtol"), "%s", last.message);
}

/* ---- y[i, j] = the sum over k of x[i, k] * w[k, j], whose backward drops the last term for the last k */

typedef struct {
    float x[ROWS][COLUMNS], dx[ROWS][COLUMNS], w[COLUMNS][COLUMNS], y[ROWS][COLUMNS], dy[ROWS][COLUMNS];
} projection;

static void project(void *user) {
    projection *p = user;
    memset(p->y, 0, sizeof p->y);
    for (int i = 0; i < COUNT; i++) {
        for (int k = 0; k < COLUMNS; k++) {
            p->y[i / COLUMNS][i % COLUMNS] += p->x[i / COLUMNS][k] * p->w[k][i % COLUMNS];
        }
    }
}

static void project_back(void *user) {
    projection *p = user;
    memset(p->dx, 0, sizeof p->dx);
    for (int i = 0; i < COUNT; i++) {
        const int k = i % COLUMNS;
        for (int j = 0; j < COLUMNS - (k == COLUMNS - 1); j++) {
            p->dx[i / COLUMNS][k] += p->dy[i / COLUMNS][j] * p->w[k][j];
        }
    }
}

TEST(takes_no_missing_term_for_a_factor) {
    static projection p;
    const gt_array x = {.name = "x", .shape = GT_DIMS(ROWS, COLUMNS), .data = p.x, .grad = p.dx};
    const gt_array y = {.name = "y", .shape = x.shape, .data = p.y, .grad = p.dy};
    const gt_kernel kernel = {project, project_back, &p, &x, &y, 1, 1, false};
    for (int trial = 0; trial < 40; trial++) {
        gt_read(noise(GT_F32, x.shape), GT_F32, p.x, COUNT);
        gt_read(noise(GT_F32, GT_DIMS(COLUMNS, COLUMNS)), GT_F32, p.w, (int64_t)COLUMNS * COLUMNS);
        p.w[COLUMNS - 1][COLUMNS - 1] = 1;
        expect(&kernel, (gt_gradcheck_options){.precision = GT_BF16}, false, "4] is 0 by backward");
        ck_assert_msg(!strstr(last.message, "factor"), "%s", last.message);
    }
}

/* ---- y = x / |x|, whose backward has the norm of the first forward */

typedef struct {
    float x[COUNT], dx[COUNT], y[COUNT], dy[COUNT];
    float first_norm;
} normalizing;

static void normalize(void *user) {
    normalizing *n = user;
    float norm = 0;
    for (int i = 0; i < COUNT; i++) {
        norm = hypotf(norm, n->x[i]);
    }
    for (int i = 0; i < COUNT; i++) {
        n->y[i] = n->x[i] / norm;
    }
    if (n->first_norm == 0) n->first_norm = norm;
}

static void normalize_back(void *user) {
    normalizing *n = user;
    float along_y = 0;
    for (int i = 0; i < COUNT; i++) {
        along_y += n->dy[i] * n->y[i];
    }
    for (int i = 0; i < COUNT; i++) {
        n->dx[i] = (n->dy[i] - along_y * n->y[i]) / n->first_norm;
    }
}

TEST(finds_a_stale_norm_in_16_bits) {
    enum { TRIALS = 100 };
    static normalizing n;
    const gt_array x = {.name = "x", .shape = GT_DIMS(COUNT), .data = n.x, .grad = n.dx};
    const gt_array y = {.name = "y", .shape = x.shape, .data = n.y, .grad = n.dy};
    const gt_kernel kernel = {normalize, normalize_back, &n, &x, &y, 1, 1, false};
    int caught = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        gt_read(gt_normal(ctx, GT_F32, x.shape, 0, 1), GT_F32, n.x, COUNT);
        n.first_norm = 0;
        caught += !gt_gradcheck_kernel(&kernel, &(gt_gradcheck_options){.precision = GT_BF16}).passed;
    }
    ck_assert_int_ge(caught, TRIALS * 95 / 100);
}

/* ---- A loss that takes no seed: the sum of squares, with minus its gradient given by the forward */

static void squares_and_descent(void *user) {
    const mapping *m = user;
    map(user);
    for (int i = 0; i < LENGTH; i++) {
        set(&m->input, true, i, -m->derivative(get(&m->input, false, i)));
    }
}

static void do_nothing(void *user) { (void)user; }
static double square(double x) { return x * x; }
static double twice(double x) { return 2 * x; }

TEST(takes_a_loss_whose_backward_has_no_seed) {
    mapping *m = mapping_of(GT_F32, square, twice);
    m->kernel.backward = squares_and_descent;
    expect(&m->kernel, DEFAULTS, false, "give its output a `fixed_seed`");
    m->output.grad = NULL;
    m->output.fixed_seed = -1;
    expect(&m->kernel, DEFAULTS, true, "passed");
    m->kernel.forward = squares_and_descent;
    m->kernel.backward = do_nothing;
    expect(&m->kernel, DEFAULTS, true, "passed");
    m->output.fixed_seed = -1.0 / LENGTH;
    expect(&m->kernel, DEFAULTS, false, "all by a factor of 32");
}
