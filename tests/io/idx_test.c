/* MNIST's IDX. */
#include "files.h"

#include <zlib.h>

TEST(idx_of_each_type) {
    expect_close(gt_load_idx(ctx, FIXTURE("u1.idx")), grid(GT_U8, false), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("u1.idx.gz")), grid(GT_U8, false), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i1.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i2.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("i4.idx")), grid(GT_I64, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("f4.idx")), grid(GT_F32, true), 0);
    expect_close(gt_load_idx(ctx, FIXTURE("f8.idx")), grid(GT_F64, true), 0);
}

TEST(idx_that_compresses_as_well_as_any_can) {
    enter_folder();
    static char bytes[8 + (1 << 22)] = {0, 0, 8, 1, 0, 0x40};
    gzFile file = gzopen("zeros.gz", "wb9");
    ck_assert(gzwrite(file, bytes, sizeof bytes) > 0 && gzclose(file) == Z_OK);
    ck_assert_int_eq(gt_numel(gt_load_idx(ctx, "zeros.gz")), 1 << 22);
}

TEST(idx_in_joined_gzip_files_with_padding) {
    enter_folder();
    gzFile file = gzopen("joined.gz", "wb");
    ck_assert(gzwrite(file, BYTES("\0\0\10\1\0\0\0\2\5")) > 0 && gzclose(file) == Z_OK);
    file = gzopen("joined.gz", "ab");
    ck_assert(gzwrite(file, BYTES("\6")) > 0 && gzclose(file) == Z_OK);
    expect_values(gt_load_idx(ctx, "joined.gz"), 5, 6);
    char bytes[128] = "";
    const size_t size = read_file("joined.gz", bytes, sizeof bytes);
    expect_values(gt_load_idx(ctx, file_of(bytes, size + 4)), 5, 6);
}

static void expect_bad_idx(const char *bytes, size_t size, const char *text) {
    ck_assert(gt_is_failed(gt_load_idx(ctx, file_of(bytes, size))));
    expect_error(0, GT_ERROR_FORMAT, text);
}

TEST(idx_that_is_damaged) {
    expect_bad_idx(BYTES("\0\0\7\0\0"), "gt_load_idx: made: it is not an IDX file of at most 8 axes");
    expect_bad_idx(BYTES("\0\0\10\11"), "it is not an IDX file");
    expect_bad_idx(BYTES("\0\0\10\2\0\0\0\1"), "it ends inside its header");
    expect_bad_idx(BYTES("\0\0\10\1\xff\xff\xff\xff"), "its header promises more data than 8 bytes can hold");
    expect_bad_idx(BYTES("\0\0\10\1\0\0\0\2x"), "it has fewer than the 2 bytes of data");
    expect_bad_idx(BYTES("\0\0\10\1\0\0\0\2xyz"), "it has more than the 2 bytes of data");
    char bytes[64];
    const size_t size = read_file(FIXTURE("u1.idx.gz"), bytes, sizeof bytes);
    expect_bad_idx(bytes, size - 12, "its gzip data cannot be read: it ends early");
    bytes[size - 8] ^= 1; /* the checksum */
    expect_bad_idx(bytes, size, "its gzip data cannot be read: data error");
}
