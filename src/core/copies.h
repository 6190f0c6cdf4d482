/* gt_copy is not recorded. If a step copies a recorded result into a tensor, and its loss then depends on that tensor,
 * the gradient that belongs to the result would be lost. So the tensor is marked, the mark spreads to what is computed
 * from it, and a backward pass refuses an output that has it.
 *
 * A storage's mark is `holds_copy`, and lasts until the step ends. A view that was detached from it has none. A node's
 * mark is READS_COPY, which its users inherit as they do its leaves.
 *
 * A step ends with its last backward pass, and once more with each scope around a pass. A result of an earlier step has
 * had its gradient, so copying it, or a part of it, marks nothing; nor does copying into a leaf, where gradients stop
 * in any case. */
#ifndef GT_CORE_COPIES_H
#define GT_CORE_COPIES_H

#include "core/handle.h"

/* Whether the step has marked anything. Otherwise calls need not look. */
ALWAYS_INLINE bool has_copies(const gt_context *ctx) { return ctx->tape.copied_leaves != 0; }

bool gt__is_marked(const gt_context *ctx, value v);

/* After t has been written to, with these values or, if they are empty, with the user's own. */
void gt__mark_destination(gt_context *ctx, view *t, value source);

/* For a live result of the outermost call, which has noted in tape.reads_copy whether an operand is marked. */
void gt__mark_result(gt_context *ctx, gt_tensor result);

/* Whether a pass from this output to these leaves would lose no gradient. */
bool gt__check_unmarked(gt_context *ctx, value output, uint64_t leaves);

/* After a pass to these leaves. It is not the step's last if it retains its graph, or if the step's copies were all
 * from other leaves. */
void gt__note_pass(gt_context *ctx, uint64_t leaves, bool retains);

#endif
