#include "steps.h"
#include "slopes.h"

enum {
    STEP_BITS = 9,     /* a step has no more */
    F64_HALVINGS = 10, /* F64 can afford to start this far below the spread */
    MAX_HALVINGS = 10, /* that most outputs may need, before the first step is made smaller */
    MAX_GROWTHS = 9
};

/* A slope is precise enough within these shares of the root of epsilon, and of rtol. */
static const double SHARE_OF_ROOT = 1e-2;
static const double SHARE_OF_ROOT_IN_16_BITS = 0.1;
static const double SHARE_OF_RTOL = 1e-4;

/* In 16 bits a step must not overshoot: from afar GELU cannot be told from a ReLU, and would seem to have a kink. */
static double growth_factor(const checker *c) { return is_16_bit(c->precision) ? 2 : 8; }

/* A step of few bits, and well above x's last place, stays exact as it is halved. 16 bits have room for only the two
 * halvings that an extrapolation needs. */
static double step_for(checker *c, int input, int64_t i, aim how, bool is_alone) {
    const input_state *state = &c->inputs[input];
    const precision grid = grid_of(c, input);
    const double x = c->origin[i];
    double weight = is_alone || how == AIM_LEVEL ? 1 : next_weight(c);
    if (how == AIM_UPHILL && c->plain_gradient[i] != 0) weight = copysign(weight, c->plain_gradient[i]);
    if (c->options.step > 0) return rounded(storage_of(c, input), x + weight * c->options.step) - x;
    if (state->keeps_sign && x == 0 && !is_alone) return 0;

    const double least_grain = (is_16_bit(grid) ? 4 : 16) * ulp(grid, x);
    const double least_size = (is_16_bit(grid) ? 4 : 64) * ulp(grid, x);
    const double size = fmax(state->keeps_sign ? fmin(state->step, fabs(x) / 2) : state->step, least_size);
    const double grain = fmax(ldexp(1, ilogb(size) - STEP_BITS), least_grain);
    return grain * round(weight * size / grain);
}

void gt__set_direction(checker *c, range along, aim how, unsigned skipped) {
    for (int64_t i = along.first; i < along.end; i++) {
        const bool moves = isfinite(c->origin[i]) && !(c->flags[i] & skipped);
        c->direction[i] = moves ? step_for(c, along.input, i, how, length_of(along) == 1) : 0;
    }
}

/* Outputs with no slope, as a ReLU that is off, can be exact, and count only if there are no others. The mean stays
 * near enough to the largest for F32 to hold their ratio. */
double gt__typical_error(const checker *c, output_state state) {
    enum { MAX_BITS_BELOW_LARGEST = 40 };
    struct {
        int64_t sum, count;
        int largest;
    } exponents[2] = {{.largest = DBL_MIN_EXP}, {.largest = DBL_MIN_EXP}}; /* without a slope, and with one */
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->states[j] != state || !isnormal(c->error[j])) continue;
        const int exponent = ilogb(c->error[j]);
        const int kind = c->slope[j] != 0;
        exponents[kind].sum += exponent;
        exponents[kind].count++;
        if (exponent > exponents[kind].largest) exponents[kind].largest = exponent;
    }
    const int kind = exponents[1].count > 0;
    if (exponents[kind].count == 0) return DBL_MIN;
    const int mean = (int)(exponents[kind].sum / exponents[kind].count);
    return fmax(ldexp(2, mean), ldexp(1, exponents[kind].largest - MAX_BITS_BELOW_LARGEST));
}

static bool has_one_sign(const checker *c, range all) {
    bool positive = false;
    bool negative = false;
    for (int64_t i = all.first; i < all.end; i++) {
        positive |= c->origin[i] > 0;
        negative |= c->origin[i] < 0;
    }
    return positive != negative;
}

/* Whether rounding, and not curvature, keeps the last slopes from being clear. */
static bool wants_larger_step(const checker *c, range all, slope_summary outputs) {
    if (outputs.kinks > 0 || outputs.left_domain) return false;
    if (outputs.moved == 0) return true;
    if (outputs.halvings > LEAST_HALVINGS) return false;
    const double entries_per_output = fmax(1, (double)length_of(all) / (double)outputs.moved);
    const double share = is_16_bit(c->precision) ? SHARE_OF_ROOT_IN_16_BITS : SHARE_OF_ROOT;
    const double wanted = share * sqrt(c->precision.epsilon / entries_per_output) + SHARE_OF_RTOL * c->options.rtol;
    int64_t unclear = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        unclear += c->states[j] == OUTPUT_SMOOTH && c->error[j] > wanted * fabs(c->slope[j]);
    }
    return 2 * unclear > outputs.moved;
}

/* The halving finds its own way down, so the first step must only be large enough. */
void gt__choose_step(checker *c, int input) {
    input_state *state = &c->inputs[input];
    const range all = whole(c, input);
    const double first_step = ldexp(1, ilogb(state->spread) - (is_f64(c->precision) ? F64_HALVINGS : 0));
    state->step = c->options.step > 0 ? c->options.step : first_step;
    state->keeps_sign = false;
    if (c->options.step > 0) return;
    double last_error = INFINITY;
    for (int growth = 0; growth < MAX_GROWTHS; growth++) {
        gt__set_direction(c, all, AIM_RANDOM, 0);
        const slope_summary outputs = gt__measure_slopes(c, all);
        /* Values too small to move anything are as good as zeros, which have no scale. */
        if (growth == 0 && state->spread < 1 && outputs.moved + outputs.kinks + outputs.lost == 0) {
            state->spread = 1;
            gt__choose_step(c, input);
            return;
        }
        if (growth == 0) state->keeps_sign = outputs.left_domain && has_one_sign(c, all);
        /* Most entries needed far smaller steps. Beginning nearer to those keeps them exact. */
        if (outputs.halvings > MAX_HALVINGS && !outputs.left_domain && 2 * outputs.moved > length_of(all)) {
            state->step = ldexp(state->step, MAX_HALVINGS - outputs.halvings);
            return;
        }
        const double error = outputs.moved > 0 ? gt__typical_error(c, OUTPUT_SMOOTH) / state->step : (double)INFINITY;
        if (!wants_larger_step(c, all, outputs) || error > last_error) return;
        last_error = error / cbrt(growth_factor(c));
        state->step *= growth_factor(c);
        if (growth == MAX_GROWTHS - 1 && outputs.moved == 0) state->step = first_step;
    }
}
