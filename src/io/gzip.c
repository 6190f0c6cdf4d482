#include "io/gzip.h"

#include <errno.h>

enum {
    MAGIC_SIZE = 2,
    EXPECT_GZIP_HEADER = 16, /* added to the window's bits */
};

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static bool has_magic_at(const file *f, int64_t offset) {
    unsigned char magic[MAGIC_SIZE];
    return gt__read_at(f, offset, magic, sizeof magic) && magic[0] == 0x1F && magic[1] == 0x8B;
}

static bool report_zlib_error(const file *f, int code) {
    if (code == Z_MEM_ERROR) {
        errno = ENOMEM;
        return gt__system_error(f, "read");
    }
    return gt__file_error(f, GT_ERROR_FORMAT, "its gzip data cannot be read: %s",
                          code == Z_BUF_ERROR ? "it ends early" : zError(code));
}

bool gt__start_gzip(gzip_reader *r, const file *f) {
    *r = (gzip_reader){.file = f, .is_gzipped = has_magic_at(f, 0)};
    if (!r->is_gzipped) return is_ok(f);
    const int code = inflateInit2(&r->stream, MAX_WBITS + EXPECT_GZIP_HEADER);
    return code == Z_OK || report_zlib_error(f, code);
}

void gt__end_gzip(gzip_reader *r) {
    if (r->is_gzipped) inflateEnd(&r->stream);
}

static int64_t read_stored(gzip_reader *r, void *to, int64_t size) {
    size = smaller(size, r->file->size - r->position);
    if (!gt__read_at(r->file, r->position, to, size)) return 0;
    r->position += size;
    return size;
}

/* Gzip files that were joined are one file. Anything else after the end is ignored, as gzip does. */
static void go_to_next_member(gzip_reader *r) {
    const int64_t next = r->position - r->stream.avail_in;
    r->has_ended = r->file->size - next < MAGIC_SIZE || !has_magic_at(r->file, next);
    inflateReset(&r->stream);
}

int64_t gt__read_gzip(gzip_reader *r, void *to, int64_t size) {
    if (!r->is_gzipped) return read_stored(r, to, size);
    z_stream *z = &r->stream;
    int64_t done = 0;
    while (done < size && !r->has_ended && is_ok(r->file)) {
        if (z->avail_in == 0) {
            z->next_in = r->input;
            z->avail_in = (uInt)read_stored(r, r->input, sizeof r->input);
        }
        const uInt room = (uInt)smaller(size - done, UINT_MAX);
        z->next_out = (unsigned char *)to + done;
        z->avail_out = room;
        const int code = inflate(z, Z_NO_FLUSH);
        done += room - z->avail_out;
        if (code == Z_STREAM_END) {
            go_to_next_member(r);
        } else if (code != Z_OK) {
            report_zlib_error(r->file, code);
        }
    }
    return done;
}
