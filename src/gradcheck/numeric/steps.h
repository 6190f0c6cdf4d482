/* Chooses how far, and in which direction, the entries move. */
#ifndef GT_GRADCHECK_STEPS_H
#define GT_GRADCHECK_STEPS_H

#include "checker.h"

typedef enum {
    AIM_RANDOM,
    AIM_UPHILL, /* with the gradient's signs, so that an error common to all entries adds up */
    AIM_LEVEL   /* all entries alike, so that ties stay tied */
} aim;

/* Sets the input's `step` and `keeps_sign`. */
void gt__choose_step(checker *c, int input);

/* Entries with one of the flags `skipped` stay where they are. */
void gt__set_direction(checker *c, range along, aim how, unsigned skipped);

/* The geometric mean of the last slopes' errors, over the outputs in that state. */
double gt__typical_error(const checker *c, output_state state);

#endif
