/* NumPy's .npz. */
#include "files.h"

#include <string.h>

static const char *const both_kinds[] = {FIXTURE("plain.npz"), FIXTURE("compressed.npz")};

TEST_EACH(npz_is_loaded_by_name, 2) {
    const gt_tensor wide = zeros_like(grid(GT_F64, false));
    const gt_tensor fortran = guarded(gt_full(ctx, GT_I64, GT_DIMS(2, 3), 0), true);
    const gt_tensor step = gt_full(ctx, GT_I64, GT_NO_DIMS, 0);
    gt_load_npz(both_kinds[_i], NAMED({"a/é.npy", step}, {"grid", wide}, {"fortran", fortran}));
    expect_close(wide, grid(GT_F64, false), 0);
    expect_close(fortran, grid(GT_I64, true), 0);
    expect_values(step, 7);

    gt_copy(wide, gt_scalar_like(wide, 9));
    expect_error(gt_load_npz(both_kinds[_i], NAMED({"grid", wide}, {"absent", step})), GT_ERROR_FORMAT,
                 "'absent' is not among its 4 tensors: 'grid', 'fortran'");
    expect_error(gt_load_npz(both_kinds[_i], NAMED({"grid", wide}, {"fortran", step})), GT_ERROR_SHAPE, "[2, 3]");
    expect_values(wide, 9, 9, 9, 9, 9, 9);
}

static void keep_fortran(const gt_file_entry *entry, void *user) {
    if (strcmp(entry->name, "fortran") == 0) *(gt_tensor *)user = entry->tensor;
}

static gt_tensor fortran_of(const char *path) {
    gt_tensor fortran = GT_NONE;
    gt_load_all_npz(ctx, path, keep_fortran, &fortran);
    return fortran;
}

TEST_EACH(npz_is_visited_in_order, 2) {
    visits listed = {0};
    gt_list_npz(ctx, both_kinds[_i], note, &listed);
    ck_assert_str_eq(listed.text, "grid <f4 2;fortran >i2 2;a/é.npy <f8 0;empty |b1 2;");
    const gt_tensor fortran = fortran_of(both_kinds[_i]);
    ck_assert(gt_is_contiguous(fortran));
    expect_close(fortran, grid(GT_I64, true), 0);
}

TEST(npz_without_arrays_is_empty) {
    visits seen = {0};
    gt_load_all_npz(ctx, FIXTURE("nothing.npz"), note, &seen);
    ck_assert_int_eq(seen.count, 0);
}

TEST(npz_that_compresses_well) {
    const gt_tensor t = gt_full(ctx, GT_U8, GT_DIMS(1 << 20), 1);
    gt_load_npz(FIXTURE("zeros.npz"), NAMED({"arr_0", t}));
    ck_assert_int_eq(((const uint8_t *)gt_data(t, GT_U8))[(1 << 20) - 1], 0);
}

TEST(an_unsupported_array_matters_only_when_it_is_loaded) {
    const char *path = FIXTURE("extras.npz");
    const gt_tensor a = VECTOR(0, 0);
    gt_load_npz(path, NAMED({"a", a}));
    expect_values(a, 1, 2);
    visits seen = {0};
    expect_error(gt_load_one_npz(ctx, path, "text"), GT_ERROR_FORMAT, "'text' is <U2 with 1 axes, which is not");
    expect_error(gt_load_npz(path, NAMED({"pickle", a})), GT_ERROR_FORMAT, "'pickle' is |O");
    gt_load_all_npz(ctx, path, note, &seen);
    ck_assert_str_eq(seen.text, "a <f8 1;text <U2 1;pickle |O 0;record [...] 1;");
    ck_assert_int_eq(seen.loaded, 1);
}

TEST(the_attributes_that_macos_adds_are_no_arrays) {
    visits seen = {0};
    gt_load_all_npz(ctx, FIXTURE("macos.npz"), note, &seen);
    ck_assert_str_eq(seen.text, "w <f8 1;._array <f8 1;");
    expect_values(gt_load_one_npz(ctx, FIXTURE("macos.npz"), "w"), 1, 2);
}

