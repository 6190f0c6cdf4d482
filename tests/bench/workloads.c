/* The main program's workloads. */
#include "workload.h"

bool prepare(workload *w, const request *r) {
    return prepare_workload(w, r) || prepare_cost(w, r) || prepare_roof(w, r);
}
