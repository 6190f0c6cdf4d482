/* A tiny problem, for the tests of what plans refuse, notice and cost. */
#ifndef TESTS_REPLAY_FIXTURE_H
#define TESTS_REPLAY_FIXTURE_H

#include "twins.h"

extern gt_tensor x, w, out, labels, kept;
extern gt_optimizer *optimizer;
extern gt_params *params;
extern gt_plan *plan;

/* x is [1, 2], and w, which is "w" of the set, is [3, 4]. The optimizer is SGD with a rate of 0.5. */
void build_fixture(void);

/* The loss is sum(w * x). `train` also drops the gradient before, and steps after. */
void accumulate(void *unused);
void train(void *unused);

/* Makes `plan` one whose next replay is no check, and starts counting the calls of its step. */
void settle(void (*step)(void *unused));
extern int step_calls;

#define RAW(name)                                                                                                      \
    static void name(const gt_tensor *outputs CK_ATTRIBUTE_UNUSED, const gt_tensor *inputs CK_ATTRIBUTE_UNUSED,        \
                     const void *state CK_ATTRIBUTE_UNUSED)

void run_raw(void (*run)(const gt_tensor *, const gt_tensor *, const void *), gt_tensor output);

#endif
