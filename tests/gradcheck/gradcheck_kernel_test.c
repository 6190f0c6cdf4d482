/* gt_gradcheck_kernel and gt_gradcheck_reference. */
#include "support.h"
#include "zoo/zoo.h"

#include <stdlib.h>
#include <string.h>

static gt_gradcheck_report last; /* that expect_report was given */

static void expect_report(gt_gradcheck_report report, bool passed, const char *text) {
    last = report;
    ck_assert_msg(report.status == GT_OK && report.passed == passed && strstr(report.message, text),
                  "expected a %s with '%s', but got: %s", passed ? "pass" : "failure", text, report.message);
}

static gt_gradcheck_report check(const gt_kernel *kernel) { return gt_gradcheck_kernel(kernel, NULL); }

/* ---- The zoo */

TEST(the_zoo_raises_no_false_alarm_and_its_bugs_are_caught) {
    enum { RUNS = 627 }; /* each kernel with each bug, three times */
    int caught = 0;
    for (int index = 0; index < RUNS; index++) {
        zoo_run *r = zoo_right(index);
        gt_assert_gradcheck_kernel(&r->checked, &r->options);
        zoo_free(r);
        r = zoo_wrong(index);
        caught += !gt_gradcheck_kernel(&r->checked, &r->options).passed;
        zoo_free(r);
    }
    ck_assert_int_ge(caught, RUNS * 99 / 100);
}

TEST(finds_one_entry_among_49152) {
    zoo_run *r = zoo_new("layer norm", FORM_PLAIN, 64, 768, 1, 0, 0);
    r->bug = BUG_ONE_ENTRY;
    r->bug_entry = 31415;
    const gt_gradcheck_report report = check(&r->checked);
    expect_report(report, false, "d x[40, 695]");
    expect_report(report, false, "1 of 49152 entries differ. Wrong: x. Right: weight, bias");
    ck_assert_double_eq_tol(report.analytic / report.numeric, 1.01, 1e-3);
    ck_assert(report.input_element == 31415 && last.wrong == 1 && last.kinks == 0);
    zoo_free(r);
}

/* The first size is probed entry by entry, and the second in groups. */
TEST_EACH(names_the_pattern, 2) {
    zoo_run *r = zoo_new("RMS norm", FORM_PLAIN, _i ? 40 : 4, _i ? 67 : 7, 1, 0, 0);
    expect_report(check(&r->checked), true, "would have shown");
    ck_assert(last.sensitivity > 1e-4 && last.sensitivity < 1e-3);
    r->bug = BUG_LAST_ROW;
    expect_report(check(&r->checked), false, "only in the last row, and backward gives only zeros");
    ck_assert_int_eq(last.wrong, r->columns);
    r->bug = BUG_VECTOR_TAIL;
    expect_report(check(&r->checked), false, "only in the last 3 columns");
    ck_assert_int_eq(last.wrong, (int64_t)3 * r->rows);
    r->bug = BUG_SCALE;
    expect_report(check(&r->checked), false, "all by a factor of 1.001");
    zoo_free(r);
}

TEST_EACH(large_arrays_with_kinks, 3) {
    const char *const names[] = {"max pool with ties", "leaky ReLU with zeros", "dense ReLU layer"};
    zoo_run *r = zoo_new(names[_i], FORM_PLAIN, 70, 23, 1, 0, 0);
    expect_report(check(&r->checked), true, _i < 2 ? "at kinks" : "passed");
    r->bug = BUG_MISSING_TERM;
    expect_report(check(&r->checked), false, "entries differ");
    zoo_free(r);
}

/* The tail's outputs are tiny, and rounded far more coarsely than their size suggests. */
TEST(finds_one_entry_beside_a_tail_of_stairs) {
    zoo_run *r = zoo_new("softplus", FORM_PLAIN, 40, 64, 8, 0, 0);
    expect_report(check(&r->checked), true, "passed");
    r->bug = BUG_ONE_ENTRY;
    r->bug_entry = 1300;
    zoo_set(&r->inputs[0], false, r->bug_entry, 1);
    expect_report(check(&r->checked), false, "d x[20, 20]");
    zoo_free(r);
}

/* In forwards, where a backward counts as two. */
static int64_t cost_of_check(zoo_run *r, bool passes) {
    r->forwards = 0;
    r->backwards = 0;
    expect_report(check(&r->checked), passes, "");
    return r->forwards + 2 * r->backwards;
}

