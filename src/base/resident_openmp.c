/* Keeps the OpenMP runtime loaded until the process ends.
 *
 * Its workers wait inside it between jobs. If a plugin that has the static gradtape were its only user, dlclose would
 * unmap the code that they are running. Nothing calls this file: the link flag -u in meson.build brings it in. */
#include "base/resident.h"

#include <omp.h>

void gt__keep_openmp_loaded(void);

__attribute__((constructor)) void gt__keep_openmp_loaded(void) {
    /* ISO C has no cast from a function pointer to void *. On Windows the address is that of a stub in the plugin,
     * which therefore stays, and holds the runtime. */
    const union {
        int (*function)(void);
        void *address;
    } inside_runtime = {.function = omp_get_max_threads};
    keep_loaded(inside_runtime.address);
}
