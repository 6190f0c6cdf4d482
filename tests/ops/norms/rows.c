/* Softmax, norms and dropout: rows of the op table. */
#include "op_table.h"

#define WIDTH SIZED(4, 32, 256)

static int64_t last_length(gt_tensor t) {
    const gt_dims shape = gt_shape(t);
    return shape.count > 0 ? shape.at[shape.count - 1] : 0;
}

ALONG_AXIS(softmax, gt_softmax, "torch.softmax", INPUTS({REAL(BLOCK)}))

OP(log_softmax, "lambda x: x.log_softmax(-1)", INPUTS({REAL(BLOCK)})) { return gt_log_softmax(x[0], -1); }

OP(dropout_off, "lambda x: F.dropout(x, 0.5, False)", INPUTS({REAL(BLOCK)})) { return gt_dropout(x[0], 0.5, false); }

OP(plain_layer_norm, "lambda x: F.layer_norm(x, (3, 4))", INPUTS({REAL(SIZED(2, 80, 25000), 3, 4)})) {
    return gt_layer_norm(x[0], GT_DIMS(3, 4), GT_NONE, GT_NONE, 1e-5);
}

OP(layer_norm, "lambda x, w, b: F.layer_norm(x, w.shape, w, b)",
   INPUTS({REAL(SIZED(2, 8, 32), SIZED(3, 4, 36), WIDTH)}, {REAL(WIDTH)}, {REAL(WIDTH)})) {
    return gt_layer_norm(x[0], GT_DIMS(last_length(x[0])), x[1], x[2], 1e-5);
}

OP(rms_norm, "lambda x, w: F.rms_norm(x, w.shape, w, 1e-3)",
   INPUTS({REAL(SIZED(2, 8, 32), SIZED(3, 4, 36), WIDTH)}, {REAL(WIDTH)})) {
    return gt_rms_norm(x[0], GT_DIMS(last_length(x[0])), x[1], 1e-3);
}

OP(group_norm, "lambda x, w, b: F.group_norm(x, 2, w, b)",
   INPUTS({REAL(OUTER, SIZED(4, 8, 48), SIZED(3, 16, 96))}, {REAL(SIZED(4, 8, 48))}, {REAL(SIZED(4, 8, 48))})) {
    return gt_group_norm(x[0], 2, x[1], x[2], 1e-5);
}

OP(group_norm_of_features, "lambda x, w, b: F.group_norm(x, 2, w, b)",
   INPUTS({REAL(ROWS, SIZED(6, 32, 576))}, {REAL(SIZED(6, 32, 576))}, {REAL(SIZED(6, 32, 576))})) {
    return gt_group_norm(x[0], 2, x[1], x[2], 1e-5);
}

OP(batch_norm_of_features, "lambda x, w, b: F.batch_norm(x, None, None, w, b, True)",
   INPUTS({REAL(SIZED(4, 32, 512), COLUMNS)}, {REAL(COLUMNS)}, {REAL(COLUMNS)})) {
    return gt_batch_norm(x[0], GT_NONE, GT_NONE, x[1], x[2], true, 0.1, 1e-5);
}

OP(batch_norm, "lambda x, w, b: F.batch_norm(x, None, None, w, b, True)",
   INPUTS({REAL(BLOCK)}, {REAL(MIDDLE)}, {REAL(MIDDLE)})) {
    return gt_batch_norm(x[0], GT_NONE, GT_NONE, x[1], x[2], true, 0.1, 1e-5);
}

OP(batch_norm_evaluating,
   "lambda x, w, b: F.batch_norm(x, torch.arange(1, 4).to(x), torch.arange(2, 8, 2).to(x), w, b)",
   INPUTS({REAL(OUTER, 3, SIZED(4, 40, 1536))}, {REAL(3)}, {REAL(3)})) {
    const gt_tensor stats = gt_arange(gt_context_of(x[0]), gt_dtype_of(x[0]), 1, 4, 1);
    return gt_batch_norm(x[0], temporary(stats), temporary(gt_scale(stats, 2)), x[1], x[2], false, 0.1, 1e-5);
}

OP(checkpoint, "lambda x, w, b: F.layer_norm(x, w.shape, w, b)",
   INPUTS({REAL(SIZED(2, 8, 32), SIZED(3, 4, 36), WIDTH)}, {REAL(WIDTH)}, {REAL(WIDTH)})) {
    return gt_checkpoint(layer_norm_op, x, 3, NULL);
}
