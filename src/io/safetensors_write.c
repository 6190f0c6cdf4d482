/* Saving safetensors. */
#include "io/safetensors.h"

#include <errno.h>
#include <string.h>

/* Wider elements come first in the data, so that each tensor is aligned. */
static const int sizes_in_order[] = {8, 4, 1};
enum { SIZE_COUNT = sizeof sizes_in_order / sizeof *sizes_in_order };

static int element_size(gt_tensor t) { return gt__encoding_of(gt_dtype_of(t)).size; }

/* t's entry in the header; NULL without memory. */
static json_t *describe(gt_tensor t, json_int_t begin, json_int_t end) {
    const gt_dims shape = gt_shape(t);
    json_t *lengths = json_array();
    for (int axis = 0; axis < shape.count; axis++) {
        json_array_append_new(lengths, json_integer(shape.at[axis]));
    }
    if (json_array_size(lengths) != (size_t)shape.count) {
        json_decref(lengths);
        return NULL;
    }
    const char *type = gt_dtype_name(gt_dtype_of(t));
    return json_pack("{s:s, s:o, s:[II]}", "dtype", type, "shape", lengths, "data_offsets", begin, end);
}

/* Places the tensor at *offset of the data, and moves that past it. */
static bool add_entry(const file *f, json_t *header, const gt_named *named, int64_t *offset) {
    const int64_t begin = *offset;
    if (__builtin_add_overflow(begin, gt_numel(named->tensor) * element_size(named->tensor), offset)) {
        errno = EFBIG;
        return gt__system_error(f, "write");
    }
    errno = 0; /* only this tells Jansson's lack of memory from a name that is not UTF-8 */
    const bool is_new = strcmp(named->name, METADATA) != 0 && !json_object_get(header, named->name);
    if (is_new && json_object_set_new(header, named->name, describe(named->tensor, begin, *offset)) == 0) return true;
    if (errno == ENOMEM) return gt__system_error(f, "write");
    return gt__file_error(f, GT_ERROR_ARGUMENT,
                          "cannot store '%.200s': names must be distinct UTF-8, and not " METADATA, named->name);
}

void gt__set_metadata(const file *f, json_t *metadata, const char *key, const char *text) {
    errno = metadata ? 0 : ENOMEM; /* only this tells Jansson's lack of memory from text that is not UTF-8 */
    if (!is_ok(f) || json_object_set_new(metadata, key, json_string(text)) == 0) return;
    if (errno == ENOMEM) gt__system_error(f, "write");
    gt__file_error(f, GT_ERROR_ARGUMENT, "cannot tie '%.200s' to '%.200s': names must be UTF-8", key, text);
}

/* Spaces pad the text, so that the data is aligned. */
static void measure_header(const file *f, safetensors_layout *layout) {
    layout->json_size = (int64_t)json_dumpb(layout->header, NULL, 0, JSON_COMPACT);
    const int64_t length = (layout->json_size + LENGTH_SIZE - 1) / LENGTH_SIZE * LENGTH_SIZE;
    layout->header_size = LENGTH_SIZE + length;
    if (length == 0) gt__system_error(f, "write");
}

safetensors_layout gt__lay_out(const file *f, const gt_named *tensors, int count, json_t *metadata) {
    safetensors_layout layout = {.header = json_object()};
    if (!layout.header || (metadata && json_object_set(layout.header, METADATA, metadata) != 0)) {
        gt__system_error(f, "write");
    }
    for (int turn = 0; turn < SIZE_COUNT; turn++) {
        for (int i = 0; i < count && is_ok(f); i++) {
            if (element_size(tensors[i].tensor) != sizes_in_order[turn]) continue;
            add_entry(f, layout.header, &tensors[i], &layout.data_size);
        }
    }
    if (is_ok(f) && json_object_get(metadata, LAYOUT_KEY)) gt__add_checksums(f, layout.header, tensors, count);
    if (is_ok(f)) measure_header(f, &layout);
    return layout;
}

static int write_json(const char *text, size_t size, void *f) { return gt__write(f, text, (int64_t)size) ? 0 : -1; }

void gt__write_header(file *f, const safetensors_layout *layout) {
    const int64_t length = layout->header_size - LENGTH_SIZE;
    if (!gt__write(f, &length, LENGTH_SIZE)) return;
    if (json_dump_callback(layout->header, write_json, f, JSON_COMPACT) != 0) gt__system_error(f, "write");
    gt__write(f, "       ", length - layout->json_size);
}

void gt__write_data(const file *f, const gt_named *tensors, int count) {
    for (int turn = 0; turn < SIZE_COUNT; turn++) {
        for (int i = 0; i < count && is_ok(f); i++) {
            if (element_size(tensors[i].tensor) == sizes_in_order[turn]) gt__write_tensor(f, tensors[i].tensor);
        }
    }
}
