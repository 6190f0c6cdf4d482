/* What holds for any forward and backward, whatever the Jacobian. */
#include "checker.h"

#include <string.h>

/* Two runs may differ by this many roundings of an array's largest value, as threads may add in any order. */
static const double REORDERING = 64;

/* An iterative solver stops at an absolute tolerance, which may be this share of a negligible slope. */
static const double SOLVER = 1e-6;

/* A gradient within this many times its own noise is nothing else. */
static const double ONLY_NOISE = 16;

static const span NOWHERE = {0};

static double largest_finite(const double *vector, const part *p) {
    double largest = 0;
    for (int64_t i = p->first; i < p->first + p->count; i++) {
        if (isfinite(vector[i])) largest = fmax(largest, fabs(vector[i]));
    }
    return largest;
}

/* An infinite output, such as a masked logit, takes no part. */
void gt__set_plain_seed(checker *c, double factor) {
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        c->seed[j] = isfinite(c->base[j]) ? factor * weight_at((uint64_t)j) : 0;
    }
}

/* The first NaN, or the first of all if every output is infinite; or -1. */
static int64_t first_unusable_output(const checker *c) {
    bool any_finite = false;
    for (int64_t j = 0; j < c->subject->outputs.size; j++) {
        if (isnan(c->base[j])) return j;
        any_finite |= isfinite(c->base[j]) != 0;
    }
    return any_finite ? -1 : 0;
}

static int64_t first_unusable_gradient(const checker *c) {
    for (int64_t i = 0; i < c->subject->inputs.size; i++) {
        if (!isfinite(c->plain_gradient[i])) return i;
    }
    return -1;
}

bool gt__evaluate_origin(checker *c) {
    gt__forward_at(c, NOWHERE, 0, c->base);
    if (first_unusable_output(c) >= 0) return false;
    gt__set_plain_seed(c, 1);
    gt__backward_at(c, NOWHERE, 0);
    memcpy(c->plain_gradient, c->gradient, gt__bytes_of(GT_F64, c->subject->inputs.size));
    return first_unusable_gradient(c) < 0;
}

static bool check_finite(checker *c, gt_gradcheck_report *out) {
    const subject *s = c->subject;
    if (gt__evaluate_origin(c)) return true;
    const int64_t output = first_unusable_output(c);
    if (output >= 0) {
        gt__report_failure(out, GT_OK, "%s: %s is %s, so it has no gradient to check", gt__title(s),
                           gt__name_entry(&s->outputs, output).text, isnan(c->base[output]) ? "NaN" : "infinite");
        out->output_element = output;
        return false;
    }
    const int64_t input = first_unusable_gradient(c);
    const double gradient = c->plain_gradient[input];
    gt__report_failure(out, GT_OK, "%s: the gradient of %s, which holds %.8g, is %s by backward", gt__title(s),
                       gt__name_entry(&s->inputs, input).text, c->origin[input], isnan(gradient) ? "NaN" : "infinite");
    gt__blame(s, &(mismatch){.input = input, .analytic = gradient}, out);
    return false;
}

static bool check_forward_repeats(checker *c, gt_gradcheck_report *out) {
    const layout *outputs = &c->subject->outputs;
    gt__forward_at(c, NOWHERE, 0, c->values);
    for (const part *p = outputs->parts; p < outputs->parts + outputs->count; p++) {
        const double allowed = REORDERING * c->epsilon * largest_finite(c->base, p) + SOLVER * c->subject->negligible;
        for (int64_t j = p->first; j < p->first + p->count; j++) {
            if (c->values[j] == c->base[j] || fabs(c->values[j] - c->base[j]) <= allowed) continue;
            gt__report_failure(out, GT_OK,
                               "%s: the forward is not repeatable: %s is %.8g, and then %.8g for the same inputs. Does "
                               "it draw random numbers, keep state, or add to its output?",
                               gt__title(c->subject), gt__name_entry(outputs, j).text, c->base[j], c->values[j]);
            out->output_element = j;
            return false;
        }
    }
    return true;
}

/* The first entry in which `gradient` is not `factor` times the plain one, or -1. It allows for `gradient_noise`, which
 * is 0 until the backward is known to be linear. */
static int64_t first_departure(const checker *c, double factor) {
    const subject *s = c->subject;
    for (const part *p = s->inputs.parts; p < s->inputs.parts + s->inputs.count; p++) {
        const double absolute = tiniest(p->dtype) + SOLVER * s->negligible;
        const double rounding = c->epsilon * largest_finite(c->plain_gradient, p) + absolute / fabs(factor);
        const double floor = REORDERING * (rounding + largest_finite(c->gradient_noise, p));
        for (int64_t i = p->first; i < p->first + p->count; i++) {
            const double expected = c->plain_gradient[i];
            const double allowed = floor + s->options.atol + s->options.rtol * fabs(expected);
            const bool overflowed = factor > 1 && !isfinite(c->gradient[i]);
            if (!overflowed && !(fabs(c->gradient[i] / factor - expected) <= allowed)) return i;
        }
    }
    return -1;
}

