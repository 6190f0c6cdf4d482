#include "integral.h"
#include "evaluate.h"
#include "probe.h"

enum { GROUPS = 4, INTERVALS = 16, MAX_LENGTHS = 8 };

/* No stretch is tried after one that resolves this share of what makes an entry judged. */
static const double AMPLE = 0.25;

/* The mean of phi' over [-h, h], both ways. The errors are standard deviations. */
typedef struct {
    double analytic, numeric;
    double quadrature_error, rounding_error;
    double size; /* the norm of the terms of phi': at the origin or on average, whichever is less */
} mean_slope;

static double threshold_of(const mean_slope *m) { return SUSPECT * hypot(m->quadrature_error, m->rounding_error); }

static double norm_of_terms(const checker *c, range along, const double *gradient) {
    double norm = 0;
    for (int64_t i = along.first; i < along.end; i++) {
        norm = hypot(norm, gradient[i] * c->direction[i]);
    }
    return norm;
}

/* The trapezoidal rule. A change of phi' that may come anywhere in an interval leaves 1/12 of its square as variance.
 */
static void integrate_backward(checker *c, range along, double h, mean_slope *m) {
    double previous = 0;
    for (int k = 0; k <= INTERVALS; k++) {
        gt__backward_along(c, along, h * (2.0 * k / INTERVALS - 1));
        const double slope = gt__analytic_slope(c, along);
        m->size += norm_of_terms(c, along, c->gradient) / (INTERVALS + 1);
        if (k > 0) {
            m->analytic += (previous + slope) / 2 / INTERVALS;
            m->quadrature_error = hypot(m->quadrature_error, (slope - previous) / sqrt(12) / INTERVALS);
        }
        previous = slope;
    }
    m->size = fmin(m->size, norm_of_terms(c, along, c->plain_gradient));
}

static void difference_forward(checker *c, range along, double h, mean_slope *m) {
    double *above = c->central[0];
    double *below = c->central[1];
    gt__forward_along(c, along, h, above);
    gt__forward_along(c, along, -h, below);
    double noise = 0;
    double largest_still = 0; /* an output that did not move may have hidden this much */
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->seed[j] == 0) continue;
        if (above[j] == below[j]) {
            largest_still = fmax(largest_still, c->noise[j]);
            continue;
        }
        m->numeric += c->seed[j] * (above[j] - below[j]) / (2 * h);
        noise = hypot(noise, c->seed[j] * c->noise[j]);
    }
    for (int64_t i = along.first; i < along.end; i++) { /* the ends are rounded too */
        if (c->direction[i] != 0) noise = hypot(noise, c->plain_gradient[i] * c->origin[i] * c->precision.epsilon);
    }
    m->rounding_error = sqrt(2) * hypot(noise, largest_still) / (2 * h);
}

/* Shortens the stretch, from the data's spread or a 16-bit step down, until the mean is clear or rounding takes over.
 */
static mean_slope best_mean_slope(checker *c, range along) {
    const input_state *state = &c->inputs[along.input];
    const double longest = is_16_bit(c->precision) ? 1 : fmin(1, ldexp(1, ilogb(state->spread) - ilogb(state->step)));
    mean_slope best = {.quadrature_error = INFINITY};
    for (int k = 0; k < MAX_LENGTHS && !c->is_stopped; k++) {
        const double h = ldexp(longest, -2 * k);
        mean_slope m = {0};
        difference_forward(c, along, h, &m);
        if (!isfinite(m.numeric)) continue;
        if (SUSPECT * m.rounding_error > threshold_of(&best)) break;
        integrate_backward(c, along, h, &m);
        if (threshold_of(&m) < threshold_of(&best)) best = m;
        if (threshold_of(&best) < AMPLE * clear_share(c) * best.size) break;
    }
    return best;
}

static void integrate_group(checker *c, range group) {
    gt__set_direction(c, group, AIM_RANDOM, ENTRY_JUDGED);
    bool any_moves = false;
    for (int64_t i = group.first; i < group.end; i++) {
        any_moves |= c->direction[i] != 0;
    }
    if (!any_moves) return;
    const mean_slope m = best_mean_slope(c, group);
    const double threshold = threshold_of(&m);
    if (!(fabs(m.analytic - m.numeric) <= threshold + c->options.rtol * m.size)) return;
    for (int64_t i = group.first; i < group.end; i++) {
        const double resolution = threshold / fabs(c->direction[i]);
        if (!isfinite(resolution)) continue;
        if (threshold <= clear_share(c) * m.size) c->flags[i] |= ENTRY_JUDGED;
        if (resolution >= c->resolution[i]) continue;
        c->resolution[i] = resolution;
        c->magnitude[i] = fabs(c->plain_gradient[i]);
    }
}

void gt__integrate(checker *c, int input) {
    const int64_t count = part_of(c, input)->count;
    const int64_t groups = count < GROUPS ? count : GROUPS;
    gt__set_plain_seed(c, 1);
    for (int64_t k = 0; k < groups; k++) {
        integrate_group(c, group_of(c, input, k, groups));
    }
}

bool gt__agrees_as_a_whole(checker *c, int input) {
    const range all = whole(c, input);
    gt__set_plain_seed(c, 1);
    gt__set_direction(c, all, AIM_UPHILL, 0);
    const mean_slope m = best_mean_slope(c, all);
    const double threshold = threshold_of(&m);
    return threshold < clear_share(c) * fabs(m.numeric) &&
           fabs(m.analytic - m.numeric) <= threshold + c->options.rtol * fabs(m.numeric);
}
