#include "slopes.h"
#include "evaluate.h"
#include "noise.h"

enum { MAX_STEPS = 48 };

/* Of the three steps of one extrapolation. */
static const double LARGEST_OVER_SMALLEST = 4;

/* The extrapolated gap has 4.7 times the noise of the slope, and counts from three standard deviations on. */
static const double GAP_NOISE = 14;

/* One estimate is clearly above another from this factor on. */
static const double CLEARLY = 4;

/* No slope needs to be more exact than this share of rtol. */
static const double ENOUGH = 1e-6;

/* The most that a halving of the step leaves of a smooth function's gap; in theory it is a half. */
static const double CLOSING_GAP = 0.6;

/* Whether the best slope so far is known to a fifth of what makes an entry judged. */
static bool is_precise(const checker *c, int64_t j) { return c->error[j] < clear_share(c) / 5 * fabs(c->slope[j]); }

/* One output at the steps 4h, 2h and h. */
typedef struct {
    double central[3];  /* (y(h) - y(-h)) / 2h    = slope + a h^2 + b h^4 + ... */
    double gap[3];      /* right slope less left  = kink + a h + b h^3 + ... */
    double noise;       /* of a slope at h */
    double least_noise; /* the part of it that smaller steps only make worse */
} differences;

static double extrapolated_slope(const differences *r) {
    return (64 * r->central[2] - 20 * r->central[1] + r->central[0]) / 45;
}

static double extrapolated_gap(const differences *r) { return (16 * r->gap[2] - 10 * r->gap[1] + r->gap[0]) / 7; }

/* With the user's step, the slope is the plain central difference. */
static output_state settle_at_given_step(checker *c, int64_t j, const differences *r, double excused) {
    const gt_gradcheck_options *options = &c->options;
    const double truncation = fabs(r->central[0] - extrapolated_slope(r));
    const double kink = fabs(extrapolated_gap(r));
    c->slope[j] = r->central[0];
    c->error[j] = r->noise / LARGEST_OVER_SMALLEST + fmin(truncation, excused);
    const bool is_kink = kink > GAP_NOISE * r->noise + options->rtol * fabs(c->slope[j]) &&
                         kink > fabs(r->gap[0]) / LARGEST_OVER_SMALLEST;
    return is_kink ? OUTPUT_KINK : OUTPUT_SMOOTH;
}

/* Keeps the better of these steps' slope and the best so far. */
static output_state settle(checker *c, int64_t j, const differences *r) {
    const double slope = extrapolated_slope(r);
    const double truncation = fabs(slope - (4 * r->central[2] - r->central[1]) / 3);
    const double kink = extrapolated_gap(r);
    const double enough = ENOUGH * c->options.rtol * fabs(slope);
    const double floor = r->noise + enough;
    const bool has_gap = fabs(kink) > GAP_NOISE * floor;
    const double error = floor + truncation + (has_gap ? fabs(kink) / 2 : 0);

    /* A gap that does not depend on the step is a kink at the origin itself. */
    const bool is_steady =
        fabs(kink - (2 * r->gap[2] - r->gap[1])) <= 2 * floor && fabs(kink - r->gap[0]) < fabs(kink) / 2;
    if (is_steady && fabs(kink) > CLEARLY * GAP_NOISE * floor) {
        c->slope[j] = slope;
        c->error[j] = floor + truncation;
        c->gap[0][j] = kink;
        return OUTPUT_KINK;
    }
    /* Steps that the function rounds away say nothing against a clear slope from larger ones. */
    const bool is_flat = r->central[2] == 0 && r->gap[2] == 0;
    if (is_flat && is_precise(c, j)) return OUTPUT_SMOOTH;

    /* Large steps can agree with each other and still stride over the function's features. */
    const bool contradicts = fabs(slope - c->slope[j]) > CLEARLY * (error + c->error[j]);
    if (error < c->error[j] || contradicts) {
        c->slope[j] = slope;
        c->error[j] = error;
    }
    const bool converged = truncation <= floor && !has_gap && floor <= CLEARLY * (r->least_noise + enough);
    const bool only_worse = 2 * r->least_noise > c->error[j] && error < NOISE_LIKE * floor;
    return converged || only_worse ? OUTPUT_SMOOTH : OUTPUT_OPEN;
}

