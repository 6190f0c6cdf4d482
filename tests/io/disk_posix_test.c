/* Pipes, links, permissions and failures of the system, where it is like POSIX. */
#include "files.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* C libraries word some errors differently. */
static const char *because(const char *failure, int error) {
    static char text[128];
    (void)snprintf(text, sizeof text, "%s: %s", failure, strerror(error));
    return text;
}

TEST(a_pipe_is_refused) {
    if (is_skipped(NEEDS_PIPES)) return;
    enter_folder();
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    expect_error(gt_load_idx(ctx, "pipe"), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("pipe", VECTOR(1)), GT_ERROR_IO, "it is not a regular file");
    expect_error(gt_save_npy("pipe/t", VECTOR(1)), GT_ERROR_IO, "cannot open it: Not a directory");
    ck_assert_int_eq(empty_folder(), 1);
}

#ifdef __linux__
/* A regular file whose first bytes cannot be read: no process has memory at address 0. */
TEST(a_read_that_fails) {
    expect_error(gt_load_npy(ctx, "/proc/self/mem"), GT_ERROR_IO, because("cannot read it", EIO));
    expect_error(gt_load_idx(ctx, "/proc/self/mem"), GT_ERROR_IO, because("cannot read it", EIO));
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
    expect_error(gt_save_npy("loop", VECTOR(2)), GT_ERROR_IO, because("cannot open it", ELOOP));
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
    if (is_skipped(NEEDS_FILE_SIZE_LIMITS)) return;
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
    if (is_skipped(NEEDS_FORK)) return;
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
    ck_assert_int_eq(empty_folder(), 1);
}

TEST(saves_that_run_at_once_leave_each_other_alone) {
    if (is_skipped(NEEDS_FORK)) return;
    enum { SAVERS = 3, SAVES = 20 };
    enter_folder();
    for (int saver = 0; saver < SAVERS; saver++) {
        if (fork() != 0) continue;
        for (int i = 0; i < SAVES; i++) {
            save(true, VECTOR(saver, saver));
            gt_load_npy(ctx, "t");
        }
        _exit(gt_error(ctx));
    }
    for (int saver = 0; saver < SAVERS; saver++) {
        int status = -1;
        ck_assert(wait(&status) > 0 && status == 0);
    }
    ck_assert_int_eq(empty_folder(), 1);
}
