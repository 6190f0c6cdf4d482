/* .npz, read with libzip: a zip archive with a member NAME.npy for each array, stored or deflated.
 * An entry's offset is its member's index, and its size that of the whole member, uncompressed. */
#include "io/archive.h"
#include "io/gzip.h"
#include "io/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#define SUFFIX ".npy"

/* What an entry's strings point into. */
typedef struct {
    char *name;
    npy_header header;
} array_record;

typedef struct {
    const file *file;
    int64_t position; /* of libzip in the file */
    zip_error_t error;
    zip_t *zip;
    array_record *arrays; /* one for each of the archive's entries */
} npz;

static bool report_zip_error(const file *f, zip_error_t *error) {
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY) {
        errno = ENOMEM;
        return gt__system_error(f, "read");
    }
    return gt__file_error(f, GT_ERROR_FORMAT, "it cannot be read as a zip archive: %s", zip_error_strerror(error));
}

/* ---- The file, as libzip's source */

static zip_int64_t serve_read(npz *z, void *to, zip_uint64_t wanted) {
    const int64_t left = z->file->size - z->position;
    const int64_t size = wanted < (zip_uint64_t)left ? (int64_t)wanted : left;
    if (!gt__read_at(z->file, z->position, to, size)) {
        zip_error_set(&z->error, ZIP_ER_READ, EIO); /* the context's error has the cause */
        return -1;
    }
    z->position += size;
    return size;
}

static zip_int64_t serve_seek(npz *z, void *arguments, zip_uint64_t size) {
    const zip_int64_t position = zip_source_seek_compute_offset((zip_uint64_t)z->position, (zip_uint64_t)z->file->size,
                                                                arguments, size, &z->error);
    if (position < 0) return -1;
    z->position = position;
    return 0;
}

static zip_int64_t serve_stat(const npz *z, zip_stat_t *status) {
    zip_stat_init(status);
    status->valid = ZIP_STAT_SIZE;
    status->size = (zip_uint64_t)z->file->size;
    return sizeof *status;
}

static zip_int64_t serve(void *user, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    npz *z = user;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ: return serve_read(z, data, size);
    case ZIP_SOURCE_SEEK: return serve_seek(z, data, size);
    case ZIP_SOURCE_TELL: return z->position;
    case ZIP_SOURCE_STAT: return serve_stat(z, data);
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&z->error, data, size);
    default: return 0; /* opening, closing and freeing are the archive's business */
    }
}

static bool open_zip(npz *z) {
    /* libzip would take an empty file for an archive of nothing. */
    char signature[2];
    if (!gt__check_signature(z->file, FORMAT_ZIP) || !gt__read_at(z->file, 0, signature, sizeof signature))
        return false;
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_function_create(serve, z, &error);
    if (source) z->zip = zip_open_from_source(source, ZIP_RDONLY, &error);
    if (!z->zip) {
        report_zip_error(z->file, &error);
        zip_source_free(source);
    }
    zip_error_fini(&error);
    return is_ok(z->file);
}

/* ---- One member, as the source of a .npy */

typedef struct {
    npy_source source; /* first, so that read_from_member can find the rest */
    zip_file_t *stream;
    file named;     /* for messages only: its path names the member too */
    char path[400]; /* as much as a message quotes */
} member;

static bool read_from_member(npy_source *source, void *to, int64_t size) {
    const member *m = (const member *)source;
    enum { MOST_AT_ONCE = 1 << 30 }; /* zlib counts in 32 bits */
    for (int64_t done = 0; done < size && is_ok(source->file);) {
        const int64_t wanted = size - done < MOST_AT_ONCE ? size - done : MOST_AT_ONCE;
        const zip_int64_t got = zip_fread(m->stream, (char *)to + done, (zip_uint64_t)wanted);
        if (got < 0) return report_zip_error(source->file, zip_file_get_error(m->stream));
        if (got == 0) {
            return gt__file_error(source->file, GT_ERROR_FORMAT, "it ends early, after %" PRId64 " bytes",
                                  source->position);
        }
        done += got;
        source->position += got;
    }
    return is_ok(source->file);
}

/* On success, the caller closes m->stream. */
static bool open_member(const npz *z, const entry *e, member *m) {
    (void)snprintf(m->path, sizeof m->path, "%.280s: %.100s" SUFFIX, z->file->path, e->name);
    m->named = (file){.ctx = z->file->ctx, .op = z->file->op, .path = m->path};
    m->source = (npy_source){.file = &m->named, .size = e->size, .read_next = read_from_member};
    m->stream = zip_fopen_index(z->zip, (zip_uint64_t)e->offset, 0);
    return m->stream || report_zip_error(&m->named, zip_get_error(z->zip));
}

/* libzip compares the checksum when a read meets the member's end. */
static void check_to_end(member *m) {
    npy_source *source = &m->source;
    char rest[4096];
    while (source->position < source->size && is_ok(source->file)) {
        const int64_t left = source->size - source->position;
        read_from_member(source, rest, left < (int64_t)sizeof rest ? left : (int64_t)sizeof rest);
    }
    if (!is_ok(source->file)) return;
    const zip_int64_t extra = zip_fread(m->stream, rest, 1);
    if (extra < 0) report_zip_error(source->file, zip_file_get_error(m->stream));
    if (extra > 0) gt__file_error(source->file, GT_ERROR_FORMAT, "it is longer than the archive's directory says");
}

