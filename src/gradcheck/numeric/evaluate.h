/* Every call of the subject. No gradient goes unchecked for repeatability: one that is spoiled now and then, as by a
 * race, is a fault even where the check had no use for the spoiled entry. */
#ifndef GT_GRADCHECK_EVALUATE_H
#define GT_GRADCHECK_EVALUATE_H

#include "checker.h"

/* The outputs at origin + t * direction; only the entries of `along` move. */
void gt__forward_along(checker *c, range along, double t, double *y);

/* The outputs at `point`, which the caller has moved and will put back. */
void gt__forward_at_point(checker *c, double *y);
void gt__put_point_back(checker *c);

/* These set `gradient` for `seed`, and overwrite `values`. */
void gt__backward(checker *c);
void gt__backward_along(checker *c, range along, double t);
void gt__backward_at_point(checker *c);

/* With every input nearer to 0 by so many roundings, which keeps ties and zeros. */
void gt__backward_shrunk(checker *c, int roundings);

/* Checks the last few gradients of gt__backward. Call it before the origin moves, and at the end. */
void gt__finish_batch(checker *c);

/* For contract.c, which knows what each result should be: one call at the origin, over what `gradient` holds. */
void gt__backward_once(checker *c, bool is_strided);

/* Notes a fault in each input for which `gradient` is not `earlier_gradient`. The seed was times `factor`. */
void gt__compare_with_earlier(checker *c, double factor);

/* How far two right gradients of entry i may differ, for the plain seed times `factor`. */
double gt__allowed_variation(const checker *c, int input, int64_t i, double factor);

/* Rounds a seed to what every array holds exactly. */
double gt__exact_seed(const checker *c, double value);

/* The same random seed every time, times `factor`. */
void gt__set_plain_seed(checker *c, double factor);

/* Sets `base`, `plain_gradient` and the inputs' state for the origin. Returns the first output that makes it unusable:
 * a NaN, or the first of all if every one is infinite; or -1. */
int64_t gt__evaluate_origin(checker *c);

/* Keeps the first fault of each input. */
void gt__note_fault(checker *c, int input, fault f);

#endif
