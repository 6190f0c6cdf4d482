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
