/* Handles and scopes: what lives how long. */
#include "support.h"

TEST(scopes_end_their_handles) {
    const gt_tensor old = VECTOR(0);
    const gt_scope outer = gt_scope_begin(ctx), inner = gt_no_grad_begin(ctx);
    const gt_tensor lost = VECTOR(1), escaped = gt_escape(inner, VECTOR(2)), kept = gt_keep(lost);
    gt_escape(inner, old);
    gt_scope_begin(ctx);
    ck_assert(!gt_is_recording(ctx));
    gt_enable_grad_begin(ctx);
    ck_assert(gt_is_recording(ctx));
    gt_scope_end(inner);
    expect_error(gt_item(lost), GT_ERROR_EXPIRED, "gt_item");
    expect_error(gt_scope_end(inner), GT_ERROR_EXPIRED, "already ended");
    expect_values(escaped, 2);
    gt_scope_end(outer);
    expect_error(gt_release(escaped), GT_ERROR_EXPIRED, "gt_release");
    expect_values(gt_add(kept, old), 1);
}

TEST(keep_only_ends_the_rest_of_a_scope) {
    const gt_tensor old = VECTOR(0);
    const gt_scope scope = gt_no_grad_begin(ctx);
    const gt_tensor lost = VECTOR(1), first = VECTOR(2);
    const gt_scope inner = gt_enable_grad_begin(ctx);
    const gt_tensor second = VECTOR(3);
    gt_scope_keep_only(scope, TENSORS(first, GT_NONE, second, old, first));
    ck_assert(!gt_is_recording(ctx));
    expect_values(gt_add(first, second), 5);
    expect_error(gt_item(lost), GT_ERROR_EXPIRED, "gt_item");
    expect_error(gt_scope_end(inner), GT_ERROR_EXPIRED, "already ended");
    expect_error(gt_scope_keep_only(scope, NULL, 1), GT_ERROR_ARGUMENT, "the list of tensors is NULL");
    expect_error(gt_scope_keep_only(scope, &first, -1), GT_ERROR_ARGUMENT, "tensors is negative: -1");
    expect_error(gt_scope_keep_only(scope, TENSORS(lost, second)), GT_ERROR_EXPIRED, "gt_scope_keep_only");
    expect_values(second, 3);
    gt_scope_end(scope);
    expect_error(gt_item(second), GT_ERROR_EXPIRED, "gt_item");
    expect_error(gt_scope_keep_only(scope, NULL, 0), GT_ERROR_EXPIRED, "already ended");
    expect_values(old, 0);
}

TEST(keep_only_holds_the_peak_to_one_turn) {
    enum { BYTES = 1 << 16 };
    const gt_scope scope = gt_no_grad_begin(ctx);
    gt_tensor x = gt_full(ctx, GT_F64, GT_DIMS(BYTES / 8), 0);
    for (int turn = 0; turn < 30; turn++) {
        x = gt_add_scalar(gt_relu(x), 1);
        gt_scope_keep_only(scope, &x, 1);
    }
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, 4 * (size_t)BYTES);
    expect_values(gt_narrow(x, 0, 0, 1), 30);
}

TEST(keep_only_leaves_a_graph_whole) {
    const gt_tensor w = LEAF(2);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor x = w;
    for (int turn = 0; turn < 3; turn++) {
        x = gt_mul(x, w);
        gt_scope_keep_only(scope, &x, 1);
    }
    gt_backward(x);
    expect_values(gt_grad(w), 32);
}

static void empty_scope(void *scope) { gt_scope_keep_only(*(gt_scope *)scope, NULL, 0); }

TEST(a_callback_cannot_empty_a_scope_around_it) {
    gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = VECTOR(1);
    expect_error(gt_run_callback(ctx, empty_scope, &scope), GT_ERROR_ARGUMENT, "a callback cannot end a scope");
    expect_values(x, 1);
}

static void count_release(void *user) { ++*(int *)user; }

TEST(wrapped_memory_is_released_once) {
    float data[] = {1, 2, 3, 4};
    int releases = 0;
    const gt_tensor t = gt_wrap(ctx, GT_F32, GT_DIMS(2, 2), data, count_release, &releases),
                    view = gt_transpose(t, 0, 1);
    gt_write(view, GT_I64, (int64_t[]){5, 6, 7, 8}, 4);
    ck_assert(data[1] == 7 && gt_strides(view).at[1] == 2 && !gt_is_contiguous(view) && gt_is_writable(view));
    gt_copy(t, view);
    ck_assert(data[1] == 6 && data[2] == 7);
    gt_release(t);
    ck_assert_int_eq(releases, 0);
    gt_release(view);
    expect_error(gt_wrap(ctx, GT_F32, GT_DIMS(1), (char *)data + 1, count_release, &releases), GT_ERROR_ARGUMENT,
                 "not aligned");
    ck_assert_int_eq(releases, 2);
}

/* On 32-bit x86 these arrays do not start at a multiple of 8. */
TEST(any_array_that_c_aligns_can_be_wrapped) {
    enum { COUNT = 9 };
    _Alignas(16) struct {
        char tag;
        double reals[COUNT];
        int64_t integers[COUNT];
    } fields = {0};
    const gt_tensor reals = gt_wrap(ctx, GT_F64, GT_DIMS(COUNT), fields.reals, NULL, NULL);
    const gt_tensor integers = gt_wrap(ctx, GT_I64, GT_DIMS(COUNT), fields.integers, NULL, NULL);
    gt_copy(integers, gt_arange(ctx, GT_I64, 0, COUNT, 1));
    gt_copy(reals, gt_cast(integers, GT_F64));
    expect_values(total(gt_mul(reals, reals)), 204);
    ck_assert(fields.reals[COUNT - 1] == 8 && fields.integers[COUNT - 1] == 8);
}
