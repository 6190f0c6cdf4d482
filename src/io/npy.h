/* NumPy's .npy: a magic string, a version, the header's length, a Python dict as the header, then the elements.
 * It is a file of its own (npy.c) or a member of an .npz. */
#ifndef GT_IO_NPY_H
#define GT_IO_NPY_H

#include "io/elements.h"

#define NPY_MAGIC "\x93NUMPY"
enum { NPY_MAGIC_SIZE = sizeof NPY_MAGIC - 1 };

/* The bytes of one .npy, which can be read once, in order. */
typedef struct npy_source {
    const file *file;
    int64_t size;
    int64_t position;
    bool (*read_next)(struct npy_source *source, void *to, int64_t size); /* all or fail; moves `position` */
} npy_source;

typedef struct {
    char descr[32];    /* the type as the header spells it, cut to fit; "[...]" for a structured one */
    encoding encoding; /* of size 0 for a type that we cannot read */
    gt_dims shape;     /* its count may be above GT_MAX_RANK, and then only the first lengths are there */
    bool fortran_order;
} npy_header;

/* Reads up to the data, and checks that there is enough of it. An array that we cannot load is an error only with
 * `must_be_supported`. */
bool gt__read_npy_header(npy_source *source, bool must_be_supported, npy_header *header);

/* Reads the header and the data, into a contiguous tensor. */
gt_tensor gt__read_npy(npy_source *source);

#endif
