#include "evidence.h"
#include "evaluate.h"
#include "integral.h"
#include "noise.h"

/* A gradient that cannot be told from 0 is accepted if it is known to be below this share of some yardstick. */
static const double SLIGHT = 0.01;

/* Distances, in units of an input's largest entry. */
static const double NEAR = 1;
static const double FAR = 4;

static const double ANYWHERE = 1e6;

/* An entry whose error is known to be within this many times atol is judged, whatever its gradient. */
static const double NEAR_ATOL = 10;

/* The most that an output changes when one input's entries go that far. A NaN counts as the least change. */
static double reach_of(checker *c, int input, double distance) {
    const range all = whole(c, input);
    const double unit = fmax(c->inputs[input].spread, gt__largest_size(c->origin, part_of(c, input)));
    for (int64_t i = all.first; i < all.end; i++) {
        c->direction[i] = isfinite(c->origin[i]) ? distance * unit * next_weight(c) : 0;
    }
    double reach = 0;
    for (int side = -1; side <= 1; side += 2) {
        gt__forward_along(c, all, side, c->values);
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
        if (reach_of(c, input, FAR) > 0 || reach_of(c, input, ANYWHERE) > 0) return true;
    }
    return false;
}

/* The root mean square, with 0 for the entries that are not judged. */
static double typical_gradient(const checker *c, int input) {
    const range all = whole(c, input);
    double norm = 0;
    for (int64_t i = all.first; i < all.end; i++) {
        if (c->flags[i] & ENTRY_JUDGED) norm = hypot(norm, c->magnitude[i]);
    }
    return norm / sqrt((double)length_of(all));
}

/* Marks the entries whose resolution is at most `enough` as judged, and counts the others, but for kinks. Returns
 * whether they are at most half of those that have an effect, kinks among them, and not all are kinks. */
static bool judge(checker *c, int input, double enough) {
    const range all = whole(c, input);
    int64_t explained = 0;
    int64_t unjudged = 0;
    bool any_judged = false;
    for (int64_t i = all.first; i < all.end; i++) {
        if (c->resolution[i] <= enough) c->flags[i] |= ENTRY_JUDGED;
        explained += (c->flags[i] & (ENTRY_JUDGED | ENTRY_KINK)) && c->resolution[i] > 0;
        unjudged += !(c->flags[i] & (ENTRY_JUDGED | ENTRY_KINK));
        any_judged |= (c->flags[i] & ENTRY_JUDGED) != 0;
    }
    findings_of(c, input)->unjudged = unjudged;
    return unjudged <= explained && any_judged;
}

/* Whether the outputs keep within their rounding, and within `limit`, however one input's entries move. */
static bool is_constant(checker *c, int input, double limit) {
    double noise = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (isfinite(c->noise[j])) noise = fmax(noise, c->noise[j]);
    }
    return fmax(reach_of(c, input, NEAR), reach_of(c, input, FAR)) <= fmin(NOISE_LIKE * noise, limit);
}

/* The most that any input moves the outputs over its own spread. */
static double largest_effect(const checker *c) {
    double effect = 0;
    for (int input = 0; input < c->subject->inputs.count; input++) {
        effect = fmax(effect, typical_gradient(c, input) * c->inputs[input].spread);
    }
    return effect;
}

/* Whether the gradient is 0 by cancellation, as that of a softmax's sum. Where the data gives no yardstick, 1 serves.
 */
static bool is_flat(checker *c, int input) {
    const input_state *state = &c->inputs[input];
    if (!state->is_only_noise || state->is_confirmed) return false;
    const double effect = largest_effect(c);
    const double slight = is_16_bit(c->precision) ? clear_share(c) : SLIGHT;
    /* Steps beyond the data's spread make any bounded function look flat, so they earn nothing here. */
    const double share = slight * fmin(1, state->spread / state->step);
    if (judge(c, input, share * fmax(effect / state->spread, 1))) return true;
    const double limit = (is_16_bit(c->precision) ? slight : slight / 10) * fmax(effect, state->spread);
    return c->options.step == 0 && is_constant(c, input, limit) && judge(c, input, DBL_MAX);
}

/* Overwrites `gradient`. */
static double sensitivity_of(checker *c, int input) {
    const range all = whole(c, input);
    double *shares = c->gradient;
    int64_t count = 0;
    const double typical = typical_gradient(c, input);
    bool is_clear = false;
    for (int64_t i = all.first; i < all.end; i++) {
        if (!isfinite(c->resolution[i]) || !(c->magnitude[i] > SLIGHT * typical)) continue;
        shares[count++] = (c->resolution[i] + c->options.atol) / c->magnitude[i] + c->options.rtol;
        is_clear |= c->resolution[i] < c->magnitude[i] * sqrt((double)length_of(all));
    }
    return is_clear && (typical > 0 || is_16_bit(c->precision)) ? gt__median(shares, count) : 0;
}

void gt__weigh_evidence(checker *c, int input) {
    findings *f = findings_of(c, input);
    const double enough = fmax(clear_share(c) * typical_gradient(c, input), NEAR_ATOL * c->options.atol);
    f->lacks_evidence = !judge(c, input, enough);
    f->sensitivity = f->lacks_evidence ? 0 : sensitivity_of(c, input);
}

static bool any_has_evidence(const checker *c) {
    for (int input = 0; input < c->subject->inputs.count; input++) {
        if (!findings_of(c, input)->lacks_evidence) return true;
    }
    return false;
}

void gt__seek_more_evidence(checker *c, int input) {
    findings *f = findings_of(c, input);
    if (f->unjudged == 0 && any_has_evidence(c)) { /* an array may be all kinks wherever it is, but not every array */
        f->lacks_evidence = false;
        return;
    }
    gt__measure_gradient_noise(c);
    f->lacks_evidence = !is_flat(c, input);
    if (!f->lacks_evidence || c->options.step > 0) return;
    gt__integrate(c, input);
    gt__weigh_evidence(c, input);
    /* One entry may not move a 16-bit sum at all, and the user has no more precision to turn to. The sensitivity then
     * says how little was seen of each. */
    if (f->lacks_evidence && is_16_bit(c->precision) && gt__agrees_as_a_whole(c, input)) {
        f->lacks_evidence = false;
        f->sensitivity = sensitivity_of(c, input);
    }
}
