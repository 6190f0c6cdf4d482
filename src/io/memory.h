/* A file in the user's memory. */
#ifndef GT_IO_MEMORY_H
#define GT_IO_MEMORY_H

#include "io/file.h"

/* The size is that of the data to read, or else of the buffer to write. */
typedef struct user_memory {
    const unsigned char *data;
    unsigned char *buffer;
    size_t size;
    size_t *needed;      /* where a save tells its size; may be NULL */
    unsigned char *next; /* where gt__write goes on, in room that the caller has checked */
} user_memory;

extern const medium gt__memory;

/* `ctx` may be NULL, as for on_disk. */
static inline file in_memory(gt_context *ctx, const char *op, user_memory *memory) {
    return (file){.ctx = ctx, .op = op, .path = "the buffer", .medium = &gt__memory, .memory = memory};
}

static inline user_memory memory_to_write(void *buffer, size_t capacity, size_t *needed) {
    if (needed) *needed = 0;
    return (user_memory){.buffer = buffer, .size = capacity, .needed = needed};
}

/* Tells the user that a save takes `size` bytes. Returns whether to write them: false for an error, and also if the
 * user asked only for the size. */
bool gt__claim_room(const file *f, uint64_t size);

#endif
