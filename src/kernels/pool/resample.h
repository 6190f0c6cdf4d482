/* Nearest and linear interpolation along one axis, and the adjoint. */
#ifndef GT_KERNELS_POOL_RESAMPLE_H
#define GT_KERNELS_POOL_RESAMPLE_H

#include "kernels/kernel.h"

typedef struct {
    int axis;
    int64_t in, out; /* its lengths before and after interpolation, which differ; from 1 to 2^31 - 1 */
    double factor;   /* that `out` was computed from; 0: out / in */
    bool linear, align_corners;
    bool adjoint; /* x has length `out`, and the result length `in` */
} resampling;

typedef struct {
    WRITES(out);
    READS(x);
    resampling how;
} resample_problem;
FORM(resample_problem, NO_EFFECT, how.axis, how.in, how.out, how.factor, how.linear, how.align_corners, how.adjoint);

typedef void resample_kernel(gt_context *ctx, const resample_problem *p);
DECLARE_VARIANTS(resample_kernel, resample);

#endif
