/* One comparison of u . (J v) by finite differences with (J^T u) . v by backward, and the choice of v and u. */
#include "checker.h"

enum { SEEDS = 4, SAMPLES = 64 };

/* Takes up to SAMPLES values, evenly spaced, and returns their number. Zeros say nothing of a scale. */
static int64_t take_sample(const double *vector, const part *p, double *sample) {
    int64_t usable = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        usable += isnormal(vector[i]) != 0;
    }
    int64_t seen = 0;
    int64_t count = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (!isnormal(vector[i])) continue;
        if (seen * SAMPLES >= count * usable) sample[count++] = vector[i];
        seen++;
    }
    return count;
}

static void sort_sizes(double *sample, int64_t count) {
    for (int64_t k = 0; k < count; k++) {
        sample[k] = fabs(sample[k]);
    }
    (void)gt__median(sample, count);
}

double gt__typical_size(const double *vector, const part *p) {
    double sample[SAMPLES];
    const int64_t count = take_sample(vector, p, sample);
    if (count == 0) return 0;
    sort_sizes(sample, count);
    return sample[(count - 1) / 2];
}

/* The quartiles' distance, but not far above the smaller entries, so that a mask of -1e9 does not set it. */
static double spread_of(const checker *c, int input) {
    double sample[SAMPLES];
    const int64_t count = take_sample(c->origin, part_of(c, input), sample);
    if (count == 0) return 1;
    const double median = gt__median(sample, count);
    const double spread = sample[3 * count / 4] - sample[count / 4];
    sort_sizes(sample, count);
    return fmin(isnormal(spread) ? spread : fabs(median), 64 * sample[count / 4]);
}

static double step_for(checker *c, int input, int64_t i, aim how, bool alone) {
    const findings *f = &c->found[input];
    const gt_dtype dtype = part_of(c, input)->dtype;
    const double x = c->origin[i];
    double weight = alone || how == AIM_LEVEL ? 1 : next_weight(c);
    if (how == AIM_UPHILL && c->plain_gradient[i] != 0) weight = copysign(weight, c->plain_gradient[i]);
    if (c->subject->options.step > 0) return rounded(dtype, x + weight * c->subject->options.step) - x;

    /* A step of few bits, and well above x's last place, stays exact as the ladder halves it. */
    const double least = 16 * ulp(dtype, x);
    const double size = fmax(f->keeps_sign ? fmin(f->step, fabs(x) / 2) : f->step, 4 * least);
    const double grain = fmax(ldexp(1, ilogb(size) - 9), least);
    return f->keeps_sign && x == 0 && !alone ? 0 : grain * round(weight * size / grain);
}

void gt__set_direction(checker *c, span along, aim how, unsigned skipped) {
    for (int64_t i = along.first; i < along.end; i++) {
        const bool moves = isfinite(c->origin[i]) && !(c->flags[i] & skipped);
        c->direction[i] = moves ? step_for(c, along.input, i, how, along.end - along.first == 1) : 0;
    }
}

static bool has_one_sign(const checker *c, span all) {
    bool positive = false;
    bool negative = false;
    for (int64_t i = all.first; i < all.end; i++) {
        positive |= c->origin[i] > 0;
        negative |= c->origin[i] < 0;
    }
    return positive != negative;
}

/* Whether rounding, and not curvature, keeps the last ladder's slopes from being clear. */
static bool wants_larger_step(const checker *c, span all, ladder_summary outputs) {
    if (outputs.kinks > 0 || outputs.left_domain) return false;
    if (outputs.moved == 0) return true;
    if (outputs.depth > 2) return false;
    const double entries_per_output = fmax(1, (double)(all.end - all.first) / (double)outputs.moved);
    const double wanted = sqrt(c->epsilon) / 100 / sqrt(entries_per_output) + c->subject->options.rtol / 1e4;
    int64_t unclear = 0;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        unclear += c->states[j] == OUTPUT_SMOOTH && c->error[j] > wanted * fabs(c->slope[j]);
    }
    return 2 * unclear > outputs.moved;
}

/* The geometric mean of the errors of the outputs in that state. Those with no slope, as a ReLU that is off, can be
 * exact, and count only if there are no others. It stays near enough to the largest for F32 to hold their ratio. */
static double typical_error(const checker *c, output_state state) {
    enum { MAX_SPAN = 40 };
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
    return fmax(ldexp(2, mean), ldexp(1, exponents[kind].largest - MAX_SPAN));
}

/* The ladder finds its own way down, so its top must only be high enough. F64 can afford to start far lower. */
static void choose_step_for(checker *c, int input, double spread) {
    enum { MAX_GROWTHS = 9, GROWTH = 8, MAX_DEPTH = 10 };
    findings *f = &c->found[input];
    const span all = whole(c, input);
    f->spread = spread;
    const double first_step = ldexp(1, ilogb(f->spread) - (c->epsilon > DBL_EPSILON ? 0 : 10));
    f->step = first_step;
    if (c->subject->options.step > 0) return;
    double last_error = INFINITY;
    for (int growth = 0; growth < MAX_GROWTHS; growth++) {
        gt__set_direction(c, all, AIM_RANDOM, 0);
        const ladder_summary outputs = gt__descend_ladder(c, all);
        /* Values too small to move anything are as good as zeros, which have no scale. */
        if (growth == 0 && spread < 1 && outputs.moved + outputs.kinks + outputs.lost == 0) {
            choose_step_for(c, input, 1);
            return;
        }
        if (growth == 0) f->keeps_sign = outputs.left_domain && has_one_sign(c, all);
        /* Most entries needed far smaller steps. Beginning nearer to those keeps them exact. */
        if (outputs.depth > MAX_DEPTH && !outputs.left_domain && 2 * outputs.moved > all.end - all.first) {
            f->step = ldexp(f->step, MAX_DEPTH - outputs.depth);
            return;
        }
        const double error = outputs.moved > 0 ? typical_error(c, OUTPUT_SMOOTH) / f->step : (double)INFINITY;
        if (!wants_larger_step(c, all, outputs) || error > last_error) return;
        last_error = error / 2;
        f->step *= GROWTH;
        if (growth == MAX_GROWTHS - 1 && outputs.moved == 0) f->step = first_step;
    }
}

