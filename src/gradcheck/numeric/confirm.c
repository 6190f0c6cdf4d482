#include "confirm.h"
#include "evaluate.h"
#include "fit.h"

/* A difference of fewer errors than this must also show beside the origin. */
static const double BEYOND_DOUBT = 30;

/* The share of a value that a difference in F64 can still resolve. */
static const double RESOLVABLE = 1e-11;

/* The comparison that is in doubt. */
typedef struct {
    curve phi;
    double analytic, tolerance;
} comparison;

/* ---- What else may explain a difference */

/* How much the backward's result changes with its roundings. Leaves the seed as it was, up to rounding. */
static double backward_noise(const comparison *q) {
    static const struct {
        double seed_factor;
        int roundings;
    } changes[] = {{0.7, 1}, {1.1, 6}, {1, 17}};
    static const double LARGEST_OVER_SEEN = 4; /* of a noise that has been sampled a few times */
    const curve *phi = &q->phi;
    checker *c = phi->checker;
    double noise = c->precision.epsilon * fabs(q->analytic);
    if (phi->end - phi->first == 1) { /* a one-hot seed can round the same way every time, where a full one does not */
        for (int64_t i = phi->along.first; i < phi->along.end; i++) {
            noise = fmax(noise, (is_16_bit(c->precision) ? 1 : LARGEST_OVER_SEEN) * c->gradient_noise[i] *
                                    fabs(c->direction[i]));
        }
    }
    double applied = 1;
    for (size_t k = 0; k < sizeof changes / sizeof *changes; k++) {
        for (int64_t j = phi->first; j < phi->end; j++) {
            c->seed[j] *= changes[k].seed_factor / applied;
        }
        applied = changes[k].seed_factor;
        gt__backward_shrunk(c, changes[k].roundings);
        noise = fmax(noise, fabs(gt__analytic_slope(c, phi->along) / applied - q->analytic));
    }
    return noise;
}

/* Where one entry moves many kinks, as a blank pixel does before ReLUs, the jumps in their slopes can cancel, and
 * finite differences then see a smooth function. The backward is far more exact than they are: its slope at the origin
 * is not the mean of those just beside it, and its gradients on the two sides differ. A smooth function whose backward
 * is wrong only at this very point has the first sign without the second. */
static bool is_at_hidden_kink(const comparison *q, double difference) {
    static const double LEAST_JUMP = 0x1p-6; /* of the difference */
    checker *c = q->phi.checker;
    const range along = q->phi.along;
    const input_state *state = &c->inputs[along.input];
    /* Near enough for little curvature, and far enough to move every entry and what is computed from it. */
    double t = fmin(1, sqrt(c->precision.epsilon) * state->spread / state->step);
    double largest_step = 0;
    for (int64_t i = along.first; i < along.end; i++) {
        if (c->direction[i] == 0) continue;
        t = fmax(t, ulp(grid_of(c, along.input), c->origin[i]) / fabs(c->direction[i]));
        largest_step = fmax(largest_step, fabs(c->direction[i]));
    }

    gt__backward_along(c, along, -t);
    const double left = gt__analytic_slope(c, along);
    copy_values(c->left_gradient, c->gradient, c->subject->inputs.size);
    gt__backward_along(c, along, t);
    const double right = gt__analytic_slope(c, along);
    if (!((q->analytic - (left + right) / 2) / difference > 0.5)) return false;
    const range all = whole(c, along.input);
    for (int64_t i = all.first; i < all.end; i++) {
        if (fabs(c->gradient[i] - c->left_gradient[i]) * largest_step > LEAST_JUMP * fabs(difference)) return true;
    }
    return false;
}

/* A wrong formula is also wrong nearby. A difference that comes from small kinks, or from rounding, is not. */
static bool persists_nearby(const comparison *q, int window, double difference) {
    static const double places[] = {-0.35, -0.12, 0.12, 0.35}; /* in the middle of the window, where its fit is good */
    static const double LEAST_SHARE = 0.4;                     /* of the difference; a kink leaves 0 on one side */
    const curve *phi = &q->phi;
    for (size_t k = 0; k < sizeof places / sizeof *places; k++) {
        const double t = gt__sample_at(phi, places[k] * width_of(window)).t;
        gt__backward_along(phi->checker, phi->along, t);
        const double numeric = gt__fit_window(phi, window, t / width_of(window)).slope;
        if (!((gt__analytic_slope(phi->checker, phi->along) - numeric) / difference > LEAST_SHARE)) return false;
    }
    return true;
}

/* How far phi leaves a line of that slope, from one sample to another. */
static double departure(sample from, sample to, double slope) {
    return fabs(to.value - from.value - slope * (to.t - from.t));
}

/* A function that rounds inside, as log(1 + exp(x)) does at -15, is a staircase, and on one stair it has a clear but
 * false slope. So this goes out along `side` to where the function leaves that slope, and sees whether it does so in a
 * jump that makes up for the difference. */
