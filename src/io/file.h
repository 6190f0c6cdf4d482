/* Files as the formats see them: reads that are whole or fail, and saves that replace the old file at once.
 * A file is on the disk or in the user's memory, and the formats cannot tell which. Only file.c and system.h reach the
 * operating system. A static program links them only if it refers to gt__disk or to a draft.
 *
 * Throughout src/io, a function that returns false, NULL or a failed tensor has set the context's error, and one that
 * is called while an error stands does nothing. */
#ifndef GT_IO_FILE_H
#define GT_IO_FILE_H

#include <gradtape/gradtape.h>
#include <gradtape/io.h>

#include <inttypes.h>
#include <limits.h>

typedef struct file file;

/* Where a file's bytes are. The formats reach these through gt__open_file, gt__read_at and so on, in medium.c. */
typedef struct {
    bool (*open)(file *f); /* for reading; sets f->size */
    void (*close)(file *f);
    bool (*read)(const file *f, int64_t offset, void *to, int64_t size);
    bool (*write)(const file *f, const void *data, int64_t size);
} medium;

extern const medium gt__disk;

struct file {
    gt_context *ctx;
    const char *op;   /* the public function, for messages */
    const char *path; /* or what messages call a file that has none */
    const medium *medium;
    FILE *stream;               /* the disk's own */
    struct user_memory *memory; /* memory's own */
    int64_t size;               /* of a file being read */
};

/* `ctx` may be NULL, if the call's tensors will give it. */
static inline file on_disk(gt_context *ctx, const char *op, const char *path) {
    return (file){.ctx = ctx, .op = op, .path = path, .medium = &gt__disk};
}

static inline bool is_ok(const file *f) { return gt_error(f->ctx) == GT_OK; }

/* For when an error stands, which gt_fail leaves as it is. */
static inline gt_tensor failure(const file *f) { return gt_fail(f->ctx, GT_ERROR_IO, "%s", f->op); }

/* Sets the context's error, with the function and the path in front, and returns false. */
bool gt__file_error(const file *f, gt_status status, const char *format, ...) GT_PRINTF(3, 4);

/* The same with GT_ERROR_IO or GT_ERROR_MEMORY, and errno's text; `action` is as in "cannot open it". */
bool gt__system_error(const file *f, const char *action);

/* For a medium that cannot read up to the byte `needed`. */
bool gt__report_early_end(const file *f, int64_t needed);

/* Memory that ends with the innermost scope. */
void *gt__buffer(const file *f, int64_t size);

/* gt_data for a moment's reading. After gt_data itself, every later step would check a parameter's contents. No plan
 * keeps this kernel, as a capture refuses the pointer of gt__buffer. */
const void *gt__peek(gt_tensor t);

/* The same, filled with zeros, for an array. */
void *gt__zeroed(const file *f, int64_t count, size_t size);

/* ---- Reading */

/* On the disk, it must be a regular file. Call gt__close_file either way. */
bool gt__open_file(file *f);
void gt__close_file(file *f);

bool gt__read_at(const file *f, int64_t offset, void *to, int64_t size);

typedef enum { FORMAT_SAFETENSORS, FORMAT_NPY, FORMAT_ZIP, FORMAT_IDX, FORMAT_OTHER } file_format;

/* Refuses an open file whose first bytes are those of another format. Bytes that say nothing pass. */
bool gt__check_signature(const file *f, file_format expected);

/* ---- Writing */

/* A file on the disk that is written under a temporary name, and then renamed to its target. */
typedef struct {
    file file;
    struct draft_paths *paths; /* in the system's own form; see system.h */
} draft;

/* Call gt__end_draft either way: it puts the file in place unless an error stands. */
bool gt__start_draft(draft *d);
gt_status gt__end_draft(draft *d);

bool gt__write(const file *f, const void *data, int64_t size);

#endif
