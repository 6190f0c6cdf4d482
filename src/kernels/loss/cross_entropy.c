/* Cross entropy from the logarithms of the predicted probabilities. kernels/loss/loss.h defines t. Items are samples.
 */
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/slope.h"
#include "kernels/loss/loss_sum.h"
#include "kernels/simd/exponentials.h"

/* log_p and t as dense arrays. t has a dense part, and a label adds to one entry of it. */
typedef struct {
    int64_t classes;
    const real *log_p;
    const int64_t *labels; /* this or the next is NULL */
    const real *probabilities;
    const real *weights; /* may be NULL */
    real kept, spread;   /* 1 - smoothing, and smoothing / C */
    bool has_dense_part;
} term_arrays;

static term_arrays arrays_of(gt_context *ctx, const tensor *log_p, const tensor *targets, const tensor *weights,
                             double smoothing) {
    const int64_t classes = log_p->shape[1];
    const bool has_labels = targets->dtype == GT_I64;
    INVARIANT(log_p->contiguous);
    return (term_arrays){
        .classes = classes,
        .log_p = (const real *)log_p->data,
        .labels = has_labels ? gt__dense(ctx, targets) : NULL,
        .probabilities = has_labels ? NULL : gt__dense(ctx, targets),
        .weights = gt__dense(ctx, weights),
        .kept = (real)(1 - smoothing),
        .spread = (real)(smoothing / (double)max64(classes, 1)),
        .has_dense_part = !has_labels || smoothing > 0,
    };
}

ALWAYS_INLINE bool is_ignored(const term_arrays *a, int64_t sample) {
    return a->labels && a->labels[sample] == IGNORED_CLASS;
}

ALWAYS_INLINE real weight_of(const term_arrays *a, int64_t label) { return a->weights ? a->weights[label] : 1; }

/* What a sample's label adds to its entry of t. */
ALWAYS_INLINE real label_part(const term_arrays *a, int64_t sample) {
    return a->labels ? a->kept * weight_of(a, a->labels[sample]) : 0;
}

/* Of the classes from j on. */
ALWAYS_INLINE vec dense_part(const term_arrays *a, int64_t sample, int64_t j) {
    const int64_t left = a->classes - j;
    vec t = splat(a->spread);
    if (a->probabilities) t += a->kept * load(a->probabilities + sample * a->classes + j, left);
    return a->weights ? t * load(a->weights + j, left) : trimmed(t, left);
}

/* ---- Forward */

typedef struct {
    loss_sum sum;
    term_arrays terms;
    const tensor *logits;
    real *per_sample; /* may be NULL */
} forward_job;

ALWAYS_INLINE double sample_loss(const term_arrays *a, int64_t sample) {
    const real *log_p = a->log_p + sample * a->classes;
    const real own = label_part(a, sample);
    const double of_label = own != 0 ? (double)own * (double)log_p[a->labels[sample]] : 0;
    if (!a->has_dense_part) return 0 - of_label; /* so that no loss is -0 */
    lane_sums terms = {0};
    for (int64_t j = 0; j < a->classes; j += LANES) {
        const vec t = dense_part(a, sample, j);
        add_term(&terms, only(t != 0, t * load(log_p + j, a->classes - j)));
    }
    return 0 - of_label - grand_total(&terms);
}

/* sample_loss times LOSS_SHRINK. A log_p that has overflowed is taken from the logits again. */
RARELY_CALLED static double shrunken_loss(const forward_job *f, int64_t sample) {
    const term_arrays *a = &f->terms;
    const real *logits = (const real *)f->logits->data + sample * f->logits->stride[0];
    const int64_t step = f->logits->stride[1];
    double peak = -(double)INFINITY;
    for (int64_t j = 0; j < a->classes; j++) {
        peak = fmax(peak, (double)logits[j * step]);
    }
    double loss = 0;
    for (int64_t j = 0; j < a->classes; j++) {
        const real t = dense_part(a, sample, j)[0] + (a->labels && a->labels[sample] == j ? label_part(a, sample) : 0);
        double log_p = (double)a->log_p[sample * a->classes + j] * LOSS_SHRINK;
        if (isinf(log_p)) log_p = (double)logits[j * step] * LOSS_SHRINK - peak * LOSS_SHRINK;
        if (t != 0) loss -= (double)t * log_p;
    }
    return loss;
}

static void run_forward(const job *work, const span *share) {
    const forward_job *f = (const forward_job *)work;
    const term_arrays a = f->terms;
    const double shrink = f->sum.shrink;
    double sum = 0;
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        double loss = is_ignored(&a, sample) ? 0 : sample_loss(&a, sample);
        double term = loss * shrink;
        if (shrink != 1 && !isfinite(loss)) {
            term = shrunken_loss(f, sample);
            loss = term / shrink;
        }
        if (f->per_sample) f->per_sample[sample] = (real)loss;
        sum += term;
    }
    f->sum.sums[share->part] = sum;
}