/* Takes in the values at +h and -h. Returns the number of outputs that are still open. */
static int64_t add_step(checker *c, double excused, double h, double shared_noise, const double *above,
                        const double *below) {
    int64_t open = 0;
    const bool step_is_given = c->options.step > 0;
    const int64_t count = c->subject->outputs.size;
    for (int64_t j = 0; j < count; j++) {
        if (c->states[j] != OUTPUT_OPEN) continue;
        const double rise = above[j] - c->base[j];
        const double fall = c->base[j] - below[j];
        const double noise = c->noise[j] > shared_noise ? c->noise[j] : shared_noise;
        const differences r = {.central = {c->central[0][j], c->central[1][j], (rise + fall) / (2 * h)},
                               .gap = {c->gap[0][j], c->gap[1][j], (rise - fall) / h},
                               .noise = (noise + ROUNDING * c->precision.epsilon * (fabs(rise) + fabs(fall))) / h,
                               .least_noise = (noise + ROUNDING * c->precision.epsilon * fabs(rise + fall)) / h};
        c->central[0][j] = r.central[1];
        c->central[1][j] = r.central[2];
        c->gap[0][j] = r.gap[1];
        c->gap[1][j] = r.gap[2];
        if (isfinite(r.central[0] + r.central[1] + r.central[2])) {
            c->states[j] = (uint8_t)(step_is_given ? settle_at_given_step(c, j, &r, excused) : settle(c, j, &r));
        }
        open += c->states[j] == OUTPUT_OPEN;
    }
    return open;
}

/* Sets aside the outputs that the largest step does not move. Returns whether it left the domain. */
static bool start(checker *c, const double *above, const double *below) {
    bool left_domain = false;
    const int64_t count = c->subject->outputs.size;
    for (int64_t j = 0; j < count; j++) {
        c->slope[j] = 0;
        if (!isfinite(c->base[j]) || (above[j] == c->base[j] && below[j] == c->base[j])) {
            c->states[j] = OUTPUT_STILL;
            c->error[j] = isfinite(c->base[j]) ? c->noise[j] : (double)INFINITY;
            continue;
        }
        c->states[j] = OUTPUT_OPEN;
        c->error[j] = INFINITY;
        c->central[0][j] = NAN;
        c->central[1][j] = NAN;
        left_domain |= !isfinite(above[j]) || !isfinite(below[j]);
    }
    return left_domain;
}

/* Of the outputs that move. A tiny output is often the difference of ordinary numbers, as in GELU's tail, and has their
 * rounding, though too coarse for gt__measure_output_noise to see. A lone entry can be left to confirm.c, but in a
 * group such false suspects would hide the real one. */
static double mean_rounding(const checker *c) {
    double sum = 0;
    int64_t count = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->states[j] != OUTPUT_OPEN) continue;
        sum += output_epsilon(c, j) * fabs(c->base[j]);
        count++;
    }
    return count > 0 ? ROUNDING * sum / (double)count : 0;
}

/* Until the step no longer moves any entry. */
static int count_steps(const checker *c, range along) {
    if (c->options.step > 0) return LEAST_HALVINGS + 1;
    const precision grid = grid_of(c, along.input);
    double room = LARGEST_OVER_SMALLEST;
    for (int64_t i = along.first; i < along.end; i++) {
        const double spacing = grid.epsilon * fabs(c->origin[i]) + grid.underflow;
        if (fabs(c->direction[i]) > room * spacing) room = fabs(c->direction[i]) / spacing;
    }
    return (int)fmin(log2(room) + 1, MAX_STEPS);
}

/* How much of a given step's truncation error is not held against the backward. It is of the user's choosing only for
 * one entry at the given point; and where the slope is 0, as that of x^3, rtol is taken of the array's typical one. */
static double excused_truncation(const checker *c, range along) {
    if (c->options.step == 0 || length_of(along) > 1 || c->is_at_second_point) return INFINITY;
    return c->options.rtol * c->options.step * gt__typical_size(c->plain_gradient, part_of(c, along.input));
}

/* No step was small enough: a jump, unless the gap was closing. */
static output_state settle_at_last(checker *c, int64_t j) {
    if (!isfinite(c->error[j])) return OUTPUT_LOST;
    const bool is_smooth = is_precise(c, j) || fabs(c->gap[1][j]) < CLOSING_GAP * fabs(c->gap[0][j]);
    c->gap[0][j] = INFINITY;
    return is_smooth ? OUTPUT_SMOOTH : OUTPUT_KINK;
}

slope_summary gt__measure_slopes(checker *c, range along) {
    slope_summary summary = {0};
    double *above = c->values;
    double *below = c->seed;
    const int step_count = count_steps(c, along);
    const bool is_group = length_of(along) > 1;
    const double excused = excused_truncation(c, along);
    int64_t open = 1;
    int64_t moving = 0;
    double shared_noise = 0;
    for (int k = 0; k < step_count && open > 0 && !c->is_stopped; k++) {
        const double h = ldexp(1, -k);
        gt__forward_along(c, along, h, above);
        gt__forward_along(c, along, -h, below);
        if (k == 0) summary.left_domain = start(c, above, below);
        if (k == 0 && is_group) shared_noise = mean_rounding(c);
        open = add_step(c, excused, h, shared_noise, above, below);
        if (k == 0) moving = open;
        if (2 * open > moving) summary.halvings = k + 1;
    }
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->states[j] == OUTPUT_OPEN) c->states[j] = (uint8_t)settle_at_last(c, j);
        summary.moved += c->states[j] == OUTPUT_SMOOTH;
        summary.kinks += c->states[j] == OUTPUT_KINK;
        summary.lost += c->states[j] == OUTPUT_LOST;
    }
    return summary;
}
