#include "kernels/step.h"

#include "kernels/element.h"
#include "kernels/map_loop.h"

#include <float.h>

#if KERNEL_BITS == 32
static const double smallest_normal = (double)FLT_MIN;
static const double largest_finite = (double)FLT_MAX;
static const double precision = (double)FLT_EPSILON;
#else
static const double smallest_normal = DBL_MIN;
static const double largest_finite = DBL_MAX;
static const double precision = DBL_EPSILON;
#endif

/* x, but 0 where its magnitude is below `limit`. NaN stays. */
ALWAYS_INLINE vec flushed(vec x, real limit) { return only(~(magnitude(x) < limit), x); }

/* The magnitude below which a product with `factor` is subnormal. */
static real limit_for(double factor) { return (real)(factor > smallest_normal ? smallest_normal / factor : 1); }

static double rate_of(const tensor *lr, double scale) { return *(const double *)lr->data * scale; }

/* ---- SGD:  g = grad + decay * param,  v = momentum * v + g,  param -= rate * v */

typedef struct {
    job base;
    const sgd_problem *problem;
} sgd_job;

static void run_sgd(const job *work, const span *share) {
    const sgd_problem *p = ((const sgd_job *)work)->problem;
    real *param = (real *)p->param->data;
    real *velocity = p->velocity ? (real *)p->velocity->data : NULL;
    const real *grad = (const real *)p->grad->data;
    const real rate = (real)rate_of(p->lr, p->lr_scale);
    const real momentum = (real)p->momentum;
    const real decay = (real)p->weight_decay;
    const real least_decayed = limit_for(p->weight_decay);
    const bool nesterov = p->nesterov;
    const int64_t end = share->end;
    for (int64_t j = share->begin; j < end; j += LANES) {
        const int64_t left = end - j;
        const vec w = load(param + j, left);
        vec g = load(grad + j, left);
        if (decay != 0) g += decay * flushed(w, least_decayed);
        if (velocity) {
            const vec v = flushed(momentum * load(velocity + j, left) + g, (real)smallest_normal);
            store(velocity + j, v, left);
            g = nesterov ? g + momentum * v : v;
        }
        store(param + j, w - rate * g, left);
    }
}

void VARIANT(sgd)(gt_context *ctx, const sgd_problem *p) {
    const int64_t count = p->param->count;
    const sgd_job work = {.base = {.run = run_sgd, .items = count, .cost = (double)count}, .problem = p};
    gt__run_job(ctx, &work.base);
}

/* ---- Adam:  g = grad + decay * param,  m += gain1 * (g - m),  v = beta2 * v + gain2 * g^2,
 *             param = shrink * param - rate * m / (sqrt(v) * correction + eps) */

typedef struct {
    job base;
    real *param, *mean, *mean_square;
    const real *grad;
    double rate; /* with the first moment's correction of bias */
    double decay, shrink, gain1, beta2, gain2, correction, eps;
    double least_trusted; /* in a smaller v, terms that underflowed could show beside eps; 0 if they cannot */
    bool flushes;         /* subnormal moments become 0 in this step */
} adam_job;

/* Whether any lane has its sign bit set. */
ALWAYS_INLINE bool any_is_negative(ivec x) {
#if VECTOR_BYTES == 64
    return PASTE(_mm512_movepi, KERNEL_BITS, _mask)((__m512i)x) != 0;
#elif defined(X86)
    return X86(movemask)((vec)x) != 0;
#else
    lane_int any = 0;
    for (int lane = 0; lane < LANES; lane++) {
        any |= x[lane];
    }
    return any < 0;
#endif
}

/* Negative where a positive x is not finite: one more in its exponent then carries into the sign. */
ALWAYS_INLINE ivec sign_of_overflow(vec x) { return (ivec)((uvec)x + (uvec)splat((real)smallest_normal)); }

/* What mean_square holds for v = root^2. `matters`: whether a v that is too small for the dtype is still needed. */
static double stored_square(double root, bool matters) {
    const double square = root * root;
    if (square > largest_finite && isfinite(root)) return -root;
    if (square < smallest_normal) return matters && root >= smallest_normal ? -root : 0;
    return square;
}

/* One element, in doubles and without forming a square. */
static void step_carefully(const adam_job *a, int64_t j) {
    const double w = (double)a->param[j];
    const double g = (double)a->grad[j] + (a->decay == 0 ? 0 : a->decay * w);
    const double stored = (double)a->mean_square[j];
    const double old_root = stored < 0 ? -stored : sqrt(stored);
    const double root = hypot(sqrt(a->beta2) * old_root, sqrt(a->gain2) * g);
    const double m = (1 - a->gain1) * (double)a->mean[j] + a->gain1 * g;
    const bool has_died = fabs(m) < smallest_normal;
    a->mean[j] = has_died ? 0 : (real)m;
    a->mean_square[j] = (real)stored_square(root, a->least_trusted > 0 && !has_died);
    a->param[j] = (real)(a->shrink * w - a->rate * (m / a->correction / (root + a->eps / a->correction)));
}

