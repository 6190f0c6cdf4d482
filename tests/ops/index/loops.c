/* Looking up whole rows, and adding to them. */
#include "plain.h"

/* From [2, length, cols], along axis 1. The gradient of each op is the other one. */
static void check_rows_of(int64_t length, int64_t count, int64_t cols) {
    const gt_tensor index = gt_uniform(ctx, GT_I64, GT_DIMS(count), 0, (double)length);
    const int64_t *rows = gt_data(index, GT_I64);
    const array table = input(GT_DIMS(2, length, cols));
    const array list = input(GT_DIMS(2, count, cols));
    name_case("%d rows of %s", (int)count, tensor_text(table.tensor));
    const array taken = output(gt_index_select(table.tensor, 1, index), gt_shape(list.tensor));
    const gt_tensor targets = gt_expand(gt_unsqueeze(index, 1), gt_shape(list.tensor));
    const gt_tensor nothing = gt_full(ctx, dtype, gt_shape(table.tensor), 0);
    const array sums = output(gt_scatter_add(nothing, 1, targets, list.tensor), gt_shape(table.tensor));
    for (int64_t i = 0; i < 2 * count * cols; i++) {
        const int64_t at = (i / (count * cols) * length + rows[i / cols % count]) * cols + i % cols;
        taken.value[i] = table.value[at];
        table.grad[at] += taken.grad[i];
        sums.value[at] += list.value[i];
        list.grad[i] = sums.grad[at];
    }
    expect_as_loop(taken, table);
    expect_as_loop(sums, list);
}

static void check_rows(int64_t cols) { check_rows_of(pick(1, 9), pick(1, 12), cols); }

TEST_EACH(rows_of_every_length, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_rows);
}

/* Three threads cut each of the two tables, and each list, in the middle. */
TEST_EACH(threads_share_the_rows_of_one_table, VARIANTS) {
    if (begin_variant(_i, 3)) check_rows_of(500, 1001, 27);
}

TEST_EACH(a_row_that_is_out_of_range_is_reported_by_any_thread, 2) {
    restart((gt_options){.threads = 3}, NULL);
    const gt_tensor table = noise(GT_F32, GT_DIMS(10, 32));
    const gt_tensor index = gt_full(ctx, GT_I64, GT_DIMS(2000), 9);
    gt_copy(gt_select(index, 0, 1999), gt_scalar_like(index, _i ? 10 : -1));
    expect_error(gt_index_select(table, 0, index), GT_ERROR_ARGUMENT, "at position 1999, is out of range");
    const gt_tensor targets = gt_expand(gt_unsqueeze(index, 1), GT_DIMS(2000, 32));
    expect_error(gt_scatter_add(table, 0, targets, noise(GT_F32, GT_DIMS(2000, 32))), GT_ERROR_ARGUMENT,
                 "is out of range for length 10");
}
