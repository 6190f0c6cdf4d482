/* Matrix products and attention: corners and refusals. */
#include "support.h"

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_matmul(m, total(m)), GT_ERROR_SHAPE, "no axes");
    expect_error(gt_matmul(noise(GT_F64, GT_DIMS(2, 1, 1)), noise(GT_F64, GT_DIMS(3, 1, 1))), GT_ERROR_SHAPE,
                 "leading axes");
    expect_error(gt_linear(m, gt_transpose(m, 0, 1), GT_NONE), GT_ERROR_SHAPE, "not [2, 3] and [3, 2]");
    expect_error(gt_linear(m, m, VECTOR(1)), GT_ERROR_SHAPE, "the bias has shape [1] where [2]");
    expect_error(gt_attention(m, m, VECTOR(1), (gt_attention_options){0}), GT_ERROR_SHAPE, "[..., S, V]");
    expect_error(gt_attention(m, m, m, (gt_attention_options){.mask = m}), GT_ERROR_SHAPE, "a mask of shape");
}
