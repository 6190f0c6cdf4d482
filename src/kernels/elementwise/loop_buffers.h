/* For a body that needs adjacent columns, on a block whose rows have gaps or are short. */
#ifndef GT_KERNELS_ELEMENTWISE_LOOP_BUFFERS_H
#define GT_KERNELS_ELEMENTWISE_LOOP_BUFFERS_H

#include "kernels/elementwise/loop.h"

/* Cuts the block into tiles, and hands each to the body as one row. An operand that is not one row already goes
 * through a buffer. Any thread may call it, as it reads only the context's instruction set. */
void gt__apply_buffered(const gt_context *ctx, const loop_body *body, const loop_block *b, int operands);

#endif
