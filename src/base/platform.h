/* What the core needs of the C library beyond the part of C11 that every platform has. The build compiles one
 * platform_*.c, so that no op or kernel has to ask where it runs. src/io/system.h does the same for files. */
#ifndef GT_BASE_PLATFORM_H
#define GT_BASE_PLATFORM_H

#include <gradtape/context.h>

/* The heap, for a context that was given no allocator. Zeroed if the program has none. */
gt_allocator gt__default_allocator(void);

/* log |gamma(x)|, for any thread: lgamma itself writes the sign to a global variable. */
double gt__log_gamma(double x);

#endif
