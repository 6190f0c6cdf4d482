/* What a context must know of gt_buffer_allocator. */
#ifndef GT_BASE_BUFFER_H
#define GT_BASE_BUFFER_H

#include <gradtape/context.h>

/* In bytes. The two sizes are such as gt_buffer_allocator takes. */
typedef struct {
    size_t size, needed_size;
    size_t largest_gap;
} buffer_usage;

/* Zeros for any other allocator. */
buffer_usage gt__buffer_usage(const gt_allocator *allocator);

bool gt__is_buffer(const gt_allocator *allocator);

#endif
