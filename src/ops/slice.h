/* Cutting a tensor into slices, and the adjoint: joining pieces into one. */
#ifndef GT_OPS_SLICE_H
#define GT_OPS_SLICE_H

#include "core/record.h"

/* The shape and strides of a slice that fits in t. Returns how many elements after t's first one it starts. */
int64_t gt__lay_out_slice(const tensor *t, const slice *part, layout *l);

/* That slice of a live tensor, as a recorded view. */
gt_tensor gt__slice(gt_context *ctx, gt_tensor x, const slice *part);

/* Zeros of this shape, with each of one or more pieces added where its slice lies. Recorded. */
gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice *parts,
                   int count);

#endif
