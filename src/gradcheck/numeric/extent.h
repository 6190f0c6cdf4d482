/* Once one entry of an input is known to be wrong: which others are, in a few probes. The verdict does not depend on
 * this, so a probe's word is taken for them. */
#ifndef GT_GRADCHECK_EXTENT_H
#define GT_GRADCHECK_EXTENT_H

#include "checker.h"

/* Completes the input's pattern from the checker's suspects. `entry` is the wrong one. */
void gt__find_extent(checker *c, range entry);

#endif