void gt__choose_step(checker *c, int input) { choose_step_for(c, input, spread_of(c, input)); }

double gt__analytic_slope(const checker *c, span along) {
    double sum = 0;
    for (int64_t i = along.first; i < along.end; i++) {
        sum += c->gradient[i] * c->direction[i];
    }
    return sum;
}

/* Compares the outputs in the state `wanted`, and the still ones. An output whose error is above the typical gets that
 * much less of the seed, so that no few of them drown the rest. Errors are summed in units of the typical one, whose
 * square might leave the range. */
static probe compare(checker *c, span along, ladder_summary outputs, output_state wanted, uint64_t attempt) {
    const subject *s = c->subject;
    probe p = {.along = along, .outputs = outputs};
    const bool any = (wanted == OUTPUT_KINK ? outputs.kinks : outputs.moved) > 0;
    const double typical = typical_error(c, any ? wanted : OUTPUT_STILL);
    double variance = 1; /* for the still outputs, of which only a few can depend on these entries */
    double rounding = 0;
    double seed_sum = 0;
    double numeric_sum = 0;
    for (int64_t j = 0; j < s->outputs.size; j++) {
        c->seed[j] = 0;
        if (c->states[j] != wanted && c->states[j] != OUTPUT_STILL) continue;
        const double share = c->error[j] > typical ? typical / c->error[j] : 1;
        const double u = rounded(GT_F32, share * weight_at((uint64_t)j + (attempt << 56)));
        c->seed[j] = fabs(u) < 0x1p-60 ? 0 : u;
        if (c->states[j] == OUTPUT_STILL || c->seed[j] == 0) continue;
        const double error = u * c->error[j] / typical;
        const double last_place = u * c->epsilon * c->base[j] / typical;
        variance += error * error;
        rounding += last_place * last_place;
        seed_sum += fabs(u);
        numeric_sum += fabs(u * c->slope[j]);
        p.numeric += u * c->slope[j];
        p.largest_term = fmax(p.largest_term, fabs(u * c->slope[j]));
    }
    gt__backward_at(c, along, 0);
    p.analytic = gt__analytic_slope(c, along);
    double step_sum = 0;
    double analytic_sum = 0;
    double plain_sum = 0;
    double input_rounding = 0; /* of several entries, which cannot all be moved by just the step */
    for (int64_t i = along.first; i < along.end; i++) {
        step_sum += fabs(c->direction[i]);
        analytic_sum += fabs(c->gradient[i] * c->direction[i]);
        plain_sum += fabs(c->plain_gradient[i] * c->direction[i]);
        if (along.end - along.first > 1 && c->direction[i] != 0) {
            input_rounding =
                hypot(input_rounding, c->gradient[i] * c->origin[i] * epsilon_of(part_of(c, along.input)->dtype));
        }
        p.size = hypot(p.size, c->gradient[i] * c->direction[i]);
    }
    p.threshold = SUSPECT * (typical * sqrt(variance) + c->epsilon * p.size);
    p.rounding = (typical * sqrt(rounding + 1) + input_rounding) / 4;
    p.tolerance = s->options.atol * fmax(seed_sum, 1) * step_sum + s->options.rtol * numeric_sum;
    if (along.end - along.first > 1) {
        /* Terms may cancel in the slopes. And a sum may hide many stairs (see verdict.c), each of a rounding's size. */
        p.tolerance += s->options.rtol * fmax(analytic_sum - numeric_sum, 0) + SUSPECT * c->epsilon * plain_sum;
    }
    return p;
}

probe gt__probe(checker *c, span along, aim how, unsigned skipped) {
    gt__set_direction(c, along, how, skipped);
    const ladder_summary outputs = gt__descend_ladder(c, along);
    probe p = compare(c, along, outputs, OUTPUT_SMOOTH, 0);
    /* Under one seed an entry's terms may happen to cancel, which would hide an error in proportion to them. For a lone
     * entry that can be seen; a group simply gets a second seed. */
    const bool alone = along.end - along.first == 1;
    for (uint64_t attempt = 1; attempt < (alone ? SEEDS : 2) && outputs.moved > 1; attempt++) {
        if (difference_of(&p) > p.threshold || (alone && fabs(p.numeric) >= p.largest_term / 2)) break;
        p = compare(c, along, outputs, OUTPUT_SMOOTH, attempt);
    }
    return p;
}

probe gt__probe_kinks(checker *c, const probe *last) { return compare(c, last->along, last->outputs, OUTPUT_KINK, 0); }
