/* How blis.c reaches BLIS. The build compiles blis_loaded.c for the system's, or blis_linked.c for the wrap's. */
#ifndef GT_KERNELS_MATMUL_BLIS_FUNCTIONS_H
#define GT_KERNELS_MATMUL_BLIS_FUNCTIONS_H

#include <blis.h>
#include <stdbool.h>

/* The types come from the header, as `const` differs between versions. */
typedef struct {
    __typeof__(bli_info_get_version_str) *info_get_version_str;
    __typeof__(bli_init) *init;
    __typeof__(bli_arch_query_id) *arch_query_id;
    __typeof__(bli_arch_string) *arch_string;
    __typeof__(bli_sgemm_ex) *sgemm_ex;
    __typeof__(bli_dgemm_ex) *dgemm_ex;
} blis_functions;

/* False if this process cannot have BLIS. */
bool gt__find_blis(blis_functions *blis);

#endif
