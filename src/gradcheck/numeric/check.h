/* The numerical check. It knows nothing of tensors, of users' arrays or of words. Each file uses only those below it:
 *
 *   check.c                 the order of the stages, at the given point and at a second one
 *   evidence.c, integral.c  whether enough was seen for a pass
 *   search.c                probes all entries, and follows the suspects
 *   confirm.c, fit.c        measures a suspect again, slowly; this is what calls a gradient wrong
 *   extent.c                which other entries are wrong
 *   probe.c, steps.c        chooses a direction v and a seed u, and compares u . (J v) with (J^T u) . v
 *   slopes.c, noise.c       the slope of every output along v, each with its error
 *   contract.c              what holds for any backward, whatever its Jacobian
 *   second_point.c          moves every input off its special values
 *   evaluate.c              calls the subject, and sees that it repeats itself
 *   checker.c               the state; below it are findings.c, statistics.c, subject.c and precision.h */
#ifndef GT_GRADCHECK_CHECK_H
#define GT_GRADCHECK_CHECK_H

#include "checker.h"

/* Completes the diagnosis of a new checker. It is unspecified if one of the subject's functions fails. */
void gt__check_by_differences(checker *c);

/* Adds what the report needs to know of a wrong input's gradient at the present point. */
void gt__describe_gradient(checker *c, int input);

#endif
