/* DLPack. */
#include "files.h"
#include "io/dlpack_abi.h"

#include <pthread.h>

typedef struct DLManagedTensorVersioned versioned;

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
    expect_error(gt_from_dlpack(ctx, &managed[1]), GT_ERROR_DTYPE, "the tensor is float16, not float32");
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

TEST(a_negative_stride_is_never_lent) {
    static double data[] = {1, 2, 3, 4};
    const gt_tensor flipped = gt_wrap_strided(ctx, GT_F64, GT_DIMS(2, 2), GT_DIMS(2, -1), data + 1, NULL, NULL);
    ck_assert_ptr_null(gt_to_dlpack(flipped));
    expect_error(0, GT_ERROR_ARGUMENT, "gt_to_dlpack: axis 1 has a negative stride");
    ck_assert_ptr_null(gt_to_dlpack_versioned(flipped));
    expect_error(0, GT_ERROR_ARGUMENT, "gt_to_dlpack_versioned: axis 1 has a negative stride");
    const gt_tensor lendable[] = {gt_contiguous(flipped), gt_narrow(flipped, 1, 1, 1), gt_narrow(flipped, 0, 0, 0)};
    for (int i = 0; i < 3; i++) {
        DLManagedTensor *managed = gt_to_dlpack(lendable[i]);
        ck_assert(managed->dl_tensor.strides[0] >= 0 && managed->dl_tensor.strides[1] >= 0);
        expect_close(gt_from_dlpack(ctx, managed), lendable[i], 0);
    }
}

TEST(dlpack_without_strides_is_row_major) {
    DLManagedTensor managed = foreign();
    managed.deleter = NULL;
    const gt_scope scope = gt_scope_begin(ctx);
    expect_close(gt_from_dlpack(ctx, &managed), grid(GT_F64, false), 0);
    managed.dl_tensor.shape = (int64_t[]){0, (int64_t)1 << 56};
    ck_assert(gt_is_contiguous(gt_from_dlpack(ctx, &managed)));
    managed.dl_tensor.shape = (int64_t[]){INT64_MAX, INT64_MAX};
    expect_error(gt_from_dlpack(ctx, &managed), GT_ERROR_SHAPE, "");
    gt_scope_end(scope);
}

/* ---- Read-only data, and versioned tensors */

static void count_versioned_deletion(versioned *managed) {
    (void)managed;
    deletions++;
}

static versioned foreign_versioned(uint32_t major, uint64_t flags) {
    return (versioned){
        .version = {major, 3}, .deleter = count_versioned_deletion, .flags = flags, .dl_tensor = foreign().dl_tensor};
}

TEST(versioned_tensors_have_the_layout_of_the_standard) {
    ck_assert_uint_eq(offsetof(versioned, manager_ctx), 8);
    ck_assert_uint_eq(offsetof(versioned, flags), 8 + 2 * sizeof(void *));
    ck_assert_uint_eq(offsetof(versioned, dl_tensor), 16 + 2 * sizeof(void *));
}

TEST(read_only_data_is_never_written) {
    enum { IS_COPIED = 2 };
    DLManagedTensor immutable = foreign();
    versioned read_only = foreign_versioned(1, DLPACK_FLAG_BITMASK_READ_ONLY | IS_COPIED);
    versioned writable = foreign_versioned(1, IS_COPIED);
    const gt_scope scope = gt_scope_begin(ctx);
    ck_assert(gt_is_writable(gt_from_dlpack_versioned(ctx, &writable)));
    const gt_tensor tensors[] = {gt_from_dlpack_const(ctx, &immutable), gt_from_dlpack_versioned(ctx, &read_only)};
    for (int i = 0; i < 2; i++) {
        expect_error(gt_copy(tensors[i], gt_scalar_like(tensors[i], 7)), GT_ERROR_ARGUMENT, "read-only");
        expect_close(tensors[i], grid(GT_F64, false), 0);
        ck_assert(
            !gt_is_writable(gt_from_dlpack_versioned(ctx, gt_to_dlpack_versioned(gt_narrow(tensors[i], 0, 1, 1)))));
    }
    gt_scope_end(scope);
    ck_assert_int_eq(deletions, 3);
}

