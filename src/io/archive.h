/* An archive: a file of named tensors, whatever its format.
 *
 * Opening one lists and checks all its entries, and reads no values. Loading into existing tensors has two steps, so
 * that a failed load changes nothing: stage each tensor, which may fail, and then commit them all, which cannot.
 *
 *     archive a = {.file = on_disk(NULL, __func__, path), .format = &gt__safetensors};
 *     if (gt__check_named(&a.file, targets, count) && gt__open_archive(&a)) {
 *         const gt_scope scope = gt_no_grad_begin(a.file.ctx);
 *         ... staged[i] = gt__stage(&a, gt__find_entry(&a, targets[i].name), &targets[i]);
 *         gt__commit(targets, staged, count);
 *         gt_scope_end(scope);
 *     }
 *     return gt__close_archive(&a);
 */
#ifndef GT_IO_ARCHIVE_H
#define GT_IO_ARCHIVE_H

#include "io/elements.h"

/* Its strings belong to the format, and last until the archive is closed. */
typedef struct {
    const char *name;
    const char *type;  /* as the file spells it */
    encoding encoding; /* of size 0 for a type that we cannot read */
    gt_dims shape;     /* its count may be above GT_MAX_RANK, and then only the first lengths are there */
    int64_t offset;    /* where its bytes start, in terms that the format chooses */
    int64_t size;      /* how many bytes it has */
} entry;

typedef struct archive archive;

typedef struct {
    /* Calls gt__allocate_entries once, and fills them in. Its temporary tensors end when it returns. */
    bool (*open)(archive *a);
    /* A new contiguous tensor with the values of an entry that is supported. */
    gt_tensor (*read)(const archive *a, const entry *e);
    /* The name of the entry that the file says `name` is tied to, or NULL. The function itself may be NULL. */
    const char *(*twin_of)(const archive *a, const char *name);
    /* Frees `state`, however far `open` came. It is not called while that is NULL. */
    void (*close)(archive *a);
} archive_format;

extern const archive_format gt__safetensors;

/* Only the .npz functions may refer to this: a static program that reaches it must link libzip, and some systems have
 * no static one. */
extern const archive_format gt__npz;

/* The caller sets `file` (its context, op and path) and `format`, and leaves the rest zero. */
struct archive {
    file file;
    const archive_format *format;
    void *state;    /* the format's own */
    entry *entries; /* in the file's order */
    int64_t count;
    const entry **by_name; /* the same, sorted */
};

/* Call gt__close_archive either way. It returns the context's status. */
bool gt__open_archive(archive *a);
gt_status gt__close_archive(archive *a);

/* For formats: makes `count` zeroed entries. */
bool gt__allocate_entries(archive *a, int64_t count);

/* The entry of that name or else its tied twin, which has another name. NULL, with no error, if there is neither. */
const entry *gt__find_entry(const archive *a, const char *name);

/* The place of an entry in the order of the names' bytes. */
int64_t gt__rank_by_name(const archive *a, const entry *e);

/* Sets f->ctx to the tensors' context, unless it is set, and checks that each has a name and is a live tensor of it.
 * A count below 1 is refused. */
bool gt__check_named(file *f, const gt_named *tensors, int count);

typedef enum { ENTRY_FITS, ENTRY_UNSUPPORTED, ENTRY_OF_OTHER_SHAPE, ENTRY_OF_OTHER_DTYPE } entry_fit;

/* Whether the entry's type and shape suit `target`. Sets no error. Its values may still not: see gt__stage. */
entry_fit gt__entry_fit(const entry *e, gt_tensor target);

/* Reads the values for `target` into a new tensor of the innermost scope. It is an error if `e` is NULL or does not
 * fit, if the target is not writable, or if it cannot hold one of the values. */
gt_tensor gt__stage(const archive *a, const entry *e, const gt_named *target);

/* Writes staged[i] into targets[i], skipping those that are GT_NONE. Writes nothing while an error stands. */
void gt__commit(const gt_named *targets, const gt_tensor *staged, int count);

/* Whether a tensor can hold the entry. */
bool gt__check_supported(const archive *a, const entry *e);

/* These are whole public calls: they open the archive, and close it. */
gt_tensor gt__load_one(archive *a, const char *name);
gt_status gt__load_archive(archive *a, const gt_named *targets, int count);
gt_status gt__visit_archive(archive *a, bool with_values, gt_file_visitor visit, void *user);

#endif
