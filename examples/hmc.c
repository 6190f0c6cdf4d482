/* Hamiltonian Monte Carlo on a hierarchical model: Rubin's eight schools, each of which measured an effect y[j] with a
 * standard error sigma[j].
 *
 *     mu ~ Normal(0, 5)    tau ~ HalfNormal(5)    theta[j] ~ Normal(mu, tau)    y[j] ~ Normal(theta[j], sigma[j])
 *
 * gradtape gives the gradient of the log density, and the sampler is plain C. Given tau the model is Gaussian, so one
 * integral over tau gives the exact posterior, against which the samples are checked. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <math.h>

enum { SCHOOLS = 8, MU = 0, TAU = 1, THETA = 2, UNKNOWNS = THETA + SCHOOLS };
enum { WARMUP = 500, SAMPLES = 8000, LEAPS = 8 };
static const double effects[SCHOOLS] = {28, 8, -3, 7, -1, 1, 18, 12};
static const double errors[SCHOOLS] = {15, 10, 16, 11, 9, 11, 10, 18};
static const double prior_scale = 5;
static const double goal = 0.1; /* for each mean and deviation, in units of the exact deviation */

/* ---- The model. Sampling theta itself would meet a funnel at small tau, so the sampler moves q, in which
 * mu = 5 q[MU], tau = 5 exp(q[TAU]) and theta[j] = mu + tau q[THETA + j]. */

typedef struct {
    gt_tensor q; /* a leaf [UNKNOWNS] */
    gt_tensor effects, errors;
    gt_tensor potential; /* at q, after a replay */
    gt_plan *plan;
} model;

static gt_tensor half_squares(gt_tensor x) { return gt_reduce(x, GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 0.5); }

/* -log p(q, y), less a constant. */
static gt_tensor potential(const model *m) {
    gt_tensor q[3];
    gt_split(m->q, 0, (int64_t[]){1, 1, SCHOOLS}, q, 3);
    const gt_tensor spread = gt_exp(q[TAU]);
    const gt_tensor theta = gt_scale(gt_add(q[MU], gt_mul(spread, q[THETA])), prior_scale);
    const gt_tensor residuals = gt_div(gt_sub(m->effects, theta), m->errors);
    /* All four are standard normal. The last term is the log of the Jacobian of exp. */
    return gt_sub(half_squares(gt_cat((gt_tensor[]){q[MU], spread, q[THETA], residuals}, 4, 0)), q[TAU]);
}

/* The sampler needs this some 70,000 times, so it is captured once and then replayed. */
static void differentiate(void *user) {
    const model *m = user;
    const gt_tensor energy = potential(m);
    gt_zero_grad(m->q);
    gt_backward(energy);
    gt_copy(m->potential, energy);
}

/* ---- The sampler */

typedef struct {
    double q[UNKNOWNS];
    double potential, gradient[UNKNOWNS]; /* at q */
} point;

static void evaluate(model *m, point *at) {
    const gt_scope scope = gt_scope_begin(gt_context_of(m->q));
    gt_write(m->q, GT_F64, at->q, UNKNOWNS);
    gt_replay(m->plan, m);
    gt_read(gt_grad(m->q), GT_F64, at->gradient, UNKNOWNS);
    at->potential = gt_item(m->potential);
    gt_scope_end(scope);
}

static double total_energy(const point *at, const double *momentum) {
    double energy = at->potential;
    for (int i = 0; i < UNKNOWNS; i++) {
        energy += momentum[i] * momentum[i] / 2;
    }
    return energy;
}

static void leapfrog(model *m, point *at, double *momentum, double step) {
    for (int i = 0; i < UNKNOWNS; i++) {
        momentum[i] -= step / 2 * at->gradient[i];
        at->q[i] += step * momentum[i];
    }
    evaluate(m, at);
    for (int i = 0; i < UNKNOWNS; i++) {
        momentum[i] -= step / 2 * at->gradient[i];
    }
}

static double uniform(gt_context *ctx, double low, double high) {
    return gt_item(gt_uniform(ctx, GT_F64, GT_NO_DIMS, low, high));
}

/* Follows one trajectory, and returns whether its end was accepted. */
static bool try_move(model *m, point *current, double typical_step) {
    gt_context *ctx = gt_context_of(m->q);
    const gt_scope scope = gt_scope_begin(ctx);
    double momentum[UNKNOWNS] = {0};
    gt_read(gt_normal(ctx, GT_F64, GT_DIMS(UNKNOWNS), 0, 1), GT_F64, momentum, UNKNOWNS);
    const double step = typical_step * uniform(ctx, 0.5, 1.5); /* a fixed length could go round in circles */
    const double start = total_energy(current, momentum);
    point proposal = *current;
    for (int leap = 0; leap < LEAPS; leap++) {
        leapfrog(m, &proposal, momentum, step);
    }
    /* A trajectory that diverged has an energy of NaN or infinity, and is refused. */
    const bool accepted = log(uniform(ctx, 0, 1)) < start - total_energy(&proposal, momentum);
    if (accepted) *current = proposal;
    gt_scope_end(scope);
    return accepted;
}

/* Weighted sums for the moments of mu, tau and theta. */
typedef struct {
    double weight, first[UNKNOWNS], second[UNKNOWNS];
} moments;