/* Steps the elements from `begin` on, until a vector has lanes in doubt. It leaves those lanes as they were, makes them
 * negative in *doubted, and returns where that vector starts. Otherwise it returns `end`. */
static NEVER_INLINE int64_t step_until_doubt(const adam_job *a, int64_t begin, int64_t end, ivec *doubted) {
    real *param = a->param;
    real *mean = a->mean;
    real *mean_square = a->mean_square;
    const real *grad = a->grad;
    const real rate = (real)a->rate;
    const real decay = (real)a->decay;
    const real shrink = (real)a->shrink;
    const real gain1 = (real)a->gain1;
    const real beta2 = (real)a->beta2;
    const real gain2 = (real)a->gain2;
    const real correction = (real)a->correction;
    const real eps = (real)(a->eps > smallest_normal ? a->eps : smallest_normal);
    const real least_decayed = limit_for(a->decay * a->gain1);
    const real least_trusted = (real)a->least_trusted;
    const bool flushes = a->flushes;
    for (int64_t j = begin; j < end; j += LANES) {
        const int64_t left = end - j;
        const vec old_w = load(param + j, left);
        const vec old_m = load(mean + j, left);
        const vec old_v = load(mean_square + j, left);
        vec g = load(grad + j, left);
        if (decay != 0) g += decay * flushed(old_w, least_decayed);
        vec m = old_m + gain1 * (g - old_m);
        vec v = beta2 * old_v + gain2 * g * g;
        ivec doubt = (ivec)old_v | sign_of_overflow(v);
        if (UNLIKELY(flushes)) {
            m = flushed(m, (real)smallest_normal);
            v = flushed(v, (real)smallest_normal);
            doubt |= (v < least_trusted) & (m != 0);
        }
        const vec w = shrink * old_w - rate * (m / (square_root(v) * correction + eps));
        if (UNLIKELY(any_is_negative(doubt))) {
            store(mean + j, choose(doubt < 0, old_m, m), left);
            store(mean_square + j, choose(doubt < 0, old_v, v), left);
            store(param + j, choose(doubt < 0, old_w, w), left);
            *doubted = doubt;
            return j;
        }
        store(mean + j, m, left);
        store(mean_square + j, v, left);
        store(param + j, w, left);
    }
    return end;
}

static void run_adam(const job *work, const span *share) {
    const adam_job *a = (const adam_job *)work;
    for (int64_t j = share->begin; j < share->end; j += LANES) {
        ivec doubted = {0};
        j = step_until_doubt(a, j, share->end, &doubted);
        for (int lane = 0; lane < LANES && j + lane < share->end; lane++) {
            if (doubted[lane] < 0) step_carefully(a, j + lane);
        }
    }
}

void VARIANT(adam)(gt_context *ctx, const adam_problem *p) {
    enum { ELEMENT_COST = 4, STEPS_PER_FLUSH = 16 }; /* flushing in every step would show in the time */
    int64_t *steps = (int64_t *)p->steps->data;
    *steps = wrapping_add(*steps, 1);
    const double lr = rate_of(p->lr, p->lr_scale);
    const double gain2 = 1 - p->beta2;
    /* Underflow can take up to smallest_normal / gain2 from v. That is harmless if its root is lost beside eps. */
    const double lost_beside_eps = precision * p->eps;
    const bool underflow_matters = gain2 * lost_beside_eps * lost_beside_eps < smallest_normal;
    const adam_job work = {
        .base = {.run = run_adam, .items = p->param->count, .cost = ELEMENT_COST * (double)p->param->count},
        .param = (real *)p->param->data,
        .mean = (real *)p->mean->data,
        .mean_square = (real *)p->mean_square->data,
        .grad = (const real *)p->grad->data,
        .rate = lr / (1 - pow(p->beta1, (double)*steps)),
        .decay = p->decoupled ? 0 : p->weight_decay,
        .shrink = p->decoupled ? 1 - lr * p->weight_decay : 1,
        .gain1 = 1 - p->beta1,
        .beta2 = p->beta2,
        .gain2 = gain2,
        .correction = 1 / sqrt(1 - pow(p->beta2, (double)*steps)),
        .eps = p->eps,
        .least_trusted = underflow_matters ? smallest_normal / gain2 / precision : 0,
        .flushes = underflow_matters || *steps % STEPS_PER_FLUSH == 0,
    };
    gt__run_job(ctx, &work.base);
}

/* ---- Blending. Halves keep the difference from overflowing. Equal values stay as they are, infinities too. */

ALWAYS_INLINE vec blend_of(map_values v) {
    const vec half_step = v.p * ((real)0.5 * v.y - (real)0.5 * v.x);
    return choose(v.x == v.y, v.x, choose(v.p > (real)0.5, v.x + half_step + half_step, v.x + 2 * half_step));
}
MAP(blend, 1) { map_two(row, blend_of); }
