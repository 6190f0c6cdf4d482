#include "linalg/lapack_use.h"

#ifdef _OPENMP
#include <omp.h>
#endif

enum { LAPACK_SLACK = 64 }; /* doubles; several of the widest vectors */

double *gt__lapack_room(gt_context *ctx, int64_t count) {
    return gt_mutable_data(gt_empty(ctx, GT_F64, GT_DIMS(count + LAPACK_SLACK)), GT_F64);
}

#ifdef _OPENMP

/* OpenBLAS asks OpenMP how many threads to use. BLIS names its own number, but makes do if it is granted one. */
thread_settings gt__begin_one_thread(void) {
    const thread_settings before = {.threads = omp_get_max_threads(), .active_levels = omp_get_max_active_levels()};
    omp_set_num_threads(1);
    omp_set_max_active_levels(0);
    return before;
}

void gt__end_one_thread(thread_settings before) {
    omp_set_max_active_levels(before.active_levels);
    omp_set_num_threads(before.threads);
}

#else

thread_settings gt__begin_one_thread(void) { return (thread_settings){.threads = 1}; }
void gt__end_one_thread(thread_settings before) { (void)before; }

#endif
