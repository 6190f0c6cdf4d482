/* The one definition of an op, which each of its nodes points to: how its gradient is computed. */
#ifndef GT_CORE_OP_H
#define GT_CORE_OP_H

#include "base/tensor.h"

typedef struct op_definition op_definition;

enum { OFFERED_SUMS = 2 };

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
    /* With OP_ADDS_TO_SUMS: the contiguous gradients that the first inputs have so far, or NULL. The closure may add
     * to one, and then leaves grads[i] as GT_NONE. */
    const tensor *sums[OFFERED_SUMS];
} closure_args;

/* Sets grads[i] wherever args->needed[i]. A gradient may have any shape that its input broadcasts to: the backward pass
 * sums it to the input's shape. */
typedef void closure_function(const closure_args *args, gt_tensor *grads);

typedef enum {
    OP_PASSES_GRADIENT = 1 << 0, /* each input's gradient is the result's, so it needs no closure */
    OP_IS_SLICE = 1 << 1,        /* its state is a `slice`; the pass joins slices' gradients, so it needs no closure */
    OP_IS_LEAF = 1 << 2,         /* its state is a `leaf_state` */
    OP_IS_FIRST_ORDER = 1 << 3,  /* its closure cannot be differentiated */
    OP_HIDES_A_GRAPH = 1 << 4,   /* its closure runs other ops' closures, which may be of first order */
    OP_HAS_HOOK = 1 << 5,        /* its state starts with a `hook`, which is queued when the node ends */
    OP_LOOKS_UP_ROWS = 1 << 6,   /* it has add_gradient, and saves the index of its input's first axis */
    OP_IS_ZERO = 1 << 7,         /* so is its gradient, which gt_gradients need not carry past infinite slopes */
    OP_ADDS_TO_SUMS = 1 << 8,    /* its closure is given `sums` */
} op_trait;

struct op_definition {
    const char *name;

    /* Written in ops that are differentiable themselves, so that it gives every higher order. */
    closure_function *closure;

    /* The next two are optional. The backward pass prefers them while it is not being recorded. */

    /* The same gradients, straight from kernels. */
    closure_function *fused;

    /* For an op that reads little of its only input, such as a lookup: adds that input's gradient to `sum`, which is
     * contiguous and of the input's shape. So many lookups in a table share one gradient of its size. */
    void (*add_gradient)(const closure_args *args, const tensor *sum);

    unsigned traits; /* op_trait flags */
};

/* Where a part lies in a whole: `length` entries of an axis, `step` apart, from `start`. */
typedef struct {
    int64_t start, length, step;
    int axis;
    bool squeezed; /* its length is 1, and the part lacks that axis */
} slice;

#endif
