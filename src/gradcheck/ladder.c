/* The slopes of all outputs along one direction. Steps halve until each output has settled, so each gets the step that
 * suits it: one beside a kink or a pole goes on long after the others have stopped. */
#include "checker.h"

#include <string.h>

enum { MAX_RUNGS = 48, NOISE_SAMPLES = 12 };

/* Rounding to nearest leaves at most this standard deviation, in units of epsilon * |value|. */
static const double ROUNDING = 0.3;

/* The extrapolated gap has 4.7 times the noise of the slope, and counts from three standard deviations on. */
static const double GAP_NOISE = 14;

/* No slope needs to be more exact than this share of rtol. */
static const double ENOUGH = 1e-6;

/* Third differences over steps of a few units in the last place cancel the function, and leave its rounding with
 * 1 + 9 + 9 + 1 times the variance (More and Wild, "Estimating computational noise", 2011). */
void gt__measure_noise(checker *c) {
    const subject *s = c->subject;
    double *recent[4] = {c->central[0], c->central[1], c->gap[0], c->gap[1]};
    memset(c->noise, 0, gt__bytes_of(GT_F64, s->outputs.size));
    for (int input = 0; input < s->inputs.count; input++) {
        const span all = whole(c, input);
        for (int64_t i = all.first; i < all.end; i++) {
            const double x = c->origin[i];
            const double unit = isnormal(x) ? ldexp(c->epsilon, ilogb(x)) : 0;
            c->direction[i] = -copysign(unit * round(64 * fabs(next_weight(c)) - 24), x); /* exact, being towards 0 */
        }
    }
    for (int k = 0; k < NOISE_SAMPLES + 3; k++) {
        for (int64_t i = 0; i < s->inputs.size; i++) {
            c->point[i] = c->origin[i] + (k + 1) * c->direction[i];
        }
        double *y = recent[k % 4];
        gt__forward_at(c, (span){0}, 1, y);
        for (int64_t j = 0; k >= 3 && j < s->outputs.size; j++) {
            const double third =
                (y[j] - recent[(k + 1) % 4][j]) - 3 * (recent[(k + 3) % 4][j] - recent[(k + 2) % 4][j]);
            if (isfinite(third)) c->noise[j] += fabs(third);
        }
    }
    memcpy(c->point, c->origin, gt__bytes_of(GT_F64, s->inputs.size));
    const double to_deviation = 1.25 / sqrt(20) / NOISE_SAMPLES; /* a normal's deviation is 1.25 of its mean size */
    const double underflow = c->epsilon > DBL_EPSILON ? (double)FLT_MIN : DBL_MIN;
    for (int64_t j = 0; j < s->outputs.size; j++) {
        c->noise[j] = fmax(c->noise[j] * to_deviation, ROUNDING * c->epsilon * fabs(c->base[j])) + underflow;
    }
}

/* One output at the steps 4h, 2h and h. */
typedef struct {
    double central[3];  /* (y(h) - y(-h)) / 2h    = slope + a h^2 + b h^4 + ... */
    double gap[3];      /* right slope less left  = kink + a h + b h^3 + ... */
    double noise;       /* of a slope at h */
    double least_noise; /* the part of it that smaller steps only make worse */
} rungs;

static double extrapolated_slope(const rungs *r) {
    return (64 * r->central[2] - 20 * r->central[1] + r->central[0]) / 45;
}

static double extrapolated_gap(const rungs *r) { return (16 * r->gap[2] - 10 * r->gap[1] + r->gap[0]) / 7; }

/* With the user's step, the slope is the plain central difference. A group moves further than that step, so its
 * truncation error is not of the user's choosing. */
static output_state settle_at_given_step(checker *c, int64_t j, const rungs *r, bool is_group) {
    const gt_gradcheck_options *options = &c->subject->options;
    const double truncation = fabs(r->central[0] - extrapolated_slope(r));
    const double excused = options->atol > 0 ? 0 : c->subject->negligible * options->step;
    const double kink = fabs(extrapolated_gap(r));
    c->slope[j] = r->central[0];
    c->error[j] = r->noise / 4 + (is_group ? truncation : fmin(truncation, excused));
    const bool is_kink = kink > GAP_NOISE * r->noise + options->rtol * fabs(c->slope[j]) && kink > fabs(r->gap[0]) / 4;
    return is_kink ? OUTPUT_KINK : OUTPUT_SMOOTH;
}

/* Keeps the better of these rungs' slope and the best so far. */
static output_state settle(checker *c, int64_t j, const rungs *r) {
    const double slope = extrapolated_slope(r);
    const double truncation = fabs(slope - (4 * r->central[2] - r->central[1]) / 3);
    const double kink = extrapolated_gap(r);
    const double enough = ENOUGH * c->subject->options.rtol * fabs(slope);
    const double floor = r->noise + enough;
    const bool has_gap = fabs(kink) > GAP_NOISE * floor;
    const double error = floor + truncation + (has_gap ? fabs(kink) / 2 : 0);

    /* A gap that does not depend on the step is a kink at the origin itself. */
    const bool is_steady =
        fabs(kink - (2 * r->gap[2] - r->gap[1])) <= 2 * floor && fabs(kink - r->gap[0]) < fabs(kink) / 2;
    if (is_steady && fabs(kink) > 4 * GAP_NOISE * floor) {
        c->slope[j] = slope;
        c->error[j] = floor + truncation;
        c->gap[0][j] = kink;
        return OUTPUT_KINK;
    }
    /* Steps that the function rounds away say nothing against a clear slope from larger ones. */
    const bool is_flat = r->central[2] == 0 && r->gap[2] == 0;
    if (is_flat && c->error[j] < fabs(c->slope[j]) / 100) return OUTPUT_SMOOTH;

    /* Large steps can agree with each other and still stride over the function's features. */
    const bool contradicts = fabs(slope - c->slope[j]) > 4 * (error + c->error[j]);
    if (error < c->error[j] || contradicts) {
        c->slope[j] = slope;
        c->error[j] = error;
    }
    const bool converged = truncation <= floor && !has_gap && floor <= 4 * (r->least_noise + enough);
    const bool only_worse = 2 * r->least_noise > c->error[j] && error < NOISE_LIKE * floor;
    return converged || only_worse ? OUTPUT_SMOOTH : OUTPUT_OPEN;
}

