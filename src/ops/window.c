/* The geometry of sliding windows, for pooling and convolution. */
#include "ops/op.h"

/* Below 2^31, the product of two extents cannot overflow, and an offset within a plane fits a lane of F32. */
static bool check_plane(gt_context *ctx, int rank, const int64_t *extents) {
    const double elements = (double)extents[0] * (double)extents[1] * (double)extents[2];
    return (elements >= 1 && elements <= INT32_MAX) ||
           REJECT(ctx, GT_ERROR_SHAPE, "a plane of %s must have from 1 to 2^31 - 1 elements",
                  gt__shape_text(rank, extents + PLANE_RANK - rank).text);
}

void gt__plane_of(const tensor *t, int64_t *extents) {
    for (int back = 1; back <= PLANE_RANK; back++)
        extents[PLANE_RANK - back] = t->rank - back >= 2 ? t->shape[t->rank - back] : 1;
}

gt_dims gt__planes_shape(int64_t first, int64_t second, int rank, const int64_t *extents) {
    gt_dims shape = {{first, second}, 2 + rank};
    for (int axis = 0; axis < rank; axis++)
        shape.at[2 + axis] = extents[PLANE_RANK - rank + axis];
    return shape;
}

bool gt__check_planes(gt_context *ctx, const tensor *x) {
    if (!gt__check_real(ctx, x->dtype)) return false;
    if (x->rank < 3 || x->rank > 2 + PLANE_RANK)
        return REJECT(ctx, GT_ERROR_SHAPE, "takes [N, C] and 1 to 3 spatial axes, not %s", SHAPE(x));
    int64_t extents[PLANE_RANK];
    gt__plane_of(x, extents);
    return check_plane(ctx, x->rank - 2, extents);
}

bool gt__read_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                      const int64_t *unset, int64_t *extents) {
    if (!gt__check_dims(ctx, dims, what)) return false;
    if (dims->count != 1 && dims->count != rank && !(dims->count == 0 && unset))
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %s, but needs one entry or one for each of %d spatial axes", what,
                      DIMS(dims), rank);
    for (int i = 0, axis = rank - PLANE_RANK; i < PLANE_RANK; i++, axis++) {
        extents[i] = axis < 0 ? least : dims->count ? dims->at[dims->count == 1 ? 0 : axis] : unset[i];
        if (extents[i] < least || extents[i] > INT32_MAX)
            return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %s, but must be from %" PRId64 " to 2^31 - 1", what,
                          DIMS(dims), least);
    }
    return true;
}

bool gt__slide_window(gt_context *ctx, geometry *g, int rank, bool ceil_mode) {
    if (!check_plane(ctx, rank, g->in)) return false;
    for (int i = 0; i < PLANE_RANK; i++) {
        const int64_t reach = g->dilation[i] * (g->size[i] - 1) + 1, stride = g->stride[i];
        const int64_t room = g->in[i] + 2 * g->padding[i] - reach + (ceil_mode ? stride - 1 : 0);
        if (room < 0)
            return REJECT(ctx, GT_ERROR_SHAPE,
                          "a window that spans %" PRId64 " does not fit a length of %" PRId64 " with padding %" PRId64,
                          reach, g->in[i], g->padding[i]);
        g->out[i] = room / stride + 1;
        if (ceil_mode && (g->out[i] - 1) * stride >= g->in[i] + g->padding[i]) g->out[i]--;
    }
    return check_plane(ctx, rank, g->out);
}
