/* What holds for files of every format. */
#include "files.h"

#include <string.h>
#include <unistd.h>

/* ---- Round trips */

TEST_EACH(any_view_of_any_dtype_comes_back, 4) {
    enter_folder();
    const gt_tensor t = grid((gt_dtype)_i, _i != GT_U8);
    const gt_tensor views[] = {t,
                               guarded(t, true),
                               gt_expand(t, GT_DIMS(1, 2, 1, 2, 1, 2, 2, 3)),
                               gt_narrow(t, 1, 1, 0),
                               gt_flatten(t, 0, 1),
                               gt_scalar_like(t, 7)};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        gt_save_npy("t.npy", views[i]);
        expect_close(gt_load_npy(ctx, "t.npy"), views[i], 0);
        const gt_tensor odd = gt_full(ctx, GT_U8, GT_DIMS(3), 1), target = guarded(zeros_like(views[i]), true);
        gt_save_safetensors("t.safetensors", NAMED({"odd", odd}, {"\"\\\n é", views[i]}));
        gt_load_safetensors("t.safetensors", NAMED({"\"\\\n é", target}));
        expect_close(target, views[i], 0);
    }
    ck_assert_int_eq(empty_folder(), 2);
}

TEST(the_longest_empty_shape_comes_back) {
    enter_folder();
    const gt_tensor t = gt_empty(ctx, GT_F64, GT_DIMS(0, (int64_t)1 << 56));
    gt_save_npy("t", t);
    ck_assert_int_eq(gt_shape(gt_load_npy(ctx, "t")).at[1], (int64_t)1 << 56);
    gt_save_safetensors("t", NAMED({"t", t}));
    gt_load_safetensors("t", NAMED({"t", t}));
}

/* In text mode, Windows would change the first two bytes, and stop at the third. */
TEST(every_byte_comes_back_from_a_file_of_many_megabytes) {
    enum { ROWS = 17 << 10, COLUMNS = 1001 };
    enter_folder();
    const gt_tensor row = append(INDICES('\r', '\n', 0x1A), gt_uniform(ctx, GT_I64, GT_DIMS(COLUMNS - 3), 0, 256));
    const gt_tensor bytes = gt_clone(gt_expand(gt_cast(row, GT_U8), GT_DIMS(ROWS, COLUMNS)));
    gt_save_npy("t", bytes);
    const gt_tensor loaded = gt_load_npy(ctx, "t");
    ck_assert_int_eq(gt_numel(loaded), gt_numel(bytes));
    ck_assert_int_eq(memcmp(gt_data(loaded, GT_U8), gt_data(bytes, GT_U8), (size_t)gt_numel(bytes)), 0);
}

/* ---- Paths and damage. disk_*_test.c have the failures of the system. */

TEST(a_file_that_is_cut_short_anywhere_is_refused) {
    static const char *const paths[] = {FIXTURE("fortran.npy"), FIXTURE("i2.idx"), FIXTURE("u1.idx.gz"),
                                        FIXTURE("extras.safetensors")};
    for (int i = 0; i < 4; i++) {
        char bytes[512];
        for (size_t size = read_file(paths[i], bytes, sizeof bytes); size-- > 0;) {
            const char *path = file_of(bytes, size);
            visits seen = {0};
            if (i == 3) {
                gt_list_safetensors(ctx, path, note, &seen);
            } else {
                (i ? gt_load_idx : gt_load_npy)(ctx, path);
            }
            expect_error(0, GT_ERROR_FORMAT, path);
            ck_assert_int_eq(seen.count, 0);
        }
    }
}

static void load_as(int loader, const char *path) {
    if (loader == 0) gt_load_one_safetensors(ctx, path, "w");
    if (loader == 1) gt_load_npy(ctx, path);
    if (loader == 2) gt_load_idx(ctx, path);
}

TEST_EACH(a_file_of_another_kind_is_named_for_what_it_is, 3) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *text;
    } foreign[] = {
        {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:"), "seems to be a git-LFS pointer"},
        {BYTES("GGUF\3\0\0\0\0\0"), "a GGUF file"},
        {BYTES("\x08\7\x12\7pytorch\x1A"), "an ONNX model"},
        {BYTES("\x80\4K\1."), "a Python pickle"},
        {BYTES("{\n  \"metadata\": {},\n  \"weight_map\": {"), "the index of a model's shards"},
        {BYTES("\xEF\xBB\xBF\n<!DOCTYPE html>"), "an HTML"},
        {BYTES("\3757zXZ\0\0\4"), "compressed by xz"},
        {BYTES("PK\3\4"), "a zip archive"},
    };
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++) {
        expect_error(load_as(_i, file_of(foreign[i].bytes, foreign[i].size)), GT_ERROR_FORMAT, foreign[i].text);
    }
    static const char *const ours[][2] = {{FIXTURE("tied.safetensors"), "which gt_load_safetensors reads"},
                                          {FIXTURE("scalar.npy"), "which gt_load_npy reads"},
                                          {FIXTURE("u1.idx"), "which gt_load_idx reads"}};
    for (int i = 0; i < 3; i++) {
        if (i != _i) expect_error(load_as(_i, ours[i][0]), GT_ERROR_FORMAT, ours[i][1]);
    }
}