/* Takes in the values at +h and -h. Returns the number of outputs that are still open. */
static int64_t add_rung(checker *c, bool is_group, double h, double shared_noise, const double *above,
                        const double *below) {
    int64_t open = 0;
    const bool step_is_given = c->subject->options.step > 0;
    const int64_t count = c->subject->outputs.size;
    for (int64_t j = 0; j < count; j++) {
        if (c->states[j] != OUTPUT_OPEN) continue;
        const double rise = above[j] - c->base[j];
        const double fall = c->base[j] - below[j];
        const double noise = c->noise[j] > shared_noise ? c->noise[j] : shared_noise;
        const rungs r = {.central = {c->central[0][j], c->central[1][j], (rise + fall) / (2 * h)},
                         .gap = {c->gap[0][j], c->gap[1][j], (rise - fall) / h},
                         .noise = (noise + ROUNDING * c->epsilon * (fabs(rise) + fabs(fall))) / h,
                         .least_noise = (noise + ROUNDING * c->epsilon * fabs(rise + fall)) / h};
        c->central[0][j] = r.central[1];
        c->central[1][j] = r.central[2];
        c->gap[0][j] = r.gap[1];
        c->gap[1][j] = r.gap[2];
        if (isfinite(r.central[0] + r.central[1] + r.central[2])) {
            c->states[j] = (uint8_t)(step_is_given ? settle_at_given_step(c, j, &r, is_group) : settle(c, j, &r));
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
 * rounding, though too coarse for gt__measure_noise to see. A lone entry can be left to the verdict, but in a group
 * such false suspects would hide the real one. */
static double mean_rounding(const checker *c) {
    double sum = 0;
    int64_t count = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->states[j] != OUTPUT_OPEN) continue;
        sum += c->epsilon * fabs(c->base[j]);
        count++;
    }
    return count > 0 ? ROUNDING * sum / (double)count : 0;
}

/* Until the step no longer moves any entry. */
static int count_rungs(const checker *c, span along) {
    if (c->subject->options.step > 0) return 3;
    const gt_dtype dtype = part_of(c, along.input)->dtype;
    double room = 4;
    for (int64_t i = along.first; i < along.end; i++) {
        const double spacing = epsilon_of(dtype) * fabs(c->origin[i]) + tiniest(dtype);
        if (fabs(c->direction[i]) > room * spacing) room = fabs(c->direction[i]) / spacing;
    }
    return (int)fmin(log2(room) + 1, MAX_RUNGS);
}

ladder_summary gt__descend_ladder(checker *c, span along) {
    ladder_summary summary = {0};
    double *above = c->values;
    double *below = c->seed;
    const int rung_count = count_rungs(c, along);
    const bool is_group = along.end - along.first > 1;
    int64_t open = 1;
    int64_t moving = 0;
    double shared_noise = 0;
    for (int rung = 0; rung < rung_count && open > 0 && !c->stopped; rung++) {
        const double h = ldexp(1, -rung);
        gt__forward_at(c, along, h, above);
        gt__forward_at(c, along, -h, below);
        if (rung == 0) summary.left_domain = start(c, above, below);
        if (rung == 0 && is_group) shared_noise = mean_rounding(c);
        open = add_rung(c, is_group, h, shared_noise, above, below);
        if (rung == 0) moving = open;
        if (2 * open > moving) summary.depth = rung + 1;
    }
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (c->states[j] == OUTPUT_OPEN && !isfinite(c->error[j])) c->states[j] = OUTPUT_LOST;
        if (c->states[j] == OUTPUT_OPEN) { /* no step was small enough: a jump, unless the gap was closing */
            const bool vanishes = fabs(c->central[1][j]) < 0.9 * fabs(c->central[0][j]) && c->gap[1][j] == 0;
            if (vanishes) c->error[j] += fabs(c->slope[j]); /* as the slope of x |x| does at 0 */
            const bool is_clear =
                vanishes || c->error[j] < fabs(c->slope[j]) / 100 || fabs(c->gap[1][j]) < 0.6 * fabs(c->gap[0][j]);
            c->states[j] = is_clear ? OUTPUT_SMOOTH : OUTPUT_KINK;
            c->gap[0][j] = INFINITY;
        }
        summary.moved += c->states[j] == OUTPUT_SMOOTH;
        summary.kinks += c->states[j] == OUTPUT_KINK;
        summary.lost += c->states[j] == OUTPUT_LOST;
    }
    return summary;
}
