#include "parser.h"

#include <stdlib.h>
#include <string.h>

enum { MOST = 16 };

typedef struct {
    gt_named tensors[MOST];
    int count;
} contents;

static void look(const gt_file_entry *entry, void *user) {
    *(size_t *)user += strlen(entry->name) + strlen(entry->stored_type);
    if (entry->shape.count > GT_MAX_RANK || !gt_is_none(entry->tensor)) abort();
}

static void collect(const gt_file_entry *entry, void *user) {
    contents *c = user;
    if (c->count < MOST && !gt_is_none(entry->tensor))
        c->tensors[c->count++] = (gt_named){strdup(entry->name), entry->tensor};
}

/* The block has no byte to spare, so the sanitizer sees a write past the measured size. */
static void save_and_load(const contents *c) {
    size_t size;
    if (gt_save_safetensors_memory(NULL, 0, &size, c->tensors, c->count) != GT_OK) return;
    void *saved = malloc(size);
    gt_save_safetensors_memory(saved, size, &size, c->tensors, c->count);
    if (gt_load_safetensors_memory(saved, size, c->tensors, c->count) == GT_ERROR_FORMAT) abort();
    free(saved);
}

void parse(gt_context *ctx, const uint8_t *data, size_t size) {
    contents c = {0};
    gt_list_safetensors_memory(ctx, data, size, look, &(size_t){0});
    gt_load_all_safetensors_memory(ctx, data, size, collect, &c);
    if (!gt_error(ctx) && c.count > 0) {
        /* Whatever the file has, this mostly ends in one of the messages that quote it. */
        gt_load_safetensors_memory(data, size, &(gt_named){"a", gt_empty(ctx, GT_F32, GT_DIMS(2))}, 1);
        gt_clear_error(ctx);
        gt_load_safetensors_memory(data, size, c.tensors, c.count);
        save_and_load(&c);
    }
    for (int i = 0; i < c.count; i++) {
        free((char *)c.tensors[i].name);
    }
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* An edit that changes the header's length would never reach the entries, so most get the length put right. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    size = LLVMFuzzerMutate(data, size, capacity);
    size_t end = size;
    while (end > 8 && data[end - 1] != '}') {
        end--;
    }
    while (end > 8 && end < size && data[end] == ' ') {
        end++;
    }
    if (end > 8 && seed % 8) memcpy(data, &(uint64_t){end - 8}, 8);
    return size;
}
