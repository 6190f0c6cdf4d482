/* Hints for the compiler, and the check of invariants. */
#ifndef GT_BASE_COMPILER_H
#define GT_BASE_COMPILER_H

#ifdef BARE_METAL
#include "base/printf.h"
#endif

#ifdef __OPTIMIZE_SIZE__ /* -Os: less code and less stack, at some cost in speed */
enum { SAVES_SPACE = 1 };
#define ALWAYS_INLINE static inline
#else
enum { SAVES_SPACE = 0 };
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif
#define NEVER_INLINE __attribute__((noinline))
#define RARELY_CALLED __attribute__((cold))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* States what no use of the public API can make false; docs/architecture.md lists the main ones. Debug and sanitizer
 * builds check it. Other builds only compile it, whatever NDEBUG says. */
#ifdef CHECK_INVARIANTS
#undef NDEBUG
#include <assert.h>
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)sizeof(!(condition)))
#endif

#endif
