/* What holds for any backward, whatever its Jacobian: it is finite, linear in its seed, free of earlier forwards, and
 * adds or overwrites as it promised. */
#ifndef GT_GRADCHECK_CONTRACT_H
#define GT_GRADCHECK_CONTRACT_H

#include "checker.h"

/* Evaluates the origin, and notes each input's first fault. Returns false if a fault of the forward ends the check. */
bool gt__check_contract(checker *c);

#endif
