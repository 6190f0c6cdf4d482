/* Pooling, convolution and interpolation: rows of the op table. */
#include "op_table.h"

OP(global_avg_pool, "lambda x: x.mean((2, 3))",
   INPUTS({REAL(SIZED(2, 4, 32), SIZED(2, 4, 36), SIZED(2, 8, 16), SIZED(3, 8, 16))})) {
    return gt_global_avg_pool(x[0]);
}

OP(global_max_pool, "lambda x: x.amax((2, 3))",
   INPUTS({REAL(SIZED(2, 4, 32), SIZED(2, 4, 36), SIZED(2, 8, 16), SIZED(3, 8, 16))})) {
    return gt_global_max_pool(x[0]);
}

OP(max_pool_1d, "lambda x: F.max_pool1d(x, 2, 2, 0, 2, True)",
   INPUTS({REAL(SIZED(2, 4, 32), SIZED(2, 4, 36), SIZED(6, 64, 256))})) {
    return gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2), .dilation = GT_DIMS(2), .ceil_mode = true}, NULL);
}

OP(max_pool_2d, "lambda x: F.max_pool2d(x, (3, 2), (2, 1), 1)",
   INPUTS({REAL(SIZED(1, 2, 16), SIZED(2, 8, 18), SIZED(4, 8, 32), SIZED(4, 8, 32))})) {
    return gt_max_pool(x[0], (gt_window){GT_DIMS(3, 2), GT_DIMS(2, 1), .padding = GT_DIMS(1)}, NULL);
}

OP(max_pool_3d, "lambda x: F.max_pool3d(x, 2, ceil_mode=True)",
   INPUTS({REAL(SIZED(1, 2, 8), SIZED(1, 2, 9), SIZED(3, 6, 16), SIZED(4, 6, 16), SIZED(3, 6, 16))})) {
    return gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2), .ceil_mode = true}, NULL);
}

OP(avg_pool, "lambda x: F.avg_pool2d(x, 3, 2, 1, True)",
   INPUTS({REAL(SIZED(1, 2, 16), SIZED(2, 8, 18), SIZED(4, 8, 32), SIZED(5, 8, 32))})) {
    return gt_avg_pool(x[0], (gt_window){GT_DIMS(3), GT_DIMS(2), GT_DIMS(1), .ceil_mode = true}, true);
}

OP(avg_pool_inside, "lambda x: F.avg_pool1d(x, 3, 1, 1, False, False)", INPUTS({REAL(BLOCK)})) {
    return gt_avg_pool(x[0], (gt_window){GT_DIMS(3), GT_DIMS(1), .padding = GT_DIMS(1)}, false);
}

OP(max_unpool_set, "lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(4, 5))",
   INPUTS({REAL(SIZED(1, 4, 128), SIZED(2, 12, 120), 4, 5)})) {
    gt_tensor at;
    const gt_tensor y = gt_max_pool(x[0], (gt_window){.size = GT_DIMS(2)}, &at);
    return gt_max_unpool(temporary(y), temporary(at), GT_DIMS(4, 5), GT_UNPOOL_SET);
}

OP(max_unpool_add, "lambda x, i: x.new_zeros(*x.shape[:2], 3).scatter_add(2, i, x)",
   INPUTS({REAL(SIZED(1, 16, 512), SIZED(2, 16, 144), 4)}, {INDEX(3, SIZED(1, 16, 512), SIZED(2, 16, 144), 4)})) {
    return gt_max_unpool(x[0], x[1], GT_DIMS(3), GT_UNPOOL_ADD);
}

OP(conv_1d, "lambda x, w: F.conv1d(x, w, None, 1, 0, 2, 2)",
   INPUTS({REAL(SIZED(2, 4, 32), SIZED(4, 8, 32), SIZED(5, 32, 288))}, {REAL(SIZED(4, 8, 32), SIZED(2, 4, 16), 2)})) {
    return gt_conv(x[0], x[1], GT_NONE, (gt_conv_options){.dilation = GT_DIMS(2), .groups = 2});
}

