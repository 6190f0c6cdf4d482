/* Reductions: rows of the op table. */
#include "op_table.h"

OP(sum, "lambda x: x.sum((0, -1), True)", INPUTS({REAL(BLOCK)})) { return gt_sum(x[0], GT_DIMS(0, -1), true); }

OP(mean, "lambda x: x.mean(1)", INPUTS({REAL(BLOCK)})) { return gt_mean(x[0], GT_DIMS(1), false); }

OP(mean_all, "lambda x: x.mean()", INPUTS({REAL(BLOCK)})) { return gt_mean(x[0], GT_ALL_AXES, false); }

OP(max, "lambda x: x.amax((0, 2))", INPUTS({REAL(BLOCK)})) { return gt_max(x[0], GT_DIMS(2, 0), false); }

OP(min, "lambda x: x.amin(1, True)", INPUTS({REAL(BLOCK)})) { return gt_min(x[0], GT_DIMS(1), true); }

OP(logsumexp, "lambda x: x.logsumexp((0, 2))", INPUTS({REAL(BLOCK)})) {
    return gt_logsumexp(x[0], GT_DIMS(0, 2), false);
}

OP(reduce_asum, "lambda x: 1.5 * x.abs().sum((0, 1))", INPUTS({REAL(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_ASUM, GT_DIMS(-2, 0), false, 1.5);
}

OP(reduce_l1, "lambda x: 1.5 * x.norm(1, (0, 1))", INPUTS({REAL(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_L1, GT_DIMS(-2, 0), false, 1.5);
}

OP(reduce_sumsq, "lambda x: 1.5 * x.square().sum((0, 1))", INPUTS({REAL(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_SUMSQ, GT_DIMS(-2, 0), false, 1.5);
}

OP(reduce_l2, "lambda x: 1.5 * x.norm(2, (0, 1))", INPUTS({REAL(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_L2, GT_DIMS(-2, 0), false, 1.5);
}

OP(reduce_prod, "lambda x: 1.5 * x.prod(0).prod(0)", INPUTS({REAL(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_PROD, GT_DIMS(-2, 0), false, 1.5);
}

OP(reduce_logsum, "lambda x: 1.5 * x.sum((0, 1)).log()", INPUTS({POSITIVE(BLOCK)})) {
    return gt_reduce(x[0], GT_REDUCE_LOGSUM, GT_DIMS(-2, 0), false, 1.5);
}

OP(integer_reductions, "lambda x: x.sum(1) + x.amax(1) - x.cumsum(0).argmin(1)",
   INPUTS({INDEX(9, SIZED(3, 32, 512), SIZED(5, 32, 576))})) {
    return gt_add(temporary(gt_sum(x[0], GT_DIMS(1), false)),
                  temporary(gt_sub(temporary(gt_max(x[0], GT_DIMS(1), false)),
                                   temporary(gt_argmin(temporary(gt_cumsum(x[0], 0)), 1, false)))));
}

OP(byte_sum, "torch.sum", INPUTS({MASK(MATRIX)})) { return gt_sum(x[0], GT_ALL_AXES, false); }

OP(var, "lambda x: x.var((0, 2), keepdim=True)", INPUTS({REAL(BLOCK)})) { return gt_var(x[0], GT_DIMS(0, 2), true, 1); }

OP(argmax, "lambda x: x.argmax(1)", INPUTS({REAL(BLOCK)})) { return gt_argmax(x[0], 1, false); }

OP(argmin, "lambda x: x.argmin(-1, True)", INPUTS({REAL(BLOCK)})) { return gt_argmin(x[0], -1, true); }

OP(argmax_of_classes, "lambda x: x.argmax(1)", INPUTS({REAL(SIZED(3, 100, 30000), 10)})) {
    return gt_argmax(x[0], 1, false);
}

ALONG_AXIS(cumsum, gt_cumsum, "torch.cumsum", INPUTS({REAL(BLOCK)}))
