/* Making tensors, moving values in and out, and printing. */
#include "support.h"

static void expect_printed(gt_tensor t, const char *expected) {
    FILE *stream = open_scratch();
    gt_print(stream, t);
    expect_written(stream, expected);
}

TEST(printing) {
    expect_printed(gt_reshape(VECTOR(1, -2.5, NAN, 10), GT_DIMS(2, 2)), "[[ 1.  -2.5]\n [ nan 10. ]]\n");
    expect_printed(VECTOR(1e-5, 1.5), "[1.0e-05 1.5e+00]\n");
    expect_printed(gt_full(ctx, GT_F32, GT_NO_DIMS, 0.1), "0.1\n");
    expect_printed(gt_full(ctx, GT_F64, GT_NO_DIMS, 2e-7), "2e-07\n");
    expect_printed(gt_full(ctx, GT_U8, GT_NO_DIMS, 7), "7\n");
    expect_printed(gt_arange(ctx, GT_I64, 0, 2000, 1), "[   0    1    2 ... 1997 1998 1999]\n");
    expect_printed(gt_full(ctx, GT_U8, GT_DIMS(1001, 1), 1), "[[1]\n [1]\n [1]\n ...\n [1]\n [1]\n [1]]\n");
    expect_printed(gt_empty(ctx, GT_F32, GT_DIMS(2, 0)), "[]\n");
    FILE *read_only = fopen(FIXTURES "/losses.txt", "r");
    expect_error(gt_print(read_only, VECTOR(1)), GT_ERROR_IO, "cannot write");
    fclose(read_only);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_empty(ctx, GT_F32, GT_DIMS(2, -1)), GT_ERROR_SHAPE, "negative length");
    expect_error(gt_empty(ctx, GT_F32, GT_DIMS(0, INT64_MAX, 2)), GT_ERROR_SHAPE, "too large");
    expect_error(gt_empty(ctx, (gt_dtype)9, GT_NO_DIMS), GT_ERROR_DTYPE, "9 is not");
    expect_error(gt_from_data(ctx, GT_F32, GT_DIMS(1), NULL), GT_ERROR_ARGUMENT, "data is NULL");
    expect_error(gt_arange(ctx, GT_F32, 0, 1, -1), GT_ERROR_ARGUMENT, "do not lead");
    expect_error(gt_wrap_strided(ctx, GT_U8, GT_DIMS(2), GT_DIMS(1, 1), (char[2]){0}, NULL, NULL), GT_ERROR_SHAPE,
                 "do not go with");
    expect_error(gt_wrap_strided(ctx, GT_U8, GT_DIMS(2), GT_DIMS(INT64_MIN), (char[2]){0}, NULL, NULL), GT_ERROR_SHAPE,
                 "reach past");
    expect_error(gt_item(m), GT_ERROR_SHAPE, "one element");
    expect_error(gt_read(m, GT_F64, (double[6]){0}, 5), GT_ERROR_SHAPE, "6 elements, not 5");
    expect_error(gt_read(m, GT_F64, (double[6]){0}, -1), GT_ERROR_ARGUMENT, "negative");
    expect_error(gt_copy(VECTOR(1), m), GT_ERROR_SHAPE, "does not broadcast");
    expect_error(gt_copy(gt_expand(VECTOR(1), GT_DIMS(2, 3)), m), GT_ERROR_ARGUMENT, "overlap");
    expect_error(gt_mutable_data(gt_exp(LEAF(1)), GT_F64), GT_ERROR_GRAPH, "recorded result of gt_exp");
    expect_error(gt_data(gt_transpose(m, 0, 1), GT_F64), GT_ERROR_ARGUMENT, "not contiguous");
    expect_error(gt_fail(ctx, GT_OK, "fine"), GT_ERROR_ARGUMENT, "a status but GT_OK");
}