TEST(a_versioned_loan_says_whether_it_is_writable) {
    const gt_tensor leaf = LEAF(1, 2);
    const gt_tensor tensors[] = {leaf, gt_neg(leaf), gt_expand(VECTOR(1), GT_DIMS(2))};
    for (int i = 0; i < 3; i++) {
        versioned *managed = gt_to_dlpack_versioned(tensors[i]);
        ck_assert(managed->version.major == 1 && managed->version.minor == 0);
        ck_assert_uint_eq(managed->flags, i == 0 ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY);
        ck_assert_ptr_eq(managed->dl_tensor.data, gt_strided_data(tensors[i], GT_F64));
        managed->deleter(managed);
    }
    ck_assert_ptr_null(gt_to_dlpack_versioned(GT_NONE));
}

TEST(an_unknown_major_version_is_deleted_and_refused) {
    versioned managed = foreign_versioned(2, 0);
    expect_error(gt_from_dlpack_versioned(ctx, &managed), GT_ERROR_ARGUMENT, "is of DLPack 2, and only version 1");
    ck_assert_int_eq(deletions, 1);
    expect_error(gt_from_dlpack_versioned(ctx, NULL), GT_ERROR_ARGUMENT,
                 "gt_from_dlpack_versioned: the tensor is NULL");
}

/* ---- Where and when the deleter runs */

enum { LOAN_COUNT = 200 };

static pthread_t context_thread;
static int releases;

static void count_release(void *user) {
    (void)user;
    if (pthread_equal(pthread_self(), context_thread)) releases++;
}

/* Ends with NULL. Each loan is the only user of its storage. */
static DLManagedTensor **make_loans(void) {
    static DLManagedTensor *loans[LOAN_COUNT + 1];
    static double data;
    context_thread = pthread_self();
    releases = 0;
    const gt_scope scope = gt_scope_begin(ctx);
    for (int i = 0; i < LOAN_COUNT; i++) {
        loans[i] = gt_to_dlpack(gt_wrap(ctx, GT_F64, GT_NO_DIMS, &data, count_release, NULL));
    }
    gt_scope_end(scope);
    return loans;
}

static void *delete_all(void *loans) {
    for (DLManagedTensor **next = loans; *next; next++) {
        (*next)->deleter(*next);
    }
    return NULL;
}

static pthread_t start_deleting(DLManagedTensor **loans) {
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, delete_all, loans), 0);
    return thread;
}

TEST(a_deleter_on_the_lending_thread_lets_go_at_once) {
    delete_all(make_loans());
    ck_assert_int_eq(releases, LOAN_COUNT);
}

TEST(a_deleter_on_another_thread_leaves_the_work_to_the_next_call) {
    if (is_skipped(NEEDS_THREADS)) return;
    pthread_join(start_deleting(make_loans()), NULL);
    ck_assert_int_eq(releases, 0);
    (void)VECTOR(1);
    ck_assert_int_eq(releases, LOAN_COUNT);
}

TEST(deleters_may_run_while_the_context_works) {
    if (is_skipped(NEEDS_THREADS)) return;
    const pthread_t thread = start_deleting(make_loans());
    while (releases < LOAN_COUNT) {
        const gt_scope scope = gt_scope_begin(ctx);
        ck_assert_double_eq(gt_item(total(VECTOR(1, 2))), 3);
        gt_scope_end(scope);
    }
    pthread_join(thread, NULL);
}

TEST(deleters_may_run_during_and_after_the_end_of_the_context) {
    if (is_skipped(NEEDS_THREADS)) return;
    const pthread_t thread = start_deleting(make_loans());
    restart((gt_options){0}, NULL);
    pthread_join(thread, NULL);
    ck_assert_int_eq(releases, LOAN_COUNT);

    DLManagedTensor **loans = make_loans();
    restart((gt_options){0}, NULL);
    ck_assert_int_eq(releases, LOAN_COUNT);
    delete_all(loans);
}

/* ---- Each allocation fails in turn */

static gt_tensor lent;

static void prepare(void) { lent = gt_transpose(grid(GT_I64, true), 0, 1); }

static gt_tensor lend_and_borrow(void) { return gt_from_dlpack(ctx, gt_to_dlpack(lent)); }

TEST(dlpack_without_memory) { fail_each_allocation(prepare, lend_and_borrow, NULL); }