TEST_EACH(a_failure_costs_at_most_two_passes, 4) {
    const zoo_bug bugs[] = {BUG_MISSING_TERM, BUG_SCALE, BUG_LAST_ROW, BUG_NEVER_REFRESHED};
    zoo_run *r = zoo_new("GELU", FORM_PLAIN, 25, 41, 3, 0, 0);
    const int64_t pass = cost_of_check(r, true);
    r->bug = bugs[_i];
    ck_assert_int_le(cost_of_check(r, false), 2 * pass);
    zoo_free(r);
}

TEST(the_cost_has_no_cliff) {
    int64_t previous = 0;
    for (int columns = 16; columns <= 2048; columns *= 2) {
        zoo_run *r = zoo_new("GELU", FORM_PLAIN, 1, columns, 5, 0, 0);
        const int64_t cost = cost_of_check(r, true);
        ck_assert(previous == 0 || (cost < 3 * previous && previous < 3 * cost));
        previous = cost;
        zoo_free(r);
    }
}

TEST(finds_what_is_right_only_at_the_given_point) {
    zoo_run *r = zoo_new("layer norm", FORM_INITIAL_VALUES, 3, 7, 1, 0, 0);
    expect_report(check(&r->checked), true, "passed");
    r->bug = BUG_NEVER_REFRESHED;
    expect_report(check(&r->checked), false, "is a saved value stale");
    r->bug = BUG_ONE_BEHIND;
    expect_report(check(&r->checked), false, "depends on an earlier forward");
    r->bug = BUG_FORGOTTEN_GAIN;
    expect_report(check(&r->checked), false, "at a second point");
    expect_report(last, false, "Wrong: x. Right: weight, bias");
    ck_assert(zoo_get(&r->inputs[1], false, 3) == 1);
    zoo_free(r);
}

TEST(kinks_that_cancel_are_no_fault) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        zoo_run *r = zoo_new("ReLUs on a blank background", FORM_PLAIN, 12, 12, 1, 0, seed);
        expect_report(check(&r->checked), true, "at kinks");
        zoo_free(r);
    }
}

TEST(one_fault_does_not_hide_another) {
    zoo_run *r = zoo_new("layer norm", FORM_MIXED_WRITES, 3, 7, 1, 0, 0);
    gt_array described[] = {r->inputs[0], r->inputs[1], r->inputs[2]};
    described[2].accumulates = false;
    r->checked.inputs = described;
    r->bug = BUG_LAST_ROW;
    expect_report(check(&r->checked), false, "(+=), but `accumulates` is false, in 7 of 7 entries of bias");
    expect_report(last, false, "Wrong: x, bias. Right: weight");
    expect_report(last, false, "only in the last row");
    zoo_free(r);
}

/* ---- y = x^2, with every other fault */

enum { COUNT = 12 };

typedef enum {
    RIGHT,
    ADDS,
    SKIPS_LAST,
    IGNORES_SEED,
    CLIPS,
    FLUSHES,
    DROPS_NEGATIVE_SEEDS,
    KEEPS_SUMS,
    DRIFTS,
    WRONG_AT_ZERO,
    WRONG_INSIDE,
    WRONG_FORWARD,
    DOES_NOTHING,
    SPOILS_ONE_GRADIENT,
    SPOILS_ONE_OUTPUT
} fault;

typedef struct {
    fault fault;
    float x[COUNT], dx[COUNT], y[COUNT], dy[COUNT], saved[COUNT], sums[COUNT], drift;
    int backwards, spoiled_call;
    gt_array input, output;
    gt_kernel kernel;
} squares;

static void square(void *user) {
    squares *s = user;
    float *y = s->output.data;
    s->drift += s->fault == DRIFTS ? 0.01F : 0;
    for (int i = 0; i < COUNT && s->fault != DOES_NOTHING; i++) {
        s->saved[i] = s->x[i];
        y[i] = s->x[i] * s->x[i] + s->drift + (s->fault == WRONG_FORWARD && i == 7 ? 0.01F : 0);
    }
    if (s->fault == SPOILS_ONE_OUTPUT && s->backwards == s->spoiled_call) y[4] += 1;
}

