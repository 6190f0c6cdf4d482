/* The system's BLIS, loaded in a scope of its own. It also defines dgemm_ and the other standard BLAS names, so if it
 * were linked, it would take the place of the host's OpenBLAS or MKL. */
#define _GNU_SOURCE /* for dladdr and RTLD_DEFAULT */
#include "kernels/matmul/blis_functions.h"

#include <dlfcn.h>

/* A program that was linked with -static would get a second C library along with BLIS. */
static bool has_dynamic_loader(void) {
    static const char inside_library = 0;
    Dl_info library;
    return dladdr(&inside_library, &library) != 0;
}

/* ISO C has no cast from void * to a function pointer, but POSIX has. */
#define FIND(library, name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static bool find_in(void *library, blis_functions *blis) {
    *blis = (blis_functions){
        .info_get_version_str = FIND(library, bli_info_get_version_str),
        .init = FIND(library, bli_init),
        .arch_query_id = FIND(library, bli_arch_query_id),
        .arch_string = FIND(library, bli_arch_string),
        .sgemm_ex = FIND(library, bli_sgemm_ex),
        .dgemm_ex = FIND(library, bli_dgemm_ex),
    };
    return blis->info_get_version_str && blis->init && blis->arch_query_id && blis->arch_string && blis->sgemm_ex &&
           blis->dgemm_ex;
}

bool gt__find_blis(blis_functions *blis) {
    if (!has_dynamic_loader()) return false;
    /* A second BLIS would call into the one that the host has, which may be of another version. */
    if (dlsym(RTLD_DEFAULT, "bli_init")) return find_in(RTLD_DEFAULT, blis);
    void *library = dlopen(BLIS_FILE, RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen(BLIS_PATH, RTLD_NOW | RTLD_LOCAL); /* where pkg-config said that it is */
    return library && find_in(library, blis);
}
