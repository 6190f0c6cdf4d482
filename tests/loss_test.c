/* Losses: corners and refusals. */
#include "support.h"

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_mse_loss(m, VECTOR(1, 2, 3)), GT_ERROR_SHAPE, "the target");
    expect_error(gt_cross_entropy(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "logits [N, C]");
    expect_error(gt_cross_entropy(m, INDICES(0, 3)), GT_ERROR_ARGUMENT, "label 3 of sample 1");
    expect_error(gt_cross_entropy_with(m, INDICES(0, 1), (gt_cross_entropy_options){.ignored_labels = {.at = {1}}}),
                 GT_ERROR_ARGUMENT, "ignored_labels has entries but a count of 0");
}
