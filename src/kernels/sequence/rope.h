/* Rotary position embedding. */
#ifndef GT_KERNELS_SEQUENCE_ROPE_H
#define GT_KERNELS_SEQUENCE_ROPE_H

#include "kernels/kernel.h"

typedef struct {
    double base;
    int64_t offset;
    bool interleaved;
    bool backwards; /* by the negated angles */
} rotation;

/* out = x [..., L, E], with pair i of row l turned by the angle (offset + l) * base^(-2 i / E). E is even. */
typedef struct {
    WRITES(out);
    READS(x);
    rotation rotation;
} rope_problem;
FORM(rope_problem, NO_EFFECT, rotation.base, rotation.offset, rotation.interleaved, rotation.backwards);

typedef void rope_kernel(gt_context *ctx, const rope_problem *p);
DECLARE_VARIANTS(rope_kernel, rope);

#endif
