/* Parsing the header of a .npy, which is as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include "io/npy.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_HEADER = 1 << 20,
    VERSION_SIZE = 2,
    LONGEST_PREFIX = NPY_MAGIC_SIZE + VERSION_SIZE + 4, /* the length takes 2 bytes in version 1, and 4 later */
};

/* ---- Types, in every spelling that numpy.dtype takes for a plain number */

/* A type's one-letter code, and its names. Those of C's types have this machine's sizes, as in NumPy. */
static const struct {
    const char *codes;
    const char *names[4];
    number_kind kind;
    int size;
} spellings[] = {
    {"?", {"bool", "bool_"}, BOOLEAN, 1},     {"e", {"float16", "half"}, FLOAT, 2},
    {"f", {"float32", "single"}, FLOAT, 4},   {"d", {"float64", "double", "float"}, FLOAT, 8},
    {"b", {"int8", "byte"}, SIGNED, 1},       {"h", {"int16", "short"}, SIGNED, 2},
    {"i", {"int32", "intc"}, SIGNED, 4},      {"q", {"int64", "longlong"}, SIGNED, 8},
    {"l", {"long"}, SIGNED, sizeof(long)},    {"np", {"intp", "int", "int_"}, SIGNED, sizeof(size_t)},
    {"B", {"uint8", "ubyte"}, UNSIGNED, 1},   {"H", {"uint16", "ushort"}, UNSIGNED, 2},
    {"I", {"uint32", "uintc"}, UNSIGNED, 4},  {"Q", {"uint64", "ulonglong"}, UNSIGNED, 8},
    {"L", {"ulong"}, UNSIGNED, sizeof(long)}, {"NP", {"uintp", "uint"}, UNSIGNED, sizeof(size_t)},
};

static const char *after_byte_order(const char *descr) {
    return descr[0] && strchr("<>|=", descr[0]) ? descr + 1 : descr;
}

/* Whether `type` is as "f4": this kind's letter, and then this size. */
static bool is_kind_and_size(const char *type, number_kind kind, int size) {
    static const char letters[] = {[FLOAT] = 'f', [SIGNED] = 'i', [UNSIGNED] = 'u', [BOOLEAN] = 'b'};
    if (type[0] != letters[kind] || !isdigit((unsigned char)type[1])) return false;
    char *end;
    return strtol(type + 1, &end, 10) == size && *end == '\0';
}

static bool is_among(const char *name, const char *const *names) {
    for (; *names; names++) {
        if (strcmp(name, *names) == 0) return true;
    }
    return false;
}

/* Of size 0 for a type that we cannot read. A byte order may come before a code, or a kind and size, but not a name. */
static encoding encoding_of_descr(const char *descr) {
    const char *type = after_byte_order(descr);
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        const encoding e = {.kind = spellings[i].kind, .size = spellings[i].size, .big_endian = descr[0] == '>'};
        const bool is_code = strlen(type) == 1 && strchr(spellings[i].codes, type[0]);
        if (is_code || is_kind_and_size(type, e.kind, e.size) || is_among(descr, spellings[i].names)) return e;
    }
    return (encoding){.size = 0};
}

/* For the message that refuses a type. */
static const char *family_of_descr(const char *descr) {
    const char *type = after_byte_order(descr);
    if (strcmp(type, "g") == 0 || strcmp(type, "f12") == 0 || strcmp(type, "f16") == 0) return "long double";
    switch (type[0]) {
    case 'O': return "object";
    case '[': return "structured";
    case 'V': return "void";
    case 'U':
    case 'S': return "string";
    case 'c':
    case 'F':
    case 'D':
    case 'G': return "complex";
    case 'M': return "datetime";
    case 'm': return "timedelta";
    default: return "such";
    }
}

/* ---- The dict. These return false for bad syntax, with `at` near it and no error set. */

typedef struct {
    const file *file;
    bool must_be_supported;
    const char *at;
    npy_header *header;
} parser;

/* Skips spaces, and then `token` if it is next. */
static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " \t\r\n");
    const bool found = strncmp(p->at, token, strlen(token)) == 0;
    if (found) p->at += strlen(token);
    return found;
}

/* Keeps as much of it as fits, with its escapes as they are. */
static bool parse_string(parser *p, char *text, size_t size) {
    if (!accept(p, "'") && !accept(p, "\"")) return false;
    const char quote = p->at[-1];
    const char *end = p->at;
    while (*end && *end != quote) {
        end += end[0] == '\\' && end[1] ? 2 : 1;
    }
    if (!*end) return false;
    (void)snprintf(text, size, "%.*s", (int)(end - p->at), p->at);
    p->at = end + 1;
    return true;
}

/* Skips the rest of a list, whose "[" has been read. */
static bool skip_list(parser *p) {
    for (int depth = 1; depth > 0;) {
        p->at += strcspn(p->at, "[]'\"");
        if (accept(p, "[")) {
            depth++;
        } else if (accept(p, "]")) {
            depth--;
        } else if (!parse_string(p, NULL, 0)) {
            return false;
        }
    }
    return true;
}

