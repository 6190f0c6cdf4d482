/* A host that knows nothing of gradtape or OpenMP. It loads the plugin that it is given, runs it and unloads it, a few
 * times. With OMP_WAIT_POLICY=active, OpenMP's workers are sure to be running at each dlclose. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc != 2) return fail("usage: unload PLUGIN");
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        if (!plugin) return fail(dlerror());
        double (*work)(void);
        *(void **)&work = dlsym(plugin, "work");
        if (work() != 256) return fail("the product is wrong");
        dlclose(plugin);
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD))
            return fail("the plugin is still loaded, so it cannot be replaced");
    }
    return EXIT_SUCCESS;
}
