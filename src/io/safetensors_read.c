/* Reading safetensors. The archive's state is the parsed header, and an entry's offset counts from the file's start. */
#include "io/safetensors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Of size 0 for a type that we cannot read. */
static encoding encoding_named(const char *type) {
    static const struct {
        const char *name;
        number_kind kind;
        int size;
    } types[] = {
        {"F64", FLOAT, 8},    {"F32", FLOAT, 4},   {"F16", FLOAT, 2},    {"BF16", BRAIN_FLOAT, 2}, {"I64", SIGNED, 8},
        {"I32", SIGNED, 4},   {"I16", SIGNED, 2},  {"I8", SIGNED, 1},    {"U64", UNSIGNED, 8},     {"U32", UNSIGNED, 4},
        {"U16", UNSIGNED, 2}, {"U8", UNSIGNED, 1}, {"BOOL", BOOLEAN, 1},
    };
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (strcmp(type, types[i].name) == 0) return (encoding){.kind = types[i].kind, .size = types[i].size};
    }
    return (encoding){.size = 0};
}

static bool is_count(const json_t *value) { return json_is_integer(value) && json_integer_value(value) >= 0; }

static bool parse_shape(const json_t *lengths, gt_dims *shape) {
    shape->count = (int)json_array_size(lengths);
    for (int axis = 0; axis < shape->count; axis++) {
        const json_t *length = json_array_get(lengths, (size_t)axis);
        if (!is_count(length)) return false;
        if (axis < GT_MAX_RANK) shape->at[axis] = json_integer_value(length);
    }
    return json_is_array(lengths);
}

/* As {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, with offsets that count from `data_start`. */
static bool parse_entry(const file *f, int64_t data_start, const json_t *object, entry *e) {
    const json_t *offsets = json_object_get(object, "data_offsets");
    const int64_t begin = json_integer_value(json_array_get(offsets, 0));
    const int64_t end = json_integer_value(json_array_get(offsets, 1));
    const bool has_range = json_array_size(offsets) == 2 && is_count(json_array_get(offsets, 0)) &&
                           is_count(json_array_get(offsets, 1)) && begin <= end;
    e->type = json_string_value(json_object_get(object, "dtype"));
    if (!e->type || !has_range || !parse_shape(json_object_get(object, "shape"), &e->shape)) {
        return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' has no proper dtype, shape and data_offsets", e->name);
    }
    if (end > f->size - data_start) {
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "'%.200s' ends at byte %" PRId64 " of the data, which has only %" PRId64, e->name, end,
                              f->size - data_start);
    }
    e->encoding = encoding_named(e->type);
    e->offset = data_start + begin;
    e->size = end - begin;
    if (is_loadable(e->encoding, &e->shape) && gt__stored_bytes(e->encoding, &e->shape) != e->size) {
        return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' has %" PRId64 " bytes, which is wrong for %s %s", e->name,
                              e->size, e->type, gt__stored_shape_text(&e->shape).text);
    }
    return true;
}

static int compare_offsets(const void *left, const void *right) {
    const int64_t a = (*(const entry *const *)left)->offset;
    const int64_t b = (*(const entry *const *)right)->offset;
    return (a > b) - (a < b);
}

/* Each byte of the data belongs to exactly one entry. So a small file cannot name the same bytes many times.
 * An empty entry has no bytes, and may lie anywhere. */
static bool check_tiling(const archive *a, int64_t data_start) {
    const file *f = &a->file;
    const entry **sorted = gt__buffer(f, a->count * (int64_t)sizeof *sorted);
    if (!sorted) return false;
    int64_t count = 0;
    for (int64_t i = 0; i < a->count; i++) {
        if (a->entries[i].size > 0) sorted[count++] = &a->entries[i];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_offsets);
    int64_t covered = data_start;
    for (int64_t i = 0; i < count && sorted[i]->offset <= covered; i++) {
        if (sorted[i]->offset < covered) {
            return gt__file_error(f, GT_ERROR_FORMAT, "the data of '%.200s' and '%.200s' overlap", sorted[i - 1]->name,
                                  sorted[i]->name);
        }
        covered += sorted[i]->size;
    }
    if (covered == f->size) return true;
    return gt__file_error(f, GT_ERROR_FORMAT, "its entries do not add up to its data: none has byte %" PRId64,
                          covered - data_start);
}

static bool list_entries(archive *a, int64_t data_start) {
    json_t *header = a->state;
    const size_t count = json_object_size(header) - (gt__safetensors_metadata(a) ? 1 : 0);
    if (!gt__allocate_entries(a, (int64_t)count)) return false;
    entry *e = a->entries;
    const char *name;
    json_t *object;
    json_object_foreach(header, name, object) {
        if (strcmp(name, METADATA) == 0) continue;
        e->name = name;
        if (!parse_entry(&a->file, data_start, object, e)) return false;
        e++;
    }
    return check_tiling(a, data_start);
}

static bool parse_header(archive *a, int64_t length) {
    const file *f = &a->file;
    char *text = gt__buffer(f, length);
    if (!gt__read_at(f, LENGTH_SIZE, text, length)) return false;
    json_error_t error;
    errno = 0; /* only this tells Jansson's lack of memory from a bad input */
    json_t *header = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    a->state = header;
    if (json_is_object(header)) return true;
    if (!header && errno == ENOMEM) return gt__system_error(f, "read");
    return gt__file_error(f, GT_ERROR_FORMAT, "its header is not a JSON object: %s",
                          header ? "it is an array" : error.text);
}

static bool open_safetensors(archive *a) {
    const file *f = &a->file;
    uint64_t length;
    if (!gt__check_signature(f, FORMAT_SAFETENSORS) || !gt__read_at(f, 0, &length, LENGTH_SIZE)) return false;
    if (length > (uint64_t)(f->size - LENGTH_SIZE)) {
        /* The first bytes of other files are almost always a number that no header's length could be. */
        if (length > UINT32_MAX) return gt__file_error(f, GT_ERROR_FORMAT, "it is not safetensors");
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "it is not safetensors, or it was cut short within its header of %" PRIu64 " bytes",
                              length);
    }
    return parse_header(a, (int64_t)length) && list_entries(a, LENGTH_SIZE + (int64_t)length) &&
           gt__check_header_checksum(a);
}

static gt_tensor read_entry(const archive *a, const entry *e) {
    const undecoded u = gt__prepare(&a->file, e->encoding, &e->shape);
    if (gt__read_at(&a->file, e->offset, u.raw, e->size)) gt__check_data_checksum(a, e, u.raw);
    return gt__decode(&a->file, &u);
}

json_t *gt__safetensors_metadata(const archive *a) { return json_object_get(a->state, METADATA); }

/* Of tensors that share memory, safetensors' save_model stores one, and maps the others' names to it in the metadata.
 */
static const char *twin_of(const archive *a, const char *name) {
    const json_t *value = json_object_get(gt__safetensors_metadata(a), name);
    const char *twin = json_string_value(value);
    if (!twin || strlen(twin) != json_string_length(value)) return NULL; /* no name holds a NUL */
    const bool is_format = strcmp(name, FORMAT_KEY) == 0 && strcmp(twin, FORMAT_VALUE) == 0;
    const bool is_ours = is_own_key(name) && json_object_get(gt__safetensors_metadata(a), LAYOUT_KEY);
    return is_format || is_ours ? NULL : twin;
}

static void close_safetensors(archive *a) { json_decref(a->state); }

const archive_format gt__safetensors = {
    .open = open_safetensors, .read = read_entry, .twin_of = twin_of, .close = close_safetensors};
