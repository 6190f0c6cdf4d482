/* A point near the given one, with every input off its special values: no zeros, ones or ties. */
#ifndef GT_GRADCHECK_SECOND_POINT_H
#define GT_GRADCHECK_SECOND_POINT_H

#include "checker.h"

/* Runs one forward at such a point, and comes back. */
void gt__forward_elsewhere(checker *c);

/* Moves the origin to such a point, within the function's domain, and evaluates it. With `shrinks`, large values also
 * come down to where little saturates. Returns whether the new origin is usable. */
bool gt__move_to_second_point(checker *c, bool shrinks);

#endif
