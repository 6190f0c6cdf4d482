#include "noise.h"
#include "evaluate.h"

enum { DIFFERENCES = 12, ORDER = 3, SAMPLES = DIFFERENCES + ORDER };

/* A third difference has 1 + 9 + 9 + 1 times the variance of its terms. */
static const double VARIANCE_OF_THIRD_DIFFERENCE = 20;

/* Of a normal distribution. */
static const double DEVIATION_OVER_MEAN_SIZE = 1.25;

/* The step from one sample to the next, in units of the last place: 8 to 40, or 1 to 2 where there are only 16 bits.
 * With the user's step the samples span that, so that what is too fine for it, as a table's stairs, counts as noise. */
static double units_per_sample(checker *c, double unit) {
    const double least = is_16_bit(c->precision) ? 1 : 8;
    const double most = is_16_bit(c->precision) ? 2 : 40;
    const double draw = next_uniform(c);
    return round(fmax(least + draw * (most - least), (1 + draw) / 2 * c->options.step / SAMPLES / unit));
}

/* Third differences over tiny steps cancel the function, and leave its rounding (More and Wild, "Estimating
 * computational noise", 2011). */
void gt__measure_output_noise(checker *c) {
    const subject *s = c->subject;
    double *recent[ORDER + 1] = {c->central[0], c->central[1], c->gap[0], c->gap[1]};
    fill_values(c->noise, 0, s->outputs.size);
    for (int64_t i = 0; i < s->inputs.size; i++) {
        const double x = c->origin[i];
        const double unit = fabs(x) >= c->precision.least_normal && isfinite(x) ? ulp(c->precision, x) : 0;
        c->direction[i] = unit > 0 ? -copysign(unit * units_per_sample(c, unit), x) : 0; /* exact, being towards 0 */
    }
    for (int k = 0; k < SAMPLES; k++) {
        for (int64_t i = 0; i < s->inputs.size; i++) {
            c->point[i] = c->origin[i] + (k + 1) * c->direction[i];
        }
        double *y = recent[k % 4];
        gt__forward_at_point(c, y);
        for (int64_t j = 0; k >= ORDER && j < s->outputs.size; j++) {
            const double third =
                (y[j] - recent[(k + 1) % 4][j]) - 3 * (recent[(k + 3) % 4][j] - recent[(k + 2) % 4][j]);
            if (isfinite(third)) c->noise[j] += fabs(third);
        }
    }
    gt__put_point_back(c);
    const double to_deviation = DEVIATION_OVER_MEAN_SIZE / sqrt(VARIANCE_OF_THIRD_DIFFERENCE) / DIFFERENCES;
    for (int64_t j = 0; j < s->outputs.size; j++) {
        const double last_rounding = ROUNDING * output_epsilon(c, j) * fabs(c->base[j]);
        c->noise[j] = fmax(c->noise[j] * to_deviation, last_rounding) + c->precision.underflow;
    }
}

/* A gradient within this many times its own noise is nothing else. A sound one in BF16 may be only 20 times its. */
static double only_noise(const checker *c) { return is_16_bit(c->precision) ? 4 : 16; }

/* Whether most of the gradient is remade when the inputs change in their last places. */
static void find_unstable_gradients(checker *c) {
    enum { TRIALS = 2, ROUNDINGS = 201 }; /* enough for nearly equal entries to round differently */
    const part_list *inputs = &c->subject->inputs;
    double *change = c->direction;
    fill_values(change, 0, inputs->size);
    gt__set_plain_seed(c, 1);
    for (int trial = 1; trial <= TRIALS; trial++) {
        gt__backward_shrunk(c, trial * ROUNDINGS);
        for (int64_t i = 0; i < inputs->size; i++) {
            change[i] = fmax(change[i], fabs(c->gradient[i] - c->plain_gradient[i]));
        }
    }
    for (int input = 0; input < inputs->count; input++) {
        const range all = whole(c, input);
        int64_t stable = 0;
        int64_t unstable = 0;
        for (int64_t i = all.first; i < all.end; i++) {
            stable += fabs(c->plain_gradient[i]) > only_noise(c) * change[i];
            unstable += fabs(c->plain_gradient[i]) < only_noise(c) * change[i];
        }
        c->inputs[input].is_only_noise |= unstable > 2 * stable;
    }
}

/* A factor on the seed that is no power of two changes the roundings, and nothing else. */
void gt__measure_gradient_noise(checker *c) {
    static const double factors[] = {0.7, 0.9, 1.1, 1.3};
    const part_list *inputs = &c->subject->inputs;
    if (c->has_gradient_noise) return;
    c->has_gradient_noise = true;
    fill_values(c->gradient_noise, 0, inputs->size);
    for (size_t k = 0; k < sizeof factors / sizeof *factors; k++) {
        gt__set_plain_seed(c, factors[k]);
        gt__backward(c);
        for (int64_t i = 0; i < inputs->size; i++) {
            const double change = fabs(c->gradient[i] / factors[k] - c->plain_gradient[i]);
            c->gradient_noise[i] = fmax(c->gradient_noise[i], change);
        }
    }
    for (int input = 0; input < inputs->count; input++) {
        const part *p = part_of(c, input);
        c->inputs[input].is_only_noise =
            gt__largest_size(c->plain_gradient, p) <= only_noise(c) * gt__largest_size(c->gradient_noise, p);
    }
    if (c->options.step == 0) find_unstable_gradients(c);
}
