/* What a context's cache must know of gt_buffer_allocator. */
#ifndef GT_BASE_BUFFER_H
#define GT_BASE_BUFFER_H

#include <gradtape/context.h>

/* The bytes that such an allocator can give out in all. SIZE_MAX for any other allocator. */
size_t gt__capacity_of(const gt_allocator *allocator);

#endif
