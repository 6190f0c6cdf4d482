/* What the suites need of the operating system. The build compiles system_posix.c or system_windows.c. */
#ifndef TESTS_SYSTEM_H
#define TESTS_SYSTEM_H

#include <stdio.h>

/* Of the environment. NULL removes it. */
void set_variable(const char *name, const char *value);

void *allocate_aligned(size_t size, size_t alignment);
void free_aligned(void *block);

size_t page_size(void);

/* `room` bytes, in whole pages, and then an unreadable page. */
char *map_guarded(size_t room);
void unmap_guarded(char *pages, size_t room);

/* A file to write and read back, which ends when it is closed. */
FILE *open_scratch(void);

/* Returns its path, which lasts until the next call, or NULL. */
const char *make_temporary_folder(void);

/* Returns how many there were. Inner folders stay. */
int remove_files_in(const char *folder);

#endif
