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

#define LARGEST_OFFSET (INT64_C(1) << 52) /* so that positions are exact as doubles */

/* out = x [..., L, E], with pair i of row l turned by the angle (offset + position + l) * base^(-2 i / E). E is even.
 * `position` is optional, and one I64 element. */
typedef struct {
    WRITES(out);
    READS(x, position);
    rotation rotation;
} rope_problem;
FORM(rope_problem, CHECKS_VALUES, rotation.base, rotation.offset, rotation.interleaved, rotation.backwards);

typedef void rope_kernel(gt_context *ctx, const rope_problem *p);
DECLARE_VARIANTS(rope_kernel, rope);

#endif
