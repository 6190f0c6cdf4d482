/* The version of these headers, and how they grow from one release to the next.
 *
 * A program that was written or built against a release works with every later one, and the soname stays 1. So the
 * size of a released struct, and the place and meaning of its fields, never change. */
#ifndef GRADTAPE_VERSION_H
#define GRADTAPE_VERSION_H

#include <gradtape/linkage.h>
#include <stdint.h>

#define GT_VERSION_MAJOR 1
#define GT_VERSION_MINOR 1
#define GT_VERSION_PATCH 0

/* For #if: whether these headers are of that release or a later one. */
#define GT_VERSION_AT_LEAST(major, minor)                                                                              \
    (GT_VERSION_MAJOR > (major) || (GT_VERSION_MAJOR == (major) && GT_VERSION_MINOR >= (minor)))

GT_BEGIN_DECLS

/* Room for later options. Every struct of options that is newer than 1.0 ends with one, called `reserved`. Leave it
 * zero, as any initialiser does. A later release may lay new fields over it, in which zero means what the function does
 * today. A library that finds a nonzero word that it does not know gives GT_ERROR_ARGUMENT. */
typedef struct {
    uint64_t words[8];
} gt_reserved;

/* The linked library's version, as "major.minor.patch". */
GT_API const char *gt_version(void);

GT_END_DECLS

#endif
