/* Linux, macOS, Emscripten, and other systems like them. */
#include "io/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40, /* in a chain, as on Linux */
    MAX_LOST_CLAIMS = 16,
    NEW_FILE_MODE = 0666,
    PERMISSION_BITS = 0777,
};

struct draft_paths {
    char target[PATH_MAX]; /* the path, with its links followed */
    char temporary[PATH_MAX];
};

/* Takes over `descriptor`, which is negative if opening failed. */
static bool attach_stream(file *f, int descriptor, const char *mode) {
    f->stream = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (f->stream) return true;
    gt__system_error(f, "open");
    if (descriptor >= 0) close(descriptor);
    return false;
}

bool gt__open_stream(file *f) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    if (!attach_stream(f, open(f->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "rb")) return false;
    struct stat status;
    if (fstat(fileno(f->stream), &status) != 0) return gt__system_error(f, "read");
    f->size = status.st_size;
    return S_ISREG(status.st_mode) || gt__report_irregular(f);
}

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

/* Returns false, with errno, if it is too long. */
static bool temporary_path(char path[PATH_MAX], const char *target, int number) {
    const char *slash = strrchr(target, '/');
    const char *own_name = slash ? slash + 1 : target;
    char name[TEMPORARY_NAME_SIZE];
    gt__name_temporary(name, own_name, strlen(own_name), number);
    return path_beside(path, target, name);
}

/* Between opening a file and locking it, another save may have removed or renamed it. */
static bool is_still_at(int descriptor, const char *path) {
    struct stat opened;
    struct stat named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static void remove_if_abandoned(const char *path) {
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK); /* NFS locks only for a writer */
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_still_at(descriptor, path)) unlink(path);
    close(descriptor);
}

/* Whether a file that was just created is ours to keep. Where there are no locks, no other save removes it. */
static bool claim(int descriptor, const char *path) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
    return is_still_at(descriptor, path);
}

/* Creates a file with a name of its own in the target's folder. Returns a descriptor for it, or -1 with errno. */
static int create_beside_target(struct draft_paths *paths) {
    char *const path = paths->temporary;
    for (int number = 0; number < NUMBERS_SWEPT && temporary_path(path, paths->target, number); number++) {
        remove_if_abandoned(path);
    }
    for (int number = 0, lost = 0; lost < MAX_LOST_CLAIMS && temporary_path(path, paths->target, number); number++) {
        const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
        if (descriptor < 0 && errno != EEXIST) return -1;
        if (descriptor < 0) continue;
        if (claim(descriptor, path)) return descriptor;
        close(descriptor);
        lost++;
        errno = EBUSY;
    }
    return -1;
}

bool gt__create_temporary(draft *d) {
    file *f = &d->file;
    d->paths = calloc(1, sizeof *d->paths);
    if (!d->paths) return gt__system_error(f, "open");
    struct stat old;
    const bool exists = stat(f->path, &old) == 0;
    if (exists) {
        if (!S_ISREG(old.st_mode)) return gt__report_irregular(f);
        if (access(f->path, W_OK) != 0 || !realpath(f->path, d->paths->target)) return gt__system_error(f, "open");
    } else if (errno != ENOENT || !find_new_target(d->paths->target, f->path)) {
        return gt__system_error(f, "open");
    }
    if (!attach_stream(f, create_beside_target(d->paths), "wb")) return false;
    if (exists) (void)fchmod(fileno(f->stream), old.st_mode & PERMISSION_BITS); /* some file systems have none */
    return true;
}

bool gt__sync_stream(const file *f) {
#ifdef F_FULLFSYNC
    /* On macOS, fsync leaves the data in the drive's cache. Some file systems can do no better. */
    if (fcntl(fileno(f->stream), F_FULLFSYNC) != -1) return true;
#endif
    return fsync(fileno(f->stream)) == 0 || gt__system_error(f, "write");
}

bool gt__rename_temporary(const draft *d) {
    return rename(d->paths->temporary, d->paths->target) == 0 || gt__system_error(&d->file, "write");
}

void gt__remove_temporary(const draft *d) { unlink(d->paths->temporary); }
