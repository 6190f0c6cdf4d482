/* The checksums of a training checkpoint. They do not depend on where in the file anything lies, so they still hold
 * when another program stores the same tensors and metadata again. Each tensor has its own, so a load reads only those
 * that it needs, and damage to one leaves the others of use. */
#include "io/safetensors.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { DIGITS = 8 };

typedef struct {
    char text[DIGITS + 1];
} digits;

static digits digits_of(uint64_t checksum) {
    digits d;
    (void)snprintf(d.text, sizeof d.text, "%08" PRIx32, (uint32_t)checksum);
    return d;
}

/* "" for what is no string. */
static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Each text with its final 0. */
static uLong crc_of_pair(const char *first, const char *second) {
    const uLong crc = crc32_z(0, (const Bytef *)first, strlen(first) + 1);
    return crc32_z(crc, (const Bytef *)second, strlen(second) + 1);
}

static uLong crc_of_entry(const char *name, const json_t *object) {
    uLong crc = crc_of_pair(name, text_at(object, "dtype"));
    const json_t *shape = json_object_get(object, "shape");
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const int64_t length = json_integer_value(json_array_get(shape, axis));
        crc = crc32_z(crc, (const Bytef *)&length, sizeof length);
    }
    return crc;
}

static digits checksum_of_header(json_t *header) {
    uint64_t sum = 0;
    const char *key;
    json_t *value;
    json_object_foreach(header, key, value) {
        if (strcmp(key, METADATA) != 0) sum += crc_of_entry(key, value);
    }
    json_t *metadata = json_object_get(header, METADATA);
    json_object_foreach(metadata, key, value) {
        if (strcmp(key, HEADER_CHECKSUM_KEY) != 0) sum += crc_of_pair(key, text_at(metadata, key));
    }
    return digits_of(sum);
}

/* ---- Saving */

static digits checksum_of_tensor(const file *f, gt_tensor t) {
    const gt_scope scope = gt_no_grad_begin(f->ctx);
    const gt_dtype dtype = gt_dtype_of(t);
    const void *data = gt__peek(gt_contiguous(t));
    const uLong crc = data ? crc32_z(0, data, (size_t)(gt_numel(t) * gt__encoding_of(dtype).size)) : 0;
    gt_scope_end(scope);
    return digits_of(crc);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const gt_named *)left)->name, ((const gt_named *)right)->name);
}

static const char *list_checksums(const file *f, const gt_named *tensors, int count) {
    gt_named *sorted = gt__buffer(f, count * (int64_t)sizeof *sorted);
    char *list = gt__zeroed(f, (int64_t)count + 1, DIGITS);
    if (!is_ok(f)) return "";
    memcpy(sorted, tensors, (size_t)count * sizeof *sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_names);
    for (int i = 0; i < count; i++) {
        memcpy(list + (size_t)i * DIGITS, checksum_of_tensor(f, sorted[i].tensor).text, DIGITS);
    }
    return list;
}

void gt__add_checksums(const file *f, json_t *header, const gt_named *tensors, int count) {
    json_t *metadata = json_object_get(header, METADATA);
    const gt_scope scope = gt_scope_begin(f->ctx);
    gt__set_metadata(f, metadata, DATA_CHECKSUMS_KEY, list_checksums(f, tensors, count));
    gt__set_metadata(f, metadata, HEADER_CHECKSUM_KEY, checksum_of_header(header).text);
    gt_scope_end(scope);
}

/* ---- Loading */

/* Either key is enough, as the damage may be in the other. */
static bool has_checksums(const json_t *metadata) {
    return json_object_get(metadata, LAYOUT_KEY) || json_object_get(metadata, HEADER_CHECKSUM_KEY);
}

bool gt__check_header_checksum(const archive *a) {
    const json_t *metadata = gt__safetensors_metadata(a);
    if (!has_checksums(metadata)) return true;
    if (strcmp(checksum_of_header(a->state).text, text_at(metadata, HEADER_CHECKSUM_KEY)) != 0 ||
        strlen(text_at(metadata, DATA_CHECKSUMS_KEY)) != (size_t)a->count * DIGITS) {
        return gt__file_error(&a->file, GT_ERROR_FORMAT,
                              "it is damaged: its header does not match its checksum; a checkpoint that is changed on "
                              "purpose must be saved without its metadata");
    }
    return true;
}

bool gt__check_data_checksum(const archive *a, const entry *e, const void *bytes) {
    const json_t *metadata = gt__safetensors_metadata(a);
    if (!has_checksums(metadata)) return true;
    const char *stored = text_at(metadata, DATA_CHECKSUMS_KEY) + gt__rank_by_name(a, e) * DIGITS;
    if (memcmp(digits_of(crc32_z(0, bytes, (size_t)e->size)).text, stored, DIGITS) == 0) return true;
    return gt__file_error(
        &a->file, GT_ERROR_FORMAT,
        "it is damaged: '%.200s' does not match its checksum; a checkpoint that is changed on purpose "
        "must be saved without its metadata",
        e->name);
}
