/* The intrinsics for vectors of VECTOR_BYTES, which vector.h defines first. */
#ifndef GT_KERNELS_SIMD_X86_INTRINSICS_H
#define GT_KERNELS_SIMD_X86_INTRINSICS_H

#if VECTOR_BYTES == 16
#include <emmintrin.h>
#elif defined(__clang__) || __GNUC__ > 15
#include <immintrin.h>
#else
/* GCC's <immintrin.h> has every extension that there is, and takes longer to read than most kernels take to compile.
 * Its parts are not a public interface, so only the versions whose parts we know get them, in this order. */
#define _IMMINTRIN_H_INCLUDED
#include <smmintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <fmaintrin.h>
#if VECTOR_BYTES == 64
#include <avx512fintrin.h>

#include <avx512dqintrin.h>
#include <avx512vlintrin.h>
#ifndef __OPTIMIZE__
#pragma GCC diagnostic ignored "-Wsign-conversion" /* some of them are then macros, which pass masks as signed */
#endif
#endif
#endif

#endif
