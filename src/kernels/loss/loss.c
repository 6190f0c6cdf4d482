/* The losses that are a mean over pairs of a prediction x and a target t. */
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/slope.h"
#include "kernels/loss/loss_sum.h"
#include "kernels/simd/exponentials.h"

/* ---- The terms, times `shrink`, which is applied before anything can overflow */

typedef struct {
    vec x, t, delta, shrink;
} pair;

ALWAYS_INLINE vec squared_error_of(pair v) { return (v.x - v.t) * v.shrink * (v.x - v.t); }

/* m * (|x - t| - m / 2), where m = min(|x - t|, delta) */
ALWAYS_INLINE vec huber_of(pair v) {
    const vec inner = smaller(v.delta, magnitude(v.x - v.t));
    return inner * (magnitude(v.x * v.shrink - v.t * v.shrink) - inner * v.shrink * (real)0.5);
}

/* The target's share of the class that x is against, and of the one that it is for. */
ALWAYS_INLINE vec share_against(vec x, vec t) { return choose(x > 0, 1 - t, t); }
ALWAYS_INLINE vec share_for(vec x, vec t) { return choose(x > 0, t, 1 - t); }

/* against * |x| + log(1 + exp(-|x|)). Neither term is negative, so nothing cancels. */
ALWAYS_INLINE vec bce_of(pair v) {
    const vec against = share_against(v.x, v.t);
    const vec size = magnitude(v.x);
    return only(against != 0, against * (size * v.shrink)) + vec_log1p(small_exp(-size)) * v.shrink;
}

/* ---- Their mean. Items are elements. */

typedef struct {
    loss_sum sum;
    pointwise_loss kind;
    real delta;
    const real *x, *target;
} mean_loss_job;

ALWAYS_INLINE double sum_terms(const mean_loss_job *m, const span *share, vec (*term_of)(pair)) {
    pair v = {.delta = splat(m->delta), .shrink = splat((real)m->sum.shrink)};
    lane_sums terms = {0};
    for (int64_t j = share->begin; j < share->end; j += LANES) {
        v.x = load(m->x + j, share->end - j);
        v.t = load(m->target + j, share->end - j);
        add_term(&terms, trimmed(term_of(v), share->end - j));
    }
    return grand_total(&terms);
}

static void run_mean_loss(const job *work, const span *share) {
    const mean_loss_job *m = (const mean_loss_job *)work;
    double *sum = &m->sum.sums[share->part];
    switch (m->kind) {
    case SQUARED_ERROR: *sum = sum_terms(m, share, squared_error_of); break;
    case HUBER: *sum = sum_terms(m, share, huber_of); break;
    case BINARY_CROSS_ENTROPY: *sum = sum_terms(m, share, bce_of); break;
    }
}

void VARIANT(mean_loss)(gt_context *ctx, const mean_loss_problem *p) {
    const int64_t count = p->x->count;
    const double element_cost = p->kind == BINARY_CROSS_ENTROPY ? 2 * EXP_COST : 1;
    mean_loss_job m = {
        .sum.base = {.run = run_mean_loss, .items = count, .cost = element_cost * (double)count},
        .kind = p->kind,
        .delta = (real)p->delta,
        .x = gt__dense(ctx, p->x),
        .target = gt__dense(ctx, p->target),
    };
    *(real *)p->loss->data = (real)mean_of_terms(ctx, &m.sum, (double)count);
}

/* ---- Gradients, in which v.x is the loss's gradient, v.y the prediction and v.z the target */

ALWAYS_INLINE vec huber_slope(map_values v) { return smaller(v.q, larger(-v.q, v.y - v.z)); }
ALWAYS_INLINE vec huber_root(map_values v) { return fourth_root(v.p) * fourth_root(huber_slope(v)); }

ALWAYS_INLINE vec huber_gradient_of(map_values v) {
    const vec share = v.x * v.p;
    return mended(v, share * huber_slope(v), (magnitude(share) < SMALLEST_NORMAL) & (v.x != 0), huber_root);
}
MAP(huber_gradient, 1) { map_three(row, huber_gradient_of); }

/* sigmoid(x) - t. With e = exp(-|x|), that is (e * for - against) / (1 + e), and its negative for a positive x. */
ALWAYS_INLINE vec bce_gradient_of(map_values v) {
    const exp_parts e = exp_in_parts(-magnitude(v.y));
    const vec slope = surplus(e, share_for(v.y, v.z), share_against(v.y, v.z)) / (1 + e.whole + e.rest);
    const vec share = choose(v.y > 0, -v.x * v.p, v.x * v.p);
    return mended_exp(share * slope, share * share_for(v.y, v.z), -magnitude(v.y), -share * share_against(v.y, v.z));
}
MAP(bce_gradient, EXP_COST) { map_three(row, bce_gradient_of); }
