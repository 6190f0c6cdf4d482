/* Decides whether a probe's difference is real. The ladder is quick, and its errors are only estimates. Here one
 * number, phi(t) = u . y(origin + t v), is sampled densely at every scale, and a polynomial is fitted to each window of
 * samples. A fit's residuals measure whatever disturbs it at that scale: rounding, curvature or kinks. */
#include "checker.h"

#include <string.h>

enum {
    DEGREE = 5,
    PER_OCTAVE = 3, /* distances from the origin, for each halving of the window */
    DISTANCES = 8,  /* in a window, on each side */
    POINTS = 2 * DISTANCES + 1,
    MAX_WINDOWS = 56
};

_Static_assert(MAX_SAMPLES == 2 * (PER_OCTAVE * MAX_WINDOWS + DISTANCES), "the workspace has room for every window");

static const double CONFIDENCE = 7;     /* standard errors */
static const double BEYOND_DOUBT = 30;  /* a difference of fewer errors than this must also show beside the origin */
static const double TINY_SHARE = 1e-11; /* what a difference in F64 can still resolve */

/* The comparison on trial. The seed and the direction are the checker's. */
typedef struct {
    checker *checker;
    span along;
    int64_t first, end; /* the outputs outside which the seed is 0 */
    double analytic, tolerance, rounding;
} trial;

typedef struct {
    double slope, error;
} estimate;

static trial_point sample_at(const trial *tr, double t) {
    checker *c = tr->checker;
    gt__forward_at(c, tr->along, t, c->values);
    trial_point s = {.t = t};
    for (int64_t j = tr->first; j < tr->end; j++) {
        if (c->seed[j] != 0) s.value += c->seed[j] * (c->values[j] - c->base[j]);
    }
    const int64_t i = tr->along.first;
    if (tr->along.end == i + 1) { /* where the entry really went */
        const double x = rounded(part_of(c, tr->along.input)->dtype, c->origin[i] + t * c->direction[i]);
        s.t = (x - c->origin[i]) / c->direction[i];
    }
    return s;
}

static double distance_at(int index) { return exp2(-(double)index / PER_OCTAVE); }

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int k = 0; k < POINTS; k++) {
        sum += a[k] * b[k];
    }
    return sum;
}

/* The slope at `at` times the window's width, by least squares in polynomials that are orthogonal on the samples:
 * p[n+1](t) = (t - a) p[n](t) - b p[n-1](t) (Forsythe, 1957). */
static estimate fit(const trial *tr, int window, double at) {
    const trial_point *samples = &tr->checker->samples[(ptrdiff_t)2 * PER_OCTAVE * window];
    const double width = distance_at(PER_OCTAVE * window);
    double scale = tr->rounding + DBL_MIN;
    for (int k = 0; k < POINTS - 1; k++) {
        if (!isfinite(samples[k].value)) return (estimate){.error = INFINITY};
        scale = fmax(scale, fabs(samples[k].value));
    }
    double t[POINTS] = {0}; /* the last point is the origin */
    double residual[POINTS] = {0};
    for (int k = 0; k < POINTS - 1; k++) {
        t[k] = samples[k].t / width;
        residual[k] = samples[k].value / scale;
    }
    /* The polynomials at the samples, then their value and their slope at `at`. */
    enum { VALUE = POINTS, SLOPE, ENTRIES };
    double p[ENTRIES] = {0};
    double previous[ENTRIES] = {0};
    for (int k = 0; k <= VALUE; k++) {
        p[k] = 1;
    }
    double previous_norm = 1;
    double slope = 0;
    double variance = 0;
    for (int degree = 0; degree <= DEGREE; degree++) {
        const double norm = dot(p, p);
        const double coefficient = dot(p, residual) / norm;
        slope += coefficient * p[SLOPE];
        variance += p[SLOPE] * p[SLOPE] / norm;
        double next[ENTRIES];
        for (int k = 0; k < POINTS; k++) {
            residual[k] -= coefficient * p[k];
            next[k] = t[k] * p[k];
        }
        next[VALUE] = at * p[VALUE];
        next[SLOPE] = at * p[SLOPE] + p[VALUE];
        const double a = dot(next, p) / norm;
        for (int k = 0; k < ENTRIES; k++) {
            next[k] -= a * p[k] + norm / previous_norm * previous[k];
        }
        memcpy(previous, p, sizeof p);
        memcpy(p, next, sizeof p);
        previous_norm = norm;
    }
    const double deviation = fmax(scale * sqrt(dot(residual, residual) / (POINTS - DEGREE - 1)), tr->rounding);
    const double error = CONFIDENCE * deviation * sqrt(variance) / width;
    return (estimate){.slope = slope * scale / width, .error = isfinite(error) ? error : (double)INFINITY};
}

