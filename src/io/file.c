#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool gt__file_error(const file *f, gt_status status, const char *format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    gt_fail(f->ctx, status, "%s: %.400s: %s", f->op, f->path ? f->path : "NULL", text);
    return false;
}

bool gt__system_error(const file *f, const char *action) {
    return gt__file_error(f, errno == ENOMEM ? GT_ERROR_MEMORY : GT_ERROR_IO, "cannot %s it: %s", action,
                          strerror(errno));
}

static bool can_start(const file *f) {
    return is_ok(f) && (f->path || gt__file_error(f, GT_ERROR_ARGUMENT, "a path is needed"));
}

static bool is_regular(const file *f, const struct stat *status) {
    return S_ISREG(status->st_mode) || gt__file_error(f, GT_ERROR_IO, "it is not a regular file");
}

static bool attach_stream(file *f, int descriptor, const char *mode) {
    f->stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (f->stream) return true;
    gt__system_error(f, "open");
    if (descriptor >= 0) close(descriptor);
    return false;
}

bool gt__open_file(file *f) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    if (!can_start(f) || !attach_stream(f, open(f->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "rb")) return false;
    struct stat status;
    if (fstat(fileno(f->stream), &status) != 0) return gt__system_error(f, "read");
    f->size = status.st_size;
    return is_regular(f, &status);
}

void gt__close_file(file *f) {
    if (f->stream) (void)fclose(f->stream);
    f->stream = NULL;
}

bool gt__read_at(const file *f, int64_t offset, void *to, int64_t size) {
    if (!is_ok(f)) return false;
    if (fseeko(f->stream, offset, SEEK_SET) == 0 && fread(to, 1, (size_t)size, f->stream) == (size_t)size) return true;
    if (!feof(f->stream)) return gt__system_error(f, "read");
    return gt__file_error(f, GT_ERROR_FORMAT, "it ends after %" PRId64 " bytes, and at least %" PRId64 " are needed",
                          f->size, offset + size);
}

char *gt__buffer(const file *f, int64_t size) { return gt_mutable_data(gt_empty(f->ctx, GT_U8, GT_DIMS(size)), GT_U8); }

/* A name of its own in the target's folder. */
static int create_temporary(draft *d) {
    char copy[PATH_MAX];
    const char *folder = dirname(memcpy(copy, d->target, sizeof copy));
    for (int attempt = 0;; attempt++) {
        const int length =
            snprintf(d->temporary, sizeof d->temporary, "%s/.gradtape-%ld-%d.tmp", folder, (long)getpid(), attempt);
        errno = ENAMETOOLONG;
        const int descriptor =
            length < PATH_MAX ? open(d->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
        if (descriptor >= 0) return descriptor;
        d->temporary[0] = '\0';
        if (errno != EEXIST) return -1;
    }
}

bool gt__start_draft(draft *d) {
    file *f = &d->file;
    if (!can_start(f)) return false;
    /* A link stays a link, and the file keeps its permissions. */
    struct stat old;
    const bool exists = stat(f->path, &old) == 0;
    if (exists && !is_regular(f, &old)) return false;
    if (exists ? access(f->path, W_OK) != 0 || !realpath(f->path, d->target) : errno != ENOENT)
        return gt__system_error(f, "open");
    if (!exists) (void)snprintf(d->target, sizeof d->target, "%s", f->path);
    if (!attach_stream(f, create_temporary(d), "wb")) return false;
    if (exists) (void)fchmod(fileno(f->stream), old.st_mode & 0777); /* some file systems have none */
    return true;
}

bool gt__write(const file *f, const void *data, int64_t size) {
    return is_ok(f) && (fwrite(data, 1, (size_t)size, f->stream) == (size_t)size || gt__system_error(f, "write"));
}

gt_status gt__end_draft(draft *d) {
    file *f = &d->file;
    /* The data must be on the disk before the name points to it. */
    if (is_ok(f) && (fflush(f->stream) != 0 || fsync(fileno(f->stream)) != 0 || rename(d->temporary, d->target) != 0))
        gt__system_error(f, "write");
    gt__close_file(f);
    if (!is_ok(f) && d->temporary[0]) unlink(d->temporary);
    return gt_error(f->ctx);
}
