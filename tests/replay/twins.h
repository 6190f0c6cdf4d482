/* Runs a scenario twice, eagerly and replayed, in fresh contexts, and expects the same bits. */
#ifndef TESTS_REPLAY_TWINS_H
#define TESTS_REPLAY_TWINS_H

#include "support.h"

#define STEP(name) static void name(void *unused CK_ATTRIBUTE_UNUSED)

enum { ROUNDS = 8 };

typedef struct {
    void (*build)(void);
    void (*step)(void *unused);
    void (*before)(int round); /* optional: eager calls before each step. The first step is the one that is captured */
    int threads;               /* 0: one */
    int isa;                   /* from the widest down; see instruction_sets */
    bool may_fail;             /* after the first round; both must then fail alike */
    int *replays;              /* counts those that did not call the step. If it is NULL, there must be one */
} scenario;

/* For `build`: its values, and its gradient if it has one, are compared. Returns t. */
gt_tensor compared(gt_tensor t);
gt_optimizer *compared_optimizer(gt_optimizer *optimizer);

/* A stream apart from the context's, so that each call of a step can make the same choices. */
void start_picking(uint64_t seed);
int pick(int choices);

void expect_same_replayed(scenario s);

#endif
