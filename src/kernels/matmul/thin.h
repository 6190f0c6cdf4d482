/* Products with a short side, as in learning from one sample at a time. Tiles would spend their time on setting up or
 * on transposing b. */
#ifndef GT_KERNELS_MATMUL_THIN_H
#define GT_KERNELS_MATMUL_THIN_H

#include "kernels/matmul/tile.h"

/* A microcontroller has no other way. Without unrolling, a tile's sums would not even stay in registers. */
enum { ALL_ARE_THIN = SAVES_SPACE && LANES == 1 };

/* False if the product is not of that kind, and then it does nothing. */
#define try_multiplying_thin VARIANT(try_multiplying_thin)
bool try_multiplying_thin(const product *p);

#endif
