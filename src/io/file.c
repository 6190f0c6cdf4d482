#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40, /* in a chain, as on Linux */
    NEW_FILE_MODE = 0666,
    PERMISSION_BITS = 0777,
};

static bool check_path(const file *f) {
    if (!f->path) return gt__file_error(f, GT_ERROR_ARGUMENT, "a path is needed");
    return is_ok(f);
}

static bool check_regular(const file *f, const struct stat *status) {
    return S_ISREG(status->st_mode) || gt__file_error(f, GT_ERROR_IO, "it is not a regular file");
}

/* Takes over `descriptor`, which is negative if opening failed. */
static bool attach_stream(file *f, int descriptor, const char *mode) {
    f->stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (f->stream) return true;
    gt__system_error(f, "open");
    if (descriptor >= 0) close(descriptor);
    return false;
}

static bool open_stream(file *f) {
    if (!check_path(f)) return false;
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    if (!attach_stream(f, open(f->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "rb")) return false;
    struct stat status;
    if (fstat(fileno(f->stream), &status) != 0) return gt__system_error(f, "read");
    f->size = status.st_size;
    return check_regular(f, &status);
}

static void close_stream(file *f) {
    if (f->stream) (void)fclose(f->stream);
    f->stream = NULL;
}

static bool read_stream(const file *f, int64_t offset, void *to, int64_t size) {
    if (fseeko(f->stream, offset, SEEK_SET) == 0 && fread(to, 1, (size_t)size, f->stream) == (size_t)size) return true;
    if (!feof(f->stream)) return gt__system_error(f, "read");
    return gt__report_early_end(f, offset + size);
}

static bool write_stream(const file *f, const void *data, int64_t size) {
    return fwrite(data, 1, (size_t)size, f->stream) == (size_t)size || gt__system_error(f, "write");
}

const medium gt__disk = {.open = open_stream, .close = close_stream, .read = read_stream, .write = write_stream};

/* The path of `name` in the folder that holds `neighbour`. Returns false, with errno, if it is too long. */
static bool path_beside(char path[PATH_MAX], const char *neighbour, const char *name) {
    const char *slash = strrchr(neighbour, '/');
    const int folder_length = slash && name[0] != '/' ? (int)(slash + 1 - neighbour) : 0;
    const int length = snprintf(path, PATH_MAX, "%.*s%s", folder_length, neighbour, name);
    errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

/* Where a file that does not exist yet will be: at the path or, if that is a dangling link, at the end of its chain.
 * realpath cannot tell. Returns false with errno. */
static bool find_new_target(char target[PATH_MAX], const char *path) {
    if (!path_beside(target, "", path)) return false;
    for (int links = 0; links <= MAX_LINKS; links++) {
        char link[PATH_MAX];
        const ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0) return errno == ENOENT || errno == EINVAL; /* nothing is there, or no link */
        link[length] = '\0';
        char next[PATH_MAX];
        if (!path_beside(next, target, link)) return false;
        memcpy(target, next, strlen(next) + 1);
    }
    errno = ELOOP;
    return false;
}

/* Creates a file with a name of its own in the target's folder. Returns its descriptor, or -1 with errno. */
static int create_temporary(draft *d) {
    for (int attempt = 0;; attempt++) {
        char name[64];
        char path[PATH_MAX];
        (void)snprintf(name, sizeof name, ".gradtape-%ld-%d.tmp", (long)getpid(), attempt);
        if (!path_beside(path, d->target, name)) return -1;
        const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
        if (descriptor >= 0) memcpy(d->temporary, path, strlen(path) + 1);
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

bool gt__start_draft(draft *d) {
    file *f = &d->file;
    if (!check_path(f)) return false;
    /* A link stays a link, and an old file keeps its permissions. */
    struct stat old;
    const bool exists = stat(f->path, &old) == 0;
    if (exists) {
        if (!check_regular(f, &old)) return false;
        if (access(f->path, W_OK) != 0 || !realpath(f->path, d->target)) return gt__system_error(f, "open");
    } else if (errno != ENOENT || !find_new_target(d->target, f->path)) {
        return gt__system_error(f, "open");
    }
    if (!attach_stream(f, create_temporary(d), "wb")) return false;
    if (exists) (void)fchmod(fileno(f->stream), old.st_mode & PERMISSION_BITS); /* some file systems have none */
    return true;
}

/* The data must be on the disk before the name points to it. */
static bool put_in_place(const draft *d) {
    FILE *stream = d->file.stream;
    return fflush(stream) == 0 && fsync(fileno(stream)) == 0 && rename(d->temporary, d->target) == 0;
}

gt_status gt__end_draft(draft *d) {
    file *f = &d->file;
    if (is_ok(f) && !put_in_place(d)) gt__system_error(f, "write");
    close_stream(f);
    if (!is_ok(f) && d->temporary[0]) unlink(d->temporary);
    return gt_error(f->ctx);
}
