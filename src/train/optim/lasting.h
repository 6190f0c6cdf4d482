/* The memory of an object that users point to, such as an optimizer or a parameter set.
 *
 * The pointer leads to permanent memory, so it is never dangling. What grows with the object lies in a block that a
 * kept handle owns. So it ends with the context at the latest, and the object has ended exactly when that handle has.
 */
#ifndef GT_TRAIN_OPTIM_LASTING_H
#define GT_TRAIN_OPTIM_LASTING_H

#include "core/make.h"

typedef struct {
    gt_tensor owner;
    void *data; /* unspecified at first; NULL if there was no memory */
} owned_block;

/* It belongs to the innermost scope, until keep_handle(block.owner). */
static inline owned_block new_owned_block(gt_context *ctx, int64_t count, size_t size) {
    const gt_tensor owner = gt__new(ctx, GT_U8, 2, (int64_t[]){count, (int64_t)size});
    return (owned_block){.owner = owner, .data = ok(ctx) ? tensor_of(owner)->data : NULL};
}

#endif
