/* Views, copies and joins: corners and refusals. */
#include "support.h"

TEST(slices) {
    const gt_tensor x = LEAF(1, 2, 3), single = gt_require_grad(noise(GT_F64, GT_DIMS(1, 1)));
    gt_tensor parts[3];
    gt_unbind(x, 0, parts, 3);
    ck_assert_ptr_eq(gt_data(parts[1], GT_F64), (const double *)gt_data(x, GT_F64) + 1);
    expect_values(gradient_of_sum(parts[1], x), 0, 1, 0);
    expect_shape(gt_narrow(x, 0, 3, 0), 0);
    expect_shape(gradient_of_sum(gt_squeeze(single, 0), single), 1, 1);
}

TEST(casts_saturate) {
    const gt_tensor x = VECTOR(-1.9, 300.5, NAN, 1e30);
    expect_values(gt_cast(x, GT_I64), -1, 300, 0, 0x1p63);
    expect_values(gt_cast(x, GT_U8), 255, 44, 0, 255);
}

TEST_EACH(casts_saturate_amid_whole_vectors, 2 * INSTRUCTION_SETS) {
    if (!restart_on(_i / 2, 1)) return;
    const gt_tensor ordinary = gt_arange(ctx, GT_F64, -20.5, 20, 1);
    const gt_tensor x = append(append(ordinary, VECTOR(0x1p31, NAN, -1e30, 0x1p63)), ordinary);
    const gt_tensor adjacent = gt_cast(x, _i % 2 ? GT_F64 : GT_F32);
    const gt_tensor apart = gt_select(gt_stack(TENSORS(adjacent, adjacent), 1), 1, 0);
    expect_close(gt_cast(adjacent, GT_I64), gt_cast(apart, GT_I64), 0);
    expect_close(gt_cast(adjacent, GT_U8), gt_cast(apart, GT_U8), 0);
    expect_values(gt_narrow(gt_cast(adjacent, GT_I64), 0, 40, 5), 19, 0x1p31, 0, -0x1p63, 0x1p63);
}

