/* Follows the part of the tape that outlives a step: leaves with their gradients, and any graph that is older than the
 * capture. */
#ifndef GT_REPLAY_LEAVES_H
#define GT_REPLAY_LEAVES_H

#include "replay/gradients.h"

#include <gradtape/replay.h>

/* ---- While the step runs; see base/observer.h */

void gt__node_is_used(gt_context *ctx, node *n, node_event event);
bool gt__try_completing(gt_context *ctx, struct visit *leaf);

/* ---- After it */

/* Marks the buffers that hold the leaves' gradients. It may record more tasks. A step that failed needs it too. */
void gt__note_final_gradients(recording *r);

/* Gives the plan what it needs to know of the nodes. Their gradients' buffers have blocks by now. */
void gt__keep_nodes(gt_plan *plan, const recording *r);

void gt__drop_watched_nodes(recording *r);

#endif
