/* Losses: rows of the op table. */
#include "op_table.h"

OP(mse_loss, "F.mse_loss", INPUTS({REAL(MATRIX)}, {REAL(MATRIX)})) { return gt_mse_loss(x[0], x[1]); }

OP(bce_with_logits, "F.binary_cross_entropy_with_logits",
   INPUTS({REAL(MATRIX), .scale = 14}, {POSITIVE(MATRIX), .scale = 1.0 / 3})) {
    return gt_bce_with_logits(x[0], x[1]);
}

OP(cross_entropy, "F.cross_entropy", INPUTS({REAL(SIZED(5, 32, 512), COLUMNS)}, {INDEX(COLUMNS, SIZED(5, 32, 512))})) {
    return gt_cross_entropy(x[0], x[1]);
}

OP(cross_entropy_smoothed, "lambda *x: F.cross_entropy(*x, ignore_index=1, label_smoothing=0.2)",
   INPUTS({REAL(SIZED(4, 32, 512), COLUMNS)}, {LISTED(GT_DIMS(0, 1, 2, 1), SIZED(4, 32, 512))})) {
    return gt_cross_entropy_with(x[0], x[1], (gt_cross_entropy_options){false, GT_DIMS(7, 1), 0.2});
}

OP(cross_entropy_per_sample, "lambda *x: F.cross_entropy(*x, reduction='none')",
   INPUTS({REAL(SIZED(3, 32, 512), COLUMNS)}, {LISTED(GT_DIMS(2, -100, 0), SIZED(3, 32, 512))})) {
    return gt_cross_entropy_with(x[0], x[1], (gt_cross_entropy_options){true, GT_DIMS(-100), 0});
}
