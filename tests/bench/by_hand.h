/* Three workloads in C that is written for them alone, and compiled for this CPU with fast math: what no library can
 * beat by much. */
#ifndef BENCH_BY_HAND_H
#define BENCH_BY_HAND_H

#include "workload.h"

/* Replaces the step of a workload that has been prepared, after checking that both give the same. */
bool prepare_by_hand(workload *w, const request *r);

#endif