OP(conv_2d, "lambda *x: F.conv2d(*x, (2, 1), 1)",
   INPUTS({REAL(SIZED(2, 2, 16), SIZED(2, 8, 18), SIZED(3, 8, 32), SIZED(3, 8, 32))},
          {REAL(SIZED(3, 8, 32), SIZED(2, 8, 18), 3, 2)}, {REAL(SIZED(3, 8, 32))})) {
    return gt_conv(x[0], x[1], x[2], (gt_conv_options){GT_DIMS(2, 1), .padding = GT_DIMS(1)});
}

OP(conv_3d, "lambda *x: F.conv3d(*x, 1, (1, 0, 0))",
   INPUTS({REAL(SIZED(1, 2, 8), SIZED(2, 2, 9), SIZED(2, 6, 16), SIZED(3, 6, 16), SIZED(2, 6, 16))},
          {REAL(SIZED(2, 4, 16), SIZED(2, 2, 9), 2, 2, 2)}, {REAL(SIZED(2, 4, 16))})) {
    return gt_conv(x[0], x[1], x[2], (gt_conv_options){.padding = GT_DIMS(1, 0, 0)});
}

OP(conv_depthwise, "lambda *x: F.conv2d(*x, 1, 1, 1, 3)",
   INPUTS({REAL(SIZED(2, 4, 24), 3, SIZED(2, 9, 64), SIZED(3, 9, 64))}, {REAL(3, 1, 2, 3)}, {REAL(3)})) {
    return gt_conv(x[0], x[1], x[2], (gt_conv_options){.padding = GT_DIMS(1), .groups = 3});
}

OP(conv_transpose, "lambda *x: F.conv_transpose2d(*x, 2, 1, (1, 0))",
   INPUTS({REAL(SIZED(1, 2, 16), SIZED(2, 8, 18), SIZED(2, 4, 16), SIZED(3, 4, 16))},
          {REAL(SIZED(2, 8, 18), SIZED(3, 8, 16), 3, 2)}, {REAL(SIZED(3, 8, 16))})) {
    return gt_conv_transpose(x[0], x[1], x[2], (gt_conv_options){GT_DIMS(2), .padding = GT_DIMS(1)}, GT_DIMS(1, 0));
}

OP(conv_pointwise, "F.conv2d",
   INPUTS({REAL(SIZED(1, 2, 16), SIZED(2, 8, 18), SIZED(4, 8, 32), SIZED(4, 8, 32))},
          {REAL(SIZED(3, 8, 32), SIZED(2, 8, 18), 1, 1)}, {REAL(SIZED(3, 8, 32))})) {
    return gt_conv(x[0], x[1], x[2], (gt_conv_options){0});
}

OP(interpolate_nearest, "lambda x: F.interpolate(x, scale_factor=2)",
   INPUTS({REAL(SIZED(1, 2, 8), SIZED(2, 4, 9), SIZED(2, 6, 32), SIZED(3, 6, 32))})) {
    return gt_interpolate(x[0], (gt_interpolate_options){.scale_factor = {2}});
}

OP(interpolate_linear, "lambda x: F.interpolate(x, scale_factor=1.7, mode='linear')",
   INPUTS({REAL(SIZED(1, 4, 32), SIZED(2, 4, 24), SIZED(5, 32, 256))})) {
    return gt_interpolate(x[0], (gt_interpolate_options){.scale_factor = {1.7}, .mode = GT_INTERPOLATE_LINEAR});
}

OP(interpolate_bilinear, "lambda x: F.interpolate(x, scale_factor=(2, 1.5), mode='bilinear')",
   INPUTS({REAL(SIZED(1, 2, 8), SIZED(2, 4, 12), SIZED(2, 6, 32), SIZED(3, 6, 32))})) {
    return gt_interpolate(x[0], (gt_interpolate_options){.scale_factor = {2, 1.5}, .mode = GT_INTERPOLATE_LINEAR});
}

OP(interpolate_corners, "lambda x: F.interpolate(x, (3, 2, 5), mode='trilinear', align_corners=True)",
   INPUTS({REAL(SIZED(1, 4, 64), SIZED(1, 8, 96), 2, 4, 3)})) {
    const gt_interpolate_options options = {
        .size = GT_DIMS(3, 2, 5), .mode = GT_INTERPOLATE_LINEAR, .align_corners = true};
    return gt_interpolate(x[0], options);
}
