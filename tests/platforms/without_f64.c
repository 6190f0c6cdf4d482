/* The tests of a build with -Df64=false. They do not use Check, so that they also run on a microcontroller. */
#include "op_table.h"

#include <stdlib.h>
#include <string.h>

static const char refusal[] = "cannot compute in F64, as gradtape was built without it; gt_cast converts";

static gt_context *ctx;
static const char *subject;
static int failures;

static void expect(bool holds, const char *what) {
    if (holds && !gt_error(ctx)) return;
    printf("FAILED: %s: %s. %s\n", subject, what, gt_error_message(ctx));
    gt_clear_error(ctx);
    failures++;
}

static bool try_clearing_refusal(void) {
    if (gt_error(ctx) != GT_ERROR_DTYPE || !strstr(gt_error_message(ctx), refusal)) return false;
    gt_clear_error(ctx);
    return true;
}

static bool is_float(gt_tensor t) { return gt_dtype_of(t) <= GT_F64; }

static const double *values_of(gt_tensor t) { return gt_data(gt_contiguous(gt_cast(gt_detach(t), GT_F64)), GT_F64); }

static bool is_close(gt_tensor actual, gt_tensor expected) {
    const double tolerance = gt_dtype_of(expected) == GT_F64 ? 1e-12 : 1e-5;
    const double *a = values_of(actual);
    const double *b = values_of(expected);
    if (gt_error(ctx) || gt_numel(actual) != gt_numel(expected) || gt_dtype_of(actual) != gt_dtype_of(expected))
        return false;
    for (int64_t i = 0; i < gt_numel(actual); i++) {
        const bool same = a[i] == b[i] || (isnan(a[i]) && isnan(b[i]));
        if (!same && !(fabs(a[i] - b[i]) <= tolerance * (1 + fabs(b[i])))) return false;
    }
    return true;
}

/* ---- The op table */

typedef struct {
    gt_tensor leaves[MAX_INPUTS], result;
} outcome;

static gt_tensor seed_for(gt_tensor y) {
    const gt_tensor angles = gt_arange(ctx, GT_F64, 1, (double)gt_numel(y) + 1, 1);
    double *values = gt_mutable_data(angles, GT_F64);
    for (int64_t i = 0; values && i < gt_numel(y); i++)
        values[i] = cos(values[i]);
    return gt_reshape(gt_cast(angles, gt_dtype_of(y)), gt_shape(y));
}

static outcome differentiate(const op_row *row, const gt_tensor *inputs, unsigned flags) {
    outcome out = {0};
    for (int i = 0; i < op_input_count(row); i++) {
        out.leaves[i] = gt_detach(inputs[i]);
        if (is_float(inputs[i])) gt_require_grad(out.leaves[i]);
    }
    out.result = op_call(row, out.leaves);
    if (gt_requires_grad(out.result)) gt_backward_with(out.result, seed_for(out.result), flags);
    return out;
}

static void expect_as_pytorch(const op_row *row, const op_fixture *fixture, const outcome *out) {
    expect(is_close(out->result, fixture->result), "its result");
    for (int i = 0; i < op_input_count(row) && is_float(fixture->result); i++) {
        if (is_float(fixture->inputs[i]))
            expect(is_close(gt_grad(out->leaves[i]), fixture->gradients[i]), "a gradient");
    }
}

static void check_in_f32(const op_row *row, const op_fixture *fixture) {
    const outcome fused = differentiate(row, fixture->inputs, 0);
    expect_as_pytorch(row, fixture, &fused);
    const outcome recorded = differentiate(row, fixture->inputs, GT_CREATE_GRAPH);
    expect_as_pytorch(row, fixture, &recorded);
    for (int i = 0; i < op_input_count(row) && is_float(fixture->result); i++) {
        const gt_tensor grad = is_float(fixture->inputs[i]) ? gt_grad(recorded.leaves[i]) : GT_NONE;
        if (gt_requires_grad(grad)) expect(!gt_backward_with(grad, seed_for(grad), GT_RETAIN_GRAPH), "second order");
    }
}

/* An op that only moves elements, or has one kernel for all dtypes, may still work. Returns whether it was refused. */
static bool check_in_f64(const op_row *row, const op_fixture *fixture) {
    const outcome out = differentiate(row, fixture->inputs, 0);
    if (try_clearing_refusal()) return true;
    expect_as_pytorch(row, fixture, &out);
    return false;
}

static void check_at_size(int index, op_size size) {
    const op_row row = op_at(index, size);
    gt_tensor inputs[MAX_INPUTS];
    for (int i = 0; i < op_input_count(&row); i++)
        inputs[i] = op_draw(ctx, &row.inputs[i], GT_F32);
    expect(gt_numel(differentiate(&row, inputs, 0).result) > 0, "a larger size");
}

static void check_rows(void) {
    int compared = 0, refused = 0;
    for (int index = 0; index < op_count(); index++) {
        const op_row row = op_at(index, SIZE_TEST);
        const gt_scope scope = gt_scope_begin(ctx);
        subject = row.name;
        op_fixture fixture;
        if (op_read_fixture(ctx, OP_FAMILIES, &row, GT_F32, &fixture)) {
            check_in_f32(&row, &fixture);
            op_read_fixture(ctx, OP_FAMILIES, &row, GT_F64, &fixture);
            refused += check_in_f64(&row, &fixture);
            compared++;
        } else {
            printf("SKIPPED: the comparison of %s with PyTorch, as it has no fixture\n", row.name);
        }
        check_at_size(index, SIZE_SMALL);
        gt_scope_end(scope);
    }
    subject = "the op table";
    expect(compared > op_count() / 2 && refused > compared / 2, "most rows are compared, and refused in F64");
    printf("%d of %d rows were compared with PyTorch, and %d were refused in F64.\n", compared, op_count(), refused);
}

