/* Gather, and its adjoint, scatter. They move entries between a table and a list, of any dtype, and read in place. */
#ifndef GT_KERNELS_INDEX_INDEX_H
#define GT_KERNELS_INDEX_INDEX_H

#include "kernels/kernel.h"

/* How an index picks from the table's `axis`. Along the other axes the list is no longer than the table. */
typedef enum {
    INDEXES_SLICES,   /* in the list, the index's axes take the place of that one; a 0-d index counts as one entry */
    INDEXES_ELEMENTS, /* the index has the list's shape */
    INDEXES_PLANES,   /* likewise, but all axes from that one on count as one, in row-major order */
} index_form;

typedef struct {
    index_form form;
    int axis;
    bool last_wins; /* of the entries of a plane that have one index, only the last takes part */
} indexing;

#define BY_ROWS ((indexing){.form = INDEXES_SLICES, .axis = 0})

/* An index out of range is reported. */
typedef struct {
    WRITES(out);
    READS(from, index);
    indexing how;
    bool accumulates; /* a scatter adds to what `out` holds, and not to zeros */
} index_problem;
FORM(index_problem, CHECKS_VALUES, how.form, how.axis, how.last_wins, accumulates);

/* `out` is the list, and `from` the table. */
void gt__gather(gt_context *ctx, const index_problem *p);

/* `out` is the table, and `from` the list. */
void gt__scatter(gt_context *ctx, const index_problem *p);

/* out[i] is the first place at which the index has its value at i. One that is out of range is reported. */
typedef struct {
    WRITES(out);
    READS(index);   /* a contiguous I64 vector, as `out` is */
    int64_t length; /* of the indexed axis */
} first_places_problem;
FORM(first_places_problem, CHECKS_VALUES, length);

void gt__first_places(gt_context *ctx, const first_places_problem *p);

#endif
