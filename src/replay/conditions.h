/* What a plan depends on: the older handles, nodes and counters that the step used, as it found them. While they are
 * all like that, the step would do the same work, unless its own C code chooses otherwise. */
#ifndef GT_REPLAY_CONDITIONS_H
#define GT_REPLAY_CONDITIONS_H

#include "autograd/leaf.h"
#include "core/handle.h"
#include "replay/arena.h"

typedef struct handle_condition {
    gt_tensor handle;
    uint64_t leaf; /* the number of its view's, or 0 */
    struct handle_condition *next;
} handle_condition;

typedef struct node_condition {
    node *node;         /* referenced */
    uint64_t hooks;     /* when the last was added, or 0 */
    gradient_form form; /* of a leaf's gradient */
    bool frozen, consumed;
    bool needs_frozen, needs_form; /* unless the step sets that before it looks at it */
    bool needs_saved;              /* the step runs its backward */
    struct node_condition *next;
} node_condition;

typedef struct counter_condition {
    const uint64_t *counter;
    uint64_t seen;
    struct counter_condition *next;
} counter_condition;

typedef struct {
    handle_condition *handles;
    node_condition *nodes;
    counter_condition *counters;
    bool recording;
} conditions;

/* As these are now. */
handle_condition gt__condition_of_handle(gt_tensor t);
node_condition gt__condition_of_node(node *n);

bool gt__conditions_hold(const gt_context *ctx, const conditions *c);
bool gt__counters_hold(const conditions *c);

/* With references of its own. It is incomplete if the arena is exhausted. */
conditions gt__copy_conditions(arena *memory, const conditions *from);

void gt__drop_conditions(gt_context *ctx, const conditions *c);

#endif
