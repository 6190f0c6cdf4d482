/* The one definition of an op, which each of its nodes points to: how its gradient is computed. */
#ifndef GT_TAPE_OP_H
#define GT_TAPE_OP_H

#include "kernels/elementwise/map.h"

typedef struct op_definition op_definition;

enum { MAX_SUMS = 2 };

/* Its handles end when the closure returns. */
typedef struct {
    gt_context *ctx; /* has no error */
    const op_definition *op;
    struct node *const *inputs; /* for the shapes of those that are needed */
    gt_tensor grad;             /* of the op's result; may be strided and shared */
    const gt_tensor *saved;     /* with their history */
    const bool *needed;         /* for each input; at least one is true */
    const void *state;
    int input_count, saved_count;

    /* If the op `adds_to_sums`: each first input's gradient so far, where the closure may add to it in place. */
    const tensor *sums[MAX_SUMS];
} closure_args;

/* Sets grads[i] wherever args->needed[i]. A gradient may have any shape that its input broadcasts to: the backward pass
 * sums it to the input's shape. One that stays GT_NONE adds nothing. */
typedef void closure_function(const closure_args *args, gt_tensor *grads);

enum { MAX_OPERANDS_WITH_MAPS = 2, OPERAND_A = 1, OPERAND_B = 2, BOTH_OPERANDS = OPERAND_A | OPERAND_B };

struct op_definition {
    const char *name;

    /* Written in ops that are differentiable themselves, so that it gives every higher order. An op without one hands
     * its gradient on as it is. */
    closure_function *closure;

    /* The next two are optional, quicker forms of the closure, for a pass that is not being recorded. */

    /* For an elementwise op, where no input was broadcast: input i's gradient is maps[i] of the result's gradient and
     * of saved values. An op of one input gives the map what it saved, and its state as the parameters. An op of two
     * saves its inputs, and gives those of reads[i]; if only one has a map, the other gets the gradient as it is. */
    const map *maps[MAX_OPERANDS_WITH_MAPS];
    unsigned reads[MAX_OPERANDS_WITH_MAPS]; /* OPERAND_ flags. What no needed gradient reads is saved as GT_NONE */

    closure_function *fused; /* straight from kernels */

    /* &gt__part_methods, if its result is a part of its only input, so its gradient is that part's. The part is a
     * `slice`, which is the op's state, or else the entries that a saved index names, by the `indexing` that is its
     * state. */
    const struct part_methods *takes_part;

    bool adds_to_sums; /* see closure_args */
    bool is_opaque;    /* what its closure records may have no derivative */
};

/* Whether its gradients need no closure, where no input was broadcast. */
ALWAYS_INLINE bool is_all_maps(const op_definition *op) { return !op->closure || op->maps[0] || op->maps[1]; }

/* Where a part lies in a whole: `length` entries of an axis, `step` apart, from `start`. */
typedef struct {
    int64_t start, length, step;
    int axis;
    bool squeezed;    /* its length is 1, and the part lacks that axis */
    bool is_diagonal; /* then `axis` has the rows, `start` is its offset, and its length and step are 0 */
    uint8_t col_axis; /* of a diagonal */
} slice;

#endif
