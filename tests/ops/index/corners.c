/* Indexing and sorting: corners, costs and refusals. */
#include "support.h"

#include <string.h>

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_index_select(m, 0, gt_cast(m, GT_I64)), GT_ERROR_SHAPE, "must be a vector");
    expect_error(gt_embedding(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "must be a matrix");
    expect_error(gt_gather(m, 0, INDICES(0)), GT_ERROR_SHAPE, "does not fit");
    expect_error(gt_index_select(m, 0, INDICES(0, 2)), GT_ERROR_ARGUMENT,
                 "index 2, at position 1, is out of range for length 2");
}

/* ---- Costs */

enum { SMALL_CHANGE = 64 << 10 }; /* bytes */

static size_t peak(void) { return gt_memory_usage(ctx).peak_bytes; }

TEST(a_lookup_reads_its_table_in_place) {
    const gt_tensor table = noise(GT_F32, GT_DIMS(4000, 50));
    const gt_tensor rows = INDICES(3999, 0, 7);
    const gt_tensor picked = gt_index_select(table, 0, rows);
    const gt_tensor narrowed = gt_narrow(table, 1, 10, 30);
    const gt_tensor endless = gt_expand(gt_narrow(table, 0, 0, 1), GT_DIMS((int64_t)1 << 40, 50));
    const size_t before = peak();
    expect_close(gt_index_select(narrowed, 0, rows), gt_narrow(picked, 1, 10, 30), 0);
    expect_close(gt_embedding(narrowed, rows), gt_narrow(picked, 1, 10, 30), 0);
    expect_close(gt_index_select(gt_transpose(table, 0, 1), 1, rows), gt_transpose(picked, 0, 1), 0);
    const gt_tensor each = gt_expand(gt_unsqueeze(rows, 1), GT_DIMS(3, 20));
    expect_close(gt_gather(narrowed, 0, each), gt_narrow(picked, 1, 10, 20), 0);
    expect_close(gt_embedding(endless, rows), gt_narrow(endless, 0, 0, 3), 0);
    ck_assert_uint_le(peak(), before + SMALL_CHANGE);
}

TEST(lookups_share_one_gradient) {
    enum { ROWS = 4000, WIDTH = 64, LOOKUPS = 30 };
    const gt_tensor table = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(ROWS, WIDTH), 1));
    gt_tensor loss = gt_scalar_like(table, 0);
    for (int i = 0; i < LOOKUPS; i++) {
        const gt_tensor row = INDICES(i % 3);
        const gt_tensor each = gt_expand(row, GT_DIMS(1, WIDTH));
        loss = gt_add(loss, total(i % 2 ? gt_embedding(table, row) : gt_gather(table, 0, each)));
    }
    const size_t before = peak();
    gt_backward(loss);
    ck_assert_uint_le(peak(), before + sizeof(float) * ROWS * WIDTH * 3 / 2);
    expect_values(gt_narrow(gt_mean(gt_grad(table), GT_DIMS(1), false), 0, 0, 4), 10, 10, 10, 0);
}

/* ---- Gradients that stay lists of rows. They must act as whole ones, which gt_gradients always gives. */

enum { TABLE_ROWS = 1024, TABLE_WIDTH = 19 };

static gt_tensor new_table(void) { return gt_require_grad(noise(GT_F64, GT_DIMS(TABLE_ROWS, TABLE_WIDTH))); }

static gt_tensor loss_of_rows(gt_tensor table) {
    const gt_tensor repeated = gt_embedding(table, gt_reshape(INDICES(7, 1023, 7, 0, 7, 500), GT_DIMS(2, 3)));
    const gt_tensor single = gt_index_select(table, 0, INDICES(500));
    return gt_add(total(gt_sin(repeated)), total(gt_mul(single, single)));
}

