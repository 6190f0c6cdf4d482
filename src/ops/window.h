/* The shapes [N, C, spatial...] and the sliding windows that pooling, convolution and interpolation share.
 * `rank` counts spatial axes, and `extents` has PLANE_RANK entries, of which the last `rank` stand for those. */
#ifndef GT_OPS_WINDOW_H
#define GT_OPS_WINDOW_H

#include "core/record.h"
#include "kernels/geometry.h"

enum { BATCH_AXIS, CHANNEL_AXIS, FIRST_SPATIAL_AXIS };

static inline int spatial_rank(const tensor *t) { return t->rank - FIRST_SPATIAL_AXIS; }

/* Ends a message about an x that seems to have one axis too few. */
#define BATCH_AXIS_HINT "; if x lacks the batch axis, gt_unsqueeze(x, 0) adds it"

/* Ends a message about an x [N, C, ...] whose C is not `channels`: with the cause, if its shape shows one. */
static inline const char *layout_hint(const tensor *x, int64_t channels) {
    if (x->shape[x->rank - 1] == channels)
        return "; x seems to have its channels last, and gt_permute moves them to axis 1";
    return x->shape[BATCH_AXIS] == channels ? BATCH_AXIS_HINT : "";
}

/* Whether x is F32 or F64, with one to three spatial axes and a plane within the limit. */
bool gt__check_planes(gt_context *ctx, const tensor *x);

/* Whether a plane of these extents is within the limit. */
bool gt__check_plane(gt_context *ctx, int rank, const int64_t *extents);

/* The spatial lengths of t, and the shape [first, second, spatial lengths...]. */
void gt__plane_of(const tensor *t, int64_t *extents);
gt_dims gt__planes_shape(int64_t first, int64_t second, int rank, const int64_t *extents);

/* Fills extents from a user's dims, whose entries must be at least `least`. The first takes unset dims as `least`. */
bool gt__read_optional_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                               int64_t *extents);
bool gt__read_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                      int64_t *extents);

/* Fills g->stride, g->padding and g->dilation. */
bool gt__read_steps(gt_context *ctx, const gt_dims *stride, const gt_dims *padding, const gt_dims *dilation, int rank,
                    geometry *g);

/* Sets g->out from the rest. */
bool gt__slide_window(gt_context *ctx, geometry *g, int rank, bool ceil_mode);

#endif