static void add_moment(moments *sums, int i, double weight, double mean, double variance) {
    sums->first[i] += weight * mean;
    sums->second[i] += weight * (mean * mean + variance);
}

static double mean_of(const moments *sums, int i) { return sums->first[i] / sums->weight; }
static double deviation_of(const moments *sums, int i) {
    return sqrt(sums->second[i] / sums->weight - pow(mean_of(sums, i), 2));
}

static moments sample(model *m) {
    const double wanted_acceptance = 0.9;
    point current = {.q = {0}};
    evaluate(m, &current);
    double step = 0.1;
    for (int i = 0; i < WARMUP; i++) {
        step *= exp((try_move(m, &current, step) - wanted_acceptance) / sqrt(i + 10));
    }
    moments sums = {.weight = SAMPLES};
    int accepted = 0;
    for (int i = 0; i < SAMPLES; i++) {
        accepted += try_move(m, &current, step);
        const double mu = prior_scale * current.q[MU];
        const double tau = prior_scale * exp(current.q[TAU]);
        add_moment(&sums, MU, 1, mu, 0);
        add_moment(&sums, TAU, 1, tau, 0);
        for (int j = THETA; j < UNKNOWNS; j++) {
            add_moment(&sums, j, 1, mu + tau * current.q[j], 0);
        }
    }
    printf("%d samples of %d leaps of about %.2f; %.0f%% accepted\n", SAMPLES, LEAPS, step, 100.0 * accepted / SAMPLES);
    return sums;
}

/* ---- The exact posterior */

/* Given tau, y[j] ~ Normal(mu, sqrt(sigma[j]^2 + tau^2)), and mu and theta integrate in closed form. */
static void add_given_tau(moments *sums, double tau) {
    double precision = 1 / (prior_scale * prior_scale);
    double pull = 0;
    double log_weight = -pow(tau / prior_scale, 2) / 2;
    for (int j = 0; j < SCHOOLS; j++) {
        const double variance = errors[j] * errors[j] + tau * tau;
        precision += 1 / variance;
        pull += effects[j] / variance;
        log_weight -= (log(variance) + effects[j] * effects[j] / variance) / 2;
    }
    const double mu = pull / precision;
    const double weight = exp(log_weight + (pull * mu - log(precision)) / 2);
    sums->weight += weight;
    add_moment(sums, MU, weight, mu, 1 / precision);
    add_moment(sums, TAU, weight, tau, 0);
    for (int j = 0; j < SCHOOLS; j++) {
        const double pooling = errors[j] * errors[j] / (errors[j] * errors[j] + tau * tau);
        const double variance = pooling * tau * tau + pooling * pooling / precision;
        add_moment(sums, THETA + j, weight, pooling * mu + (1 - pooling) * effects[j], variance);
    }
}

/* By the midpoint rule, out to ten of the prior's deviations. */
static moments exact_posterior(void) {
    enum { INTERVALS = 2000 };
    moments sums = {.weight = 0};
    for (int i = 0; i < INTERVALS; i++) {
        add_given_tau(&sums, (i + 0.5) / INTERVALS * 10 * prior_scale);
    }
    return sums;
}

static bool reaches_goal(const moments *sampled, const moments *exact) {
    static const char *const names[UNKNOWNS] = {"mu",       "tau",      "theta[0]", "theta[1]", "theta[2]",
                                                "theta[3]", "theta[4]", "theta[5]", "theta[6]", "theta[7]"};
    printf("%-9s %7s %7s %10s %7s\n", "", "mean", "exact", "deviation", "exact");
    bool reached = true;
    for (int i = 0; i < UNKNOWNS; i++) {
        const double deviation = deviation_of(exact, i);
        printf("%-9s %7.2f %7.2f %10.2f %7.2f\n", names[i], mean_of(sampled, i), mean_of(exact, i),
               deviation_of(sampled, i), deviation);
        reached &= fabs(mean_of(sampled, i) - mean_of(exact, i)) < goal * deviation;
        reached &= fabs(deviation_of(sampled, i) - deviation) < goal * deviation;
    }
    printf("goal: each within %g of the exact deviation: %s\n", goal, reached ? "reached" : "missed");
    return reached;
}

int main(int argc, char **argv) {
    int64_t seed = 0;
    const flag flags[] = {{"seed", "N     (default: 0)", NULL, &seed, 0, INT64_MAX}, {0}};
    read_flags(argc, argv, "Samples a hierarchical model by Hamiltonian Monte Carlo.", flags);
    gt_context *ctx = gt_context_new(&(gt_options){.seed = (uint64_t)seed});
    model m = {
        .q = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(UNKNOWNS), 0)),
        .effects = gt_from_data(ctx, GT_F64, GT_DIMS(SCHOOLS), effects),
        .errors = gt_from_data(ctx, GT_F64, GT_DIMS(SCHOOLS), errors),
        .potential = gt_empty(ctx, GT_F64, GT_DIMS(1)),
    };
    m.plan = gt_capture(ctx, differentiate, &m);
    const moments sampled = sample(&m);
    const moments exact = exact_posterior();
    const bool reached = !gt_error(ctx) && reaches_goal(&sampled, &exact);
    if (gt_error(ctx)) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return reached ? 0 : 1;
}
