/* The wrap's BLIS, which is built without the standard BLAS names, and so can be linked. */
#include "kernels/matmul/blis_functions.h"

bool gt__find_blis(blis_functions *blis) {
    *blis = (blis_functions){
        .info_get_version_str = bli_info_get_version_str,
        .init = bli_init,
        .arch_query_id = bli_arch_query_id,
        .arch_string = bli_arch_string,
        .sgemm_ex = bli_sgemm_ex,
        .dgemm_ex = bli_dgemm_ex,
    };
    return true;
}
