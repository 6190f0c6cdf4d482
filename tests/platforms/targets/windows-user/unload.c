/* A host that knows nothing of gradtape or OpenMP. It loads the plugin, runs it and unloads it, a few times. With
 * OMP_WAIT_POLICY=active, OpenMP's workers are sure to be running at each FreeLibrary. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static int fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    return EXIT_FAILURE;
}

int main(void) {
    for (int round = 0; round < 3; round++) {
        HMODULE plugin = LoadLibraryA("libplugin.dll");
        if (!plugin) return fail("the plugin cannot be loaded");
        const BOOL uses_dll = GetModuleHandleA("libgradtape-2.dll") != NULL;
        double (*work)(void) = (double (*)(void))GetProcAddress(plugin, "work");
        if (work() != 256) return fail("the product is wrong");
        FreeLibrary(plugin);
        Sleep(20);
        if (!GetModuleHandleA("libgomp-1.dll")) return fail("OpenMP's runtime was unloaded under its workers");
        if (uses_dll && !GetModuleHandleA("libgradtape-2.dll")) return fail("gradtape's DLL was unloaded");
        if (uses_dll && GetModuleHandleA("libplugin.dll")) return fail("the plugin is still loaded");
    }
    return EXIT_SUCCESS;
}
