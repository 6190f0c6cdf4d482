/* Reading the tensors, and giving each an identifier. */
#include "io/to_c/to_c.h"

#include "io/safetensors.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

const char *text_of(const file *f, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const int size = vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *text = gt__buffer(f, size);
    if (!text) return "";
    va_start(values, format);
    (void)vsnprintf(text, (size_t)size, format, values);
    va_end(values);
    return text;
}

/* Keeps the ASCII letters and digits, and puts one underscore for each run of other bytes between them. */
static const char *identifier_of(const file *f, const char *text) {
    char *identifier = gt__buffer(f, (int64_t)strlen(text) + 1);
    if (!identifier) return "";
    size_t length = 0;
    for (size_t i = 0; text[i]; i++) {
        if (!isalnum((unsigned char)text[i])) continue;
        if (length > 0 && !isalnum((unsigned char)text[i - 1])) identifier[length++] = '_';
        identifier[length++] = text[i];
    }
    identifier[length] = '\0';
    return identifier;
}

static void add_array(const file *f, model *m, const char *name, gt_tensor tensor, int storage) {
    m->arrays[m->count] = (array){
        .name = text_of(f, "%s", name),
        .tensor = tensor,
        .storage = storage,
        .stem = identifier_of(f, text_of(f, "%s_%s", m->prefix, name)),
    };
    m->count++;
}

static void read_arrays(const archive *a, model *m) {
    const file *f = &a->file;
    json_t *metadata = gt__safetensors_metadata(a);
    const int64_t most = a->count + (int64_t)json_object_size(metadata);
    m->arrays = gt__buffer(f, most * (int64_t)sizeof *m->arrays);
    for (int i = 0; i < a->count && is_ok(f) && gt__check_supported(a, &a->entries[i]); i++) {
        add_array(f, m, a->entries[i].name, a->format->read(a, &a->entries[i]), i);
    }
    for (void *at = json_object_iter(metadata); at && is_ok(f); at = json_object_iter_next(metadata, at)) {
        const char *name = json_object_iter_key(at);
        const entry *twin = gt__find_entry(a, name);
        if (!twin || strcmp(twin->name, name) == 0) continue;
        const int storage = (int)(twin - a->entries);
        add_array(f, m, name, m->arrays[storage].tensor, storage);
    }
}

static int compare_stems(const void *left, const void *right) {
    const array *a = *(const array *const *)left;
    const array *b = *(const array *const *)right;
    const int order = strcmp(a->stem, b->stem);
    return order != 0 ? order : strcmp(a->name, b->name);
}

/* By name, so that identifiers do not depend on the file's order. */
static void count_namesakes(const file *f, const model *m) {
    array **sorted = gt__buffer(f, m->count * (int64_t)sizeof *sorted);
    if (!is_ok(f)) return;
    for (int i = 0; i < m->count; i++) {
        sorted[i] = &m->arrays[i];
    }
    qsort(sorted, (size_t)m->count, sizeof *sorted, compare_stems);
    for (int i = 1; i < m->count; i++) {
        if (strcmp(sorted[i - 1]->stem, sorted[i]->stem) == 0) sorted[i]->namesakes = sorted[i - 1]->namesakes + 1;
    }
}

model read_model(const file *input, const char *name) {
    model m = {.prefix = identifier_of(input, name)};
    archive a = {.file = *input, .format = &gt__safetensors};
    if (gt__open_archive(&a)) read_arrays(&a, &m);
    if (gt__close_archive(&a) == GT_OK) count_namesakes(input, &m);
    return m;
}