/* Fits ever smaller windows, until rounding alone is more than the best error. Returns their number. */
static int fit_windows(trial *tr, estimate *windows) {
    double best = INFINITY;
    int sampled = 0;
    int count = 0;
    while (count < MAX_WINDOWS && !tr->checker->stopped) {
        for (; sampled < PER_OCTAVE * count + DISTANCES; sampled++) {
            trial_point *pair = &tr->checker->samples[(ptrdiff_t)2 * sampled];
            pair[0] = sample_at(tr, distance_at(sampled));
            pair[1] = sample_at(tr, -distance_at(sampled));
        }
        if (tr->checker->samples[2 * sampled - 1].t == 0) break;
        windows[count] = fit(tr, count, 0);
        best = fmin(best, windows[count].error);
        count++;
        const double rounding = tr->rounding / distance_at(PER_OCTAVE * count);
        if (rounding > best && windows[count - 1].error < NOISE_LIKE * rounding) break;
    }
    /* Residuals can be small by chance, so a window is also no better than its agreement with the next. */
    for (int w = 0; w + 1 < count; w++) {
        windows[w].error += fabs(windows[w].slope - windows[w + 1].slope);
    }
    return count - 1;
}

/* The window with the least error that no smaller one contradicts, or -1. */
static int best_window(const estimate *windows, int count) {
    int best = -1;
    for (int w = 0; w < count; w++) {
        if (!isfinite(windows[w].error)) continue;
        if (best < 0 || windows[w].error < windows[best].error ||
            fabs(windows[w].slope - windows[best].slope) > 2 * (windows[w].error + windows[best].error)) {
            best = w;
        }
    }
    return best;
}

/* How much the backward's result changes with its roundings. Leaves the seed as it was, up to rounding. */
static double backward_noise(const trial *tr) {
    static const double seed_factors[] = {0.7, 0.9, 1.1, 1.3, 1};
    checker *c = tr->checker;
    double noise = c->epsilon * fabs(tr->analytic);
    if (tr->end - tr->first == 1) { /* a one-hot seed can round the same way every time, where a full one does not */
        for (int64_t i = tr->along.first; i < tr->along.end; i++) {
            noise = fmax(noise, 4 * c->gradient_noise[i] * fabs(c->direction[i]));
        }
    }
    double applied = 1;
    for (size_t k = 0; k < sizeof seed_factors / sizeof *seed_factors; k++) {
        for (int64_t j = tr->first; j < tr->end; j++) {
            c->seed[j] *= seed_factors[k] / applied;
        }
        applied = seed_factors[k];
        gt__backward_shrunk(c, (int)(k * k) + 1);
        noise = fmax(noise, fabs(gt__analytic_slope(c, tr->along) / applied - tr->analytic));
    }
    return noise;
}

/* A wrong formula is also wrong nearby. A difference that comes from small kinks, or from rounding, is not. */
static bool persists_nearby(const trial *tr, int window, double difference) {
    static const double places[] = {-0.35, -0.12, 0.12, 0.35};
    for (size_t k = 0; k < sizeof places / sizeof *places; k++) {
        const double t = sample_at(tr, places[k] * distance_at(PER_OCTAVE * window)).t;
        gt__backward_at(tr->checker, tr->along, t);
        const double numeric = fit(tr, window, t / distance_at(PER_OCTAVE * window)).slope;
        if (!((gt__analytic_slope(tr->checker, tr->along) - numeric) / difference > 0.4)) return false;
    }
    return true;
}

/* A function that rounds inside, as log(1 + exp(x)) does at -15, is a staircase, and on one stair it has a clear but
 * false slope. So this goes out along `side` to where the function leaves that slope, and sees whether it does so in a
 * jump that makes up for the difference. */
