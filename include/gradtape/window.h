/* Pooling, convolution and interpolation on [N, C, spatial...], with 1 to 3 spatial axes unless said otherwise.
 * One extent stands for every spatial axis. Sizes, strides and dilations are at least 1, paddings at least 0, and all
 * below 2^31 (else GT_ERROR_ARGUMENT). A plane has from 1 to 2^31 - 1 elements. Each output length is
 *   (length + 2 * padding - dilation * (size - 1) - 1) / stride + 1, rounded down, and must be at least 1. */
#ifndef GRADTAPE_WINDOW_H
#define GRADTAPE_WINDOW_H

#include <gradtape/tensor.h>

GT_BEGIN_DECLS

typedef struct {
    gt_dims size;
    gt_dims stride;   /* unset: size */
    gt_dims padding;  /* unset: 0 */
    gt_dims dilation; /* unset: 1 */
    bool ceil_mode;   /* round up, as long as the last window starts inside the input or its leading padding */
} gt_window;

typedef struct {
    gt_dims stride;   /* unset: 1 */
    gt_dims padding;  /* unset: 0 */
    gt_dims dilation; /* unset: 1 */
    int64_t groups;   /* 0: 1 */
} gt_conv_options;

typedef enum {
    GT_UNPOOL_SET, /* a repeated index keeps the last value, and only that one gets the gradient */
    GT_UNPOOL_ADD, /* a repeated index sums its values: max pool's adjoint */
} gt_unpool_mode;

/* [N, C], from any number of spatial axes. The maximum's gradient goes to the first one. */
GT_API gt_tensor gt_global_avg_pool(gt_tensor x);
GT_API gt_tensor gt_global_max_pool(gt_tensor x);

/* The first maximum of each window in row-major order, or its last NaN. Padding acts as -inf and may exceed half the
 * window, but a window that holds no input element is GT_ERROR_SHAPE. Unless `indices` is NULL it receives the
 * maxima's I64 offsets within their (n, c) planes. */
GT_API gt_tensor gt_max_pool(gt_tensor x, gt_window window, gt_tensor *indices);

/* [N, C, spatial_size...] of zeros, with `values` at `indices`, which have one shape. An index outside the plane is
 * GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_max_unpool(gt_tensor values, gt_tensor indices, gt_dims spatial_size, gt_unpool_mode mode);

/* The mean of each window. With `count_padding`, PyTorch's default, the padding's zeros count as elements.
 * A window that holds no input element is GT_ERROR_SHAPE. */
GT_API gt_tensor gt_avg_pool(gt_tensor x, gt_window window, bool count_padding);

/* Cross-correlation of x [N, in, ...] with weight [out, in / groups, size...], plus bias [out] unless GT_NONE. */
GT_API gt_tensor gt_conv(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options);

/* gt_conv's adjoint, with weight [in, out / groups, size...]. Each output length is
 *   (length - 1) * stride - 2 * padding + dilation * (size - 1) + output_padding + 1.
 * `output_padding` (GT_NO_DIMS: 0) must be below the stride or the dilation. */
GT_API gt_tensor gt_conv_transpose(gt_tensor x, gt_tensor weight, gt_tensor bias, gt_conv_options options,
                                   gt_dims output_padding);

typedef enum {
    GT_INTERPOLATE_NEAREST,
    GT_INTERPOLATE_LINEAR, /* along each axis, so also PyTorch's "bilinear" and "trilinear" */
} gt_interpolate_mode;

/* Set exactly one of `size` and `scale_factor`, as in {.scale_factor = {2}}. One entry stands for every axis. */
typedef struct {
    gt_dims size;           /* the result's spatial lengths */
    double scale_factor[3]; /* each length is multiplied by its factor, and rounded down */
    gt_interpolate_mode mode;
    bool align_corners; /* for linear only: the first and the last elements of an axis keep their places */
} gt_interpolate_options;

/* Resizes each plane. Along an axis, let `step` be 1 / scale_factor, or without one length / size. Then element i of
 * the result is read from x at this place:
 *
 * - nearest: i * step, computed in float as PyTorch does, and rounded down.
 * - linear: (i + 0.5) * step - 0.5, kept inside the axis.
 * - linear with align_corners: i * (length - 1) / (size - 1).
 *
 * An axis that keeps its length is left as it is, and nearest takes i / 2 where the length doubles. Shrinking does not
 * smooth first; gt_avg_pool does. A factor that gives a length below 1 is GT_ERROR_ARGUMENT. */
GT_API gt_tensor gt_interpolate(gt_tensor x, gt_interpolate_options options);

GT_END_DECLS

#endif
