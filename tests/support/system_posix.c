#include "system.h"

#include <check.h>
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void set_variable(const char *name, const char *value) {
    ck_assert_int_eq(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

void *allocate_aligned(size_t size, size_t alignment) {
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

void free_aligned(void *block) { free(block); }

size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

char *map_guarded(size_t room) {
    char *pages = mmap(NULL, room + page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(pages != MAP_FAILED && mprotect(pages + room, page_size(), PROT_NONE) == 0);
    return pages;
}

void unmap_guarded(char *pages, size_t room) { munmap(pages, room + page_size()); }

FILE *open_scratch(void) { return tmpfile(); }

const char *make_temporary_folder(void) {
    static char folder[32];
    (void)snprintf(folder, sizeof folder, "/tmp/gradtape-XXXXXX");
    return mkdtemp(folder);
}

int remove_files_in(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return 0;
    int count = 0;
    for (const struct dirent *e = readdir(listing); e; e = readdir(listing)) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", folder, e->d_name);
        count += unlink(path) == 0;
    }
    closedir(listing);
    return count;
}