static bool is_on_a_stair(const trial *tr, int window, double slope, double side) {
    enum { HALVINGS = 24 };
    const findings *f = &tr->checker->found[tr->along.input];
    const double range = f->spread + fabs(tr->checker->origin[tr->along.first]);
    const int doublings = (int)fmax(1, fmin(log2(range / f->step) + 3, MAX_WINDOWS));
    const double difference = fabs(tr->analytic - slope);
    trial_point near = {0};
    trial_point far = {0};
    bool departed = false;
    for (int doubling = -window; doubling <= doublings && !departed; doubling++) {
        near = far;
        far = sample_at(tr, ldexp(side, doubling));
        if (!isfinite(far.value)) return false;
        departed = fabs(far.value - slope * far.t) > difference * fabs(far.t) / 2;
    }
    if (!departed) return false;
    for (int k = 0; k < HALVINGS; k++) {
        const trial_point middle = sample_at(tr, (near.t + far.t) / 2);
        const double inner = fabs(middle.value - near.value - slope * (middle.t - near.t));
        const double outer = fabs(far.value - middle.value - slope * (far.t - middle.t));
        if (fmax(inner, outer) < difference * fabs(near.t) / 4) return false;
        if (inner > outer) {
            far = middle;
        } else {
            near = middle;
        }
    }
    return fabs(far.value - near.value - slope * (far.t - near.t)) >= difference * fabs(far.t) / 4;
}

/* How far a slope would move the outputs over an entry's whole range. */
static double effect_of(const checker *c, int input, int64_t i, double slope) {
    return isfinite(c->origin[i]) ? fabs(slope) * (c->found[input].spread + fabs(c->origin[i])) : 0;
}

static double largest_effect(const checker *c) {
    double largest = c->subject->first_order_size;
    for (int input = 0; input < c->subject->inputs.count; input++) {
        const span all = whole(c, input);
        for (int64_t i = all.first; i < all.end; i++) {
            largest = fmax(largest, effect_of(c, input, i, c->plain_gradient[i]));
        }
    }
    return largest;
}

/* Formulas lose the digits of their far tails, as 1 + erf(x) does. That is harmless where the difference is below one
 * rounding of both a typical gradient and a typical output; or is negligible, and tiny beside the largest gradient. */
static bool is_lost_among_others(const trial *tr, double difference) {
    const checker *c = tr->checker;
    int64_t i = tr->along.first; /* the entry that moves most */
    for (int64_t k = i; k < tr->along.end; k++) {
        if (fabs(c->direction[k]) > fabs(c->direction[i])) i = k;
    }
    const double slope = fabs(difference / c->direction[i]);
    const double effect = effect_of(c, tr->along.input, i, slope);
    if (slope < c->subject->negligible && effect < TINY_SHARE * largest_effect(c)) return true;
    const layout *outputs = &c->subject->outputs;
    const part *last = gt__part_at(outputs, tr->end - 1);
    for (const part *p = gt__part_at(outputs, tr->first); p <= last; p++) {
        if (effect >= c->epsilon * gt__typical_size(c->base, p)) return false;
    }
    return slope < c->epsilon * gt__typical_size(c->plain_gradient, part_of(c, tr->along.input));
}

/* Whether `analytic` is wrong. `numeric` becomes the best estimate, if there is one. */
static bool is_wrong(trial *tr, estimate *numeric) {
    if (tr->checker->subject->options.step > 0) return !is_lost_among_others(tr, tr->analytic - numeric->slope);
    estimate windows[MAX_WINDOWS];
    const int count = fit_windows(tr, windows);
    const int best = best_window(windows, count);
    if (best < 0) return false;
    *numeric = windows[best];
    if (tr->checker->found[tr->along.input].is_only_noise && fabs(numeric->slope) <= numeric->error) return false;
    const double difference = tr->analytic - numeric->slope;
    if (!(fabs(difference) > tr->tolerance + numeric->error) || is_lost_among_others(tr, difference)) return false;
    for (int w = 0; w < count; w++) { /* any window that can tell the two apart may speak for the backward */
        const double allowed = tr->tolerance + windows[w].error;
        if (3 * windows[w].error < fabs(difference) && fabs(tr->analytic - windows[w].slope) <= allowed &&
            fabs(tr->analytic - windows[w].slope) < fabs(difference) / 3) {
            *numeric = windows[w];
            return false;
        }
    }
    const double error = numeric->error + 2 * backward_noise(tr);
    if (!(fabs(difference) > tr->tolerance + error)) return false;
    if (fabs(difference) < BEYOND_DOUBT * error && !persists_nearby(tr, best, difference)) return false;
    return !is_on_a_stair(tr, best, numeric->slope, 1) && !is_on_a_stair(tr, best, numeric->slope, -1);
}

/* How far the outputs [first, end) are past what is allowed them, with `weights` as their seed. */
static double excess_of(checker *c, span entry, const double *weights, int64_t first, int64_t end) {
    const gt_gradcheck_options *options = &c->subject->options;
    memset(c->seed, 0, gt__bytes_of(GT_F64, c->subject->outputs.size));
    double numeric = 0;
    double allowed = DBL_MIN;
    for (int64_t j = first; j < end; j++) {
        if (weights[j] == 0) continue;
        c->seed[j] = weights[j];
        numeric += weights[j] * c->slope[j];
        const double own = c->error[j] + options->rtol * fabs(c->slope[j]) + options->atol * c->direction[entry.first];
        allowed = fmax(allowed, fabs(weights[j]) * own);
    }
    gt__backward_at(c, entry, 0);
    return fabs(gt__analytic_slope(c, entry) - numeric) / allowed;
}

