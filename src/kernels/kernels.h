/* Loops on raw pointers. Callers have checked every argument, and pass no empty output.
 * The files that include vector.h are compiled once for each dtype and instruction set; `real` is their dtype. */
#ifndef GT_KERNELS_KERNELS_H
#define GT_KERNELS_KERNELS_H

#include "kernels/map.h"


/* ---- Jobs: work in independent items. A kernel's arguments are a struct that starts with a `job`. */

typedef struct {
    int64_t items;
    double cost; /* of the whole job, in elements of a simple pass over memory */
} old_job;

typedef struct {
    void (*run)(const old_job *work, const span *share);
    int64_t (*scratch_bytes)(const old_job *work); /* for each part; NULL: none */
} kernel;

/* ---- On each row of a contiguous [rows, length]; items: rows */

/* ---- Optimizer steps on contiguous arrays; items: elements */

typedef struct {
    old_job base;
    void *param, *first, *second; /* the moments; SGD has no second, and without momentum no first */
    const void *grad;
    double rate, beta1, beta2, eps; /* SGD's momentum is beta1 */
    double decay, shrink;           /* grad += decay * param; param *= shrink */
    double second_correction;       /* 1 / sqrt(1 - beta2^step) */
    bool nesterov;
} step_job;

/* ---- All that is compiled for one dtype and instruction set */

typedef struct {
    int64_t lanes;
    kernel sgd, adam;
} kernel_set;

typedef void installer(kernel_set *set);
DECLARE_VARIANTS(installer, install);

#endif