static float gradient_of(squares *s, int i, float seed) {
    const float right = 2 * s->saved[i] * seed;
    s->sums[i] += right;
    switch (s->fault) {
    case ADDS: return s->dx[i] + right;
    case SKIPS_LAST: return i == COUNT - 1 ? s->dx[i] : right;
    case IGNORES_SEED: return 2 * s->saved[i];
    case CLIPS: return fmaxf(-100, fminf(right, 100));
    case FLUSHES: return fabsf(right) < 1e-7F ? 0 : right;
    case DROPS_NEGATIVE_SEEDS: return seed > 0 ? right : 0;
    case KEEPS_SUMS: return s->sums[i];
    case WRONG_AT_ZERO: return s->saved[i] == 0 ? seed : right;
    case WRONG_INSIDE: return i == 5 || i == 6 ? right / 2 : right;
    default: return right;
    }
}

static void square_back(void *user) {
    squares *s = user;
    const float *dy = s->output.grad;
    for (int i = 0; i < COUNT; i++) {
        s->dx[i] = gradient_of(s, i, dy[i]);
    }
    if (s->backwards++ == s->spoiled_call && s->fault == SPOILS_ONE_GRADIENT) s->dx[4] += fmaxf(fabsf(dy[4]), 1);
}

static gt_kernel *squares_with(fault f) {
    static squares s;
    s = (squares){.fault = f,
                  .x = {1, -2, 0, 0.5F, 3, -1.5F, 2, 0.25F, -0.0F, 4, -3, 1.25F},
                  .input = {.name = "x", .dtype = GT_F32, .shape = GT_DIMS(3, 4), .data = s.x, .grad = s.dx},
                  .output = {.name = NULL, .dtype = GT_F32, .shape = GT_DIMS(3, 4), .data = s.y, .grad = s.dy},
                  .kernel = {square, square_back, &s, &s.input, &s.output, 1, 1, false}};
    return &s.kernel;
}

TEST(finds_what_a_jacobian_cannot) {
    expect_report(check(squares_with(RIGHT)), true, "passed: 12 entries");
    expect_report(check(squares_with(ADDS)), false, "adds to the gradient (+=)");
    expect_report(check(squares_with(SKIPS_LAST)), false, "unwritten, in 1 of 12 entries of x, from x[2, 3]");
    expect_report(check(squares_with(IGNORES_SEED)), false, "ignores its seed");
    expect_report(check(squares_with(CLIPS)), false, "clipped");
    expect_report(check(squares_with(FLUSHES)), false, "flushed");
    expect_report(check(squares_with(DROPS_NEGATIVE_SEEDS)), false, "not linear");
    expect_report(check(squares_with(KEEPS_SUMS)), false, "backward is not repeatable");
    expect_report(check(squares_with(DRIFTS)), false, "forward is not repeatable: output 0[0, 0]");
    expect_report(check(squares_with(WRONG_AT_ZERO)), false, "only where the input is zero");
    expect_report(check(squares_with(WRONG_INSIDE)), false, "only in [1, 1:3], all by a factor of 0.5");
    expect_report(check(squares_with(DOES_NOTHING)), false, "did not use");
    gt_kernel *kernel = squares_with(RIGHT);
    kernel->accumulates = true;
    expect_report(check(kernel), false, "overwrites the gradient (=)");
    kernel = squares_with(ADDS);
    kernel->accumulates = true;
    expect_report(check(kernel), true, "passed");
}

TEST(any_one_spoiled_backward_is_noticed) {
    squares *s = squares_with(RIGHT)->user;
    expect_report(check(&s->kernel), true, "passed");
    const int calls = s->backwards;
    ck_assert_int_gt(calls, 60);
    for (int call = 0; call < calls; call++) {
        squares_with(SPOILS_ONE_GRADIENT);
        s->spoiled_call = call;
        expect_report(check(&s->kernel), false, "backward is not repeatable");
        ck_assert_int_eq(last.input_element, 4);
    }
    squares_with(SPOILS_ONE_OUTPUT);
    s->spoiled_call = 30;
    expect_report(check(&s->kernel), false, "forward is not repeatable: output 0[1, 0]");
}

TEST_EACH(takes_a_kernel_that_works_in_place, 2) {
    squares *s = squares_with(_i ? WRONG_INSIDE : RIGHT)->user;
    unsigned char before[sizeof s->x];
    memcpy(before, s->x, sizeof before);
    s->output.data = s->x;
    s->output.grad = s->dx;
    expect_report(check(&s->kernel), !_i, _i ? "2 of 12" : "passed");
    ck_assert_mem_eq(s->x, before, sizeof before);
}

/* As a fused loss does, which writes the logits' gradient over the logits. */
static void square_back_over_x(void *user) {
    squares *s = user;
    for (int i = 0; i < COUNT; i++) {
        s->x[i] *= (s->fault == RIGHT ? 2.0F : 3.0F) * s->dy[i];
    }
}

