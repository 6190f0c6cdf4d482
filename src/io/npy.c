/* NumPy's .npy: a magic string, a version, the header's length, a Python dict as the header, then the elements. */
#include "io/elements.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = 6, MAX_HEADER = 1 << 20, ALIGNMENT = 64 };

typedef struct {
    const file *file;
    const char *at;
    encoding encoding;
    gt_dims shape;
    bool fortran_order;
} parser;

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " \t\r\n");
    const bool found = strncmp(p->at, token, strlen(token)) == 0;
    if (found) p->at += strlen(token);
    return found;
}

static bool parse_string(parser *p, char *text, size_t size) {
    if (!accept(p, "'") && !accept(p, "\"")) return false;
    const char *end = strchr(p->at, p->at[-1]);
    if (!end) return false;
    (void)snprintf(text, size, "%.*s", (int)(end - p->at), p->at);
    p->at = end + 1;
    return true;
}

static bool refuse_type(const parser *p, const char *descr) {
    static const char *const names[128] = {
        ['O'] = "object",  ['['] = "structured", ['V'] = "void",      ['U'] = "string",     ['S'] = "string",
        ['c'] = "complex", ['M'] = "datetime",   ['m'] = "timedelta", ['f'] = "long double"};
    const char *name = names[descr[0] ? descr[1] & 127 : 0];
    return gt__file_error(p->file, GT_ERROR_FORMAT, "%s arrays are not supported (its descr is '%s')",
                          name ? name : "such", descr);
}

/* As "<f4": the byte order, the kind and the size. */
static bool parse_descr(parser *p) {
    char descr[32] = "";
    if (accept(p, "[")) return refuse_type(p, " [...]");
    if (!parse_string(p, descr, sizeof descr)) return false;
    const char kind = descr[1], size = descr[2];
    const char *sizes = kind == 'f' ? "248" : kind == 'i' || kind == 'u' ? "1248" : kind == 'b' ? "1" : "";
    if (strlen(descr) != 3 || !strchr("<>|=", descr[0]) || !strchr(sizes, size)) return refuse_type(p, descr);
    p->encoding = (encoding){kind == 'f'   ? FLOAT
                             : kind == 'i' ? SIGNED
                             : kind == 'u' ? UNSIGNED
                                           : BOOLEAN,
                             size - '0', descr[0] == '>'};
    return true;
}

static bool parse_order(parser *p) {
    p->fortran_order = accept(p, "True");
    return p->fortran_order || accept(p, "False");
}

static bool parse_shape(parser *p) {
    if (!accept(p, "(")) return false;
    for (p->shape = GT_NO_DIMS; !accept(p, ")");) {
        if (!isdigit((unsigned char)*p->at)) return false;
        if (p->shape.count == GT_MAX_RANK)
            return gt__file_error(p->file, GT_ERROR_FORMAT, "the array has more than %d axes", GT_MAX_RANK);
        char *end;
        p->shape.at[p->shape.count++] = strtoll(p->at, &end, 10);
        p->at = end + (*end == 'L'); /* Python 2 wrote long integers so */
        if (!accept(p, ",")) return accept(p, ")");
    }
    return true;
}

