/* Elementwise kernels. A `map` is a formula, compiled into a loop over rows, and gt__map runs it on any tensors. */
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
    const loop_block *block; /* optional: this is its first row, and the map is to do them all */
} map_row;

typedef void map_row_function(const map_row *row);

/* Every map's function is this around its own row. A call for each row would double the time of rows of 16 floats. */
ALWAYS_INLINE void each_row(const map_row *first, map_row_function *one_row) {
    map_row row = *first;
    const loop_block *b = row.block;
    row.block = NULL;
    for (int64_t done = 1;; done++) {
        one_row(&row);
        if (!b || done == b->rows) return;
        row.out += b->row_step[0];
        row.in[0] += b->row_step[1];
        row.in[1] += b->row_step[2];
        row.in[2] += b->row_step[3];
    }
}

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