static bool parse_descr(parser *p) {
    npy_header *h = p->header;
    if (accept(p, "[")) {
        (void)snprintf(h->descr, sizeof h->descr, "[...]");
        if (!skip_list(p)) return false;
    } else if (!parse_string(p, h->descr, sizeof h->descr)) {
        return false;
    }
    h->encoding = encoding_of_descr(h->descr);
    if (h->encoding.size || !p->must_be_supported) return true;
    return gt__file_error(p->file, GT_ERROR_FORMAT, "%s arrays are not supported (its descr is '%s')",
                          family_of_descr(h->descr), h->descr);
}

static bool parse_order(parser *p) {
    p->header->fortran_order = accept(p, "True");
    return p->header->fortran_order || accept(p, "False");
}

static bool parse_shape(parser *p) {
    gt_dims *shape = &p->header->shape;
    *shape = GT_NO_DIMS;
    if (!accept(p, "(")) return false;
    while (!accept(p, ")")) {
        if (!isdigit((unsigned char)*p->at)) return false;
        char *end;
        const int64_t length = strtoll(p->at, &end, 10);
        p->at = *end == 'L' ? end + 1 : end; /* Python 2 wrote long integers so */
        if (shape->count < GT_MAX_RANK) {
            shape->at[shape->count] = length;
        } else if (p->must_be_supported) {
            return gt__file_error(p->file, GT_ERROR_FORMAT, "the array has more than %d axes", GT_MAX_RANK);
        }
        shape->count++;
        if (!accept(p, ",")) return accept(p, ")");
    }
    return true;
}

static const struct {
    const char *key;
    bool (*parse_value)(parser *p);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
enum { FIELD_COUNT = sizeof fields / sizeof *fields, ALL_FIELDS = (1 << FIELD_COUNT) - 1 };

/* Sets the field's bit in `seen`. */
static bool parse_field(parser *p, unsigned *seen) {
    char key[32];
    if (!parse_string(p, key, sizeof key) || !accept(p, ":")) return false;
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (strcmp(key, fields[i].key) != 0) continue;
        *seen |= 1U << i;
        return fields[i].parse_value(p);
    }
    return false;
}

static bool parse_dict(parser *p) {
    if (!accept(p, "{")) return false;
    unsigned seen = 0;
    while (!accept(p, "}")) {
        if (!parse_field(p, &seen)) return false;
        if (!accept(p, ",")) return seen == ALL_FIELDS && accept(p, "}");
    }
    return seen == ALL_FIELDS;
}

/* ---- What surrounds the dict */

/* Finds where the dict starts, and its length. */
static bool parse_prefix(const npy_source *source, const unsigned char *prefix, int64_t *start, int64_t *length) {
    const file *f = source->file;
    if (memcmp(prefix, NPY_MAGIC, NPY_MAGIC_SIZE) != 0) {
        return gt__file_error(f, GT_ERROR_FORMAT, "it is not a .npy file");
    }
    const int version = prefix[NPY_MAGIC_SIZE];
    if (version < 1 || version > 3) return gt__file_error(f, GT_ERROR_FORMAT, "its version is %d, not 1 to 3", version);
    const int length_size = version == 1 ? 2 : 4;
    *start = NPY_MAGIC_SIZE + VERSION_SIZE + length_size;
    *length = (int64_t)read_unsigned(prefix + NPY_MAGIC_SIZE + VERSION_SIZE, length_size, false);
    if (*length <= MAX_HEADER && *start + *length <= source->size) return true;
    return gt__file_error(f, GT_ERROR_FORMAT,
                          "its header of %" PRId64 " bytes is past the file's end or the limit of 1 MiB", *length);
}

static bool check_data_size(const npy_source *source, const npy_header *h) {
    if (!is_loadable(h->encoding, &h->shape)) return true;
    const int64_t needed = gt__stored_bytes(h->encoding, &h->shape);
    const int64_t left = source->size - source->position;
    if (needed >= 0 && needed <= left) return true;
    return gt__file_error(source->file, GT_ERROR_FORMAT,
                          "its shape needs more than the %" PRId64 " bytes of data that it has", left);
}

bool gt__read_npy_header(npy_source *source, bool must_be_supported, npy_header *header) {
    const file *f = source->file;
    unsigned char prefix[LONGEST_PREFIX];
    int64_t start = 0;
    int64_t length = 0;
    if (!source->read_next(source, prefix, sizeof prefix) || !parse_prefix(source, prefix, &start, &length)) {
        return false;
    }

    /* `text` is all that comes before the data. In version 1, the prefix has the dict's first bytes. */
    const int64_t end = start + length < LONGEST_PREFIX ? LONGEST_PREFIX : start + length;
    char *text = gt__buffer(f, end + 1);
    if (!text || !source->read_next(source, text + LONGEST_PREFIX, end - LONGEST_PREFIX)) return false;
    memcpy(text, prefix, LONGEST_PREFIX);
    text[start + length] = '\0';

    parser p = {.file = f, .must_be_supported = must_be_supported, .at = text + start, .header = header};
    if (parse_dict(&p)) return check_data_size(source, header);
    return gt__file_error(f, GT_ERROR_FORMAT, "its header is malformed at byte %" PRId64, (int64_t)(p.at - text));
}
