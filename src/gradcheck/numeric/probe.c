#include "probe.h"
#include "evaluate.h"
#include "noise.h"

enum { SEEDS_FOR_ONE = 4, SEEDS_FOR_A_GROUP = 2 };

/* A smaller seed is left out, as its products could underflow in F32. */
static const double LEAST_SEED = 0x1p-60;

/* An output that did not move at all hides less than one that moved with the same noise. */
static const double STILL_SHARE = 0.5;

/* The least standard deviation of a rounding, in units of epsilon * |value|. */
static const double LEAST_ROUNDING = 0.25;

double gt__analytic_slope(const checker *c, range along) {
    double sum = 0;
    for (int64_t i = along.first; i < along.end; i++) {
        sum += c->gradient[i] * c->direction[i];
    }
    return sum;
}

/* Sums over the outputs that take part. */
typedef struct {
    double error, rounding; /* norms of the terms' errors, and of their last places */
    double seeds, terms;    /* sums of sizes */
} output_sums;

/* Seeds the outputs in the state `wanted`, and the still ones, and sets the probe's numeric side. An output whose error
 * is above the typical gets that much less of the seed, so that no few of them drown the rest. Errors are summed in
 * units of the typical one, whose square might leave the range. */
static output_sums choose_seed(checker *c, probe *p, output_state wanted, int attempt) {
    const bool any = (wanted == OUTPUT_KINK ? p->outputs.kinks : p->outputs.moved) > 0;
    const double typical = gt__typical_error(c, any ? wanted : OUTPUT_STILL);
    const uint64_t first_draw = (uint64_t)attempt << 56;
    output_sums sums = {.rounding = 1};
    double still_error = any ? 0 : 1; /* of only one still output, as few of them can depend on these entries */
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        c->seed[j] = 0;
        if (c->states[j] != wanted && c->states[j] != OUTPUT_STILL) continue;
        const double share = c->error[j] > typical ? typical / c->error[j] : 1;
        const double u = gt__exact_seed(c, share * weight_at(first_draw + (uint64_t)j));
        if (fabs(u) < LEAST_SEED) continue;
        c->seed[j] = u;
        const double error = fabs(u) * c->error[j] / typical;
        if (c->states[j] == OUTPUT_STILL) {
            if (STILL_SHARE * error > still_error) still_error = STILL_SHARE * error;
            continue;
        }
        const double last_place = u * output_epsilon(c, j) * c->base[j] / typical;
        const double term = u * c->slope[j];
        sums.error += error * error;
        sums.rounding += last_place * last_place;
        sums.seeds += fabs(u);
        sums.terms += fabs(term);
        p->numeric += term;
        if (fabs(term) > p->largest_term) p->largest_term = fabs(term);
    }
    sums.error = typical * sqrt(sums.error + still_error * still_error);
    sums.rounding = typical * sqrt(sums.rounding);
    return sums;
}

static probe compare(checker *c, range along, slope_summary outputs, output_state wanted, int attempt) {
    probe p = {.along = along, .outputs = outputs};
    const output_sums sums = choose_seed(c, &p, wanted, attempt);
    gt__backward(c);
    p.analytic = gt__analytic_slope(c, along);
    const bool is_group = length_of(along) > 1;
    const double epsilon = c->precision.epsilon;
    double step_sum = 0;
    double analytic_sum = 0;
    double plain_sum = 0;
    double input_sizes = 0; /* a group's entries cannot all be moved by just the step */
    for (int64_t i = along.first; i < along.end; i++) {
        if (c->direction[i] == 0) continue;
        step_sum += fabs(c->direction[i]);
        analytic_sum += fabs(c->gradient[i] * c->direction[i]);
        plain_sum += fabs(c->plain_gradient[i] * c->direction[i]);
        if (is_group) input_sizes = hypot(input_sizes, c->gradient[i] * c->origin[i]);
        p.size = hypot(p.size, c->gradient[i] * c->direction[i]);
    }
    p.step = gt__norm(c->direction + along.first, length_of(along));
    p.threshold = SUSPECT * (sums.error + ROUNDING * epsilon * p.size + c->precision.underflow * p.step);
    p.rounding = LEAST_ROUNDING * (sums.rounding + grid_of(c, along.input).epsilon * input_sizes);
    p.tolerance = c->options.atol * fmax(sums.seeds, 1) * step_sum + c->options.rtol * sums.terms;
    if (is_group) {
        /* Terms may cancel in the slopes. And a sum may hide many stairs (see confirm.c), each of a rounding's size. */
        p.tolerance += c->options.rtol * fmax(analytic_sum - sums.terms, 0) +
                       epsilon * plain_sum * (is_16_bit(c->precision) ? 1 : SUSPECT);
    }
    return p;
}

probe gt__probe(checker *c, range along, aim how, unsigned skipped) {
    gt__set_direction(c, along, how, skipped);
    const slope_summary outputs = gt__measure_slopes(c, along);
    /* Seed 0 is the plain one, for which the direction is uphill. The second point otherwise gets new seeds. */
    const int first = c->is_at_second_point && how != AIM_UPHILL ? SEEDS_FOR_ONE : 0;
    probe p = compare(c, along, outputs, OUTPUT_SMOOTH, first);
    /* Under one seed an entry's terms may happen to cancel, which would hide an error in proportion to them. For a lone
     * entry that can be seen; a group simply gets a second seed. */
    const bool is_alone = length_of(along) == 1;
    const int seeds = is_alone ? SEEDS_FOR_ONE : SEEDS_FOR_A_GROUP;
    for (int attempt = 1; attempt < seeds && outputs.moved > 1; attempt++) {
        if (is_suspect(&p) || (is_alone && fabs(p.numeric) >= p.largest_term / 2)) break;
        p = compare(c, along, outputs, OUTPUT_SMOOTH, first + attempt);
    }
    return p;
}

probe gt__probe_kinks(checker *c, const probe *last) { return compare(c, last->along, last->outputs, OUTPUT_KINK, 0); }
