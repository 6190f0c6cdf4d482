/* For work that is done a second time, and must come out as it did the first. States and digests are I64 scalars. */
#ifndef GT_KERNELS_DIGEST_H
#define GT_KERNELS_DIGEST_H

#include "kernels/kernel.h"

/* Notes the state of the random stream, and then sets it. Each is optional. */
typedef struct {
    WRITES(old_state);
    READS(new_state);
} stream_problem;
FORM(stream_problem, USES_STREAM);

void gt__exchange_stream(gt_context *ctx, const stream_problem *p);

/* A hash of the bits of x, whatever its strides. */
typedef struct {
    WRITES(digest);
    READS(x);
} digest_problem;
FORM(digest_problem, NO_EFFECT);

void gt__take_digest(gt_context *ctx, const digest_problem *p);

/* Reports an x that has another digest. */
typedef struct {
    WRITES_NOTHING;
    READS(digest, x);
} digest_check;
FORM(digest_check, CHECKS_VALUES);

void gt__check_digest(gt_context *ctx, const digest_check *p);

/* For an op that chose its way by whether all of x was finite. Reports an x for which it would choose the other. */
typedef struct {
    WRITES_NOTHING;
    READS(x);
    bool was_finite;
} finiteness_check;
FORM(finiteness_check, CHECKS_VALUES);

void gt__check_finiteness(gt_context *ctx, const finiteness_check *p);

#endif
