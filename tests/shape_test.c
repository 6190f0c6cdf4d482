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
}
