/* safetensors: the header's length in 8 bytes, a JSON object from names to entries, then all the elements. */
#include "io/elements.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#define METADATA "__metadata__"
enum { LENGTH_SIZE = 8, MAX_HEADER = 16 << 20 };

static const struct {
    const char *name;
    encoding encoding;
} types[] = {
    {"F64", {FLOAT, 8, false}},        {"F32", {FLOAT, 4, false}},    {"F16", {FLOAT, 2, false}},
    {"BF16", {BRAIN_FLOAT, 2, false}}, {"I64", {SIGNED, 8, false}},   {"I32", {SIGNED, 4, false}},
    {"I16", {SIGNED, 2, false}},       {"I8", {SIGNED, 1, false}},    {"U64", {UNSIGNED, 8, false}},
    {"U32", {UNSIGNED, 4, false}},     {"U16", {UNSIGNED, 2, false}}, {"U8", {UNSIGNED, 1, false}},
    {"BOOL", {BOOLEAN, 1, false}},
};

typedef struct {
    file file;
    json_t *header; /* without the metadata */
    int64_t data;   /* where it starts */
} archive;

typedef struct {
    const char *name, *type;
    encoding encoding; /* of size 0 for a type that we cannot read */
    gt_dims shape;     /* its count may be above GT_MAX_RANK */
    int64_t begin, end;
} entry;

typedef struct {
    char text[GT_MAX_RANK * 22 + 3];
} shape_text;

static shape_text text_of(const gt_dims *shape) {
    shape_text s = {"["};
    size_t end = 1;
    for (int axis = 0; axis < shape->count; axis++)
        end += (size_t)snprintf(s.text + end, sizeof s.text - end, "%s%" PRId64, axis ? ", " : "", shape->at[axis]);
    s.text[end] = ']';
    return s;
}

static bool parse_entry(const archive *a, const char *name, json_t *object, entry *e) {
    const file *f = &a->file;
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    *e = (entry){.name = name};
    errno = 0; /* only this tells Jansson's lack of memory from a bad input */
    bool good = json_unpack(object, "{s:s, s:o, s:[II!]}", "dtype", &e->type, "shape", &shape, "data_offsets", &begin,
                            &end) == 0 &&
                json_is_array(shape) && begin >= 0 && begin <= end;
    for (size_t axis = 0; good && axis < json_array_size(shape); axis++, e->shape.count++) {
        const json_t *length = json_array_get(shape, axis);
        good = json_is_integer(length) && json_integer_value(length) >= 0;
        if (axis < GT_MAX_RANK) e->shape.at[axis] = json_integer_value(length);
    }
    if (!good && errno == ENOMEM) return gt__system_error(f, "read");
    if (!good) return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' has no proper dtype, shape and data_offsets", name);
    e->begin = begin;
    e->end = end;
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(e->type, types[i].name) == 0) e->encoding = types[i].encoding;
    if (e->end > f->size - a->data)
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "'%.200s' ends at byte %" PRId64 " of the data, which has only %" PRId64, name, e->end,
                              f->size - a->data);
    if (e->encoding.size && e->shape.count <= GT_MAX_RANK &&
        gt__stored_bytes(e->encoding, &e->shape) != e->end - e->begin)
        return gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' has %" PRId64 " bytes, which is wrong for %s %s", name,
                              e->end - e->begin, e->type, text_of(&e->shape).text);
    return true;
}

static bool check_entries(const archive *a) {
    const char *name;
    json_t *object;
    int64_t unclaimed = a->file.size - a->data;
    json_object_foreach(a->header, name, object) {
        entry e;
        if (!parse_entry(a, name, object, &e)) return false;
        if (unclaimed >= 0) unclaimed -= e.end - e.begin;
    }
    /* So a small file cannot name the same bytes many times. */
    return unclaimed == 0 || gt__file_error(&a->file, GT_ERROR_FORMAT, "its entries do not add up to its data");
}

static bool read_header(archive *a) {
    const file *f = &a->file;
    uint64_t length;
    if (!gt__read_at(f, 0, &length, LENGTH_SIZE)) return false;
    if (memcmp(&length, "PK\3\4", 4) == 0)
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "it is a zip archive, as torch.save writes; safetensors' save_file is needed");
    if (length > MAX_HEADER || (int64_t)length > f->size - LENGTH_SIZE)
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "it is not safetensors, or its header of %" PRIu64
                              " bytes is past the file's end or the limit of 16 MiB",
                              length);
    a->data = LENGTH_SIZE + (int64_t)length;
    char *text = gt__buffer(f, (int64_t)length);
    if (!gt__read_at(f, LENGTH_SIZE, text, (int64_t)length)) return false;
    json_error_t error;
    errno = 0;
    a->header = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!a->header && errno == ENOMEM) return gt__system_error(f, "read");
    if (!json_is_object(a->header))
        return gt__file_error(f, GT_ERROR_FORMAT, "its header is not a JSON object: %s",
                              a->header ? "it is an array" : error.text);
    json_object_del(a->header, METADATA);
    return check_entries(a);
}

