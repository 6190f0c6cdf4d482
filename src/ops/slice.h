/* Cutting a tensor into slices, and the adjoint: joining pieces into one. */
#ifndef GT_OPS_SLICE_H
#define GT_OPS_SLICE_H

#include "core/record.h"

/* Each reads a user's way to name a slice of t: as in Python's start:end:step, or one entry without its axis. */
bool gt__read_range(gt_context *ctx, const tensor *t, int axis, int64_t start, int64_t end, int64_t step, slice *part);
bool gt__read_entry(gt_context *ctx, const tensor *t, int axis, int64_t index, slice *part);

/* A slice that fits in t, on the stack. It points into `l`. */
tensor gt__region(const tensor *t, const slice *part, layout *l);

/* That slice of a live tensor, as a recorded view. */
gt_tensor gt__slice(gt_context *ctx, gt_tensor x, const slice *part);

/* Zeros of this shape, with each of one or more pieces added where its slice lies. Recorded. */
gt_tensor gt__join(gt_context *ctx, int rank, const int64_t *shape, const gt_tensor *pieces, const slice *parts,
                   int count);

#endif
