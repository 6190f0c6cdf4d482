// The workloads of the program `templates`: the scalar programs on gt::scalar.
#include "scalar_programs.hpp"

#include <gradtape/gradtape.hpp>

extern "C" {
#include "workload.h"
}

namespace {

scalar_program program;
std::vector<double> inputs;

void step(const workload *w) { gt::gradient(w->model.ctx, program, inputs); }

} // namespace

bool prepare(workload *w, const request *r) {
    program = {r->kind, r->numbers[0]};
    inputs = program.inputs();
    if (inputs.empty()) return false;
    const auto [value, gradient] = gt::gradient(w->model.ctx, program, inputs);
    w->checksum = checksum_of(value, gradient.data(), static_cast<int64_t>(gradient.size()));
    w->step = step;
    return true;
}