/* ---- What is in no row */

static gt_tensor leaf(gt_dtype dtype, double value) { return gt_require_grad(gt_full(ctx, dtype, GT_DIMS(3), value)); }
static gt_tensor filled(double value) { return gt_full(ctx, GT_F32, GT_DIMS(3), value); }
static gt_tensor total(gt_tensor x) { return gt_sum(x, GT_ALL_AXES, false); }

static gt_tensor cubed_times(const gt_tensor *x, void *user UNUSED) { return gt_mul(gt_pow_scalar(x[0], 3), x[1]); }

static void check_optimizers(void) {
    subject = "optimizers";
    gt_tensor w = leaf(GT_F32, 1);
    gt_backward(total(gt_scale(w, 2)));
    expect(fabs(gt_clip_grad_norm(&w, 1, sqrt(3)) - sqrt(12)) < 1e-5, "clipping");
    gt_optimizer *sgd = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1, .momentum = 0.5});
    gt_optimizer_set_lr(sgd, 0.25);
    gt_optimizer_step(sgd);
    gt_optimizer_step(gt_adam_new(&w, 1, gt_adam_defaults(0.5)));
    expect(is_close(w, filled(0.25)), "a step of SGD and one of Adam");

    w = leaf(GT_F64, 1);
    gt_backward_with(w, gt_full(ctx, GT_F64, GT_DIMS(3), 1), 0);
    gt_optimizer_step(gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1}));
    expect(try_clearing_refusal() && values_of(w)[0] == 1, "a step in F64 is refused, and changes nothing");
}

static void check_derivatives(void) {
    subject = "derivatives";
    const gt_tensor x[] = {leaf(GT_F32, 2), leaf(GT_F32, 1)};
    const gt_tensor ones[] = {filled(1), filled(1)};
    expect(is_close(gt_jvp(cubed_times(x, NULL), x, ones, 2, 0), filled(12 + 8)), "gt_jvp");
    gt_tensor products[2];
    gt_hvp(total(cubed_times(x, NULL)), x, ones, 2, products, 0);
    expect(is_close(products[0], filled(12 + 12)) && is_close(products[1], filled(12)), "gt_hvp");
    for (int order = 1; order <= 2; order++) {
        const gt_gradcheck_report report =
            gt_gradcheck(cubed_times, x, 2, NULL, &(gt_gradcheck_options){.order = order});
        expect(report.passed, report.message);
    }
}

/* Long enough to be shared out among threads, whose results are joined. */
static void check_a_long_sum(void) {
    subject = "a long sum";
    const gt_tensor column = gt_narrow(gt_full(ctx, GT_F32, GT_DIMS(200000, 2), 0.5), 1, 0, 1);
    expect(gt_item(total(column)) == 100000, "its result");
}

static bool has_values(gt_tensor t, int count, const double *expected) {
    const double *values = values_of(t);
    return values && gt_numel(t) == count && memcmp(values, expected, (size_t)count * sizeof *values) == 0;
}

#define HAS_VALUES(t, ...) has_values(t, sizeof((double[]){__VA_ARGS__}) / sizeof(double), (double[]){__VA_ARGS__})

/* A build for size has loops of its own for these. */
static void check_sums_and_positions(void) {
    subject = "sums and positions";
    const gt_tensor wide = gt_from_data(ctx, GT_I64, GT_DIMS(2, 3), (int64_t[]){5, 1, 5, 2, 7, 2});
    for (gt_dtype dtype = GT_F32; dtype <= GT_U8; dtype++) {
        if (dtype == GT_F64) continue;
        const gt_tensor x = gt_transpose(gt_cast(wide, dtype), 0, 1);
        expect(HAS_VALUES(gt_sum(x, GT_DIMS(1), false), 7, 8, 7), "the sums of strided rows");
        expect(HAS_VALUES(gt_sum(gt_expand(x, GT_DIMS(4, 3, 2)), GT_DIMS(0, 1), false), 44, 44), "an expanded sum");
        expect(HAS_VALUES(gt_sum(gt_narrow(x, 0, 0, 0), GT_DIMS(0), false), 0, 0), "empty sums");
        expect(HAS_VALUES(gt_argmax(x, 0, false), 0, 1), "the first of the largest");
        expect(HAS_VALUES(gt_argmin(x, 0, false), 1, 0), "the first of the smallest");
    }
    const gt_tensor with_nan = gt_from_data(ctx, GT_F32, GT_DIMS(5), (float[]){1, NAN, INFINITY, NAN, -INFINITY});
    expect(gt_item(gt_argmax(with_nan, 0, false)) == 1 && gt_item(gt_argmin(with_nan, 0, false)) == 1, "NaN wins");
    expect(gt_item(gt_mean(filled(0x1p127), GT_ALL_AXES, false)) == 0x1p127, "a mean whose sum is out of range");
}

int main(void) {
    static char memory[3 << 20];
    ctx = gt_context_new(&(gt_options){.threads = 2, .allocator = gt_buffer_allocator(memory, sizeof memory)});
    check_rows();
    check_optimizers();
    check_derivatives();
    check_a_long_sum();
    check_sums_and_positions();
    gt_context_free(ctx);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