TEST(plain_sgd_costs_only_the_rows_that_were_looked_up) {
    const gt_tensor table = new_table();
    gt_optimizer *sgd = gt_sgd_new(&table, 1, (gt_sgd_options){.lr = 0.5});
    const size_t before = gt_memory_usage(ctx).live_bytes;
    gt_backward(loss_of_rows(table));
    gt_backward(loss_of_rows(table));
    gt_clip_grad_norm(&table, 1, 1);
    gt_optimizer_step(sgd);
    ck_assert(gt_has_grad(table));
    ck_assert_uint_le(gt_memory_usage(ctx).live_bytes, before + sizeof(double) * TABLE_ROWS * TABLE_WIDTH / 4);
}

TEST_EACH(every_optimizer_takes_listed_rows_as_whole_ones, 4) {
    const gt_sgd_options options[] = {{.lr = 0.3}, {.lr = 0.3, .momentum = 0.9}, {.lr = 0.3, .weight_decay = 0.1}};
    const gt_tensor listed = new_table();
    const gt_tensor tables[] = {listed, gt_require_grad(gt_clone(gt_detach(listed)))};
    for (int whole = 0; whole < 2; whole++) {
        const gt_tensor *table = &tables[whole];
        gt_optimizer *optimizer =
            _i < 3 ? gt_sgd_new(table, 1, options[_i]) : gt_adam_new(table, 1, gt_adam_defaults(1));
        for (int step = 0; step < 2; step++) {
            gt_optimizer_zero_grad(optimizer);
            if (whole) {
                gt_set_grad(*table, gradient_of_sum(loss_of_rows(*table), *table));
            } else {
                gt_backward(loss_of_rows(*table));
            }
            gt_optimizer_step(optimizer);
        }
    }
    expect_close(tables[0], tables[1], 0);
}

static gt_tensor loss_of_all(gt_tensor table) { return total(gt_cos(table)); }
static gt_tensor loss_of_both(gt_tensor table) { return gt_add(loss_of_all(table), loss_of_rows(table)); }

static gt_tensor loss_of_many_rows(gt_tensor table) {
    gt_tensor loss = loss_of_rows(table);
    for (int i = 0; i < TABLE_ROWS / 4; i++) {
        loss = gt_add(loss, total(gt_sin(gt_embedding(table, INDICES(3 * i)))));
    }
    return loss;
}

TEST_EACH(listed_rows_add_up_with_any_other_gradient, 16) {
    gt_tensor (*const losses[])(gt_tensor table) = {loss_of_rows, loss_of_all, loss_of_both, loss_of_many_rows};
    const gt_tensor table = new_table();
    gt_backward(losses[_i / 4](table));
    gt_backward(losses[_i % 4](table));
    const gt_tensor both = gt_add(losses[_i / 4](table), losses[_i % 4](table));
    expect_close(gt_grad(table), gradient_of_sum(both, table), 1e-14);
}

static gt_tensor doubled(gt_tensor grad, void *user) {
    (void)user;
    return gt_scale(grad, 2);
}

TEST(listed_rows_are_whole_to_whatever_reads_them) {
    const gt_tensor table = new_table();
    const gt_tensor expected = gradient_of_sum(loss_of_rows(table), table);
    gt_params *set = gt_params_new(ctx, GT_F64);
    gt_params_add(set, table, "table");
    gt_backward(loss_of_rows(table));
    const gt_tensor flat = gt_empty(ctx, GT_F64, gt_shape(table));
    gt_params_read_grads(set, GT_F64, gt_mutable_data(flat, GT_F64), gt_numel(flat));
    expect_close(flat, expected, 0);

    gt_zero_grad(table);
    gt_backward(gt_scale(loss_of_rows(table), NAN));
    gt_clip_grad_norm(&table, 1, 1);
    ck_assert(isnan(gt_item(gt_narrow(gt_flatten(gt_grad(table), 0, 1), 0, TABLE_WIDTH, 1))));

    gt_zero_grad(table);
    gt_add_grad_hook(table, doubled, NULL, NULL);
    gt_backward(loss_of_rows(table));
    expect_close(gt_grad(table), gt_scale(expected, 2), 0);
}

