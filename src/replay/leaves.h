/* The part of the tape that outlives a step: leaves with their gradients, and any graph that is older than the capture.
 *
 * During a replay each leaf keeps the gradient that it came with, unless the step drops that unread. The step's own
 * gradients lie in blocks, and go to the leaves at the end. So does what it wrote to a gradient that it found. */
#ifndef GT_REPLAY_LEAVES_H
#define GT_REPLAY_LEAVES_H

#include "replay/plan.h"

/* ---- While the step runs; see base/observer.h */

void gt__node_is_used(gt_context *ctx, node *n, node_event event);
bool gt__try_completing(gt_context *ctx, struct visit *leaf);

/* ---- After it */

/* Marks the buffers that hold the leaves' gradients. It may record more tasks. A step that failed needs it too. */
void gt__note_final_gradients(recording *r);

/* Gives the plan what it needs to know of the nodes. Their gradients' buffers have blocks by now. */
void gt__keep_nodes(gt_plan *plan, const recording *r);

void gt__drop_watched_nodes(recording *r);

/* ---- In a replay */

/* Reports a node that is not as the step found it. */
void gt__check_kept_nodes(const gt_plan *plan);

/* Whether the leaves have the gradients that the step reads, and lack those that it found none of. */
bool gt__check_found_gradients(const gt_plan *plan);

/* Drops those that the step drops unread, and makes whole those that it reads. */
void gt__prepare_gradients(const gt_plan *plan);

/* After a failure it only drops those that the step drops. */
void gt__store_gradients(const gt_plan *plan);

void gt__drop_kept_nodes(const gt_plan *plan);

#endif
