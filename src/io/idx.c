/* IDX: two zero bytes, a type code, the rank, a 32-bit length for each axis, then the elements. All is big-endian. */
#include "io/elements.h"

#include <unistd.h>
#include <zlib.h>

enum { DEFLATE_RATIO = 1032 }; /* the most that a byte of gzip can stand for */

/* Reads up to `size` bytes, and returns how many there were. */
static int64_t inflate_some(const file *f, gzFile source, void *to, int64_t size) {
    const int64_t got = is_ok(f) ? (int64_t)gzfread(to, 1, (size_t)size, source) : 0;
    int code;
    gzerror(source, &code);
    if (code == Z_ERRNO || code == Z_MEM_ERROR)
        gt__system_error(f, "read");
    else if (code != Z_OK)
        gt__file_error(f, GT_ERROR_FORMAT, "its gzip data cannot be read: %s",
                       code == Z_BUF_ERROR ? "it ends early" : zError(code));
    return got;
}

static bool read_header(const file *f, gzFile source, encoding *e, gt_dims *shape) {
    static const encoding by_code[16] = {
        [0x8] = {UNSIGNED, 1, true}, [0x9] = {SIGNED, 1, true}, [0xB] = {SIGNED, 2, true},
        [0xC] = {SIGNED, 4, true},   [0xD] = {FLOAT, 4, true},  [0xE] = {FLOAT, 8, true}};
    unsigned char bytes[4 * GT_MAX_RANK];
    if (inflate_some(f, source, bytes, 4) != 4 || bytes[0] || bytes[1] || bytes[2] >= 16 || !by_code[bytes[2]].size ||
        bytes[3] > GT_MAX_RANK)
        return gt__file_error(f, GT_ERROR_FORMAT, "it is not an IDX file of at most %d axes", GT_MAX_RANK);
    *e = by_code[bytes[2]];
    shape->count = bytes[3];
    if (inflate_some(f, source, bytes, 4 * (int64_t)shape->count) != 4 * (int64_t)shape->count)
        return gt__file_error(f, GT_ERROR_FORMAT, "it ends inside its header");
    for (int64_t axis = 0; axis < shape->count; axis++)
        shape->at[axis] = (int64_t)read_unsigned(bytes + 4 * axis, 4, true);
    return true;
}

static gt_tensor read_idx(const file *f, gzFile source) {
    encoding e = {0};
    gt_dims shape = GT_NO_DIMS;
    if (!read_header(f, source, &e, &shape)) return failure(f);
    const int64_t bytes = gt__stored_bytes(e, &shape);
    if (bytes < 0 || bytes / (gzdirect(source) ? 1 : DEFLATE_RATIO) > f->size)
        gt__file_error(f, GT_ERROR_FORMAT, "its header promises more data than %" PRId64 " bytes can hold", f->size);
    const undecoded u = gt__prepare(f, e, &shape);
    const int64_t got = inflate_some(f, source, u.raw, bytes);
    /* Reading past the end also makes zlib check its sum. */
    if (got != bytes || inflate_some(f, source, &(char){0}, 1) != 0)
        gt__file_error(f, GT_ERROR_FORMAT, "it has %s than the %" PRId64 " bytes of data that its header promises",
                       got != bytes ? "fewer" : "more", bytes);
    return gt__decode(f, &u);
}

gt_tensor gt_load_idx(gt_context *ctx, const char *path) {
    file f = {ctx, __func__, path, NULL, 0};
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor result = GT_NONE;
    if (gt__open_file(&f)) {
        const int descriptor = dup(fileno(f.stream));
        gzFile source = gzdopen(descriptor, "rb");
        if (source) {
            result = read_idx(&f, source);
            gzclose(source);
        } else {
            gt__system_error(&f, "open");
            if (descriptor >= 0) close(descriptor);
        }
    }
    gt__close_file(&f);
    return gt_scope_return(scope, is_ok(&f) ? result : failure(&f));
}
