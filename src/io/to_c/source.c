/* Printing C that is also C++. The caller checks the stream for errors. */
#include "io/to_c/to_c.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { LONGEST_LITERAL = 4095 /* that C11 promises */, BYTES_PER_LINE = 32, NUMBERS_PER_LINE = 16 };

/* A float is written as its bits, in a union. No literal spells every NaN, and no compiler flag changes an integer. */
static const struct {
    const char *type;
    const char *bits_type; /* NULL for integers */
    int size;
} elements[] = {
    [GT_F32] = {.type = "float", .bits_type = "uint32_t", .size = 4},
    [GT_F64] = {.type = "double", .bits_type = "uint64_t", .size = 8},
    [GT_I64] = {.type = "int64_t", .size = 8},
    [GT_U8] = {.type = "uint8_t", .size = 1},
};

/* Safe in a comment too. A `?` could start a trigraph, and a `*` could open or close a comment. */
static void print_literal(FILE *out, const char *text) {
    (void)fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (isprint(*c) && !strchr("\"\\?*", *c)) {
            (void)fputc(*c, out);
        } else {
            (void)fprintf(out, "\\%03o", *c);
        }
    }
    (void)fputc('"', out);
}

/* No keyword or standard name ends in "_constant". A number comes after that, where no other name can put one. */
static void print_identifier(FILE *out, const array *a) {
    (void)fprintf(out, "%s_constant", a->stem);
    if (a->namesakes > 0) (void)fprintf(out, "%d", a->namesakes + 1);
}

static void print_lengths(FILE *out, const gt_dims *shape) {
    for (int axis = 0; axis < shape->count; axis++) {
        (void)fprintf(out, "%s%" PRId64, axis > 0 ? ", " : "", shape->at[axis]);
    }
}

void print_header(FILE *out, const model *m) {
    (void)fprintf(out, "%s#ifndef GRADTAPE_TO_C_%s\n#define GRADTAPE_TO_C_%s\n\n", NOTICE, m->prefix, m->prefix);
    (void)fputs("#include <gradtape/constant.h>\n\nGT_BEGIN_DECLS\n\n", out);
    for (int i = 0; i < m->count; i++) {
        const array *a = &m->arrays[i];
        const gt_dims shape = gt_shape(a->tensor);
        (void)fputs("extern const gt_constant ", out);
        print_identifier(out, a);
        (void)fputs("; /* ", out);
        print_literal(out, a->name);
        (void)fprintf(out, ": %s [", gt_dtype_name(gt_dtype_of(a->tensor)));
        print_lengths(out, &shape);
        (void)fputs("] */\n", out);
    }
    (void)fprintf(out, "\n/* All of them, and then NULL. */\nextern const gt_constant *const %s_constants[%d];\n",
                  m->prefix, m->count + 1);
    (void)fputs("\nGT_END_DECLS\n\n#endif\n", out);
}

static void print_element(FILE *out, gt_dtype dtype, const unsigned char *bytes) {
    uint64_t bits = 0; /* gradtape-io is little-endian */
    memcpy(&bits, bytes, (size_t)elements[dtype].size);
    if (elements[dtype].bits_type) {
        (void)fprintf(out, "0x%0*" PRIx64 ",", 2 * elements[dtype].size, bits);
    } else if ((int64_t)bits == INT64_MIN) {
        (void)fputs("INT64_MIN,", out); /* which has no literal */
    } else {
        (void)fprintf(out, "%" PRId64 ",", (int64_t)bits);
    }
}

static void print_values(FILE *out, const array *a) {
    const gt_dtype dtype = gt_dtype_of(a->tensor);
    const int64_t count = gt_numel(a->tensor);
    const int size = elements[dtype].size;
    const char *bits_type = elements[dtype].bits_type;
    (void)fputs("static const ", out);
    if (bits_type) {
        (void)fprintf(out, "union {\n    %s bits[%" PRId64 "];\n    %s values[%" PRId64 "];\n} data%d = {{", bits_type,
                      count, elements[dtype].type, count, a->storage);
    } else {
        (void)fprintf(out, "%s data%d[%" PRId64 "] = {", elements[dtype].type, a->storage, count);
    }
    const unsigned char *bytes = gt_data(a->tensor, dtype);
    const int per_line = size == 1 ? NUMBERS_PER_LINE : BYTES_PER_LINE / size;
    for (int64_t i = 0; i < count; i++) {
        (void)fputs(i % per_line == 0 ? "\n    " : " ", out);
        print_element(out, dtype, bytes + i * size);
    }
    (void)fputs(bits_type ? "\n}};\n" : "\n};\n", out);
}

static bool has_long_name(const array *a) { return strlen(a->name) > LONGEST_LITERAL; }

static void print_long_name(FILE *out, const char *name, int number) {
    (void)fprintf(out, "static const char name%d[] = {", number);
    for (size_t i = 0; name[i]; i++) {
        (void)fprintf(out, "%s'\\%03o',", i % NUMBERS_PER_LINE == 0 ? "\n    " : " ", (unsigned char)name[i]);
    }
    (void)fputs(" 0,\n};\n", out);
}

static void print_name(FILE *out, const model *m, int number) {
    if (has_long_name(&m->arrays[number])) {
        (void)fprintf(out, "name%d", number);
    } else {
        print_literal(out, m->arrays[number].name);
    }
}

/* C++17 has no designated initialisers. */
static void print_constant(FILE *out, const model *m, int number) {
    const array *a = &m->arrays[number];
    const gt_dtype dtype = gt_dtype_of(a->tensor);
    const gt_dims shape = gt_shape(a->tensor);
    const bool is_tied = a->storage != number;
    const bool is_empty = gt_numel(a->tensor) == 0; /* C has no empty arrays */
    if (!is_tied && !is_empty) print_values(out, a);
    if (has_long_name(a)) print_long_name(out, a->name, number);

    (void)fputs("const gt_constant ", out);
    print_identifier(out, a);
    (void)fputs(" = {", out);
    print_name(out, m, number);
    (void)fprintf(out, ", GT_%s, {{%s", gt_dtype_name(dtype), shape.count == 0 ? "0" : "");
    print_lengths(out, &shape);
    (void)fprintf(out, "}, %d}, ", shape.count);
    if (is_empty) {
        (void)fputs("NULL, ", out);
    } else {
        (void)fprintf(out, "data%d%s, ", a->storage, elements[dtype].bits_type ? ".values" : "");
    }
    if (is_tied) {
        print_name(out, m, a->storage);
    } else {
        (void)fputs("NULL", out);
    }
    (void)fputs("};\n\n", out);
}

void print_source(FILE *out, const model *m, const char *header_name) {
    (void)fprintf(out, "%s#include \"%s\"\n\n", NOTICE, header_name);
    for (int i = 0; i < m->count; i++) {
        print_constant(out, m, i);
    }
    (void)fprintf(out, "const gt_constant *const %s_constants[%d] = {\n", m->prefix, m->count + 1);
    for (int i = 0; i < m->count; i++) {
        (void)fputs("    &", out);
        print_identifier(out, &m->arrays[i]);
        (void)fputs(",\n", out);
    }
    (void)fputs("    NULL,\n};\n", out);
}
