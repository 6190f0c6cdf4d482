/* IDX: two zero bytes, a type code, the rank, a 32-bit length for each axis, then the elements. All is big-endian. */
#include "io/elements.h"
#include "io/gzip.h"

enum { LENGTH_SIZE = 4 };

/* Of size 0 for an unknown code. */
static encoding encoding_of_code(unsigned code) {
    switch (code) {
    case 0x8: return (encoding){.kind = UNSIGNED, .size = 1, .big_endian = true};
    case 0x9: return (encoding){.kind = SIGNED, .size = 1, .big_endian = true};
    case 0xB: return (encoding){.kind = SIGNED, .size = 2, .big_endian = true};
    case 0xC: return (encoding){.kind = SIGNED, .size = 4, .big_endian = true};
    case 0xD: return (encoding){.kind = FLOAT, .size = 4, .big_endian = true};
    case 0xE: return (encoding){.kind = FLOAT, .size = 8, .big_endian = true};
    default: return (encoding){.size = 0};
    }
}

static bool read_header(gzip_reader *r, encoding *e, gt_dims *shape) {
    struct {
        unsigned char zeros[2], code, rank;
    } start = {0};
    const bool is_whole = gt__read_gzip(r, &start, sizeof start) == sizeof start;
    *e = encoding_of_code(start.code);
    if (!is_whole || start.zeros[0] || start.zeros[1] || !e->size || start.rank > GT_MAX_RANK) {
        return gt__file_error(r->file, GT_ERROR_FORMAT, "it is not an IDX file of at most %d axes", GT_MAX_RANK);
    }
    *shape = (gt_dims){.count = start.rank};
    for (int axis = 0; axis < shape->count; axis++) {
        unsigned char length[LENGTH_SIZE];
        if (gt__read_gzip(r, length, LENGTH_SIZE) != LENGTH_SIZE) {
            return gt__file_error(r->file, GT_ERROR_FORMAT, "it ends inside its header");
        }
        shape->at[axis] = (int64_t)read_unsigned(length, LENGTH_SIZE, true);
    }
    return true;
}

static gt_tensor read_idx(gzip_reader *r) {
    const file *f = r->file;
    encoding e = {.size = 0};
    gt_dims shape = GT_NO_DIMS;
    if (!read_header(r, &e, &shape)) return failure(f);
    const int64_t bytes = gt__stored_bytes(e, &shape);
    if (bytes < 0 || bytes / (r->is_gzipped ? DEFLATE_RATIO : 1) > f->size) {
        gt__file_error(f, GT_ERROR_FORMAT, "its header promises more data than %" PRId64 " bytes can hold", f->size);
        return failure(f);
    }
    const undecoded u = gt__prepare(f, e, &shape);
    const bool is_short = gt__read_gzip(r, u.raw, bytes) < bytes;
    char extra;
    if (is_short || gt__read_gzip(r, &extra, 1) != 0) {
        gt__file_error(f, GT_ERROR_FORMAT, "it has %s than the %" PRId64 " bytes of data that its header promises",
                       is_short ? "fewer" : "more", bytes);
    }
    return gt__decode(f, &u);
}

gt_tensor gt_load_idx(gt_context *ctx, const char *path) {
    file f = on_disk(ctx, __func__, path);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_tensor result = GT_NONE;
    gzip_reader reader;
    if (gt__open_file(&f) && gt__check_signature(&f, FORMAT_IDX) && gt__start_gzip(&reader, &f)) {
        result = read_idx(&reader);
        gt__end_gzip(&reader);
    }
    gt__close_file(&f);
    return gt_scope_return(scope, is_ok(&f) ? result : failure(&f));
}
