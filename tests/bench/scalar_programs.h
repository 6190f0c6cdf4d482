/* What the forms of the scalar programs share, so that their results can be compared: in C, on gt::scalar and on CppAD.
 * A case is "det:FORM:SIDE" or "pendulum:FORM:STEPS". */
#ifndef BENCH_SCALAR_PROGRAMS_H
#define BENCH_SCALAR_PROGRAMS_H

#include <math.h>
#include <stdint.h>

enum { ANGLE, SPEED, STIFFNESS, DAMPING, PENDULUM_INPUTS };

#define PENDULUM_TIME_STEP 1e-4

/* From 0 to 1, without a pattern. */
static inline double program_input(int64_t i) { return 0.5 + 0.5 * sin((double)(i * i * i + 2)); }

static inline double checksum_of(double value, const double *gradient, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        value += gradient[i] * (double)(2 + i);
    }
    return value;
}

#endif