static int64_t worst_output(checker *c, span entry, const double *weights) {
    int64_t first = 0;
    int64_t end = c->subject->outputs.size;
    while (end - first > 1) {
        const int64_t middle = first + (end - first) / 2;
        if (excess_of(c, entry, weights, first, middle) >= excess_of(c, entry, weights, middle, end)) {
            end = middle;
        } else {
            first = middle;
        }
    }
    return first;
}

/* Moves the probe's seed to an array that the ladder is done with. */
static const double *set_seed_aside(checker *c) {
    return memcpy(c->central[0], c->seed, gt__bytes_of(GT_F64, c->subject->outputs.size));
}

/* Runs backward for the one output that is most at fault, and returns that. */
static int64_t isolate_output(checker *c, span entry, const double *weights) {
    const int64_t j = worst_output(c, entry, weights);
    memset(c->seed, 0, gt__bytes_of(GT_F64, c->subject->outputs.size));
    c->seed[j] = 1;
    gt__backward_at(c, entry, 0);
    return j;
}

mismatch gt__compare_entry(checker *c, span entry) {
    (void)gt__probe(c, entry, AIM_RANDOM, 0);
    const int64_t j = isolate_output(c, entry, set_seed_aside(c));
    const double step = c->direction[entry.first];
    return (mismatch){.input = entry.first,
                      .output = j,
                      .entries = 1,
                      .analytic = c->gradient[entry.first],
                      .numeric = step == 0 ? 0 : c->slope[j] / step};
}

/* Tries the one entry of the Jacobian that is most at fault for a probe of one input. */
static bool convict_entry(checker *c, probe *p, const double *weights, mismatch *m) {
    const gt_gradcheck_options *options = &c->subject->options;
    const int64_t j = isolate_output(c, p->along, weights);
    if (weights[j] == 0) return false;
    const double step = c->direction[p->along.first];
    trial tr = {.checker = c,
                .along = p->along,
                .first = j,
                .end = j + 1,
                .analytic = gt__analytic_slope(c, p->along),
                .tolerance = options->atol * step + options->rtol * fabs(c->slope[j]),
                .rounding = c->noise[j]};
    estimate numeric = {.slope = c->slope[j], .error = 4 * c->error[j]};
    if (fabs(tr.analytic - numeric.slope) <= tr.tolerance + numeric.error) return false;
    if (!is_wrong(&tr, &numeric)) {
        const double doubt = fabs(weights[j]) * fmax(numeric.error, fabs(tr.analytic - numeric.slope));
        p->threshold = fmax(p->threshold, doubt);
        return false;
    }
    m->output = j;
    m->analytic = tr.analytic / step;
    m->numeric = numeric.slope / step;
    return true;
}

bool gt__convict(checker *c, probe *p, mismatch *m) {
    const int64_t outputs = c->subject->outputs.size;
    const int64_t entries = p->along.end - p->along.first;
    const bool beyond_tolerance = difference_of(p) > p->threshold + p->tolerance;
    *m = (mismatch){.input = p->along.first,
                    .output = -1,
                    .entries = entries,
                    .excess = difference_of(p) / (p->threshold + p->tolerance)};
    if (entries == 1) {
        const double *weights = set_seed_aside(c);
        if (convict_entry(c, p, weights, m)) return true;
        memcpy(c->seed, weights, gt__bytes_of(GT_F64, outputs));
    }
    /* Some faults show only in a sum: one that is small in every entry, or one that a one-hot seed does not meet. */
    if (!beyond_tolerance || (entries == 1 && outputs == 1)) return false;
    trial tr = {.checker = c,
                .along = p->along,
                .end = outputs,
                .analytic = p->analytic,
                .tolerance = p->tolerance,
                .rounding = p->rounding};
    estimate numeric = {.slope = p->numeric, .error = p->threshold};
    if (!is_wrong(&tr, &numeric)) {
        p->threshold = fmax(p->threshold, fmax(numeric.error, fabs(p->analytic - numeric.slope)));
        return false;
    }
    const double unit = entries == 1 ? c->direction[p->along.first] : 1;
    m->analytic = p->analytic / unit;
    m->numeric = numeric.slope / unit;
    return true;
}
