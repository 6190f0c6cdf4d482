/* Whether agreement means anything: a check that would not have seen an error must not pass. */
#include "checker.h"

#include <stdlib.h>

/* A gradient that cannot be told from 0 is accepted if it is known to be below this share of some yardstick. */
static const double SLIGHT = 0.01;

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a;
    const double y = *(const double *)b;
    return (x > y) - (x < y);
}

double gt__median(double *values, int64_t count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* The most that an output changes when one input's entries go to the far ends of their range, and beyond. A NaN counts
 * as the least change. */
static double reach_of(checker *c, int input, double factor) {
    const span all = whole(c, input);
    double far = c->found[input].spread;
    for (int64_t i = all.first; i < all.end; i++) {
        if (isfinite(c->origin[i])) far = fmax(far, fabs(c->origin[i]));
    }
    for (int64_t i = all.first; i < all.end; i++) {
        c->direction[i] = isfinite(c->origin[i]) ? factor * far * next_weight(c) : 0;
    }
    double reach = 0;
    for (int side = -1; side <= 1; side += 2) {
        gt__forward_at(c, all, side, c->values);
        for (int64_t j = 0; j < c->subject->outputs.size; j++) {
            if (c->values[j] == c->base[j]) continue;
            const double change = fabs(c->values[j] - c->base[j]);
            reach = fmax(reach, isfinite(change) ? change : DBL_MIN);
        }
    }
    return reach;
}

bool gt__uses_inputs(checker *c) {
    for (int64_t i = 0; i < c->subject->inputs.size; i++) {
        if (c->resolution[i] > 0) return true;
    }
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (reach_of(c, input, 4) > 0 || reach_of(c, input, 1e6) > 0) return true;
    }
    return false;
}

/* The root mean square, with 0 for the entries that are not judged. */
static double typical_gradient(const checker *c, int input) {
    const span all = whole(c, input);
    double norm = 0;
    for (int64_t i = all.first; i < all.end; i++) {
        if (c->flags[i] & ENTRY_JUDGED) norm = hypot(norm, c->magnitude[i]);
    }
    return norm / sqrt((double)(all.end - all.first));
}

/* Marks the entries whose resolution is at most `enough` as judged, and counts the others, but for kinks. Returns
 * whether they are at most half of those that have an effect, kinks among them. */
static bool judge(checker *c, int input, double enough) {
    const span all = whole(c, input);
    int64_t explained = 0;
    int64_t unjudged = 0;
    for (int64_t i = all.first; i < all.end; i++) {
        if (c->resolution[i] <= enough) c->flags[i] |= ENTRY_JUDGED;
        explained += (c->flags[i] & (ENTRY_JUDGED | ENTRY_KINK)) && c->resolution[i] > 0;
        unjudged += !(c->flags[i] & (ENTRY_JUDGED | ENTRY_KINK));
    }
    c->found[input].unjudged = unjudged;
    return unjudged <= explained;
}

static bool is_judged(checker *c, int input) {
    const double always_enough = 10 * fmax(c->subject->options.atol, c->subject->negligible);
    return judge(c, input, fmax(CLEAR * typical_gradient(c, input), always_enough));
}

double gt__range_of_outputs(const checker *c) {
    double low = INFINITY;
    double high = -(double)INFINITY;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (!isfinite(c->base[j])) continue;
        low = fmin(low, c->base[j]);
        high = fmax(high, c->base[j]);
    }
    return high - low;
}

/* Whether the outputs keep within their rounding, and within `limit`, however one input's entries move. */
static bool is_constant(checker *c, int input, double limit) {
    double noise = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (isfinite(c->noise[j])) noise = fmax(noise, c->noise[j]);
    }
    return fmax(reach_of(c, input, 1), reach_of(c, input, 4)) <= fmin(NOISE_LIKE * noise, limit);
}

/* Whether a gradient that noise hides is as good as 0. `effect` is the most that any input moves the outputs over its
 * own spread. Where the data gives no yardstick, 1 serves. */
static bool is_flat(checker *c, int input, double effect) {
    const findings *f = &c->found[input];
    /* Steps beyond the data's spread make any bounded function look flat, so they earn nothing here. */
    const double share = SLIGHT * fmin(1, f->spread / f->step);
    /* The gradient is 0 by cancellation, as that of a softmax's sum. */
    if (f->is_only_noise && judge(c, input, share * fmax(effect / f->spread, 1))) return true;
    if (c->subject->options.step > 0) return false;
    if (f->is_only_noise && is_constant(c, input, SLIGHT / 10 * fmax(effect, f->spread))) {
        return judge(c, input, DBL_MAX);
    }
    /* The function is flat here though not elsewhere, as a saturated softmax. */
    const double reach = fmax(reach_of(c, input, 4), reach_of(c, input, 64));
    return judge(c, input, SLIGHT * share * fmin(reach, fmax(gt__range_of_outputs(c), 1)) / f->spread);
}

static double sensitivity_of(checker *c, int input) {
    const span all = whole(c, input);
    const gt_gradcheck_options *options = &c->subject->options;
    double *shares = c->gradient;
    int64_t count = 0;
    const double typical = typical_gradient(c, input);
    bool is_clear = false;
    for (int64_t i = all.first; i < all.end; i++) {
        if (!isfinite(c->resolution[i]) || !(c->magnitude[i] > SLIGHT * typical)) continue;
        shares[count++] = (c->resolution[i] + options->atol) / c->magnitude[i] + options->rtol;
        is_clear |= c->resolution[i] < c->magnitude[i] * sqrt((double)(all.end - all.first));
    }
    return is_clear && !c->found[input].is_only_noise ? gt__median(shares, count) : 0;
}

void gt__weigh_evidence(checker *c) {
    const layout *inputs = &c->subject->inputs;
    double effect = 0;
    for (int input = 0; input < inputs->count; input++) {
        effect = fmax(effect, typical_gradient(c, input) * c->found[input].spread);
    }
    for (int input = 0; input < inputs->count; input++) {
        if (c->found[input].worst.excess > 0) continue;
        if (!is_judged(c, input) && c->subject->options.step == 0) gt__integrate(c, input);
        if (is_judged(c, input)) {
            c->found[input].sensitivity = sensitivity_of(c, input);
        } else {
            c->found[input].is_flat = is_flat(c, input, effect);
            c->found[input].lacks_evidence = !c->found[input].is_flat;
        }
    }
    /* An array may be all kinks, as a zero bias before a ReLU is, but not every array. */
    for (int64_t i = 0; i < inputs->size; i++) {
        if (c->flags[i] & ENTRY_JUDGED) return;
    }
    for (int input = 0; input < inputs->count; input++) {
        c->found[input].lacks_evidence = true;
    }
}
