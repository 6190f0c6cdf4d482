/* Indexing: corners and refusals. */
#include "support.h"

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_index_select(m, 0, gt_cast(m, GT_I64)), GT_ERROR_SHAPE, "must be a vector");
    expect_error(gt_embedding(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "must be a matrix");
    expect_error(gt_gather(m, 0, INDICES(0)), GT_ERROR_SHAPE, "does not fit");
    expect_error(gt_index_select(m, 0, INDICES(0, 2)), GT_ERROR_ARGUMENT,
                 "index 2, at position 1, is out of range for length 2");
}
