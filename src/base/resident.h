/* Keeps code loaded until the process ends. It is apart from platform.h, as most programs need no dynamic loader.
 * Include it before any other header. */
#ifndef GT_BASE_RESIDENT_H
#define GT_BASE_RESIDENT_H

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#define _GNU_SOURCE /* for dladdr */
#include <dlfcn.h>
#endif

/* Nothing will unload the shared library that this address is in. */
static inline void keep_loaded(const void *address) {
#ifdef _WIN32
    HMODULE library;
    (void)GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, address, &library);
#else
    Dl_info library;
    if (!dladdr(address, &library)) return; /* a static program, which unloads nothing */
    (void)dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
#endif
}

#endif
