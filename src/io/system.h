/* What file.c needs of the operating system. The build compiles file_posix.c or file_windows.c. */
#ifndef GT_IO_SYSTEM_H
#define GT_IO_SYSTEM_H

#include "io/file.h"

/* Sets f->stream, to read a regular file, and f->size. The caller closes the stream, even after a failure. */
bool gt__open_stream(file *f);

/* Sets d->paths, and d->file.stream to write a new file beside the target. The target is the path with its links
 * followed; if it exists, it must be a regular file that may be written, and the new file gets its permissions.
 * The caller closes the stream and frees d->paths, even after a failure.
 *
 * The open stream holds the temporary file, in a way that ends with the process. So one that nobody holds is left
 * from a killed save, and is removed. A target's temporary files are numbered, so finding them lists no folder. */
bool gt__create_temporary(draft *d);

/* Waits until what has been flushed is on the disk. */
bool gt__sync_stream(const file *f);

/* These two need the stream still open, or another save could have taken the name. */
bool gt__rename_temporary(const draft *d);
void gt__remove_temporary(const draft *d);

/* ---- What file.c gives to both systems */

enum {
    TEMPORARY_NAME_SIZE = 64,
    NUMBERS_SWEPT = 16, /* by every save, as so many saves of one target may have run at once */
};

/* `target` is the `size` bytes of the target's name, without its folder. */
void gt__name_temporary(char name[TEMPORARY_NAME_SIZE], const void *target, size_t size, int number);

/* For a folder, a pipe or a device. */
bool gt__report_irregular(const file *f);

#endif