TEST(listed_rows_outlast_their_index) {
    const gt_tensor table = new_table();
    int64_t row = 5;
    const gt_tensor index = gt_wrap(ctx, GT_I64, GT_DIMS(1), &row, NULL, NULL);
    gt_backward(total(gt_embedding(table, index)));
    row = 6;
    expect_values(gt_sum(gt_narrow(gt_grad(table), 0, 5, 2), GT_DIMS(1), false), TABLE_WIDTH, 0);
    gt_zero_grad(table);
    const gt_tensor loss = total(gt_embedding(table, index));
    row = TABLE_ROWS;
    expect_error(gt_backward(loss), GT_ERROR_GRAPH, "gt_embedding saved has been written to");
}

static gt_tensor swept_table;

static void prepare_table(void) { swept_table = new_table(); }

static gt_tensor list_rows_twice(void) {
    gt_zero_grad(swept_table);
    gt_backward(loss_of_rows(swept_table));
    gt_backward(loss_of_rows(swept_table));
    gt_backward(loss_of_both(swept_table));
    return gt_grad(swept_table);
}

TEST(listing_rows_survives_each_failed_allocation) { fail_each_allocation(prepare_table, list_rows_twice, NULL); }

TEST(a_lookup_leaves_a_shared_gradient_alone) {
    const gt_tensor x = LEAF(1, 2, 3);
    const gt_tensor other = LEAF(1, 2, 3);
    const gt_tensor picked = total(gt_index_select(x, 0, INDICES(2, 2)));
    gt_backward(gt_add(picked, total(gt_mul(gt_add(x, other), VECTOR(4, 5, 6)))));
    expect_values(gt_grad(x), 4, 5, 8);
    expect_values(gt_grad(other), 4, 5, 6);
}

TEST(topk_keeps_little_more_than_k) {
    const gt_tensor x = gt_arange(ctx, GT_F32, 0, 100000, 1);
    const size_t before = peak();
    expect_values(gt_topk(x, 3, 0, true, NULL), 99999, 99998, 99997);
    ck_assert_uint_le(peak(), before + SMALL_CHANGE);
}

/* ---- Sorting */

/* Runs of adjacent floats are passed over at once. A NaN or a tie in one must still count as it does in a sort. */
TEST_EACH(topk_of_a_long_row_starts_its_sort, 4) {
    const bool descending = _i % 2;
    const gt_tensor levels = gt_round(gt_normal(ctx, GT_F64, GT_DIMS(700), 0, 4));
    const gt_tensor x = gt_cast(append(append(levels, VECTOR(NAN, -INFINITY)), levels), _i / 2 ? GT_F64 : GT_F32);
    gt_tensor order;
    gt_tensor first;
    gt_sort(x, 0, descending, &order);
    gt_topk(x, 5, 0, descending, &first);
    expect_close(first, gt_narrow(order, 0, 0, 5), 0);
}

TEST_EACH(nan_is_largest_and_the_zeros_are_equal, 2) {
    const gt_tensor x = gt_cast(VECTOR(-NAN, 0, INFINITY, -0.0, NAN, -INFINITY, 0, -1e-40), (gt_dtype)_i);
    gt_tensor indices;
    gt_sort(x, 0, false, &indices);
    expect_values(indices, 5, 7, 1, 3, 6, 2, 0, 4);
    gt_sort(x, 0, true, &indices);
    expect_values(indices, 0, 4, 2, 1, 3, 6, 7, 5);
    expect_values(gt_topk(x, 3, 0, true, NULL), NAN, NAN, INFINITY);
}

