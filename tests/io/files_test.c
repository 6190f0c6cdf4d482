/* What holds for files of every format. */
#include "files.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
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

/* ---- Paths, and failures of the system */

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

TEST(paths_that_are_refused) {
    enter_folder();
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    expect_error(gt_load_npy(ctx, NULL), GT_ERROR_ARGUMENT, "gt_load_npy: NULL: a path is needed");
    expect_error(gt_load_idx(ctx, "absent"), GT_ERROR_IO, "gt_load_idx: absent: cannot open it: No such file");
    expect_error(gt_load_npy(ctx, "."), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_load_idx(ctx, "pipe"), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy(NULL, VECTOR(1)), GT_ERROR_ARGUMENT, "a path is needed");
    expect_error(gt_save_npy("pipe", VECTOR(1)), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("absent/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: No such file");
    expect_error(gt_save_npy("pipe/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: Not a directory");
    ck_assert(gt_is_failed(gt_load_npy(NULL, FIXTURE("scalar.npy"))));
    ck_assert_int_eq(gt_save_npy("t", GT_NONE), GT_ERROR_ARGUMENT);
    const gt_tensor ended = VECTOR(1);
    gt_release(ended);
    expect_error(gt_save_npy("t", ended), GT_ERROR_EXPIRED, "released");
    expect_error(gt_save_safetensors("t", NAMED({"t", ended})), GT_ERROR_EXPIRED, "released");
    ck_assert_int_eq(empty_folder(), 1);
}

#ifdef __linux__
/* A regular file whose first bytes cannot be read: no process has memory at address 0. */
TEST(a_read_that_fails) {
    expect_error(gt_load_npy(ctx, "/proc/self/mem"), GT_ERROR_IO, "cannot read it: Input/output error");
    expect_error(gt_load_idx(ctx, "/proc/self/mem"), GT_ERROR_IO, "cannot read it: Input/output error");
    expect_error(gt_load_safetensors("/proc/self/mem", NAMED({"t", VECTOR(1)})), GT_ERROR_IO, "cannot read it");
}
#endif

TEST(a_save_keeps_links_and_permissions) {
    enter_folder();
    gt_save_npy("t", VECTOR(1));
    ck_assert(chmod("t", 0640) == 0 && symlink("t", "link") == 0);
    gt_save_npy("link", VECTOR(2));
    expect_values(gt_load_npy(ctx, "t"), 2);
    struct stat status;
    ck_assert(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(stat("t", &status) == 0 && (status.st_mode & 0777) == 0640);
}

TEST(a_save_through_dangling_links_creates_their_target) {
    enter_folder();
    ck_assert(mkdir("sub", 0700) == 0 && symlink("sub/inner", "outer") == 0 && symlink("../t", "sub/inner") == 0);
    gt_save_npy("outer", VECTOR(2));
    expect_values(gt_load_npy(ctx, "t"), 2);
    expect_values(gt_load_npy(ctx, "sub/inner"), 2);
    struct stat status;
    ck_assert(lstat("outer", &status) == 0 && S_ISLNK(status.st_mode));
    ck_assert(unlink("sub/inner") == 0 && rmdir("sub") == 0);

    expect_error(gt_save_npy("outer", VECTOR(2)), GT_ERROR_IO, "cannot open it: No such file");
    ck_assert_int_eq(symlink("loop", "loop"), 0);
    expect_error(gt_save_npy("loop", VECTOR(2)), GT_ERROR_IO, "cannot open it: Too many levels");
    ck_assert_int_eq(empty_folder(), 3);
}

static gt_status save(bool npy, gt_tensor t) {
    return npy ? gt_save_npy("t", t) : gt_save_safetensors("t", NAMED({"t", t}));
}

static gt_tensor load(bool npy, gt_dims shape) {
    if (npy) return gt_load_npy(ctx, "t");
    const gt_tensor t = gt_empty(ctx, GT_F64, shape);
    gt_load_safetensors("t", NAMED({"t", t}));
    return t;
}

/* Returns the limit that there was. */
static rlim_t limit_file_size(rlim_t size) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, limit.rlim_max});
    return limit.rlim_cur;
}

TEST_EACH(a_save_that_fails_leaves_the_old_file, 2) {
    enter_folder();
    save(_i, VECTOR(1, 2));
    const gt_tensor large = noise(GT_F64, GT_DIMS(4096));
    signal(SIGXFSZ, SIG_IGN);
    /* In the header, in the data, and in the last bytes, which only the flush writes. */
    for (rlim_t size = 4; size < 32800; size += 16382) {
        const rlim_t before = limit_file_size(size);
        save(_i, large);
        limit_file_size(before);
        expect_error(0, GT_ERROR_IO, "t: cannot write it: File too large");
        expect_values(load(_i, GT_DIMS(2)), 1, 2);
    }
    ck_assert_int_eq(empty_folder(), 1);
}

static void die(int number) {
    (void)number;
    raise(SIGKILL);
}

TEST_EACH(a_save_that_is_killed_leaves_the_old_file, 2) {
    enter_folder();
    save(_i, VECTOR(1, 2));
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, die);
        limit_file_size(10000);
        _exit(save(_i, noise(GT_F64, GT_DIMS(4096))));
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_values(load(_i, GT_DIMS(2)), 1, 2);
    save(_i, VECTOR(3));
    expect_values(load(_i, GT_DIMS(1)), 3);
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