TEST_EACH(takes_a_gradient_that_replaces_its_input, 2) {
    squares *s = squares_with(_i ? WRONG_INSIDE : RIGHT)->user;
    s->input.grad = s->x;
    s->kernel.backward = square_back_over_x;
    expect_report(check(&s->kernel), !_i, _i ? "all by a factor of 1.5" : "passed");
    ck_assert(s->x[1] == -2);
}

TEST(takes_constants_and_an_array_that_is_listed_twice) {
    static const int64_t read_only[] = {1, 2};
    squares *s = squares_with(RIGHT)->user;
    const gt_array inputs[] = {
        {.name = "labels", .dtype = GT_I64, .shape = GT_DIMS(2), .data = (void *)read_only, .grad = NULL},
        s->input,
        s->input,
        {.name = "none", .dtype = GT_F64, .shape = GT_DIMS(0), .data = NULL, .grad = s->sums}};
    const gt_array outputs[] = {
        {.name = "saved", .dtype = GT_F32, .shape = GT_DIMS(COUNT), .data = s->saved, .grad = NULL}, s->output};
    const gt_kernel kernel = {square, square_back, s, inputs, outputs, 4, 2, false};
    expect_report(check(&kernel), true, "passed: 12 entries");
    s->fault = WRONG_INSIDE;
    ck_assert_int_eq(check(&kernel).input, 1);
}

static void expect_refusal(gt_gradcheck_report report, gt_status status, const char *text) {
    ck_assert_msg(!report.passed && report.status == status && strstr(report.message, text), "%s", report.message);
    log_message(report.message);
}

TEST(refuses_a_malformed_kernel) {
    squares *s = squares_with(RIGHT)->user;
    expect_refusal(gt_gradcheck_kernel(NULL, NULL), GT_ERROR_ARGUMENT, "kernel is NULL");
    expect_refusal(check(&(gt_kernel){.forward = square}), GT_ERROR_ARGUMENT, "a forward and a backward");
    expect_refusal(check(&(gt_kernel){.forward = square, .backward = square}), GT_ERROR_ARGUMENT, "and their counts");
    expect_refusal(gt_gradcheck_kernel(&s->kernel, &(gt_gradcheck_options){.order = 2}), GT_ERROR_ARGUMENT,
                   "no order 2");
    const gt_array right = s->input;
    s->input = (gt_array){.name = "x", .dtype = GT_I64, .shape = GT_DIMS(2), .data = s->x, .grad = s->dx};
    expect_refusal(check(&s->kernel), GT_ERROR_DTYPE, "input 0 must be F32, F64, F16 or BF16");
    s->input = (gt_array){.name = "x", .dtype = GT_F32, .shape = GT_DIMS(INT64_MAX, 2), .data = s->x, .grad = s->dx};
    expect_refusal(check(&s->kernel), GT_ERROR_SHAPE, "too large");
    s->input = (gt_array){.name = "x", .dtype = GT_F32, .shape = GT_DIMS(2), .data = NULL, .grad = s->dx};
    expect_refusal(check(&s->kernel), GT_ERROR_ARGUMENT, "NULL data");
    s->input = (gt_array){.name = "x", .dtype = GT_F32, .shape = GT_DIMS(2), .data = s->x, .grad = NULL};
    expect_refusal(check(&s->kernel), GT_ERROR_ARGUMENT, "nothing to check: no input");
    s->kernel.inputs =
        (gt_array[]){right, {.name = "tail", .dtype = GT_F32, .shape = GT_DIMS(2), .data = s->x + 1, .grad = s->sums}};
    s->kernel.input_count = 2;
    expect_refusal(check(&s->kernel), GT_ERROR_ARGUMENT, "input 1 overlaps");
    s = squares_with(RIGHT)->user;
    s->input.strides = GT_DIMS(4);
    expect_refusal(check(&s->kernel), GT_ERROR_SHAPE, "not one for each axis");
    s->input.strides = GT_DIMS(INT64_MIN, 1);
    expect_refusal(check(&s->kernel), GT_ERROR_SHAPE, "strides that are too large");
    s->input.strides = GT_DIMS(3, 1);
    expect_refusal(check(&s->kernel), GT_ERROR_SHAPE, "repeat an element");
    s = squares_with(RIGHT)->user;
    s->output.fixed_seed = NAN;
    expect_refusal(check(&s->kernel), GT_ERROR_ARGUMENT, "output 0 needs a finite fixed_seed");
    s->input.fixed_seed = 1;
    expect_refusal(check(&s->kernel), GT_ERROR_ARGUMENT, "input 0 cannot have a fixed_seed");
    expect_refusal(gt_gradcheck_kernel(&s->kernel, &(gt_gradcheck_options){.precision = GT_I32}), GT_ERROR_ARGUMENT,
                   "precision must be");
}

