/* What every row of the op table must pass. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 4 };

static const op_row *row;
static gt_tensor inputs[MAX_INPUTS], expected; /* `expected` is flat: the result, then each gradient */
static gt_tensor expected_result;
static int count;

static bool is_float(gt_tensor t) { return gt_dtype_of(t) <= GT_F64; }

static double next_number(FILE *file) {
    char word[64];
    ck_assert(fscanf(file, "%63s", word) == 1);
    return strtod(word, NULL);
}

static gt_tensor next_tensor(FILE *file, gt_dtype real) {
    const gt_dtype dtype = (gt_dtype)next_number(file);
    gt_dims shape = {{0}, (int)next_number(file)};
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = (int64_t)next_number(file);
    const gt_tensor t = gt_empty(ctx, GT_F64, shape);
    double *values = gt_mutable_data(t, GT_F64);
    for (int64_t i = 0; i < gt_numel(t); i++)
        values[i] = next_number(file);
    return gt_cast(t, dtype == GT_F64 ? real : dtype);
}

static void load(int index, gt_dtype real) {
    row = op_at(index);
    FILE *file = fopen(FIXTURES "/ops.txt", "r");
    char line[8192];
    do
        ck_assert_msg(fgets(line, sizeof line, file), "%s has no fixture", row->name);
    while (strncmp(line, row->name, strlen(row->name)) != 0 || line[strlen(row->name)] != ' ');
    count = (int)strtol(line + strlen(row->name), NULL, 10);
    for (int i = 0; i < count; i++)
        inputs[i] = next_tensor(file, real);
    expected_result = next_tensor(file, real);
    expected = gt_flatten(expected_result, 0, -1);
    for (int i = 0; i < count && is_float(expected); i++)
        if (is_float(inputs[i])) expected = append(expected, next_tensor(file, real));
    fclose(file);
}

/* In the form of `expected`. With `alone`, each gradient comes from a graph in which only its input requires one. */
static gt_tensor evaluate(bool alone, unsigned flags) {
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor flat = gt_flatten(row->f(inputs, NULL), 0, -1);
    for (int i = 0; i < count && is_float(flat); i++) {
        if (!is_float(inputs[i])) continue;
        gt_tensor x[MAX_INPUTS], grad;
        for (int j = 0; j < count; j++) {
            x[j] = gt_detach(inputs[j]);
            if (is_float(x[j]) && (j == i || !alone)) gt_require_grad(x[j]);
        }
        const gt_tensor y = row->f(x, NULL), angles = gt_arange(ctx, GT_F64, 1, (double)gt_numel(y) + 1, 1);
        const gt_tensor seed = gt_reshape(gt_cast(gt_cos(angles), gt_dtype_of(y)), gt_shape(y));
        if (alone)
            gt_gradients(y, seed, &x[i], 1, &grad, flags);
        else
            gt_backward_with(y, seed, flags), grad = gt_grad(x[i]);
        flat = append(flat, gt_detach(grad));
    }
    return gt_scope_return(scope, flat);
}

#define expect_row(actual, wanted, real)                                                                               \
    expect_close_at(__FILE__, __LINE__, row->name, actual, wanted, (real) == GT_F64 ? 1e-12 : 1e-5)

TEST_EACH(matches_pytorch, EACH_OP) {
    for (int isa = 0; isa < 3; isa++)
        for (gt_dtype real = GT_F32; real <= GT_F64; real++) {
            restart((gt_options){.threads = 1}, instruction_sets[isa]);
            load(_i, real);
            expect_row(row->f(inputs, NULL), expected_result, real);
            expect_row(evaluate(false, 0), expected, real);
            expect_row(evaluate(true, 0), expected, real);
            expect_row(evaluate(false, GT_CREATE_GRAPH), expected, real);
        }
}

TEST_EACH(passes_gradcheck_of_order_two, EACH_OP) {
    load(_i, GT_F64);
    if (!is_float(expected)) {
        for (int i = 0; i < count; i++)
            if (is_float(inputs[i])) gt_require_grad(inputs[i]);
        ck_assert(!gt_requires_grad(row->f(inputs, NULL)));
        return;
    }
    const gt_gradcheck_report report =
        gt_gradcheck(row->f, inputs, count, NULL, &(gt_gradcheck_options){.order = 2, .atol = 1e-6, .rtol = 1e-5});
    ck_assert_msg(report.passed, "%s: %s", row->name, report.message);
}

TEST_EACH(takes_views_that_end_at_a_guard_page, EACH_OP) {
    for (int form = 0; form < 4; form++) {
        const gt_dtype real = form & 1 ? GT_F64 : GT_F32;
        load(_i, real);
        for (int i = 0; i < count; i++)
            inputs[i] = guarded(inputs[i], form & 2);
        expect_row(evaluate(false, 0), expected, real);
    }
}

static void expect_refusal(int i, gt_tensor bad, gt_status status, const char *text) {
    gt_tensor x[MAX_INPUTS];
    memcpy(x, inputs, sizeof x);
    x[i] = bad;
    const size_t live = gt_memory_usage(ctx).live_bytes;
    const gt_scope scope = gt_scope_begin(ctx);
    ck_assert_msg(gt_is_failed(row->f(x, NULL)), "%s takes a bad input %d", row->name, i);
    gt_scope_end(scope);
    expect_error(0, status, text);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, live);
}

TEST_EACH(refuses_bad_inputs, EACH_OP) {
    load(_i, GT_F64);
    gt_context *other = gt_context_new(NULL);
    const gt_tensor failed = gt_fail(ctx, GT_ERROR_IO, "standing");
    expect_refusal(0, inputs[0], GT_ERROR_IO, "standing");
    for (int i = 0; i < count; i++) {
        const gt_tensor ended = gt_clone(inputs[i]);
        gt_release(ended);
        expect_refusal(i, ended, GT_ERROR_EXPIRED, "was released");
        expect_refusal(i, failed, GT_ERROR_ARGUMENT, "a call that failed");
        if (i == 0) continue;
        expect_refusal(i, gt_full(other, gt_dtype_of(inputs[i]), gt_shape(inputs[i]), 0), GT_ERROR_ARGUMENT,
                       "another context");
        expect_refusal(i, gt_cast(inputs[i], GT_F32), GT_ERROR_DTYPE, "F32");
    }
    gt_context_free(other);
}

/* Inputs are borrowed, so that making them leaves nothing in the pool for the op to reuse. */
static gt_tensor originals[MAX_INPUTS];

static void borrow_inputs(void) {
    for (int i = 0; i < count; i++) {
        const gt_dtype dtype = gt_dtype_of(originals[i]);
        inputs[i] = gt_wrap(ctx, dtype, gt_shape(originals[i]), gt_mutable_data(originals[i], dtype), NULL, NULL);
    }
}

static gt_tensor both_ways(void) { return append(evaluate(false, 0), evaluate(true, GT_CREATE_GRAPH)); }

TEST_EACH(survives_each_failed_allocation, EACH_OP) {
    gt_context *own = ctx;
    gt_context *keeper = ctx = gt_context_new(NULL);
    load(_i, GT_F64);
    memcpy(originals, inputs, sizeof inputs);
    ctx = own;
    fail_each_allocation(borrow_inputs, both_ways, NULL);
    gt_context_free(keeper);
}