static bool is_on_a_stair(const comparison *q, int window, double slope, double side) {
    enum { HALVINGS = 24, DOUBLINGS_BEYOND_RANGE = 3 };
    const curve *phi = &q->phi;
    const input_state *state = &phi->checker->inputs[phi->along.input];
    const double extent = state->spread + fabs(phi->checker->origin[phi->along.first]);
    const int doublings = (int)fmax(1, fmin(log2(extent / state->step) + DOUBLINGS_BEYOND_RANGE, MAX_WINDOWS));
    const double difference = fabs(q->analytic - slope);
    const double least_jump = difference / 4; /* for each unit of the distance; the edge of a stair gives 1 or more */
    sample near = {0};
    sample far = {0};
    bool has_departed = false;
    for (int doubling = -window; doubling <= doublings && !has_departed; doubling++) {
        near = far;
        far = gt__sample_at(phi, ldexp(side, doubling));
        if (!isfinite(far.value)) return false;
        has_departed = departure((sample){0}, far, slope) > 2 * least_jump * fabs(far.t);
    }
    if (!has_departed) return false;
    for (int k = 0; k < HALVINGS; k++) {
        const sample middle = gt__sample_at(phi, (near.t + far.t) / 2);
        if (middle.t == near.t || middle.t == far.t) break;
        const double inner = departure(near, middle, slope);
        const double outer = departure(middle, far, slope);
        if (fmax(inner, outer) < least_jump * fabs(near.t)) return false;
        if (inner > outer) {
            far = middle;
        } else {
            near = middle;
        }
    }
    return departure(near, far, slope) >= least_jump * fabs(far.t);
}

/* Formulas lose the digits of their far tails, as 1 + erf(x) does. That is harmless where the difference is below one
 * rounding of a typical gradient and, over the entry's whole range, of a typical output. */
static bool is_lost_among_others(const comparison *q, double difference) {
    const curve *phi = &q->phi;
    const checker *c = phi->checker;
    int64_t i = phi->along.first; /* the entry that moves most */
    for (int64_t k = i; k < phi->along.end; k++) {
        if (fabs(c->direction[k]) > fabs(c->direction[i])) i = k;
    }
    const double slope = fabs(difference / c->direction[i]);
    const double effect = slope * (c->inputs[phi->along.input].spread + fabs(c->origin[i]));
    /* All of a gradient may be a tail, and at order 2 all the outputs too, as those of a saturated softmax are. */
    const double epsilon = c->precision.epsilon;
    if (effect < fmax(RESOLVABLE, epsilon) * c->subject->first_order_size) return true;
    bool is_unresolvable = true;
    bool is_below_rounding = slope < epsilon * gt__typical_size(c->plain_gradient, part_of(c, phi->along.input));
    const part_list *outputs = &c->subject->outputs;
    const part *last = gt__part_at(outputs, phi->end - 1);
    for (const part *p = gt__part_at(outputs, phi->first); p <= last; p++) {
        const double largest = gt__largest_size(c->base, p);
        is_unresolvable &= effect < RESOLVABLE * (largest > 0 ? largest : 1); /* zeros have no scale */
        is_below_rounding &= effect < epsilon * gt__typical_size(c->base, p);
    }
    return is_unresolvable || is_below_rounding;
}

/* `slope` is the probe's on entry, and becomes the best estimate. */
static confirmation confirm(const comparison *q, double *slope) {
    checker *c = q->phi.checker;
    const input_state *state = &c->inputs[q->phi.along.input];
    if (is_lost_among_others(q, q->analytic - *slope)) return MISMATCH_IS_UNPROVEN;
    if (is_at_hidden_kink(q, q->analytic - *slope)) return MISMATCH_IS_KINK;
    if (c->options.step > 0) return MISMATCH_IS_REAL;

    estimate windows[MAX_WINDOWS];
    const int count = gt__fit_windows(&q->phi, windows);
    const int best = gt__best_window(windows, count);
    if (best < 0) return MISMATCH_IS_UNPROVEN;
    const estimate numeric = windows[best];
    const double difference = q->analytic - numeric.slope;
    const bool both_are_noise = state->is_only_noise && !state->is_confirmed && fabs(numeric.slope) <= numeric.error;
    if (both_are_noise || !(fabs(difference) > q->tolerance + numeric.error) || is_lost_among_others(q, difference)) {
        return MISMATCH_IS_UNPROVEN;
    }
    const double error = numeric.error + (is_16_bit(c->precision) ? 1 : 2) * backward_noise(q);
    if (!(fabs(difference) > q->tolerance + error)) return MISMATCH_IS_UNPROVEN;
    /* A stale gradient is right wherever the function's slope passes it, which may be nearby. */
    const bool may_be_stale = findings_of(c, q->phi.along.input)->is_unchanged;
    if (fabs(difference) < BEYOND_DOUBT * error && !may_be_stale && !persists_nearby(q, best, difference)) {
        return MISMATCH_IS_UNPROVEN;
    }
    if (is_on_a_stair(q, best, numeric.slope, 1) || is_on_a_stair(q, best, numeric.slope, -1)) {
        static const int STEP_BELOW_SPREAD = 3; /* in halvings: many stairs, and little curvature */
        findings_of(c, q->phi.along.input)->step_over_stairs = ldexp(1, ilogb(state->spread) - STEP_BELOW_SPREAD);
        return MISMATCH_IS_UNPROVEN;
    }
    *slope = numeric.slope;
    return MISMATCH_IS_REAL;
}