/* Powers of two commute with rounding, so a linear backward follows them exactly, short of the range's ends. */
static bool check_linear(checker *c, gt_gradcheck_report *out) {
    static const struct {
        double factor;
        const char *fault;
    } trials[] = {
        {1, "is not repeatable (does it keep sums from call to call?)"},
        {-1, "is not linear in its seed"},
        {0x1p20, "is not linear in its seed (are large values clipped?)"},
        {0x1p-30, "is not linear in its seed (are small values flushed to 0?)"},
    };
    const subject *s = c->subject;
    for (size_t k = 0; k < sizeof trials / sizeof *trials; k++) {
        const double factor = trials[k].factor;
        gt__set_plain_seed(c, factor);
        gt__backward_at(c, NOWHERE, 0);
        const int64_t i = first_departure(c, factor);
        if (i < 0) continue;
        const bool ignored = factor == -1 && first_departure(c, 1) < 0;
        gt__report_failure(out, GT_OK,
                           "%s: the backward %s: the gradient of %s is %.8g, but %.8g for the seed times %g",
                           gt__title(s), ignored ? "ignores its seed, the outputs' gradient" : trials[k].fault,
                           gt__name_entry(&s->inputs, i).text, c->plain_gradient[i], c->gradient[i], factor);
        gt__blame(s, &(mismatch){.input = i, .analytic = c->gradient[i], .numeric = factor * c->plain_gradient[i]},
                  out);
        return false;
    }
    return true;
}

/* Whether most of the gradient is remade when the inputs change in their last places. Overwrites `direction`. */
static void find_unstable_gradients(checker *c) {
    enum { TRIALS = 4, ROUNDINGS = 101 }; /* enough for nearly equal entries to round differently */
    const layout *inputs = &c->subject->inputs;
    double *change = memset(c->direction, 0, gt__bytes_of(GT_F64, inputs->size));
    gt__set_plain_seed(c, 1);
    for (int trial = 1; trial <= TRIALS; trial++) {
        gt__backward_shrunk(c, trial * ROUNDINGS);
        for (int64_t i = 0; i < inputs->size; i++) {
            change[i] = fmax(change[i], fabs(c->gradient[i] - c->plain_gradient[i]));
        }
    }
    for (int input = 0; input < inputs->count; input++) {
        const span all = whole(c, input);
        int64_t stable = 0;
        int64_t unstable = 0;
        for (int64_t i = all.first; i < all.end; i++) {
            stable += fabs(c->plain_gradient[i]) > ONLY_NOISE * change[i];
            unstable += fabs(c->plain_gradient[i]) < ONLY_NOISE * change[i];
        }
        c->found[input].is_only_noise |= unstable > 2 * stable;
    }
}

/* Any other factor changes the roundings, and nothing else. */
void gt__measure_gradient_noise(checker *c) {
    static const double factors[] = {0.7, 0.9, 1.1, 1.3};
    const layout *inputs = &c->subject->inputs;
    memset(c->gradient_noise, 0, gt__bytes_of(GT_F64, inputs->size));
    for (size_t k = 0; k < sizeof factors / sizeof *factors; k++) {
        gt__set_plain_seed(c, factors[k]);
        gt__backward_at(c, NOWHERE, 0);
        for (int64_t i = 0; i < inputs->size; i++) {
            c->gradient_noise[i] = fmax(c->gradient_noise[i], fabs(c->gradient[i] / factors[k] - c->plain_gradient[i]));
        }
    }
    for (int input = 0; input < inputs->count; input++) {
        const part *p = &inputs->parts[input];
        c->found[input].is_only_noise =
            largest_finite(c->plain_gradient, p) <= ONLY_NOISE * largest_finite(c->gradient_noise, p);
    }
    if (c->subject->options.step == 0) find_unstable_gradients(c);
}

/* The check's seeds are contiguous, but in real graphs a closure also gets strided gradients. */
static bool check_strided(checker *c, gt_gradcheck_report *out) {
    const subject *s = c->subject;
    if (!s->strided_backward) return true;
    gt__set_plain_seed(c, 1);
    c->stopped = c->stopped || !s->strided_backward(s->user, c->origin, c->seed, c->gradient);
    const int64_t i = first_departure(c, 1);
    if (i < 0) return true;
    gt__report_failure(
        out, GT_OK, "%s: the gradient of %s is %.8g from a strided incoming gradient, but %.8g from a contiguous one",
        gt__title(s), gt__name_entry(&s->inputs, i).text, c->gradient[i], c->plain_gradient[i]);
    gt__blame(s, &(mismatch){.input = i, .analytic = c->gradient[i], .numeric = c->plain_gradient[i]}, out);
    return false;
}

bool gt__check_contract(checker *c, gt_gradcheck_report *out) {
    if (!check_finite(c, out) || !check_forward_repeats(c, out) || !check_linear(c, out)) return false;
    gt__measure_gradient_noise(c);
    return check_strided(c, out);
}
