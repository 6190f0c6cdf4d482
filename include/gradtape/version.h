/* The version of these headers. CHANGELOG.md has the steps from one release to the next. */
#ifndef GRADTAPE_VERSION_H
#define GRADTAPE_VERSION_H

#include <gradtape/linkage.h>

#define GT_VERSION_MAJOR 2
#define GT_VERSION_MINOR 0
#define GT_VERSION_PATCH 0

/* For #if: whether these headers are of that release or a later one. */
#define GT_VERSION_AT_LEAST(major, minor)                                                                              \
    (GT_VERSION_MAJOR > (major) || (GT_VERSION_MAJOR == (major) && GT_VERSION_MINOR >= (minor)))

GT_BEGIN_DECLS

/* The linked library's version, as "major.minor.patch". */
GT_API const char *gt_version(void);

GT_END_DECLS

#endif
