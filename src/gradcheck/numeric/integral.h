/* Evidence for entries whose slope could not be measured. In a network of ReLUs, a step that rises above the loss's
 * rounding also crosses kinks. But phi(t) = u . y(origin + t v) has phi(h) - phi(-h) = the integral of phi', across any
 * kinks, and the backward gives phi'. A jump breaks that rule, so a disagreement here proves nothing.
 * Without this, 2% of the zoo's right kernels lack evidence, all in 16 bits; so does a bias under many F32 ReLUs. */
#ifndef GT_GRADCHECK_INTEGRAL_H
#define GT_GRADCHECK_INTEGRAL_H

#include "checker.h"

/* Lowers `resolution`, and sets ENTRY_JUDGED, for entries that are not judged. */
void gt__integrate(checker *c, int input);

/* Whether the two clearly agree with all the entries moved uphill, which shows only an error common to many. */
bool gt__agrees_as_a_whole(checker *c, int input);

#endif
