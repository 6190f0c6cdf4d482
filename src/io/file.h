/* Files as the formats see them: reads that are whole or fail, and saves that replace the old file at once.
 * Only file.c calls the operating system; no format touches `stream`.
 *
 * Throughout src/io, a function that returns false, NULL or a failed tensor has set the context's error, and one that
 * is called while an error stands does nothing. */
#ifndef GT_IO_FILE_H
#define GT_IO_FILE_H

#include <gradtape/gradtape.h>
#include <gradtape/io.h>

#include <inttypes.h>
#include <limits.h>

typedef struct {
    gt_context *ctx;
    const char *op; /* the public function, for messages */
    const char *path;
    FILE *stream;
    int64_t size; /* of a file being read */
} file;

static inline bool is_ok(const file *f) { return gt_error(f->ctx) == GT_OK; }

/* For when an error stands, which gt_fail leaves as it is. */
static inline gt_tensor failure(const file *f) { return gt_fail(f->ctx, GT_ERROR_IO, "%s", f->op); }

/* Sets the context's error, with the function and the path in front, and returns false. */
bool gt__file_error(const file *f, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

/* The same with GT_ERROR_IO or GT_ERROR_MEMORY, and errno's text; `action` is as in "cannot open it". */
bool gt__system_error(const file *f, const char *action);

/* Memory that ends with the innermost scope. */
void *gt__buffer(const file *f, int64_t size);

/* ---- Reading */

/* Opens a regular file. Call gt__close_file either way. */
bool gt__open_file(file *f);
void gt__close_file(file *f);

bool gt__read_at(const file *f, int64_t offset, void *to, int64_t size);

/* ---- Writing */

/* A file that is written under a temporary name, and then renamed to its target. */
typedef struct {
    file file;
    char target[PATH_MAX];    /* the path, with its links followed */
    char temporary[PATH_MAX]; /* "" until that file exists */
} draft;

/* Call gt__end_draft either way: it puts the file in place unless an error stands. */
bool gt__start_draft(draft *d);
gt_status gt__end_draft(draft *d);

bool gt__write(const file *f, const void *data, int64_t size);

#endif