/* ---- References */

static gt_tensor exact_layer_norm(const gt_tensor *x, void *user) {
    (void)user;
    return gt_layer_norm(x[0], gt_shape(x[1]), x[1], x[2], 1e-5);
}

static gt_tensor exact_square(const gt_tensor *x, void *user) {
    return user ? gt_narrow(x[0], 0, 0, 1) : gt_mul(x[0], x[0]);
}

TEST_EACH(compares_with_a_reference, 3) {
    const double scale = pow(100, _i - 1);
    zoo_run *r = zoo_new("layer norm", FORM_PLAIN, 41, 768, scale, 10 * scale * _i, 1);
    gt_assert_gradcheck_reference(&r->checked, exact_layer_norm, NULL, NULL);
    r->bug = BUG_ONE_ENTRY;
    r->bug_entry = 31415;
    expect_report(gt_gradcheck_reference(&r->checked, exact_layer_norm, NULL, NULL), false, "x[40, 695]");
    r->bug = BUG_SCALE;
    r->bug_input = 1;
    expect_report(gt_gradcheck_reference(&r->checked, exact_layer_norm, NULL, NULL), false, "Wrong: weight.");
    zoo_free(r);
}

static gt_tensor exact_softmax(const gt_tensor *x, void *user) {
    (void)user;
    return gt_softmax(x[0], -1);
}

TEST(a_reference_allows_for_saturation) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        zoo_run *r = zoo_new("softmax", FORM_PLAIN, 5, 9, 80, 0, seed);
        gt_assert_gradcheck_reference(&r->checked, exact_softmax, NULL, NULL);
        zoo_free(r);
    }
}

TEST_EACH(a_reference_takes_every_form, FORM_KINDS) {
    zoo_run *r = zoo_new("layer norm", (zoo_form)_i, 5, 9, 1, 0, 0);
    gt_assert_gradcheck_reference(&r->checked, exact_layer_norm, NULL, &r->options);
    r->bug = BUG_LAST_ROW;
    if (r->form != FORM_NO_SEED) { /* a mean of these outputs barely depends on x */
        expect_report(gt_gradcheck_reference(&r->checked, exact_layer_norm, NULL, &r->options), false, "Wrong: x.");
    }
    zoo_free(r);
}

TEST(a_reference_is_compared_at_a_second_point) {
    zoo_run *r = zoo_new("layer norm", FORM_INITIAL_VALUES, 5, 9, 1, 0, 0);
    r->bug = BUG_FORGOTTEN_GAIN;
    expect_report(gt_gradcheck_reference(&r->checked, exact_layer_norm, NULL, NULL), false, "at a second point");
    zoo_free(r);
}

static gt_tensor exact_cross_entropy(const gt_tensor *x, void *user) {
    (void)user;
    return gt_cross_entropy(x[0], x[1]);
}

TEST(a_reference_gets_32_bit_labels_as_i64) {
    zoo_run *r = zoo_new("cross-entropy", FORM_NO_SEED, 5, 9, 1, 0, 0);
    gt_assert_gradcheck_reference(&r->checked, exact_cross_entropy, NULL, NULL);
    r->bug = BUG_SCALE;
    expect_report(gt_gradcheck_reference(&r->checked, exact_cross_entropy, NULL, NULL), false, "factor of 1.001");
    zoo_free(r);
}

TEST(a_reference_also_checks_the_forward) {
    const gt_gradcheck_report report = gt_gradcheck_reference(squares_with(WRONG_FORWARD), exact_square, NULL, NULL);
    expect_report(report, false, "the forward is wrong: output 0[1, 3]");
    ck_assert(report.input == -1 && report.output_element == 7);
    expect_report(gt_gradcheck_reference(squares_with(ADDS), exact_square, NULL, NULL), false, "+=");
    expect_refusal(gt_gradcheck_reference(squares_with(RIGHT), NULL, NULL, NULL), GT_ERROR_ARGUMENT, "is NULL");
    expect_refusal(gt_gradcheck_reference(squares_with(RIGHT), exact_square, &last, NULL), GT_ERROR_SHAPE,
                   "must give 12 elements");
}
