/* Elementwise kernels. A `map` is a formula, compiled into a loop over one row, and gt__map runs it on any tensors. */
#ifndef GT_KERNELS_ELEMENTWISE_MAP_H
#define GT_KERNELS_ELEMENTWISE_MAP_H

#include "kernels/elementwise/loop.h"

enum { MAX_MAP_INPUTS = MAX_OPERANDS - 1 };

/* The plain numbers of an op, such as the bounds of a clamp. */
typedef struct {
    double p, q;
} map_parameters;

#define NO_PARAMETERS ((map_parameters){0})

/* `count` adjacent elements of the output, at least one. */
typedef struct {
    int64_t count;
    char *out;
    const char *in[MAX_MAP_INPUTS];
    bool adjacent[MAX_MAP_INPUTS]; /* false: that input is one element, which stands for all */
    gt_dtype dtype;                /* of the first input */
    map_parameters parameters;
} map_row;

typedef void map_row_function(const map_row *row);

typedef struct {
    map_row_function *variants[VARIANT_COUNT]; /* for F32 and F64, or for U8 and I64; see map_loop.h */
    map_row_function *plain;                   /* in their place: one that is compiled once, and looks at the dtype */
    double cost;                               /* of an element; a simple pass is 1 */
} map;

/* out = map(in...). The inputs broadcast to the output, which may be strided, and may be the same tensor as one of
 * them. It needs scratch only for a large input whose last axis has gaps. */
typedef struct {
    WRITES(out);
    READS(in[MAX_MAP_INPUTS]);
    const map *map;
    map_parameters parameters;
} map_problem;
FORM(map_problem, NO_EFFECT, map, parameters);

void gt__map(gt_context *ctx, const map_problem *p);

#endif