/* The length of a header may start with the bytes of another format: 640 with those of a pickle. */
TEST(no_length_of_a_header_is_mistaken) {
    static char name[700];
    static char bytes[1024];
    size_t size;
    for (size_t length = 1; length < sizeof name; length += 8) {
        gt_save_safetensors_memory(bytes, sizeof bytes, &size, NAMED({memset(name, 'n', length), VECTOR(1)}));
        expect_values(gt_load_one_safetensors_memory(ctx, bytes, size, name), 1);
    }
}

TEST(paths_that_are_refused) {
    enter_folder();
    expect_error(gt_load_npy(ctx, NULL), GT_ERROR_ARGUMENT, "gt_load_npy: NULL: a path is needed");
    expect_error(gt_load_idx(ctx, "absent"), GT_ERROR_IO, "gt_load_idx: absent: cannot open it: No such file");
    expect_error(gt_load_npy(ctx, "."), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy(NULL, VECTOR(1)), GT_ERROR_ARGUMENT, "a path is needed");
    expect_error(gt_save_npy("absent/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: No such file");
    ck_assert(gt_is_failed(gt_load_npy(NULL, FIXTURE("scalar.npy"))));
    ck_assert_int_eq(gt_save_npy("t", GT_NONE), GT_ERROR_ARGUMENT);
    const gt_tensor ended = VECTOR(1);
    gt_release(ended);
    expect_error(gt_save_npy("t", ended), GT_ERROR_EXPIRED, "released");
    expect_error(gt_save_safetensors("t", NAMED({"t", ended})), GT_ERROR_EXPIRED, "released");
    ck_assert_int_eq(empty_folder(), 0);
}

TEST(a_path_may_have_any_letters) {
    static const char path[] = "Größe 重み 🙂.gz";
    enter_folder();
    gt_save_npy(path, VECTOR(1));
    gt_save_npy(path, VECTOR(2));
    expect_values(gt_load_npy(ctx, path), 2);
    expect_error(gt_load_idx(ctx, path), GT_ERROR_FORMAT, path);
    ck_assert_int_eq(empty_folder(), 1);
}

/* ---- Each allocation fails in turn */

static gt_tensor first, second;

static void prepare(void) {
    first = gt_full(ctx, GT_F32, GT_DIMS(2, 3), 7);
    second = gt_transpose(gt_full(ctx, GT_I64, GT_DIMS(3, 2), 7), 0, 1);
}

static gt_tensor load_both(void) {
    gt_load_safetensors(FIXTURE("types.safetensors"), NAMED({"float16", first}, {"int8", second}));
    return first;
}

static void nothing_is_loaded(void) {
    expect_values(first, 7, 7, 7, 7, 7, 7);
    expect_values(second, 7, 7, 7, 7, 7, 7);
}

static gt_tensor load_each_format(void) {
    visits seen = {0};
    gt_load_all_safetensors(ctx, FIXTURE("types.safetensors"), note, &seen);
    const gt_tensor npy = gt_load_npy(ctx, FIXTURE("fortran.npy")), idx = gt_load_idx(ctx, FIXTURE("u1.idx.gz"));
    return gt_add(gt_add(seen.brain_float, gt_cast(idx, GT_F32)), gt_cast(total(npy), GT_F32));
}

static gt_tensor save_both(void) {
    enter_folder();
    gt_save_safetensors("t", NAMED({"first", first}, {"second", second}));
    if (gt_error(ctx)) ck_assert_int_eq(empty_folder(), 0);
    if (gt_save_npy("u", gt_expand(second, GT_DIMS(50, 2, 3)))) ck_assert_int_ne(access("u", F_OK), 0);
    return gt_load_npy(ctx, "u");
}

TEST(loading_without_memory) {
    fail_each_allocation(prepare, load_both, nothing_is_loaded);
    fail_each_allocation(prepare, load_each_format, NULL);
}

TEST(saving_without_memory) { fail_each_allocation(prepare, save_both, NULL); }

/* A copy of the view is made when the header has been written. */
TEST(a_save_that_fails_halfway_leaves_the_old_file) {
    enter_folder();
    gt_save_npy("t", VECTOR(1, 2));
    const gt_tensor view = gt_expand(VECTOR(3), GT_DIMS(1 << 20));
    grant_allocations(0);
    gt_save_npy("t", view);
    grant_allocations(INT64_MAX);
    expect_error(0, GT_ERROR_MEMORY, "out of memory");
    expect_values(gt_load_npy(ctx, "t"), 1, 2);
    ck_assert_int_eq(empty_folder(), 1);
}
