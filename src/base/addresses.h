/* The stretch of memory that a tensor's elements lie in. */
#ifndef GT_BASE_ADDRESSES_H
#define GT_BASE_ADDRESSES_H

#include "base/tensor.h"

typedef struct {
    uintptr_t begin, end;
} address_range;

/* For a tensor that is not empty. */
address_range gt__addresses_of(const tensor *t);

#endif
