/* Gives buffers their memory as a schedule is built, task by task; schedule.h says where. Functions that give a pointer
 * give NULL once the schedule's arena is exhausted. */
#ifndef GT_REPLAY_PLACE_H
#define GT_REPLAY_PLACE_H

#include "replay/schedule.h"

/* A block costs two actions, which only small buffers notice. But slots stay in the plan, so larger ones than
 * SMALL_SLOT are made only while all fit SLOT_BUDGET. They save a tiny MLP 3% of its time. */
enum {
    SMALLEST_SLOT = 8,
    SLOT_SIZES = 10,
    LARGEST_SLOT = SMALLEST_SLOT << (SLOT_SIZES - 1),
    SMALL_SLOT = 256,
    SLOT_BUDGET = 1 << 14,
    SPARE_BLOCKS = 16,
};

typedef struct {
    schedule *schedule;
    struct free_slot *free_slots[SLOT_SIZES];
    int64_t slot_bytes;
    block *spare[SPARE_BLOCKS]; /* that are not in use; some are NULL */
    int next_spare;
} placer;

/* Each returns the block that must now be taken, or given back; else NULL. */
block *gt__start_using(placer *p, buffer *used);
block *gt__stop_using(placer *p, buffer *used);

/* For an operand whose buffer has been started: a description, and the place that holds its address, which are both
 * right in every replay. A NULL operand has no description, and a NULL address. */
const tensor *gt__tensor_in_plan(const placer *p, operand *o);
char *const *gt__start_in_plan(const placer *p, operand *o);

#endif
