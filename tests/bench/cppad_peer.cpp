// The scalar programs on CppAD, taped afresh for each gradient: PROGRAM SECONDS
// It reads their names from its input, and answers as bench.c does.
#include "scalar_programs.hpp"
#include "timing.h"

#include <cppad/cppad.hpp>
#include <cstdio>
#include <iostream>

namespace {

struct outcome {
    double checksum;
    size_t bytes; // of the tape, with its values and their gradients
};

outcome differentiate(const scalar_program &program, const std::vector<double> &at) {
    using number = CppAD::AD<double>;
    std::vector<number> x(at.begin(), at.end());
    CppAD::Independent(x);
    const std::vector<number> y{program(x)};
    CppAD::ADFun<double> f(x, y);
    const std::vector<double> gradient = f.Reverse(1, std::vector<double>{1});
    return {checksum_of(CppAD::Value(y[0]), gradient.data(), static_cast<int64_t>(gradient.size())),
            CppAD::thread_alloc::inuse(0)};
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    CppAD::thread_alloc::hold_memory(true); // as gradtape keeps its blocks
    for (std::string name; std::cin >> name;) {
        const scalar_program program{name.substr(0, name.find(':')), std::stol(name.substr(name.rfind(':') + 1))};
        const std::vector<double> at = program.inputs();
        outcome last{};
        for (int i = 0; i < WARM_UP_STEPS; i++) {
            last = differentiate(program, at);
        }
        std::vector<double> times;
        const double end = now() + std::stod(argv[1]);
        while (times.size() < FEWEST_SAMPLES || now() < end) {
            const double start = now();
            last = differentiate(program, at);
            times.push_back(now() - start);
        }
        const double microseconds = 1e6 * median(times.data(), times.size());
        std::printf("%s %.3f %zu 0 %.17g\n", name.c_str(), microseconds, last.bytes, last.checksum);
        std::fflush(stdout);
    }
}
