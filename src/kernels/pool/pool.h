/* Pooling of [N, C, spatial...]. Every window holds an element of the input. */
#ifndef GT_KERNELS_POOL_POOL_H
#define GT_KERNELS_POOL_POOL_H

#include "kernels/geometry.h"
#include "kernels/kernel.h"

/* The first maximum of each window, or its last NaN. */
typedef struct {
    WRITES(out, indices); /* indices: I64 offsets within the planes; optional */
    READS(x);
    geometry window;
} max_pool_problem;
FORM(max_pool_problem, NO_EFFECT, window);

typedef void max_pool_kernel(gt_context *ctx, const max_pool_problem *p);
DECLARE_VARIANTS(max_pool_kernel, max_pool);

typedef struct {
    geometry window;
    bool count_padding;
    bool adjoint; /* x has a value for each window, which is spread evenly over the window's elements */
} averaging;

typedef struct {
    WRITES(out);
    READS(x);
    averaging how;
} avg_pool_problem;
FORM(avg_pool_problem, NO_EFFECT, how.window, how.count_padding, how.adjoint);

typedef void avg_pool_kernel(gt_context *ctx, const avg_pool_problem *p);
DECLARE_VARIANTS(avg_pool_kernel, avg_pool);

#endif
