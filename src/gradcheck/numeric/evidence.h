/* Whether agreement means anything: a check that would not have seen an error must not pass. */
#ifndef GT_GRADCHECK_EVIDENCE_H
#define GT_GRADCHECK_EVIDENCE_H

#include "checker.h"

/* Whether any output moves when the inputs are set to very different values. */
bool gt__uses_inputs(checker *c);

/* After a search: sets the input's `unjudged`, `sensitivity` and `lacks_evidence`. */
void gt__weigh_evidence(checker *c, int input);

/* For an input that lacks evidence at both points: tries slower means, and accepts a gradient that is as good as 0. */
void gt__seek_more_evidence(checker *c, int input);

#endif
