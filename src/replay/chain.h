/* Maps whose loops are worked out once. Several in a row form a chain, which runs piece by piece, so that what one
 * writes and the next reads stays in the first-level cache. */
#ifndef GT_REPLAY_CHAIN_H
#define GT_REPLAY_CHAIN_H

#include "kernels/elementwise/map.h"
#include "replay/recording.h"

enum { PIECE_ELEMENTS = 1024, LONGEST_CHAIN = 32 };

/* ---- In a recording */

/* A map or a copy, as rows along which each operand is adjacent or one element. The output is operand 0. */
typedef struct {
    map_problem problem;
    operand *operands[MAX_OPERANDS]; /* NULL where absent */
    int64_t cols;                    /* 0: it is all one row */
    bool adjacent[MAX_OPERANDS];
    int64_t row_step[MAX_OPERANDS]; /* in elements */
} row_form;

/* False for any other task, and where the kernel's own loop does better. */
bool gt__try_row_form(const task *t, row_form *form);

/* Whether two operands, each of its own form with one count, meet the same bytes at each position. */
bool gt__move_together(const row_form *a, int i, const row_form *b, int j);

/* The tasks from `first` to `last` that can run as one chain. */
typedef struct {
    task *first, *last;
    int length;   /* 0: `first` has no row form */
    int64_t cols; /* as in each row form that is not one row; 0 if all are */
} task_run;

task_run gt__chain_from(task *first);

/* ---- In a plan */

enum { NOT_IN_SCRATCH = -1 };

/* All of a map but where its operands lie. Many stages share one. */
typedef struct {
    map_row_function *function;
    map_row row;
    int64_t row_step[MAX_OPERANDS];   /* in bytes */
    int32_t scratch_at[MAX_OPERANDS]; /* where an operand that lives only in the chain has its piece */
    bool is_one_row;
} stage_kind;

typedef struct {
    stage_kind *kind;
    char *const *start[MAX_OPERANDS]; /* each leads to an operand's address, or to NULL */
} stage;

/* Maps that are each one short row, and run one after another. */
typedef struct {
    int64_t length;
    stage stages[];
} rows_problem;

void gt__run_rows(gt_context *ctx, const rows_problem *p);

typedef struct {
    job base; /* items: rows */
    int64_t piece_rows;
    int64_t length;
    stage stages[];
} chain_problem;

/* Its job's `run`; its kernel is gt__run_job. */
void gt__run_pieces(const job *work, const span *share);

/* For rows of `cols` elements. */
stage_kind gt__stage_kind(const gt_context *ctx, const row_form *form, int64_t cols);
bool gt__is_same_kind(const stage_kind *a, const stage_kind *b);

#endif
