/* What each call of LAPACK needs around it. */
#ifndef GT_LINALG_LAPACK_USE_H
#define GT_LINALG_LAPACK_USE_H

#include "linalg/batch.h"

#include <lapack.h>

/* Room for `count` doubles in the current scope, or NULL on an error. LAPACK gets no other arrays: it may run on BLIS,
 * some of whose small kernels read past their operands, and this has slack for that. */
double *gt__lapack_room(gt_context *ctx, int64_t count);

/* The same, as a column-major matrix. */
static inline matrix lapack_matrix(gt_context *ctx, int64_t rows, int64_t cols) {
    return (matrix){.data = gt__lapack_room(ctx, rows * cols), .row_step = 1, .col_step = rows};
}

typedef struct {
    int threads, active_levels;
} thread_settings;

/* Between these, a BLAS that is built on OpenMP keeps to the calling thread, whatever the environment asks of it. The
 * settings are the calling thread's own, so the host's other threads see no change. */
thread_settings gt__begin_one_thread(void);
void gt__end_one_thread(thread_settings before);

#endif
