#include "parser.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

static void look(const gt_file_entry *entry, void *user) {
    *(size_t *)user += strlen(entry->name) + strlen(entry->stored_type);
    if (entry->shape.count > GT_MAX_RANK || !gt_is_none(entry->tensor)) abort();
}

/* What was loaded once must load again, by its name. */
static void load_again(const gt_file_entry *entry, void *path) {
    if (gt_is_none(entry->tensor)) return;
    const gt_status status = gt_load_npz(path, &(gt_named){entry->name, entry->tensor}, 1);
    if (status != GT_OK && status != GT_ERROR_MEMORY) abort();
}

void parse(gt_context *ctx, const uint8_t *data, size_t size) {
    const char *path = file_of(data, size);
    gt_list_npz(ctx, path, look, &(size_t){0});
    gt_load_all_npz(ctx, path, load_again, (void *)path);
}

/* The fixed parts of a zip's records, and the fields that matter here. */
enum { LOCAL_SIZE = 30, LOCAL_NAME_LENGTH = 26, LOCAL_EXTRA_LENGTH = 28 };
enum { CENTRAL_SIZE = 46, CENTRAL_METHOD = 10, CENTRAL_CHECKSUM = 16, CENTRAL_DATA_SIZE = 20, CENTRAL_LOCAL = 42 };

static uint64_t field(const uint8_t *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

static void mend_checksum(const uint8_t *data, size_t size, uint8_t *central) {
    const uint64_t local = field(central + CENTRAL_LOCAL, 4);
    if (field(central + CENTRAL_METHOD, 2) != 0 || local + LOCAL_SIZE > size) return;
    const uint64_t start =
        local + LOCAL_SIZE + field(data + local + LOCAL_NAME_LENGTH, 2) + field(data + local + LOCAL_EXTRA_LENGTH, 2);
    const uint64_t length = field(central + CENTRAL_DATA_SIZE, 4);
    if (start + length > size) return;
    const uint32_t checksum = (uint32_t)crc32(0, data + start, (uInt)length);
    memcpy(central + CENTRAL_CHECKSUM, &checksum, sizeof checksum);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* An edited array would never load, so stored members mostly get their checksums put right. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    size = LLVMFuzzerMutate(data, size, capacity);
    if (seed % 8 == 0) return size;
    for (size_t at = 0; at + CENTRAL_SIZE <= size; at++) {
        if (memcmp(data + at, "PK\1\2", 4) == 0) mend_checksum(data, size, data + at);
    }
    return size;
}
