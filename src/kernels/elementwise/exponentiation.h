/* x^y, with the special values of C's pow. Both functions work on a map's row, whose output may be one of its inputs,
 * and need the rounding mode to be the usual one. With AVX2 or AVX-512 they are within 1 ulp; elsewhere the C library
 * does the work. */
#ifndef GT_KERNELS_ELEMENTWISE_EXPONENTIATION_H
#define GT_KERNELS_ELEMENTWISE_EXPONENTIATION_H

#include "kernels/elementwise/map_loop.h"

/* out = in[0]^in[1] */
#define raise_to_powers VARIANT(raise_to_powers)
void raise_to_powers(const map_row *row);

/* out = in[0]^p */
#define raise_to_parameter VARIANT(raise_to_parameter)
void raise_to_parameter(const map_row *row);

#endif