static void expect_bad_npz(const char *path, const char *text) {
    visits seen = {0};
    expect_error(gt_load_all_npz(ctx, path, note, &seen), GT_ERROR_FORMAT, text);
    ck_assert_int_eq(seen.count, 0);
}

TEST(zip_archives_that_are_refused) {
    expect_bad_npz(FIXTURE("scalar.npy"), "it is not an .npz file, but seems to be a .npy file");
    expect_bad_npz(file_of(BYTES("some other file, long enough for a zip")),
                   "it cannot be read as a zip archive: Not a zip archive");
    expect_bad_npz(FIXTURE("no_arrays.npz"), "it is a zip archive without .npy files");
    expect_bad_npz(FIXTURE("twice.npz"), "it has two entries named 'a'");
    expect_bad_npz(FIXTURE("bzip2.npz"), "'a.npy' is compressed by method 12, and only deflate is supported");
    expect_bad_npz(FIXTURE("not_npy.npz"), "not_npy.npz: a.npy: it is not a .npy file");
    expect_error(gt_load_npz("absent", NAMED({"a", VECTOR(1)})), GT_ERROR_IO, "gt_load_npz: absent: cannot open it");
}

/* Where the fields of a member's record in the zip's directory are. */
enum { FLAGS = 8, CHECKSUM = 16, COMPRESSED_SIZE = 20, SIZE = 24 };

/* A copy of the archive, with `change` added to a field of the first member's record. */
static const char *with_field_changed(const char *path, int field, int32_t change) {
    char bytes[2048];
    const size_t size = read_file(path, bytes, sizeof bytes);
    char *record = bytes;
    while (memcmp(record, "PK\1\2", 4) != 0) {
        record++;
    }
    uint32_t value;
    memcpy(&value, record + field, sizeof value);
    value += (uint32_t)change;
    memcpy(record + field, &value, sizeof value);
    return file_of(bytes, size);
}

TEST_EACH(npz_whose_directory_is_wrong, 2) {
    const char *path = both_kinds[_i];
    expect_bad_npz(with_field_changed(path, CHECKSUM, 1), "grid.npy: it cannot be read as a zip archive: CRC error");
    expect_bad_npz(with_field_changed(path, FLAGS, 1), "No password provided");
    expect_bad_npz(with_field_changed(path, SIZE, 1 << 30), "'grid.npy' claims more data than");
    expect_bad_npz(with_field_changed(path, COMPRESSED_SIZE, 700), "claims more data than");
    expect_bad_npz(with_field_changed(path, SIZE, -1), "its shape needs more than the 23 bytes");
}

TEST(npz_member_of_another_length_than_the_directory_says) {
    /* Later versions of libzip notice these first, and word them in their own way. */
    expect_bad_npz(with_field_changed(FIXTURE("padded.npz"), SIZE, -1), "made: a.npy: it ");
    expect_bad_npz(with_field_changed(FIXTURE("padded.npz"), SIZE, 1), "made: a.npy: it ");
    const gt_tensor a = VECTOR(0, 0);
    gt_load_npz(FIXTURE("padded.npz"), NAMED({"a", a}));
    expect_values(a, 1, 2);
}

TEST(npz_that_is_cut_short_is_refused) {
    char bytes[2048];
    const size_t size = read_file(FIXTURE("padded.npz"), bytes, sizeof bytes);
    for (size_t cut = 0; cut < size; cut++) {
        expect_bad_npz(file_of(bytes, cut), "gt_load_all_npz: made: it ");
    }
}

static gt_tensor target;

static void prepare(void) { target = grid(GT_F32, true); }

static gt_tensor load_in_both_ways(void) {
    const gt_tensor fortran = gt_cast(fortran_of(both_kinds[0]), GT_F32);
    gt_load_npz(both_kinds[1], NAMED({"grid", target}));
    return gt_add(target, fortran);
}

TEST(npz_without_memory) { fail_each_allocation(prepare, load_in_both_ways, NULL); }
