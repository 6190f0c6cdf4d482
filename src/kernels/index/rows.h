/* Gather and scatter where an index stands for a whole row of adjacent elements. */
#ifndef GT_KERNELS_INDEX_ROWS_H
#define GT_KERNELS_INDEX_ROWS_H

#include "kernels/kernel.h"

/* Steps count elements. */
typedef struct {
    char *list, *table;
    const int64_t *index;
    int64_t list_step, table_step, index_step;
    int64_t list_length, table_length, cols;
} indexed_rows;

/* Each writes only the rows from `begin` to `end` - 1 of its output. False: an index is out of range. */
typedef bool row_mover(const indexed_rows *r, int64_t begin, int64_t end);

DECLARE_VARIANTS(row_mover, take_rows); /* list[i] = table[index[i]] */
DECLARE_VARIANTS(row_mover, add_rows);  /* table[index[i]] += list[i], in the list's order */

#endif
