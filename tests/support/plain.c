#include "plain.h"

#include <stdlib.h>

gt_dtype dtype;

bool begin_variant(int variant, int threads) {
    dtype = variant % 2 ? GT_F64 : GT_F32;
    return restart_on(variant / 2, threads);
}

double *zeros(int64_t count) { return gt_mutable_data(gt_full(ctx, GT_F64, GT_DIMS(count), 0), GT_F64); }

int64_t pick(int64_t least, int64_t most) {
    return (int64_t)gt_item(gt_uniform(ctx, GT_I64, GT_NO_DIMS, (double)least, (double)most + 1));
}

static double *doubles_of(gt_tensor t) {
    double *values = zeros(gt_numel(t));
    if (gt_read(t, GT_F64, values, gt_numel(t)) != GT_OK) fail_case("%s", gt_error_message(ctx));
    return values;
}

static array as_leaf(gt_tensor t) {
    return (array){.tensor = gt_require_grad(t), .value = doubles_of(t), .grad = zeros(gt_numel(t))};
}

array input_from(gt_tensor t) { return as_leaf(guarded(t, false)); }

array input(gt_dims shape) { return input_from(noise(dtype, shape)); }

array transposed_input(gt_dims shape) {
    return as_leaf(gt_transpose(guarded(gt_transpose(noise(dtype, shape), -1, -2), false), -1, -2));
}

array output(gt_tensor y, gt_dims shape) {
    expect_close(gt_full(ctx, GT_U8, gt_shape(y), 0), gt_full(ctx, GT_U8, shape, 0), 0);
    return (array){.tensor = y, .value = zeros(gt_numel(y)), .grad = doubles_of(noise(dtype, shape))};
}

static gt_tensor like(gt_tensor t, const double *values) {
    return gt_cast(gt_from_data(ctx, GT_F64, gt_shape(t), values), gt_dtype_of(t));
}

void expect_doubles_at(const char *file, int line, const char *what, gt_tensor t, const double *values, bool exactly) {
    const double rounding = gt_dtype_of(t) == GT_F32 ? 1e-4 : 1e-12;
    expect_close_at(file, line, what, t, like(t, values), exactly ? 0 : rounding);
}

void expect_as_loop_at(const char *file, int line, array y, const array *inputs, int count) {
    expect_doubles_at(file, line, "the result", y.tensor, y.value, false);
    gt_backward_with(y.tensor, guarded(like(y.tensor, y.grad), false), 0);
    for (int i = 0; i < count; i++) {
        char what[64];
        (void)snprintf(what, sizeof what, "the gradient of input %d", i);
        expect_doubles_at(file, line, what, gt_grad(inputs[i].tensor), inputs[i].grad, false);
    }
}

static void check_in_a_scope(void (*check)(int64_t length), int64_t length) {
    const gt_scope scope = gt_scope_begin(ctx);
    check(length);
    gt_scope_end(scope);
}

void for_each_length(void (*check)(int64_t length)) {
    for (int64_t length = 1; length <= LONGEST_TAIL; length++) {
        check_in_a_scope(check, length);
    }
    check_in_a_scope(check, 257);
    check_in_a_scope(check, 1100);
}

TEST(the_widest_instruction_set_is_the_default) {
    int widest = 0;
    for (int isa = 0; isa < INSTRUCTION_SETS; isa++) {
        if (restart_on(isa, 1)) widest = isa;
    }
    set_variable("GRADTAPE_ISA", NULL);
    restart((gt_options){0}, NULL);
    ck_assert_str_eq(gt_instruction_set(ctx), instruction_sets[widest]);
    restart((gt_options){0}, instruction_sets[INSTRUCTION_SETS - 1]);
    ck_assert_str_eq(gt_instruction_set(ctx), instruction_sets[widest]);
}
