/* Linkage and compiler hints that the other headers share. */
#ifndef GRADTAPE_LINKAGE_H
#define GRADTAPE_LINKAGE_H

#ifdef __cplusplus
#define GT_BEGIN_DECLS extern "C" {
#define GT_END_DECLS }
#else
#define GT_BEGIN_DECLS
#define GT_END_DECLS
#endif

/* On Windows the linker picks a DLL's exports, so a program is compiled alike for the DLL and the static library. */
#if defined(__GNUC__) && (defined(__clang__) || !defined(_WIN32))
#define GT_API __attribute__((visibility("default")))
#else
#define GT_API
#endif

#ifdef __GNUC__
#define GT_MUST_USE __attribute__((warn_unused_result))
#else
#define GT_MUST_USE
#endif

/* Formats are C99's everywhere. To MinGW's GCC, `printf` would mean Microsoft's older ones. */
#if defined(__MINGW32__) && !defined(__clang__)
#define GT_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#elif defined(__GNUC__)
#define GT_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define GT_PRINTF(text, first)
#endif

#endif
