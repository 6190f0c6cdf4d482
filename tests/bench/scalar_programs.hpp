// The scalar programs as templates, op for op as in programs.c.
#ifndef BENCH_SCALAR_PROGRAMS_HPP
#define BENCH_SCALAR_PROGRAMS_HPP

#include "scalar_programs.h"

#include <string>
#include <vector>

template <typename T> T expand_minor(const T *row, int side, unsigned columns) {
    T sum = 0;
    int seen = 0;
    for (int j = 0; j < side; j++) {
        if (!(columns >> j & 1)) continue;
        if (columns == 1U << j) return row[j];
        const T term = row[j] * expand_minor(row + side, side, columns & ~(1U << j));
        sum = seen == 0 ? term : seen % 2 ? sum - term : sum + term;
        seen++;
    }
    return sum;
}

template <typename T> T pendulum(const std::vector<T> &x, int64_t steps) {
    T angle = x[ANGLE];
    T speed = x[SPEED];
    T cost = angle * angle;
    for (int64_t i = 0; i < steps; i++) {
        speed -= PENDULUM_TIME_STEP * (x[STIFFNESS] * sin(angle) + x[DAMPING] * speed);
        angle += PENDULUM_TIME_STEP * speed;
        cost += angle * angle;
    }
    return cost;
}

struct scalar_program {
    std::string kind;
    int64_t size;

    // Empty if nothing is of that kind.
    std::vector<double> inputs() const {
        std::vector<double> x(static_cast<size_t>(kind == "det"        ? size * size
                                                  : kind == "pendulum" ? PENDULUM_INPUTS
                                                                       : 0));
        for (size_t i = 0; i < x.size(); i++) {
            x[i] = program_input(static_cast<int64_t>(i));
        }
        return x;
    }

    template <typename T> T operator()(const std::vector<T> &x) const {
        return kind == "det" ? expand_minor(x.data(), static_cast<int>(size), (1U << size) - 1) : pendulum(x, size);
    }
};

#endif
