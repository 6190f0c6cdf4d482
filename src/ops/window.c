#include "ops/window.h"

/* Below 2^31, the product of two extents cannot overflow, and an offset within a plane fits a lane of F32. */
bool gt__check_plane(gt_context *ctx, int rank, const int64_t *extents) {
    const double elements = (double)extents[DEPTH_AXIS] * (double)extents[HEIGHT_AXIS] * (double)extents[WIDTH_AXIS];
    if (elements >= 1 && elements <= INT32_MAX) return true;
    return REJECT(ctx, GT_ERROR_SHAPE, "a plane of %s must have from 1 to 2^31 - 1 elements",
                  gt__shape_text(rank, extents + PLANE_RANK - rank).text);
}

void gt__plane_of(const tensor *t, int64_t *extents) {
    const int absent = PLANE_RANK - spatial_rank(t);
    for (int i = 0; i < PLANE_RANK; i++) {
        extents[i] = i < absent ? 1 : t->shape[FIRST_SPATIAL_AXIS + i - absent];
    }
}

gt_dims gt__planes_shape(int64_t first, int64_t second, int rank, const int64_t *extents) {
    gt_dims shape = {.at = {first, second}, .count = FIRST_SPATIAL_AXIS + rank};
    for (int axis = 0; axis < rank; axis++) {
        shape.at[FIRST_SPATIAL_AXIS + axis] = extents[PLANE_RANK - rank + axis];
    }
    return shape;
}

bool gt__check_planes(gt_context *ctx, const tensor *x) {
    if (!gt__check_real(ctx, x->dtype)) return false;
    if (spatial_rank(x) < 1 || spatial_rank(x) > PLANE_RANK) {
        return REJECT(ctx, GT_ERROR_SHAPE, "takes [N, C] and 1 to 3 spatial axes, not %s%s", SHAPE(x),
                      spatial_rank(x) == 0 ? BATCH_AXIS_HINT : "");
    }
    int64_t extents[PLANE_RANK];
    gt__plane_of(x, extents);
    return gt__check_plane(ctx, spatial_rank(x), extents);
}

bool gt__read_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                      int64_t *extents) {
    if (!gt__check_dims(ctx, dims, what)) return false;
    if (dims->count != 1 && dims->count != rank) {
        return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %s, but needs one entry or one for each of %d spatial axes%s",
                      what, DIMS(dims), rank, dims->count == rank + 1 ? BATCH_AXIS_HINT : "");
    }
    const int absent = PLANE_RANK - rank;
    for (int i = 0; i < PLANE_RANK; i++) {
        const int entry = dims->count == 1 ? 0 : i - absent;
        extents[i] = i < absent ? least : dims->at[entry];
        if (extents[i] < least || extents[i] > INT32_MAX) {
            return REJECT(ctx, GT_ERROR_ARGUMENT, "%s is %s, but must be from %" PRId64 " to 2^31 - 1", what,
                          DIMS(dims), least);
        }
    }
    return true;
}

bool gt__read_optional_extents(gt_context *ctx, const gt_dims *dims, int rank, const char *what, int64_t least,
                               int64_t *extents) {
    if (dims->count != 0) return gt__read_extents(ctx, dims, rank, what, least, extents);
    for (int i = 0; i < PLANE_RANK; i++) {
        extents[i] = least;
    }
    return gt__check_dims(ctx, dims, what);
}

bool gt__read_steps(gt_context *ctx, const gt_dims *stride, const gt_dims *padding, const gt_dims *dilation, int rank,
                    geometry *g) {
    return gt__read_optional_extents(ctx, stride, rank, "stride", 1, g->stride) &&
           gt__read_optional_extents(ctx, padding, rank, "padding", 0, g->padding) &&
           gt__read_optional_extents(ctx, dilation, rank, "dilation", 1, g->dilation);
}

bool gt__slide_window(gt_context *ctx, geometry *g, int rank, bool ceil_mode) {
    if (!gt__check_plane(ctx, rank, g->in)) return false;
    for (int axis = 0; axis < PLANE_RANK; axis++) {
        const int64_t stride = g->stride[axis];
        const int64_t room = padded_length(g, axis) - reach_of(g, axis) + (ceil_mode ? stride - 1 : 0);
        if (room < 0) {
            return REJECT(ctx, GT_ERROR_SHAPE,
                          "a window that spans %" PRId64 " does not fit a length of %" PRId64 " with padding %" PRId64
                          ", on axis %d of x; the layout is [N, C, spatial...], with the channels first",
                          reach_of(g, axis), g->in[axis], g->padding[axis],
                          FIRST_SPATIAL_AXIS + rank - PLANE_RANK + axis);
        }
        g->out[axis] = room / stride + 1;
        const bool starts_past_the_input = (g->out[axis] - 1) * stride >= g->in[axis] + g->padding[axis];
        if (ceil_mode && starts_past_the_input) g->out[axis]--;
    }
    return gt__check_plane(ctx, rank, g->out);
}
