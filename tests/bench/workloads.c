/* The main program's workloads. All but `lstm` use only the API of 1.0.0, so that it also runs on that release. */
#include "workload.h"

bool prepare(workload *w, const request *r) {
    return prepare_model(w, r) || prepare_op(w, r) || prepare_cost(w, r) || prepare_roof(w, r);
}
