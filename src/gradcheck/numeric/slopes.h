/* The slopes of all outputs along one direction, by Richardson extrapolation. Steps halve until each output has
 * settled, so each gets the step that suits it: one beside a kink or a pole goes on long after the others stop. */
#ifndef GT_GRADCHECK_SLOPES_H
#define GT_GRADCHECK_SLOPES_H

#include "checker.h"

/* Three steps give the first extrapolation, so none settles after fewer halvings than this. */
enum { LEAST_HALVINGS = 2 };

typedef struct {
    int64_t moved, kinks, lost; /* outputs that are OUTPUT_SMOOTH, OUTPUT_KINK and OUTPUT_LOST */
    int halvings;               /* until half of the outputs had settled */
    bool left_domain;
} slope_summary;

/* Sets `slope`, `error` and `states` for the present direction. For an output at a kink, gap[0] becomes the right slope
 * less the left, or infinite if that is not known. Overwrites `seed`. */
slope_summary gt__measure_slopes(checker *c, range along);

#endif