/* Call close_archive either way. */
static bool open_archive(archive *a) {
    const gt_scope scope = gt_scope_begin(a->file.ctx);
    const bool opened = gt__open_file(&a->file) && read_header(a);
    gt_scope_end(scope);
    return opened;
}

static gt_status close_archive(archive *a) {
    json_decref(a->header);
    gt__close_file(&a->file);
    return gt_error(a->file.ctx);
}

static bool is_supported(const file *f, const entry *e, bool with_values) {
    return (e->shape.count <= GT_MAX_RANK && (e->encoding.size || !with_values)) ||
           gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' is %.20s with %d axes, which is not supported", e->name,
                          e->type, e->shape.count);
}

static gt_tensor read_entry(const archive *a, const entry *e) {
    return gt__read_tensor(&a->file, a->data + e->begin, e->encoding, &e->shape);
}

typedef struct {
    const file *file;
    gt_file_visitor visit;
    void *user;
    gt_file_entry entry;
} visitation;

static void call_visitor(void *user) {
    const visitation *v = user;
    if (is_ok(v->file)) v->visit(&v->entry, v->user);
}

static gt_status visit_entries(archive *a, bool with_values, gt_file_visitor visit, void *user) {
    const file *f = &a->file;
    if (!visit) gt__file_error(f, GT_ERROR_ARGUMENT, "the visitor is NULL");
    const char *name;
    json_t *object;
    entry e;
    /* A first pass without visits, so that a file that will be refused gets none. */
    for (int pass = open_archive(a) ? 0 : 2; pass < 2; pass++) {
        json_object_foreach(a->header, name, object) {
            if (!is_ok(f) || !parse_entry(a, name, object, &e) || !is_supported(f, &e, with_values) || pass == 0)
                continue;
            const gt_scope scope = gt_scope_begin(f->ctx);
            const gt_tensor t = gt_scope_return(scope, with_values ? read_entry(a, &e) : GT_NONE);
            /* As a release hook it is one of the context's callbacks, which cannot free the context under us. */
            visitation v = {f, visit, user, {name, e.type, e.shape, t}};
            gt_release(gt_wrap(f->ctx, GT_U8, GT_DIMS(0), NULL, call_visitor, &v));
        }
    }
    return close_archive(a);
}

gt_status gt_list_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    return visit_entries(&(archive){.file = {ctx, __func__, path, NULL, 0}}, false, visit, user);
}

gt_status gt_load_all_safetensors(gt_context *ctx, const char *path, gt_file_visitor visit, void *user) {
    return visit_entries(&(archive){.file = {ctx, __func__, path, NULL, 0}}, true, visit, user);
}

/* Takes the first context among the tensors, and checks them. */
static bool check_named(file *f, const gt_named *tensors, int count) {
    for (int i = 0; tensors && i < count && !f->ctx; i++)
        f->ctx = gt_context_of(tensors[i].tensor);
    for (int i = 0; tensors && i < count && is_ok(f); i++) {
        if (!tensors[i].name || gt_context_of(tensors[i].tensor) != f->ctx)
            return gt__file_error(f, GT_ERROR_ARGUMENT,
                                  "entry %d needs a name, and a tensor of the same context as the others", i);
        (void)gt_shape(tensors[i].tensor); /* reports one that failed or has ended */
    }
    return is_ok(f);
}

static bool is_float(gt_dtype dtype) { return dtype == GT_F32 || dtype == GT_F64; }

static bool check_target(const file *f, const entry *e, gt_tensor target) {
    const gt_dims shape = gt_shape(target);
    const gt_dtype stored = gt__dtype_for(e->encoding), dtype = gt_dtype_of(target);
    if (shape.count != e->shape.count || memcmp(shape.at, e->shape.at, (size_t)shape.count * sizeof *shape.at) != 0)
        return gt__file_error(f, GT_ERROR_SHAPE, "'%.200s' has shape %s, but the tensor to load it into has %s",
                              e->name, text_of(&e->shape).text, text_of(&shape).text);
    if (is_float(stored) != is_float(dtype) || (dtype == GT_U8 && stored != GT_U8))
        return gt__file_error(f, GT_ERROR_DTYPE, "'%.200s' is %s, but the tensor to load it into is %s", e->name,
                              e->type, gt_dtype_name(dtype));
    return gt_is_writable(target) ||
           gt__file_error(f, GT_ERROR_ARGUMENT, "the tensor for '%.200s' is a recorded result or overlaps itself",
                          e->name);
}

