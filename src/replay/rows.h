/* Maps that are one short row each, and so need no loop around their function. Run as kernels, they make replays of
 * scalar code 1.2 to 1.8 times as slow, and its plans twice as large. */
#ifndef GT_REPLAY_ROWS_H
#define GT_REPLAY_ROWS_H

#include "kernels/elementwise/map.h"
#include "replay/recording.h"

/* All of such a map but where its operands lie. Many rows share one. */
typedef struct {
    map_row_function *function;
    map_row row;
} row_kind;

/* False for a task that is no such map or copy. */
bool gt__try_row_kind(const gt_context *ctx, const task *t, row_kind *kind);

bool gt__is_same_kind(const row_kind *a, const row_kind *b);

typedef struct {
    row_kind *kind;
    char *const *start[MAX_OPERANDS]; /* each leads to an operand's address, or to NULL. The output is first */
} planned_row;

/* They run one after another. */
typedef struct {
    int64_t count;
    planned_row rows[];
} rows_problem;

void gt__run_rows(gt_context *ctx, const rows_problem *p);

#endif
