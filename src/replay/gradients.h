/* What a plan knows of leaves, and of any graph that is older than the capture.
 *
 * During a replay each leaf keeps the gradient that it came with, unless the step drops that unread. The step's own
 * gradients lie in blocks, and go to the leaves at the end. So does what it wrote to a gradient that it found. */
#ifndef GT_REPLAY_GRADIENTS_H
#define GT_REPLAY_GRADIENTS_H

#include "replay/plan.h"

#include <gradtape/replay.h>

/* What the step does with the gradient that a leaf has when it starts. */
typedef enum {
    LEAVES_IT,
    DROPS_IT,
    ADDS_TO_IT,      /* if there is one */
    ADDS_ROWS_TO_IT, /* likewise; it computes a list of rows, which it does not read */
    READS_IT,        /* so there must be one */
    READS_NONE,      /* so there must be none */
} inheritance;

/* What a recording and a plan both know of a node. */
typedef struct {
    node *node; /* referenced */
    uint64_t hooks;
    inheritance inherits;
    bool frozen;
    bool sets_frozen; /* before it uses the leaf, so how it finds the leaf does not matter */
    bool replaces_gradient;
} node_facts;

typedef struct kept_node {
    node_facts facts;
    block *changed, *grad, *rows;
    struct kept_node *next;
} kept_node;

static inline bool is_leaf(const node *n) { return has_trait(n, OP_IS_LEAF); }

/* 0 for no hooks. */
uint64_t gt__digest_of_hooks(const node *n);

/* Brings in a leaf's gradient as it is when the replay starts. */
typedef struct {
    WRITES(out);
    READS_NOTHING;
    const node *leaf;
    bool adds; /* to `out` */
} inherit_problem;
FORM(inherit_problem, NO_EFFECT);

void gt__inherit(gt_context *ctx, const inherit_problem *p);

/* Gives a gradient that the step found the values of the copy that it wrote to. */
void gt__write_back(const view *found, const view *copy);

/* Reports a node that is not as the step found it. */
void gt__check_kept_nodes(const gt_plan *plan);

/* Whether the leaves have the gradients that the step reads, and lack those that it found none of. */
bool gt__check_found_gradients(const gt_plan *plan);

/* Freezes and thaws as the step does, drops the gradients that it drops unread, and makes whole those that it reads. */
void gt__prepare_gradients(const gt_plan *plan);

/* After a failure it only drops those that the step drops. */
void gt__store_gradients(const gt_plan *plan);

void gt__drop_kept_nodes(const gt_plan *plan);

#endif