static gt_tensor stage(const archive *a, const gt_named *wanted) {
    const file *f = &a->file;
    json_t *object = json_object_get(a->header, wanted->name);
    entry e;
    if (!object) {
        char names[200] = "";
        const char *name;
        json_object_foreach(a->header, name, object) {
            const size_t end = strlen(names);
            (void)snprintf(names + end, sizeof names - end, "%s'%s'", end ? ", " : ": ", name);
        }
        gt__file_error(f, GT_ERROR_FORMAT, "'%.200s' is not among its %zu tensors%s%s", wanted->name,
                       json_object_size(a->header), names, strlen(names) + 1 == sizeof names ? "..." : "");
    } else if (parse_entry(a, wanted->name, object, &e) && is_supported(f, &e, true) &&
               check_target(f, &e, wanted->tensor)) {
        return read_entry(a, &e);
    }
    return failure(f);
}

gt_status gt_load_safetensors(const char *path, const gt_named *tensors, int count) {
    archive a = {.file = {NULL, __func__, path, NULL, 0}};
    if (!check_named(&a.file, tensors, count) || !open_archive(&a)) return close_archive(&a);
    const gt_scope scope = gt_no_grad_begin(a.file.ctx);
    gt_tensor *staged = (gt_tensor *)gt__buffer(&a.file, count * (int64_t)sizeof *staged);
    for (int i = 0; i < count && is_ok(&a.file); i++)
        staged[i] = stage(&a, &tensors[i]);
    /* All is read and checked, and these writes cannot fail. */
    for (int i = 0; i < count && is_ok(&a.file); i++) {
        const gt_dtype dtype = gt_dtype_of(staged[i]);
        gt_write(tensors[i].tensor, dtype, gt_data(staged[i], dtype), gt_numel(staged[i]));
    }
    gt_scope_end(scope);
    return close_archive(&a);
}

/* Wider elements come first in the data, so that each tensor is aligned. */
static const int sizes_in_order[] = {8, 4, 1};

static int element_size(gt_tensor t) { return gt__encoding_of(gt_dtype_of(t)).size; }

static json_t *describe(gt_tensor t, int64_t *offset) {
    const gt_dims shape = gt_shape(t);
    json_t *lengths = json_array();
    for (int axis = 0; axis < shape.count; axis++)
        json_array_append_new(lengths, json_integer(shape.at[axis]));
    const json_int_t begin = *offset;
    *offset += gt_numel(t) * element_size(t);
    if (json_array_size(lengths) == (size_t)shape.count)
        return json_pack("{s:s, s:o, s:[II]}", "dtype", gt_dtype_name(gt_dtype_of(t)), "shape", lengths, "data_offsets",
                         begin, (json_int_t)*offset);
    json_decref(lengths);
    return NULL;
}

static bool add_entry(const file *f, json_t *header, const gt_named *named, int64_t *offset) {
    errno = header ? 0 : ENOMEM;
    if (*offset <= INT64_MAX / 2 && strcmp(named->name, METADATA) != 0 && !json_object_get(header, named->name) &&
        json_object_set_new(header, named->name, describe(named->tensor, offset)) == 0)
        return true;
    if (errno == ENOMEM) return gt__system_error(f, "write");
    return gt__file_error(f, GT_ERROR_ARGUMENT,
                          "cannot store '%.200s': names must be distinct UTF-8, and not " METADATA, named->name);
}

static void build_header(const file *f, json_t *header, const gt_named *tensors, int count) {
    int64_t offset = 0;
    for (int turn = 0; turn < 3; turn++)
        for (int i = 0; i < count && is_ok(f); i++)
            if (element_size(tensors[i].tensor) == sizes_in_order[turn]) add_entry(f, header, &tensors[i], &offset);
}

static void write_header(const file *f, const json_t *header) {
    const size_t used = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const uint64_t length = (used + LENGTH_SIZE - 1) / LENGTH_SIZE * LENGTH_SIZE;
    if (length > MAX_HEADER)
        gt__file_error(f, GT_ERROR_FORMAT, "a header of %" PRIu64 " bytes is past the limit of 16 MiB", length);
    if (gt__write(f, &length, LENGTH_SIZE) && (used == 0 || json_dumpf(header, f->stream, JSON_COMPACT) != 0))
        gt__system_error(f, "write");
    gt__write(f, "       ", (int64_t)(length - used));
}

gt_status gt_save_safetensors(const char *path, const gt_named *tensors, int count) {
    draft d = {.file = {NULL, __func__, path, NULL, 0}};
    json_t *header = json_object();
    if (check_named(&d.file, tensors, count)) build_header(&d.file, header, tensors, count);
    if (gt__start_draft(&d)) write_header(&d.file, header);
    json_decref(header);
    for (int turn = 0; turn < 3; turn++)
        for (int i = 0; i < count && is_ok(&d.file); i++)
            if (element_size(tensors[i].tensor) == sizes_in_order[turn]) gt__write_tensor(&d.file, tensors[i].tensor);
    return gt__end_draft(&d);
}