TEST(integers_are_sorted_exactly) {
    const int64_t values[] = {INT64_MAX, INT64_MIN, INT64_MAX - 1, -1};
    const gt_tensor x = gt_empty(ctx, GT_I64, GT_DIMS(4));
    memcpy(gt_mutable_data(x, GT_I64), values, sizeof values);
    gt_tensor indices;
    gt_sort(x, 0, false, &indices);
    expect_values(indices, 1, 3, 2, 0);
}

/* An element's place is the number of those that come before it. */
static gt_tensor plain_order(gt_tensor columns, bool descending) {
    const gt_dims shape = gt_shape(columns);
    const int64_t width = shape.at[1];
    const double *x = gt_data(gt_contiguous(gt_cast(columns, GT_F64)), GT_F64);
    const gt_tensor order = gt_empty(ctx, GT_I64, shape);
    int64_t *positions = gt_mutable_data(order, GT_I64);
    for (int64_t at = 0; at < shape.at[0] * width; at++) {
        int64_t place = 0;
        for (int64_t other = at % width; other < shape.at[0] * width; other += width) {
            const bool beats = descending ? x[other] > x[at] : x[other] < x[at];
            place += beats || (x[other] == x[at] && other < at);
        }
        positions[place * width + at % width] = at / width;
    }
    return order;
}

TEST_EACH(sort_and_topk_are_stable, 8) {
    const gt_dtype dtype = (gt_dtype)(_i / 2);
    const bool descending = _i % 2;
    const int64_t lengths[] = {1, 2, 7, 48, 49, 400};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        const int64_t length = lengths[i];
        const gt_tensor levels = gt_uniform(ctx, GT_I64, GT_DIMS(length, 3), dtype == GT_U8 ? 0 : -200, 200);
        const gt_tensor spread = gt_scale(gt_cast(levels, GT_F64), dtype == GT_U8 ? 1 : 1234.567);
        const gt_tensor x = guarded(gt_cast(spread, dtype), true);
        const gt_tensor order = plain_order(x, descending);
        gt_tensor indices;
        name_case("sort of %s", tensor_text(x));
        expect_close(gt_sort(x, 0, descending, &indices), gt_gather(x, 0, order), 0);
        expect_close(indices, order, 0);
        for (int64_t k = 0; k <= length; k = 2 * k + 1) {
            name_case("top %d of %s", (int)k, tensor_text(x));
            const gt_tensor first = gt_narrow(order, 0, 0, k);
            expect_close(gt_topk(x, k, -2, descending, &indices), gt_gather(x, 0, first), 0);
            expect_close(indices, first, 0);
        }
    }
}

TEST(sorting_takes_scalars_and_empty_tensors) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F64, GT_NO_DIMS, 5));
    gt_tensor indices;
    const gt_tensor sorted = gt_sort(x, -1, false, &indices);
    expect_close(sorted, x, 0);
    expect_values(indices, 0);
    expect_values(gradient_of_sum(sorted, x), 1);
    expect_close(gt_topk(x, 1, 0, true, NULL), x, 0);
    expect_error(gt_topk(x, 0, 0, true, NULL), GT_ERROR_ARGUMENT, "k is 0, but must be from 1 to 1");
    expect_shape(gt_sort(noise(GT_F32, GT_DIMS(2, 0)), 1, false, NULL), 2, 0);
    expect_shape(gt_topk(noise(GT_F32, GT_DIMS(0, 4)), 2, 1, false, NULL), 0, 2);
}

TEST(a_failed_sort_fails_its_indices) {
    const gt_tensor x = VECTOR(1, 2);
    gt_tensor indices = x;
    expect_error(gt_topk(x, 3, 0, true, &indices), GT_ERROR_ARGUMENT, "k is 3, but must be from 0 to 2");
    ck_assert(gt_is_failed(indices));
    expect_error(gt_topk(x, -1, 0, true, NULL), GT_ERROR_ARGUMENT, "k is -1");
    expect_error(gt_sort(x, 1, true, NULL), GT_ERROR_SHAPE, "axis");
}
