/* A backward pass: a walk that takes each node's gradient to its inputs. */
#ifndef GT_AUTOGRAD_PASS_H
#define GT_AUTOGRAD_PASS_H

#include "autograd/walk.h"

typedef struct {
    walk walk;
    bool retains; /* it leaves the nodes their saved values */
    bool
        selective; /* only the nodes that are on the heap at its start lead to a target. Otherwise leaves are targets */
} pass;

/* Runs from `root`, whose gradient is the live handle `seed`, and is recorded if the innermost scope records.
 * Afterwards the finished visits are those of the targets that got a gradient. */
void gt__run_pass(pass *p, node *root, gt_tensor seed);

#endif