TEST(a_value_that_does_not_fit_is_not_written) {
    const struct {
        gt_dtype dtype;
        double misfit;
    } cases[] = {
        {GT_U8, 300},        {GT_U8, 2.9},    {GT_U8, NAN},
        {GT_U8, -1},         {GT_I64, 0.5},   {GT_I64, 0x1p63},
        {GT_I64, -INFINITY}, {GT_F32, 1e300}, {GT_F32, -0x1.ffffffp127},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const gt_dtype dtype = cases[i].dtype;
        const double values[] = {1, cases[i].misfit};
        name_case("%g in %s", values[1], gt_dtype_name(dtype));
        const gt_tensor t = gt_full(ctx, dtype, GT_DIMS(2), 7);
        expect_error(gt_write(t, GT_F64, values, 2), GT_ERROR_ARGUMENT, "at position 1 of the F64 values; gt_cast");
        expect_values(t, 7, 7);
        int64_t out[2] = {0};
        const gt_tensor strided = gt_slice(VECTOR(1, 0, values[1]), 0, 0, 3, 2);
        expect_error(gt_read(strided, dtype, out, 2), GT_ERROR_ARGUMENT, "cannot hold");
        ck_assert_int_eq(out[0], 0);
        expect_error(gt_full(ctx, dtype, GT_NO_DIMS, values[1]), GT_ERROR_ARGUMENT, "cannot hold");
    }
    const gt_tensor byte = gt_empty(ctx, GT_U8, GT_NO_DIMS);
    expect_error(gt_write(byte, GT_I64, (int64_t[]){256}, 1), GT_ERROR_ARGUMENT, "U8 cannot hold 256");
    expect_error(gt_write(byte, GT_F32, (float[]){0.5F}, 1), GT_ERROR_ARGUMENT, "U8 cannot hold 0.5");
}

TEST(a_float_may_round_what_is_written) {
    const gt_tensor t = gt_empty(ctx, GT_F32, GT_DIMS(4));
    gt_write(t, GT_F64, (double[]){0x1.fffffefp127, 1e-300, -INFINITY, NAN}, 4);
    expect_values(t, 0x1.fffffep127, 0, -INFINITY, NAN);
    gt_write(t, GT_I64, (int64_t[]){INT64_MAX, (1 << 24) + 1, 0, -1}, 4);
    expect_values(t, 0x1p63, 0x1p24, 0, -1);
    const gt_tensor whole = gt_empty(ctx, GT_I64, GT_DIMS(2));
    gt_write(whole, GT_F64, (double[]){-0x1p63, -0.0}, 2);
    expect_values(whole, -0x1p63, 0);
    expect_error(gt_arange(ctx, GT_F32, 0, 1e39, 4e38), GT_ERROR_ARGUMENT, "F32 cannot hold 8e+38");
    expect_values(gt_arange(ctx, GT_F32, -0x1p127, 0x1p128, 0x1p128), -0x1p127, 0x1p127);
}

TEST(constant_memory_is_never_written_to) {
    static const double constants[] = {1, 2, 3, 4};
    const gt_tensor t = gt_wrap_const(ctx, GT_F64, GT_DIMS(2, 2), GT_NO_DIMS, constants, NULL, NULL);
    const gt_tensor column = gt_wrap_const(ctx, GT_F64, GT_DIMS(2), GT_DIMS(2), constants, NULL, NULL);
    ck_assert(!gt_is_writable(t) && !gt_is_writable(gt_select(t, 0, 1)) && gt_is_writable(gt_clone(t)));
    expect_error(gt_copy(gt_select(t, 0, 1), column), GT_ERROR_ARGUMENT, "cannot write to read-only memory");
    expect_error(gt_mutable_data(t, GT_F64), GT_ERROR_ARGUMENT, "read-only");
    expect_error(gt_sgd_new(TENSORS(gt_require_grad(column)), (gt_sgd_options){.lr = 1}), GT_ERROR_ARGUMENT,
                 "read-only");
    gt_backward_with(gt_relu(column), gt_select(t, 0, 1), 0);
    expect_values(gt_grad(column), 3, 4);
}

/* In a 32-bit size_t, each of these sizes would wrap around to a few bytes. */
TEST(sizes_past_32_bits_are_not_cut_short) {
    const int64_t count = ((int64_t)1 << 32) + 2;
    const gt_tensor repeated = gt_expand(VECTOR(3), GT_DIMS(count));
    ck_assert_int_eq(gt_numel(repeated), count);
    expect_values(gt_select(repeated, 0, count - 1), 3);
    expect_error(gt_empty(ctx, GT_U8, GT_DIMS(count)), GT_ERROR_MEMORY, "out of memory");
    expect_error(gt_contiguous(repeated), GT_ERROR_MEMORY, "out of memory");
    expect_error(gt_exp(repeated), GT_ERROR_MEMORY, "out of memory");
}
