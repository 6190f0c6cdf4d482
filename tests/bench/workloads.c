/* The main program's workloads. */
#include "workload.h"

bool prepare(workload *w, const request *r) {
    return prepare_model(w, r) || prepare_op(w, r) || prepare_program(w, r) || prepare_cost(w, r) || prepare_roof(w, r);
}
