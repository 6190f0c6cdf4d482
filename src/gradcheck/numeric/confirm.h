/* Decides whether a probe's difference is real. A probe is quick, and its errors are only estimates; this measures
 * again by another method, and rules out kinks and rounding. */
#ifndef GT_GRADCHECK_CONFIRM_H
#define GT_GRADCHECK_CONFIRM_H

#include "probe.h"

typedef enum { MISMATCH_IS_REAL, MISMATCH_IS_KINK, MISMATCH_IS_UNPROVEN } confirmation;

/* For the last probe; the gradient's noise must have been measured before it. Describes a real mismatch in `m`.
 * Overwrites `seed`. */
confirmation gt__confirm_mismatch(checker *c, const probe *p, mismatch *m);

/* The entry of the Jacobian that agrees least, for one entry of the inputs. */
mismatch gt__compare_entry(checker *c, range entry);

#endif
