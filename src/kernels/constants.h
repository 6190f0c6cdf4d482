/* Mathematical constants that kernels and closures share. */
#ifndef GT_KERNELS_CONSTANTS_H
#define GT_KERNELS_CONSTANTS_H

#define LOG2_OF_E 1.4426950408889634
#define SQRT_HALF 0.70710678118654752
#define NORMAL_PEAK 0.39894228040143268 /* 1 / sqrt(2 pi) */

#endif