static double divisor_of(const term_arrays *a, int64_t samples) {
    if (!a->labels) return (double)samples;
    double sum = 0;
    for (int64_t sample = 0; sample < samples; sample++) {
        if (!is_ignored(a, sample)) sum += (double)weight_of(a, a->labels[sample]);
    }
    return sum;
}

void VARIANT(cross_entropy)(gt_context *ctx, const cross_entropy_problem *p) {
    const int64_t samples = p->logits->shape[0];
    real *loss = (real *)p->loss->data;
    forward_job f = {
        .sum.base = {.run = run_forward, .items = samples},
        .terms = arrays_of(ctx, p->log_p, p->targets, p->weights, p->smoothing),
        .logits = p->logits,
        .per_sample = p->loss->rank > 0 ? loss : NULL,
    };
    if (!ok(ctx)) return;
    f.sum.base.cost = (double)(f.terms.has_dense_part ? p->logits->count : samples);
    const double divisor = p->loss->rank > 0 ? 1 : divisor_of(&f.terms, samples);
    const double mean = mean_of_terms(ctx, &f.sum, divisor);
    if (p->loss->rank == 0) *loss = (real)mean;
    *(real *)p->share->data = (real)(1 / divisor);
}

/* ---- Backward */

typedef struct {
    job base;
    term_arrays terms;
    const real *grad;
    int64_t grad_step;
    real share;
    real *out;
} backward_job;

/* At most one class of a sample has a log_p above this. */
#define DOMINANT ((real)-0.25)

/* The lane that holds the label's class, if any. */
ALWAYS_INLINE ivec lane_of(int64_t label, int64_t j) {
    return leading(max64(label - j + 1, 0)) & ~leading(max64(label - j, 0));
}

/* p * sum(t) - t. That would cancel for the dominant class, whose form is (p - 1) * sum(t) + the others' t. */
ALWAYS_INLINE void sample_gradient(const term_arrays *a, int64_t sample, real factor, real *out) {
    const real *log_p = a->log_p + sample * a->classes;
    const int64_t label = a->labels ? a->labels[sample] : IGNORED_CLASS;
    const real own = label_part(a, sample);
    real total = own;
    real others = a->labels && log_p[label] <= DOMINANT ? own : 0;
    if (a->has_dense_part) {
        lane_sums of_all = {0};
        lane_sums of_others = {0};
        for (int64_t j = 0; j < a->classes; j += LANES) {
            const vec t = dense_part(a, sample, j);
            add_term(&of_all, t);
            add_term(&of_others, only(load(log_p + j, a->classes - j) <= DOMINANT, t));
        }
        total += (real)grand_total(&of_all);
        others += (real)grand_total(&of_others);
    }
    for (int64_t j = 0; j < a->classes; j += LANES) {
        const vec logarithm = load(log_p + j, a->classes - j);
        const exp_parts p = exp_in_parts(logarithm);
        vec t = only(lane_of(label, j), splat(own));
        if (a->has_dense_part) t += dense_part(a, sample, j);
        const vec most = choose(logarithm > DOMINANT, (p.whole - 1) * total + others, p.whole * total - t);
        const vec gradient = factor * (most + p.rest * total);
        store(out + j, mended_exp(gradient, splat(factor * total), logarithm, -factor * t), a->classes - j);
    }
}

static void run_backward(const job *work, const span *share) {
    const backward_job b = *(const backward_job *)work; /* a copy that stores cannot alias */
    for (int64_t sample = share->begin; sample < share->end; sample++) {
        real *out = b.out + sample * b.terms.classes;
        if (is_ignored(&b.terms, sample)) {
            memset(out, 0, (size_t)b.terms.classes * sizeof(real));
        } else {
            sample_gradient(&b.terms, sample, b.grad[sample * b.grad_step] * b.share, out);
        }
    }
}

void VARIANT(cross_entropy_gradient)(gt_context *ctx, const cross_entropy_gradient_problem *p) {
    if (p->out->count == 0) return;
    const backward_job b = {
        .base = {.run = run_backward, .items = p->out->shape[0], .cost = EXP_COST * (double)p->out->count},
        .terms = arrays_of(ctx, p->log_p, p->targets, p->weights, p->smoothing),
        .grad = (const real *)p->grad->data,
        .grad_step = p->grad->rank > 0 ? p->grad->stride[0] : 0,
        .share = *(const real *)p->share->data,
        .out = (real *)p->out->data,
    };
    gt__run_job(ctx, &b.base);
}
