/* Keeps the OpenMP runtime loaded until the process ends.
 *
 * Its workers wait inside it between jobs. If a plugin that has the static gradtape were its only user, dlclose would
 * unmap the code that they are running. Nothing calls this file: the link flag -u in meson.build brings it in. */
#define _GNU_SOURCE /* for dladdr */

#include <dlfcn.h>
#include <omp.h>

void gt__keep_openmp_loaded(void);

__attribute__((constructor)) void gt__keep_openmp_loaded(void) {
    /* ISO C has no cast from a function pointer to void *. */
    const union {
        int (*function)(void);
        void *address;
    } inside_runtime = {.function = omp_get_max_threads};
    Dl_info runtime;
    if (!dladdr(inside_runtime.address, &runtime)) return; /* a static program, which unloads nothing */
    (void)dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
