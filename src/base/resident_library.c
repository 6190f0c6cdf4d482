/* Keeps the shared library that this file is in loaded, where the linker has no -z nodelete. Nothing refers to the
 * file, so a static link leaves it out. */
#include "base/resident.h"

__attribute__((constructor)) static void keep_library_loaded(void) {
    static const char inside_library = 0;
    keep_loaded(&inside_library);
}
