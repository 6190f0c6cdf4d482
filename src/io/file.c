/* Files on the disk, as far as they are alike on every system. */
#include "io/system.h"

#include <stdlib.h>
#include <sys/types.h>
#include <zlib.h>

_Static_assert(sizeof(off_t) == sizeof(int64_t), "files past 2 GB need -D_FILE_OFFSET_BITS=64");

/* The most bytes for one call of the C library. Those of Windows and macOS fail on gigabytes. */
enum { MAX_TRANSFER = 1 << 24 };

static size_t next_transfer(int64_t left) { return (size_t)(left < MAX_TRANSFER ? left : MAX_TRANSFER); }

static bool check_path(const file *f) {
    if (!f->path) return gt__file_error(f, GT_ERROR_ARGUMENT, "a path is needed");
    return is_ok(f);
}

bool gt__report_irregular(const file *f) { return gt__file_error(f, GT_ERROR_IO, "it is not a regular file"); }

static bool open_stream(file *f) { return check_path(f) && gt__open_stream(f); }

static void close_stream(file *f) {
    if (f->stream) (void)fclose(f->stream);
    f->stream = NULL;
}

static bool read_stream(const file *f, int64_t offset, void *to, int64_t size) {
    if (fseeko(f->stream, offset, SEEK_SET) != 0) return gt__system_error(f, "read");
    for (int64_t done = 0; done < size; done += MAX_TRANSFER) {
        const size_t wanted = next_transfer(size - done);
        if (fread((char *)to + done, 1, wanted, f->stream) == wanted) continue;
        return feof(f->stream) ? gt__report_early_end(f, offset + size) : gt__system_error(f, "read");
    }
    return true;
}

static bool write_stream(const file *f, const void *data, int64_t size) {
    for (int64_t done = 0; done < size; done += MAX_TRANSFER) {
        const size_t wanted = next_transfer(size - done);
        if (fwrite((const char *)data + done, 1, wanted, f->stream) != wanted) return gt__system_error(f, "write");
    }
    return true;
}

const medium gt__disk = {.open = open_stream, .close = close_stream, .read = read_stream, .write = write_stream};

void gt__name_temporary(char name[TEMPORARY_NAME_SIZE], const void *target, size_t size, int number) {
    (void)snprintf(name, TEMPORARY_NAME_SIZE, ".gradtape-%08lx-%d.tmp", crc32_z(0, target, size), number);
}

bool gt__start_draft(draft *d) { return check_path(&d->file) && gt__create_temporary(d); }

/* The data must be on the disk before the name points to it. */
static bool put_in_place(draft *d) {
    file *f = &d->file;
    if (fflush(f->stream) != 0) return gt__system_error(f, "write");
    return gt__sync_stream(f) && gt__rename_temporary(d);
}

gt_status gt__end_draft(draft *d) {
    file *f = &d->file;
    const bool is_in_place = is_ok(f) && put_in_place(d);
    if (!is_in_place && f->stream) gt__remove_temporary(d);
    close_stream(f);
    free(d->paths);
    d->paths = NULL;
    return gt_error(f->ctx);
}
