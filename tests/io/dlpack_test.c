/* DLPack. */
#include "files.h"

#include <dlpack/dlpack.h>
#include <gradtape/dlpack.h>

static int deletions;

static void count_deletion(DLManagedTensor *managed) {
    (void)managed;
    deletions++;
}

static DLManagedTensor foreign(void) {
    static double data[] = {9, 0, 1, 2, 3, 4, 5};
    static int64_t shape[] = {2, 3};
    deletions = 0;
    return (DLManagedTensor){
        {data, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, NULL, sizeof *data}, NULL, count_deletion};
}

TEST(dlpack_is_borrowed_until_the_last_view_ends) {
    DLManagedTensor managed = foreign();
    const gt_tensor t = gt_from_dlpack(ctx, &managed), view = gt_detach(t);
    ck_assert_ptr_eq(gt_data(t, GT_F64), (double *)managed.dl_tensor.data + 1);
    gt_release(t);
    ck_assert_int_eq(deletions, 0);
    gt_release(view);
    ck_assert_int_eq(deletions, 1);

    managed.dl_tensor.strides = (int64_t[]){-1, 2};
    managed.deleter = NULL;
    const gt_tensor strided = gt_from_dlpack(ctx, &managed);
    expect_values(strided, 0, 2, 4, 9, 1, 3);
    gt_release(strided);
    const gt_scope scope = gt_scope_begin(ctx);
    managed.dl_tensor.dtype = (DLDataType){6, 8, 1}; /* kDLBool */
    ck_assert_int_eq(gt_dtype_of(gt_from_dlpack(ctx, &managed)), GT_U8);
    gt_scope_end(scope);
}

TEST(dlpack_that_is_refused_is_deleted) {
    DLManagedTensor managed[] = {foreign(), foreign(), foreign(), foreign(), foreign()};
    managed[0].dl_tensor.device.device_type = kDLCUDA;
    managed[1].dl_tensor.dtype.bits = 16;
    managed[2].dl_tensor.ndim = 9;
    managed[3].dl_tensor.byte_offset = 1;
    expect_error(gt_from_dlpack(ctx, &managed[0]), GT_ERROR_ARGUMENT, "is on device type 2, not the CPU");
    expect_error(gt_from_dlpack(ctx, &managed[1]), GT_ERROR_DTYPE, "type code 2 with 16 bits and 1 lanes is not");
    expect_error(gt_from_dlpack(ctx, &managed[2]), GT_ERROR_SHAPE, "at most 8 axes, and there are 9");
    expect_error(gt_from_dlpack(ctx, &managed[3]), GT_ERROR_ARGUMENT, "not aligned");
    ck_assert(gt_is_failed(gt_from_dlpack(NULL, &managed[4])));
    ck_assert_int_eq(deletions, 5);
    expect_error(gt_from_dlpack(ctx, NULL), GT_ERROR_ARGUMENT, "gt_from_dlpack: the tensor is NULL");
}

TEST_EACH(dlpack_is_lent_beyond_the_scope, 4) {
    const gt_tensor expected = gt_transpose(grid((gt_dtype)_i, false), 0, 1);
    const size_t before = gt_memory_usage(ctx).live_bytes;
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor t = gt_transpose(grid((gt_dtype)_i, false), 0, 1);
    DLManagedTensor *managed = gt_to_dlpack(t);
    const DLTensor *lent = &managed->dl_tensor;
    ck_assert_ptr_eq(lent->data, gt_strided_data(t, (gt_dtype)_i));
    gt_scope_end(scope);
    ck_assert(lent->ndim == 2 && lent->shape[0] == 3 && lent->strides[0] == 1 && lent->strides[1] == 3);
    const gt_tensor back = gt_from_dlpack(ctx, managed);
    expect_close(back, expected, 0);
    gt_release(back);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, before);

    ck_assert_ptr_null(gt_to_dlpack(GT_NONE));
    ck_assert_ptr_null(gt_to_dlpack(t));
    expect_error(0, GT_ERROR_EXPIRED, "scope has ended");
    gt_from_dlpack(ctx, gt_to_dlpack(expected)); /* its deleter runs inside gt_context_free */
}

static gt_tensor lent;

static void prepare(void) { lent = gt_transpose(grid(GT_I64, true), 0, 1); }

static gt_tensor lend_and_borrow(void) { return gt_from_dlpack(ctx, gt_to_dlpack(lent)); }

TEST(dlpack_without_memory) { fail_each_allocation(prepare, lend_and_borrow, NULL); }
