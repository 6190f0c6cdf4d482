/* Losses: rows of the op table. */
#include "op_table.h"

OP(mse_loss, "F.mse_loss", INPUTS({REAL(MATRIX)}, {REAL(MATRIX)})) { return gt_mse_loss(x[0], x[1]); }

OP(huber_loss, "lambda *x: F.huber_loss(*x, delta=0.83)", INPUTS({REAL(MATRIX)}, {REAL(MATRIX)})) {
    return gt_huber_loss(x[0], x[1], 0.83);
}

OP(bce_with_logits, "F.binary_cross_entropy_with_logits",
   INPUTS({REAL(MATRIX), .scale = 14}, {POSITIVE(MATRIX), .scale = 1.0 / 3})) {
    return gt_bce_with_logits(x[0], x[1]);
}

OP(cross_entropy, "F.cross_entropy", INPUTS({REAL(SIZED(5, 32, 512), COLUMNS)}, {INDEX(COLUMNS, SIZED(5, 32, 512))})) {
    return gt_cross_entropy(x[0], x[1]);
}

OP(cross_entropy_smoothed, "lambda *x: F.cross_entropy(*x, ignore_index=1, label_smoothing=0.2)",
   INPUTS({REAL(SIZED(4, 32, 512), COLUMNS)}, {LISTED(GT_DIMS(0, 1, 2, 1), SIZED(4, 32, 512))})) {
    return gt_cross_entropy_with(x[0], x[1],
                                 (gt_cross_entropy_options){.ignored_labels = GT_DIMS(7, 1), .label_smoothing = 0.2});
}

OP(cross_entropy_per_sample, "lambda *x: F.cross_entropy(*x, reduction='none')",
   INPUTS({REAL(SIZED(3, 32, 512), COLUMNS)}, {LISTED(GT_DIMS(2, -100, 0), SIZED(3, 32, 512))})) {
    return gt_cross_entropy_with(
        x[0], x[1],
        (gt_cross_entropy_options){.per_sample = true, .ignored_labels = GT_DIMS(-100), .label_smoothing = 0});
}

OP(cross_entropy_weighted,
   "lambda x, y: F.cross_entropy(x, y, torch.arange(1, x.shape[1] + 1).to(x), ignore_index=1, label_smoothing=0.2)",
   INPUTS({REAL(SIZED(5, 32, 512), COLUMNS)}, {LISTED(GT_DIMS(0, 1, 2, 2), SIZED(5, 32, 512))})) {
    const double classes = (double)gt_shape(x[0]).at[1];
    const gt_cross_entropy_options options = {
        .weight = temporary(gt_arange(gt_context_of(x[0]), gt_dtype_of(x[0]), 1, classes + 1, 1)),
        .ignored_labels = GT_DIMS(1),
        .label_smoothing = 0.2,
    };
    return gt_cross_entropy_with(x[0], x[1], options);
}

OP(cross_entropy_probabilities, "F.cross_entropy", INPUTS({REAL(MATRIX)}, {POSITIVE(MATRIX), .scale = 1.0 / 3})) {
    return gt_cross_entropy_probabilities(x[0], x[1], (gt_cross_entropy_options){0});
}

OP(cross_entropy_weighted_probabilities, "lambda *x: F.cross_entropy(*x, reduction='none', label_smoothing=0.2)",
   INPUTS({REAL(MATRIX)}, {POSITIVE(MATRIX), .scale = 1.0 / 3}, {POSITIVE(COLUMNS)})) {
    const gt_cross_entropy_options options = {.weight = x[2], .per_sample = true, .label_smoothing = 0.2};
    return gt_cross_entropy_probabilities(x[0], x[1], options);
}
