/* Each source of a bundle starts with this, in place of the flags that Meson would give it. */

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(__ASSOCIATIVE_MATH__)
#error "gradtape relies on IEEE rounding, infinities and NaN: add -fno-fast-math for its sources"
#endif
#if defined(__i386__) && !defined(__SSE2_MATH__)
#error "gradtape cannot use the x87 unit's extra digits: add -msse2 -mfpmath=sse"
#endif

#if !defined(__unix__) && !defined(__APPLE__) && !defined(_WIN32) && !defined(__EMSCRIPTEN__)
#define BARE_METAL
#endif
/* Forced inlining without optimization makes functions too large for a microcontroller, and for Thumb's branches. */
#if defined(BARE_METAL) && !defined(__OPTIMIZE__)
#define __OPTIMIZE_SIZE__ 1
#endif

/* Sources that are compiled for size lay out memory differently, so they must not link with others. The linker keeps
 * one copy of each group, and with both groups it finds the symbol twice. */
#ifdef __OPTIMIZE_SIZE__
#define LINK_GROUP "gt__built_for_size"
#else
#define LINK_GROUP "gt__built_for_speed"
#endif
#if defined(__ELF__) && !defined(__clang__)              /* whose link-time optimization ignores these groups */
__asm__(".ifndef gt__give_all_sources_the_same_O_flag\n" /* link-time optimization joins the sources */
        ".pushsection .rodata." LINK_GROUP ", \"aG\", %progbits, " LINK_GROUP ", comdat\n"
        ".globl gt__give_all_sources_the_same_O_flag\n"
        ".hidden gt__give_all_sources_the_same_O_flag\n"
        "gt__give_all_sources_the_same_O_flag:\n"
        ".popsection\n"
        ".endif");
#endif

/* Kernels get -O2, as from Meson. Under -Og, which no macro reveals, GCC fails to inline a formula through a pointer.
 */
#if defined(KERNEL_BITS) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined(__clang__)
#pragma GCC optimize("O2")
#endif

#ifndef _XOPEN_SOURCE
#define _XOPEN_SOURCE 700
#endif

/* One instruction set: the widest that the compiler's flags allow. */
#define KERNEL_ISA baseline
#if defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__FMA__)
#define ONLY_SET "avx512"
#elif defined(__AVX2__) && defined(__FMA__)
#define ONLY_SET "avx2"
#else
#define ONLY_SET "baseline"
#endif

#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunknown-pragmas" /* OpenMP's */
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wpass-failed"
#elif defined(__OPTIMIZE_SIZE__) /* see src/meson.build */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wdangling-pointer"
#endif

#if defined(_WIN32) && defined(__AVX__) && !defined(__clang__)
#warning "GCC misaligns AVX registers on the stack of Windows, unless it is given -Wa,-muse-unaligned-vector-move"
#endif

#include <stddef.h> /* a source that is left out must still declare something */
