/* Clipping by a joint norm. `norms` is F64 [NORM_SCALES], and starts as zeros. */
#ifndef GT_KERNELS_OPTIM_CLIP_H
#define GT_KERNELS_OPTIM_CLIP_H

#include "kernels/kernel.h"

/* Exploding gradients are what clipping is for, so the norm is also kept at a scale at which that of any finite ones
 * fits. */
enum { PLAIN_NORM, SHRUNK_NORM, NORM_SCALES };

/* PyTorch adds this to the norm before it divides. */
#define NORM_OFFSET 1e-6

typedef struct {
    WRITES(norms);
    READS(grad);
} joint_norm_problem;
FORM(joint_norm_problem, NO_EFFECT);

void gt__add_to_norm(gt_context *ctx, const joint_norm_problem *p);

/* Scales a contiguous gradient by max_norm / (norm + NORM_OFFSET), unless that is 1 or more. It cannot fail. */
typedef struct {
    WRITES(grad);
    READS(norms);
    double max_norm; /* finite */
} clip_problem;
FORM(clip_problem, NO_EFFECT, max_norm);

void gt__clip(gt_context *ctx, const clip_problem *p);

#endif
