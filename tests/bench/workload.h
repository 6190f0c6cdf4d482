/* What the benchmark times. bench.c has the timing, and each of its programs defines `prepare`. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "models.h"

enum { MAX_NUMBERS = 8, CHAIN_LINKS = 1000, ROSENBROCK_VARIABLES = 100 };

typedef struct workload {
    struct model model; /* an op's inputs are its params, and its seed is y */
    int64_t n[MAX_NUMBERS];
    gt_tensor (*op)(const struct workload *w);
    void (*step)(const struct workload *w);
    size_t plan_bytes; /* that a replay's list of work takes, beside the peak */
    double checksum;   /* of a program's results, to compare with its other forms; otherwise 0 */
} workload;

/* A workload's name is "KIND", "KIND*TIMES" or "KIND:VARIANT:N,N,...". */
typedef struct {
    char kind[64];
    char variant[64];
    int64_t times; /* how much larger than usual; at least 1 */
    int64_t numbers[MAX_NUMBERS];
    int number_count;
    int threads;
} request;

/* Fills in a workload that has only its context. False if nothing is of that kind. */
bool prepare(workload *w, const request *r);

/* The families of the main program. */
bool prepare_model(workload *w, const request *r);
bool prepare_tiny_model(workload *w, const request *r);
bool prepare_derivative(workload *w, const request *r);
bool prepare_op(workload *w, const request *r);
bool prepare_program(workload *w, const request *r);
bool prepare_cost(workload *w, const request *r);
bool prepare_roof(workload *w, const request *r);

/* The families that the release can run too. */
static inline bool prepare_workload(workload *w, const request *r) {
    return prepare_model(w, r) || prepare_tiny_model(w, r) || prepare_derivative(w, r) || prepare_op(w, r) ||
           prepare_program(w, r);
}

/* Makes a step of w->op: forward and, if the result has a gradient, backward with a random seed. */
void use_op(workload *w, gt_tensor (*op)(const workload *w));

/* A training step. */
void model_step(const workload *w);

/* A checksum that a peer can take in any layout. */
double product_of_norms(const gt_tensor *results, int count);

static inline gt_tensor total(gt_tensor x) { return gt_sum(x, GT_ALL_AXES, false); }
static inline gt_tensor add_scaled(gt_tensor y, double factor, gt_tensor x) { return gt_add(y, gt_scale(x, factor)); }

#endif
