#include "io/memory.h"

#include <string.h>

static bool check_block(const file *f, const void *start) {
    const size_t size = f->memory->size;
    if (!start) return gt__file_error(f, GT_ERROR_ARGUMENT, "it is NULL");
    if (size <= PTRDIFF_MAX) return true;
    return gt__file_error(f, GT_ERROR_ARGUMENT, "no buffer has %" PRIu64 " bytes; is the size negative?",
                          (uint64_t)size);
}

static bool open_memory(file *f) {
    f->size = (int64_t)f->memory->size;
    return check_block(f, f->memory->data);
}

static void close_memory(file *f) { (void)f; }

static bool read_memory(const file *f, int64_t offset, void *to, int64_t size) {
    if (size > f->size - offset) return gt__report_early_end(f, offset + size);
    memcpy(to, f->memory->data + offset, (size_t)size);
    return true;
}

static bool write_memory(const file *f, const void *data, int64_t size) {
    memcpy(f->memory->next, data, (size_t)size);
    f->memory->next += size;
    return true;
}

const medium gt__memory = {.open = open_memory, .close = close_memory, .read = read_memory, .write = write_memory};

bool gt__claim_room(const file *f, uint64_t size) {
    const user_memory *memory = f->memory;
    if (!is_ok(f)) return false;
    if (size > PTRDIFF_MAX) {
        return gt__file_error(f, GT_ERROR_MEMORY, "%" PRIu64 " bytes are needed, which no buffer has", size);
    }
    if (memory->needed) *memory->needed = (size_t)size;
    const bool only_measures = !memory->buffer && memory->size == 0 && memory->needed;
    if (only_measures || !check_block(f, memory->buffer)) return false;
    if (size <= memory->size) return true;
    return gt__file_error(f, GT_ERROR_ARGUMENT, "it has room for %" PRIu64 " bytes, and %" PRIu64 " are needed",
                          (uint64_t)memory->size, size);
}