TEST(unbind_s_backward_is_linear_in_memory) {
    enum { SLICES = 500 };
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(SLICES, 1000), 1));
    gt_tensor slices[SLICES];
    gt_unbind(x, 0, slices, SLICES);
    gt_backward_with(total(gt_stack(slices, SLICES, 1)), GT_NONE, GT_CREATE_GRAPH);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, (size_t)5 * SLICES * 4000);
    expect_close(gt_grad(x), x, 0);
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_unsqueeze(noise(GT_F64, GT_DIMS(1, 1, 1, 1, 1, 1, 1, 1)), 0), GT_ERROR_SHAPE, "9 axes");
    expect_error(gt_narrow(m, 2, 0, 1), GT_ERROR_SHAPE, "axis 2 is out of range");
    expect_error(gt_narrow(m, 1, 2, 2), GT_ERROR_SHAPE, "start 2 and length 2");
    expect_error(gt_squeeze(m, 0), GT_ERROR_SHAPE, "does not have length 1");
    expect_error(gt_permute(m, GT_DIMS(1, 1)), GT_ERROR_SHAPE, "each axis");
    expect_error(gt_expand(m, GT_DIMS(4, 3)), GT_ERROR_SHAPE, "does not expand");
    expect_error(gt_reshape(m, GT_DIMS(4, -1)), GT_ERROR_SHAPE, "cannot become");
    expect_error(gt_flatten(m, 1, 0), GT_ERROR_SHAPE, "comes after");
    expect_error(gt_unbind(m, 1, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE,
                 "the count is 2, but axis 1 of [2, 3] has length 3");
    expect_error(gt_split(m, 1, NULL, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE, "no 2 equal parts");
    expect_error(gt_split(m, 1, (int64_t[]){1, 1}, (gt_tensor[2]){0}, 2), GT_ERROR_SHAPE, "do not add up");
    expect_error(gt_cat(TENSORS(m, VECTOR(1)), 0), GT_ERROR_SHAPE, "tensor 1 has shape [1]");
    expect_error(gt_pad(m, GT_DIMS(1), GT_DIMS(1, 1), 0), GT_ERROR_SHAPE, "do not go with");
    expect_error(gt_pad(m, GT_DIMS(-2), GT_DIMS(-2), 0), GT_ERROR_SHAPE, "crop more");
    expect_error(gt_pad(m, GT_DIMS(INT64_MAX), GT_DIMS(INT64_MAX), 0), GT_ERROR_SHAPE, "too large");
    expect_error(gt_pad_with(m, GT_DIMS(3), GT_DIMS(0), GT_PAD_REFLECT), GT_ERROR_SHAPE, "border of 2 at most, not 3");
    expect_error(gt_pad_with(m, GT_DIMS(0), GT_DIMS(4), GT_PAD_CIRCULAR), GT_ERROR_SHAPE, "border of 3 at most, not 4");
    expect_error(gt_pad_with(gt_narrow(m, 1, 0, 0), GT_DIMS(1), GT_DIMS(0), GT_PAD_REPLICATE), GT_ERROR_SHAPE,
                 "of 0 at");
    expect_error(gt_pad_with(m, GT_DIMS(1), GT_DIMS(1), (gt_pad_mode)9), GT_ERROR_ARGUMENT, "9 is not a gt_pad_mode");
    expect_error(gt_slice(m, 0, 0, 1, 0), GT_ERROR_ARGUMENT, "the step is 0");
    expect_error(gt_select(m, 1, -4), GT_ERROR_SHAPE, "entry -4 is out of range for axis 1 of [2, 3]");
    expect_error(gt_select_scatter(m, VECTOR(1, 2), 0, 1), GT_ERROR_SHAPE, "does not broadcast to the slice's, [3]");
    expect_error(gt_roll(m, GT_DIMS(1), GT_DIMS(0, 1)), GT_ERROR_ARGUMENT, "a shift for each axis");
    expect_error(gt_roll(m, GT_DIMS(1), GT_DIMS(2)), GT_ERROR_SHAPE, "axis 2 is out of range");
    expect_error(gt_diagonal(m, 0, 1, -1), GT_ERROR_SHAPE, "both are axis 1");
    expect_error(gt_tril(VECTOR(1), 0), GT_ERROR_SHAPE, "takes matrices");
    expect_error(gt_eye(ctx, GT_F32, -1, 2), GT_ERROR_SHAPE, "gt_eye: shape [-1, 2] has a negative length");
    expect_error(gt_size(m, 2), GT_ERROR_SHAPE, "gt_size: axis 2 is out of range");
}

TEST(slices_have_python_s_bounds) {
    const gt_tensor x = VECTOR(0, 1, 2, 3, 4);
    expect_values(gt_slice(x, 0, -99, 99, 2), 0, 2, 4);
    expect_values(gt_slice(x, 0, INT64_MAX, INT64_MIN, -2), 4, 2, 0);
    expect_values(gt_slice(x, 0, 3, 0, -1), 3, 2, 1);
    expect_values(gt_slice(x, 0, 1, INT64_MAX, INT64_MAX), 1);
    expect_values(gt_slice(x, 0, -2, INT64_MIN, INT64_MIN), 3);
    expect_shape(gt_slice(x, 0, 3, 1, 1), 0);
    expect_shape(gt_slice(x, 0, -99, 0, -1), 0);
    ck_assert_int_eq(gt_size(gt_slice(x, 0, 1, -1, 1), -1), 3);
}

TEST(padding_with_a_tensor_s_own_elements) {
    const gt_tensor x = INDICES(1, 2, 3);
    expect_values(gt_pad_with(x, GT_DIMS(2), GT_DIMS(2), GT_PAD_ZEROS), 0, 0, 1, 2, 3, 0, 0);
    expect_values(gt_pad_with(x, GT_DIMS(2), GT_DIMS(2), GT_PAD_REFLECT), 3, 2, 1, 2, 3, 2, 1);
    expect_values(gt_pad_with(x, GT_DIMS(2), GT_DIMS(2), GT_PAD_REPLICATE), 1, 1, 1, 2, 3, 3, 3);
    expect_values(gt_pad_with(x, GT_DIMS(2), GT_DIMS(2), GT_PAD_CIRCULAR), 2, 3, 1, 2, 3, 1, 2);
}

TEST(matrices_in_their_corners) {
    const gt_tensor m = gt_reshape(VECTOR(1, NAN, 3, 4), GT_DIMS(2, 2));
    expect_values(gt_tril(m, 0), 1, 0, 3, 4);
    expect_values(gt_triu(m, INT64_MAX), 0, 0, 0, 0);
    expect_values(gt_triu(m, INT64_MIN), 1, NAN, 3, 4);
    expect_shape(gt_diagonal(m, INT64_MIN, 0, 1), 0);
    expect_shape(gt_tril(gt_eye(ctx, GT_U8, 0, 3), 0), 0, 3);
    gt_copy(gt_diagonal(m, 0, 0, 1), VECTOR(7));
    expect_values(gt_roll(m, GT_DIMS(INT64_MIN + 1), GT_DIMS(0)), 3, 7, 7, NAN);
}

TEST(diagonals_share_one_gradient) {
    enum { SIDE = 512, BYTES = 4 * SIDE * SIDE };
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(SIDE, SIDE), 1));
    gt_backward(gt_add(total(gt_diagonal(x, 0, 0, 1)), total(gt_diagonal(x, 1, 0, 1))));
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, 2 * BYTES + BYTES / 2);
    expect_values(total(gt_grad(x)), 2 * SIDE - 1);
}
