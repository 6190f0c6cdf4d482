/* Hints for the compiler, and the check of invariants. */
#ifndef GT_BASE_COMPILER_H
#define GT_BASE_COMPILER_H

#ifdef BARE_METAL
#include "base/printf.h"
#endif

/* A processor without SIMD gets vectors of one lane. With -DONE_LANE any other can test those. */
#if !defined(__SSE2__) && !defined(__ARM_NEON) && !defined(__wasm_simd128__) && !defined(__VEC__)
#define ONE_LANE 1
#endif

/* -Os: less code and less stack, at some cost in speed. Each file would still have its own copy of an inline function,
 * so those that many use have a shared one. */
#ifdef __OPTIMIZE_SIZE__
enum { SAVES_SPACE = 1 };
#define ALWAYS_INLINE static inline
#define INLINE_OR_SHARED(in_line, shared) shared
#else
enum { SAVES_SPACE = 0 };
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define INLINE_OR_SHARED(in_line, shared) in_line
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
