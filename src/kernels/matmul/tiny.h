/* Many products of tiny matrices, one to a lane. Tiles would leave most lanes idle, and spend their time on setting up.
 */
#ifndef GT_KERNELS_MATMUL_TINY_H
#define GT_KERNELS_MATMUL_TINY_H

#include "kernels/matmul/tile.h"

/* `count` products like the first, which has no bias, and no gaps between the rows of c. */
typedef struct {
    product first;
    int64_t count;
    int64_t a_step, b_step, c_step; /* between matrices; with a c_step of 0 the products are summed */
} product_series;

/* Of a, b and c. Transposing them takes most of the time. */
static inline int64_t elements_of(const product *p) { return p->m * p->k + p->k * p->n + p->m * p->n; }

/* Whether this way is the quicker one for so many such products. */
#define suits_lanes VARIANT(suits_lanes)
bool suits_lanes(const product *p, int64_t count);

/* With scratch of series_scratch bytes. */
#define multiply_series VARIANT(multiply_series)
#define series_scratch VARIANT(series_scratch)
void multiply_series(const product_series *s, char *scratch);
int64_t series_scratch(const product *p);

#endif
