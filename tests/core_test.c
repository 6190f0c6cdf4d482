/* Contexts, handles, scopes, memory and values. */
#include "support.h"

#include <stdlib.h>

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

static void count_error(void *user, gt_status status, const char *message) {
    ck_assert(status == GT_ERROR_SHAPE && *message);
    ++*(int *)user;
}

TEST(the_first_error_sticks) {
    int errors = 0;
    restart((gt_options){.on_error = count_error, .on_error_user = &errors}, NULL);
    const gt_tensor a = noise(GT_F32, GT_DIMS(64, 784)), b = noise(GT_F32, GT_DIMS(128, 10)),
                    bad = gt_relu(gt_matmul(a, b));
    ck_assert(gt_is_failed(bad) && !gt_is_none(bad) && gt_is_failed(gt_relu(a)) && isnan(gt_item(bad)));
    ck_assert_str_eq(gt_error_message(ctx), "gt_matmul: inner sizes differ: [64, 784] x [128, 10]");
    ck_assert_int_eq(errors, 1);
    expect_error(0, GT_ERROR_SHAPE, "inner sizes");
    ck_assert(gt_is_failed(bad) && !gt_is_failed(gt_relu(a)));
    ck_assert_str_eq(gt_error_message(ctx), "");
}

TEST(calls_without_a_context) {
    const gt_tensor orphan = gt_relu(GT_NONE);
    ck_assert(gt_is_failed(orphan) && gt_is_failed(gt_full(NULL, GT_F32, GT_NO_DIMS, 0)));
    ck_assert(gt_backward(orphan) == GT_ERROR_ARGUMENT && gt_optimizer_step(NULL) == GT_ERROR_ARGUMENT);
    ck_assert(!gt_adam_new(NULL, 0, gt_adam_defaults(1)));
    expect_error(gt_add(orphan, VECTOR(1)), GT_ERROR_ARGUMENT, "a call that failed");
    expect_error(gt_add(VECTOR(1), GT_NONE), GT_ERROR_ARGUMENT, "GT_NONE");
    expect_error(gt_empty(ctx, GT_F32, gt_shape(orphan)), GT_ERROR_ARGUMENT, "count of -2");
    ck_assert_int_ge(strtol(gt_version(), NULL, 10), 1);
}

static void note_refusal(void *user, gt_status status, const char *message) {
    *(gt_status *)user = status;
    log_message(message);
}

static void release_nothing(void *user, void *block, size_t size) { (void)user, (void)block, (void)size; }

TEST_EACH(a_context_that_is_refused_tells_on_error, 3) {
    gt_status status = GT_OK;
    gt_options options =
        (gt_options[]){{.threads = -1}, {.allocator.release = release_nothing}, {.memory_limit = 1}}[_i];
    options.on_error = note_refusal;
    options.on_error_user = &status;
    ck_assert_ptr_null(gt_context_new(&options));
    ck_assert_int_eq(status, _i < 2 ? GT_ERROR_ARGUMENT : GT_ERROR_MEMORY);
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

TEST(casts_saturate) {
    const gt_tensor x = VECTOR(-1.9, 300.5, NAN, 1e30);
    expect_values(gt_cast(x, GT_I64), -1, 300, 0, 0x1p63);
    expect_values(gt_cast(x, GT_U8), 255, 44, 0, 255);
}

TEST(the_cache_stays_bounded_and_gives_way) {
    restart((gt_options){.memory_limit = 32 << 20}, NULL);
    for (int64_t size = 1000; size < 4000000; size += size / 9)
        gt_release(gt_empty(ctx, GT_U8, GT_DIMS(size)));
    const gt_memory memory = gt_memory_usage(ctx);
    ck_assert_uint_le(memory.cached_bytes, 4 * memory.peak_bytes + (1 << 20));
    ck_assert(!gt_is_failed(gt_empty(ctx, GT_U8, GT_DIMS(30 << 20))));
    expect_error(gt_empty(ctx, GT_U8, GT_DIMS(4 << 20)), GT_ERROR_MEMORY, "memory limit");
}

static void expect_printed(gt_tensor t, const char *expected) {
    char text[512] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    gt_print(stream, t);
    fclose(stream);
    ck_assert_str_eq(text, expected);
}

TEST(printing) {
    expect_printed(gt_reshape(VECTOR(1, -2.5, NAN, 10), GT_DIMS(2, 2)), "[[ 1.  -2.5]\n [ nan 10. ]]\n");
    expect_printed(VECTOR(1e-5, 1.5), "[1.0e-05 1.5e+00]\n");
    expect_printed(gt_full(ctx, GT_F32, GT_NO_DIMS, 0.1), "0.1\n");
    expect_printed(gt_full(ctx, GT_F64, GT_NO_DIMS, 2e-7), "2e-07\n");
    expect_printed(gt_full(ctx, GT_U8, GT_NO_DIMS, 7), "7\n");
    expect_printed(gt_arange(ctx, GT_I64, 0, 2000, 1), "[   0    1    2 ... 1997 1998 1999]\n");
    expect_printed(gt_full(ctx, GT_U8, GT_DIMS(1001, 1), 1), "[[1]\n [1]\n [1]\n ...\n [1]\n [1]\n [1]]\n");
    expect_printed(gt_empty(ctx, GT_F32, GT_DIMS(2, 0)), "[]\n");
    FILE *read_only = fopen(FIXTURES "/ops.txt", "r");
    expect_error(gt_print(read_only, VECTOR(1)), GT_ERROR_IO, "cannot write");
    fclose(read_only);
}
