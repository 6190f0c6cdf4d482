/* Loading and saving .npy. */
#include "io/npy.h"

#include <string.h>

static gt_dims reversed(gt_dims dims) {
    gt_dims result = dims;
    for (int axis = 0; axis < dims.count; axis++) {
        result.at[axis] = dims.at[dims.count - 1 - axis];
    }
    return result;
}

static gt_tensor with_axes_reversed(gt_tensor t, int rank) {
    gt_dims axes = {.count = rank};
    for (int axis = 0; axis < rank; axis++) {
        axes.at[axis] = rank - 1 - axis;
    }
    return gt_contiguous(gt_permute(t, axes));
}

gt_tensor gt__read_npy(npy_source *source) {
    const file *f = source->file;
    const gt_scope scope = gt_scope_begin(f->ctx);
    npy_header h;
    if (!gt__read_npy_header(source, true, &h)) return gt_scope_return(scope, failure(f));
    /* Fortran's order is row-major order with the axes reversed. */
    const gt_dims stored_shape = h.fortran_order ? reversed(h.shape) : h.shape;
    const undecoded u = gt__prepare(f, h.encoding, &stored_shape);
    source->read_next(source, u.raw, gt__stored_bytes(h.encoding, &h.shape));
    const gt_tensor stored = gt__decode(f, &u);
    return gt_scope_return(scope, h.fortran_order ? with_axes_reversed(stored, h.shape.count) : stored);
}

static bool read_from_file(npy_source *source, void *to, int64_t size) {
    const int64_t offset = source->position;
    source->position += size;
    return gt__read_at(source->file, offset, to, size);
}

gt_tensor gt_load_npy(gt_context *ctx, const char *path) {
    file f = on_disk(ctx, __func__, path);
    const bool opened = gt__open_file(&f) && gt__check_signature(&f, FORMAT_NPY);
    npy_source source = {.file = &f, .size = f.size, .read_next = read_from_file};
    const gt_tensor result = opened ? gt__read_npy(&source) : failure(&f);
    gt__close_file(&f);
    return result;
}

/* Version 1.0, spelled as NumPy does, with spaces and a newline that pad it so that the data is aligned. */
static void write_header(const file *f, gt_tensor t) {
    enum { ALIGNMENT = 64, LENGTH_AT = NPY_MAGIC_SIZE + 2, DICT_AT = LENGTH_AT + sizeof(uint16_t) };
    static const char *const descrs[] = {[GT_F32] = "<f4", [GT_F64] = "<f8", [GT_I64] = "<i8", [GT_U8] = "|u1"};
    const gt_dims shape = gt_shape(t);
    char text[8 * ALIGNMENT] = NPY_MAGIC "\1\0";
    size_t end = DICT_AT;
    end += (size_t)snprintf(text + end, sizeof text - end, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                            descrs[gt_dtype_of(t)]);
    for (int axis = 0; axis < shape.count; axis++) {
        end += (size_t)snprintf(text + end, sizeof text - end, "%s%" PRId64, axis ? ", " : "", shape.at[axis]);
    }
    end += (size_t)snprintf(text + end, sizeof text - end, "%s), }", shape.count == 1 ? "," : "");
    while ((end + 1) % ALIGNMENT != 0) {
        text[end++] = ' ';
    }
    text[end++] = '\n';
    const uint16_t length = (uint16_t)(end - DICT_AT);
    memcpy(text + LENGTH_AT, &length, sizeof length);
    gt__write(f, text, (int64_t)end);
}

gt_status gt_save_npy(const char *path, gt_tensor t) {
    draft d = {.file = on_disk(gt_context_of(t), __func__, path)};
    if (gt__start_draft(&d)) {
        write_header(&d.file, t);
        gt__write_tensor(&d.file, t);
    }
    return gt__end_draft(&d);
}