/* ---- From a probe of one entry to one entry of the Jacobian */

/* How far the outputs [first, end) are past what is allowed them, under the probe's seed. */
static double excess_of_outputs(checker *c, range entry, int64_t first, int64_t end) {
    fill_values(c->seed, 0, c->subject->outputs.size);
    double numeric = 0;
    double allowed = DBL_MIN;
    for (int64_t j = first; j < end; j++) {
        const double u = c->probe_seed[j];
        if (u == 0) continue;
        c->seed[j] = u;
        numeric += u * c->slope[j];
        const double tolerance = c->options.rtol * fabs(c->slope[j]) + c->options.atol * c->direction[entry.first];
        allowed = fmax(allowed, fabs(u) * (c->error[j] + tolerance));
    }
    gt__backward(c);
    return fabs(gt__analytic_slope(c, entry) - numeric) / allowed;
}

/* Narrows [first, end) to the outputs that moved, unless the others are more at fault. Most entries move few. */
static void narrow_to_moved(checker *c, range entry, int64_t *first, int64_t *end) {
    int64_t low = *first;
    int64_t high = *end;
    while (low < high && c->states[low] != OUTPUT_SMOOTH) {
        low++;
    }
    while (low < high && c->states[high - 1] != OUTPUT_SMOOTH) {
        high--;
    }
    if (low == high || high - low == *end - *first) return;
    const double inside = excess_of_outputs(c, entry, low, high);
    const double below = low > *first ? excess_of_outputs(c, entry, *first, low) : 0;
    const double above = high < *end ? excess_of_outputs(c, entry, high, *end) : 0;
    if (inside >= fmax(below, above)) {
        *first = low;
        *end = high;
    }
}

/* Finds the output that is most at fault by halving, runs backward for it alone, and returns it. */
static int64_t isolate_output(checker *c, range entry) {
    int64_t first = 0;
    int64_t end = c->subject->outputs.size;
    copy_values(c->probe_seed, c->seed, end);
    narrow_to_moved(c, entry, &first, &end);
    while (end - first > 1) {
        const int64_t middle = first + (end - first) / 2;
        if (excess_of_outputs(c, entry, first, middle) >= excess_of_outputs(c, entry, middle, end)) {
            end = middle;
        } else {
            first = middle;
        }
    }
    fill_values(c->seed, 0, c->subject->outputs.size);
    c->seed[first] = 1;
    gt__backward(c);
    return first;
}

mismatch gt__compare_entry(checker *c, range entry) {
    (void)gt__probe(c, entry, AIM_RANDOM, 0);
    const int64_t j = isolate_output(c, entry);
    const double step = c->direction[entry.first];
    return (mismatch){.input = entry.first,
                      .output = j,
                      .entries = 1,
                      .analytic = c->gradient[entry.first],
                      .numeric = step == 0 ? 0 : c->slope[j] / step};
}

static confirmation confirm_entry(checker *c, const probe *p, mismatch *m) {
    const int64_t j = isolate_output(c, p->along);
    if (c->probe_seed[j] == 0) return MISMATCH_IS_UNPROVEN;
    const double step = c->direction[p->along.first];
    const comparison q = {.phi = {.checker = c, .along = p->along, .first = j, .end = j + 1, .rounding = c->noise[j]},
                          .analytic = gt__analytic_slope(c, p->along),
                          .tolerance = c->options.atol * step + c->options.rtol * fabs(c->slope[j])};
    double slope = c->slope[j];
    if (fabs(q.analytic - slope) <= q.tolerance + SUSPECT * c->error[j]) return MISMATCH_IS_UNPROVEN;
    const confirmation result = confirm(&q, &slope);
    m->output = j;
    m->analytic = q.analytic / step;
    m->numeric = slope / step;
    return result;
}

confirmation gt__confirm_mismatch(checker *c, const probe *p, mismatch *m) {
    const int64_t outputs = c->subject->outputs.size;
    const int64_t entries = length_of(p->along);
    *m = (mismatch){.input = p->along.first, .entries = entries, .excess = excess_of(p)};
    if (entries == 1) {
        const confirmation result = confirm_entry(c, p, m);
        if (result != MISMATCH_IS_UNPROVEN || outputs == 1) return result;
        copy_values(c->seed, c->probe_seed, outputs);
    }
    /* Some faults show only in a sum: one that is small in every entry, or one that a one-hot seed does not meet. */
    if (!(excess_of(p) > 1)) return MISMATCH_IS_UNPROVEN;
    const comparison q = {.phi = {.checker = c, .along = p->along, .end = outputs, .rounding = p->rounding},
                          .analytic = p->analytic,
                          .tolerance = p->tolerance};
    double slope = p->numeric;
    const confirmation result = confirm(&q, &slope);
    const double unit = entries == 1 ? c->direction[p->along.first] : 1;
    m->output = -1;
    m->analytic = p->analytic / unit;
    m->numeric = slope / unit;
    return result;
}