static gt_tensor read_entry(const archive *a, const entry *e) {
    member m;
    if (!open_member(a->state, e, &m)) return failure(&a->file);
    const gt_tensor values = gt__read_npy(&m.source);
    check_to_end(&m);
    zip_fclose(m.stream);
    return is_ok(&a->file) ? values : failure(&a->file);
}

/* ---- Listing */

/* Beside each file NAME, macOS stores its attributes as "._NAME". An array may have such a name too. */
static bool holds_attributes(const npz *z, int64_t index, const char *name) {
    static const char apple_double[] = {0, 5, 0x16, 7};
    const char *slash = strrchr(name, '/');
    if (strncmp(slash ? slash + 1 : name, "._", 2) != 0) return false;
    if (strncmp(name, "__MACOSX/", strlen("__MACOSX/")) == 0) return true;
    zip_file_t *stream = zip_fopen_index(z->zip, (zip_uint64_t)index, 0);
    if (!stream) return report_zip_error(z->file, zip_get_error(z->zip));
    char start[sizeof apple_double];
    const bool found =
        zip_fread(stream, start, sizeof start) == sizeof start && memcmp(start, apple_double, sizeof start) == 0;
    zip_fclose(stream);
    return found;
}

static bool is_array(const npz *z, int64_t index) {
    const char *name = zip_get_name(z->zip, (zip_uint64_t)index, 0);
    if (!name) return report_zip_error(z->file, zip_get_error(z->zip));
    const size_t length = strlen(name);
    if (length < strlen(SUFFIX) || strcmp(name + length - strlen(SUFFIX), SUFFIX) != 0) return false;
    return !holds_attributes(z, index, name);
}

/* Members may claim no more bytes than the file has, in all, so that a small file cannot name the same ones many times.
 * `unclaimed` is what is left. */
static bool check_member(const file *f, const zip_stat_t *status, int64_t *unclaimed) {
    if (status->comp_method != ZIP_CM_STORE && status->comp_method != ZIP_CM_DEFLATE) {
        return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' is compressed by method %d, and only deflate is supported",
                              status->name, status->comp_method);
    }
    const uint64_t ratio = status->comp_method == ZIP_CM_DEFLATE ? DEFLATE_RATIO : 1;
    if (status->comp_size > (uint64_t)*unclaimed || status->size / ratio > status->comp_size) {
        return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' claims more data than %" PRId64 " bytes can hold",
                              status->name, f->size);
    }
    *unclaimed -= (int64_t)status->comp_size;
    return true;
}

static bool read_array_header(const npz *z, const entry *e, npy_header *header) {
    member m;
    if (!open_member(z, e, &m)) return false;
    const gt_scope scope = gt_scope_begin(z->file->ctx);
    const bool was_read = gt__read_npy_header(&m.source, false, header);
    gt_scope_end(scope);
    zip_fclose(m.stream);
    return was_read;
}

static bool list_array(const npz *z, int64_t index, int64_t *unclaimed, array_record *record, entry *e) {
    zip_stat_t status;
    if (zip_stat_index(z->zip, (zip_uint64_t)index, 0, &status) != 0) {
        return report_zip_error(z->file, zip_get_error(z->zip));
    }
    if (!check_member(z->file, &status, unclaimed)) return false;
    record->name = strdup(status.name);
    if (!record->name) return gt__system_error(z->file, "read");
    record->name[strlen(record->name) - strlen(SUFFIX)] = '\0';
    *e = (entry){.name = record->name, .type = record->header.descr, .offset = index, .size = (int64_t)status.size};
    if (!read_array_header(z, e, &record->header)) return false;
    e->encoding = record->header.encoding;
    e->shape = record->header.shape;
    return true;
}

static bool list_arrays(archive *a) {
    npz *z = a->state;
    const int64_t member_count = zip_get_num_entries(z->zip, 0);
    int64_t count = 0;
    for (int64_t index = 0; index < member_count; index++) {
        if (is_array(z, index)) count++;
    }
    if (member_count > 0 && count == 0) {
        return gt__file_error(z->file, GT_ERROR_FORMAT,
                              "it is a zip archive without .npy files; if torch.save wrote it, safetensors' save_file "
                              "is needed");
    }
    if (!gt__allocate_entries(a, count)) return false;
    z->arrays = calloc((size_t)count + 1, sizeof *z->arrays);
    if (!z->arrays) return gt__system_error(z->file, "read");
    int64_t unclaimed = z->file->size;
    int64_t listed = 0;
    for (int64_t index = 0; index < member_count && listed < count && is_ok(z->file); index++) {
        if (!is_array(z, index)) continue;
        list_array(z, index, &unclaimed, &z->arrays[listed], &a->entries[listed]);
        listed++;
    }
    a->count = listed; /* fewer only if the file changes under us */
    return is_ok(z->file);
}

static bool open_npz(archive *a) {
    npz *z = calloc(1, sizeof *z);
    if (!z) return gt__system_error(&a->file, "read");
    a->state = z;
    z->file = &a->file;
    zip_error_init(&z->error);
    return open_zip(z) && list_arrays(a);
}

static void close_npz(archive *a) {
    npz *z = a->state;
    for (int64_t i = 0; z->arrays && i < a->count; i++) {
        free(z->arrays[i].name);
    }
    free(z->arrays);
    if (z->zip) zip_discard(z->zip);
    zip_error_fini(&z->error);
    free(z);
}

const archive_format gt__npz = {.open = open_npz, .read = read_entry, .close = close_npz};
