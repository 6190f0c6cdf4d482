/* Probes every entry of one input, singly or in groups, and halves a suspect group down to one entry. */
#ifndef GT_GRADCHECK_SEARCH_H
#define GT_GRADCHECK_SEARCH_H

#include "checker.h"

typedef enum {
    SEARCH_THOROUGH,
    SEARCH_QUICK /* at the second point: in larger groups, but for entries that were hidden at the given one */
} search_depth;

/* Adds to the input's findings, and sets its entries' `resolution`, `magnitude` and flags. Its step must be chosen. */
void gt__search(checker *c, int input, search_depth depth);

#endif
