/* The two folds that nearly every program runs, as plain loops. They are slower than gt__fold, and a tenth of its size,
 * so a build for size links that only for other reductions. */
#ifndef GT_KERNELS_REDUCE_FOLD_PLAIN_H
#define GT_KERNELS_REDUCE_FOLD_PLAIN_H

#include "kernels/reduce/fold.h"

/* A sum of F64 may overflow on the way, which takes the care of gt__fold. */
enum { FOLDS_PLAINLY = SAVES_SPACE && !HAS_F64 };

void gt__sum_plainly(gt_context *ctx, const fold_problem *p);
void gt__find_plainly(gt_context *ctx, const fold_problem *p);

/* The kernels for FOLD_TO_SUM, and for the two positions. */
#define SUM_KERNEL (FOLDS_PLAINLY ? gt__sum_plainly : gt__fold)
#define POSITION_KERNEL (FOLDS_PLAINLY ? gt__find_plainly : gt__fold)

#endif