static bool parse_header(parser *p) {
    static const struct {
        const char *key;
        bool (*parse)(parser *p);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    unsigned seen = 0;
    bool more = accept(p, "{");
    while (more && !accept(p, "}")) {
        char key[32];
        if (!parse_string(p, key, sizeof key) || !accept(p, ":")) return false;
        int field = 0;
        while (field < 3 && strcmp(key, fields[field].key) != 0)
            field++;
        if (field == 3 || !fields[field].parse(p)) return false;
        seen |= 1U << field;
        more = accept(p, ",");
    }
    return seen == 7 && (more || accept(p, "}"));
}

/* Returns where the data starts, or 0. */
static int64_t read_header(parser *p) {
    const file *f = p->file;
    unsigned char start[MAGIC_SIZE + 6];
    if (!gt__read_at(f, 0, start, sizeof start)) return 0;
    if (memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return gt__file_error(f, GT_ERROR_FORMAT, "it is not a .npy file%s",
                              memcmp(start, "PK", 2) ? "" : ", but a zip archive such as .npz");
    const int version = start[MAGIC_SIZE], length_size = version == 1 ? 2 : 4;
    if (version < 1 || version > 3) return gt__file_error(f, GT_ERROR_FORMAT, "its version is %d, not 1 to 3", version);
    const int64_t length = (int64_t)read_unsigned(start + MAGIC_SIZE + 2, length_size, false),
                  offset = MAGIC_SIZE + 2 + length_size;
    if (length > MAX_HEADER || offset + length > f->size)
        return gt__file_error(f, GT_ERROR_FORMAT,
                              "its header of %" PRId64 " bytes is past the file's end or the limit of 1 MiB", length);
    char *text = gt__buffer(f, length + 1);
    if (!gt__read_at(f, offset, text, length)) return 0;
    text[length] = '\0';
    p->at = text;
    if (parse_header(p)) return offset + length;
    return gt__file_error(f, GT_ERROR_FORMAT, "its header is malformed at byte %" PRId64, offset + (p->at - text));
}

static gt_dims reversed(gt_dims dims) {
    gt_dims result = dims;
    for (int axis = 0; axis < dims.count; axis++)
        result.at[axis] = dims.at[dims.count - 1 - axis];
    return result;
}

static gt_tensor read_npy(const file *f) {
    parser p = {.file = f};
    const int64_t offset = read_header(&p);
    if (!offset) return failure(f);
    const int64_t bytes = gt__stored_bytes(p.encoding, &p.shape);
    if (bytes < 0 || bytes > f->size - offset)
        gt__file_error(f, GT_ERROR_FORMAT, "its shape needs more than the %" PRId64 " bytes of data that it has",
                       f->size - offset);
    if (!p.fortran_order) return gt__read_tensor(f, offset, p.encoding, &p.shape);
    const gt_dims stored = reversed(p.shape);
    gt_dims axes = {{0}, stored.count};
    for (int axis = 0; axis < axes.count; axis++)
        axes.at[axis] = axes.count - 1 - axis;
    const gt_tensor columns = gt__read_tensor(f, offset, p.encoding, &stored);
    return gt_contiguous(gt_permute(columns, axes));
}

gt_tensor gt_load_npy(gt_context *ctx, const char *path) {
    file f = {ctx, __func__, path, NULL, 0};
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor result = gt__open_file(&f) ? read_npy(&f) : failure(&f);
    gt__close_file(&f);
    return gt_scope_return(scope, result);
}

static void write_header(const file *f, gt_tensor t) {
    static const char descrs[][4] = {"<f4", "<f8", "<i8", "|u1"};
    const gt_dims shape = gt_shape(t);
    char text[8 * ALIGNMENT] = MAGIC "\1";
    size_t end = MAGIC_SIZE + 4;
    end += (size_t)snprintf(text + end, sizeof text - end, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                            descrs[gt_dtype_of(t)]);
    for (int axis = 0; axis < shape.count; axis++)
        end += (size_t)snprintf(text + end, sizeof text - end, "%s%" PRId64, axis ? ", " : "", shape.at[axis]);
    end += (size_t)snprintf(text + end, sizeof text - end, "%s), }", shape.count == 1 ? "," : "");
    while ((end + 1) % ALIGNMENT)
        text[end++] = ' ';
    text[end++] = '\n';
    memcpy(text + MAGIC_SIZE + 2, &(uint16_t){(uint16_t)(end - MAGIC_SIZE - 4)}, 2);
    gt__write(f, text, (int64_t)end);
}

gt_status gt_save_npy(const char *path, gt_tensor t) {
    draft d = {.file = {gt_context_of(t), __func__, path, NULL, 0}};
    if (gt__start_draft(&d)) {
        write_header(&d.file, t);
        gt__write_tensor(&d.file, t);
    }
    return gt__end_draft(&d);
}
