/* newlib-nano's printf takes the wrong arguments for %lld and %zu, and prints no floats unless it has a heap. Which
 * newlib a program gets is decided when it is linked, so with either one the core formats its own text. */
#ifndef GT_BASE_PRINTF_H
#define GT_BASE_PRINTF_H

#include <gradtape/linkage.h>
#include <stdarg.h>
#include <stdio.h>

/* As C's, in the C locale, but without %a and %n. A float has zeros after its first 15 digits. */
int gt__vsnprintf(char *text, size_t size, const char *format, va_list values) GT_PRINTF(3, 0);
int gt__snprintf(char *text, size_t size, const char *format, ...) GT_PRINTF(3, 4);
int gt__fprintf(FILE *stream, const char *format, ...) GT_PRINTF(2, 3);

#if defined(__NEWLIB__) && !defined(__PICOLIBC__)
#define vsnprintf gt__vsnprintf
#define snprintf gt__snprintf
#define fprintf gt__fprintf
#endif

#endif
