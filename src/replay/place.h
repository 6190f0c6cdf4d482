/* Gives buffers their memory as a plan is built, task by task; plan.h says where. Functions that give a pointer give
 * NULL once the plan's arena is exhausted. */
#ifndef GT_REPLAY_PLACE_H
#define GT_REPLAY_PLACE_H

#include "replay/plan.h"

#include <gradtape/replay.h>

/* A block costs two actions, which only buffers up to this size would notice. */
enum { SMALLEST_SLOT = 8, SLOT_SIZES = 6, LARGEST_SLOT = SMALLEST_SLOT << (SLOT_SIZES - 1), SPARE_BLOCKS = 16 };

/* How many blocks of one size class a replay takes from the cache. */
typedef struct {
    int64_t now, most;
} demand;

typedef struct {
    gt_plan *plan;
    struct free_slot *free_slots[SLOT_SIZES];
    block *spare[SPARE_BLOCKS]; /* that are not in use; some are NULL */
    int next_spare;
    demand *demands; /* [SIZE_CLASSES] */
} placer;

/* Each returns the block that must now be taken, or given back; else NULL. */
block *gt__start_using(placer *p, buffer *used);
block *gt__stop_using(placer *p, buffer *used);

/* For an operand whose buffer has been started: a description, and the place that holds its address, which are both
 * right in every replay. A NULL operand has no description, and a NULL address. */
const tensor *gt__tensor_in_plan(const placer *p, operand *o);
char *const *gt__start_in_plan(const placer *p, operand *o);

void gt__note_scratch(const placer *p, int64_t bytes);

/* So that not even the first replay calls the allocator for its blocks. */
void gt__stock_for_replays(const placer *p, const recording *r);

#endif
