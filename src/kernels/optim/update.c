#include "kernels/optim/update.h"

#include "kernels/element.h"
#include "kernels/elementwise/map_loop.h"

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
ALWAYS_INLINE vec flushed(vec x, real limit) { return choose(magnitude(x) < limit, splat(0), x); }

/* The magnitude below which a product with `factor` is subnormal. */
static real limit_for(double factor) { return (real)(factor > smallest_normal ? smallest_normal / factor : 1); }

static double rate_of(const tensor *lr, double scale) { return *(const double *)lr->data * scale; }

/* ---- SGD:  g = grad + decay * param,  v = momentum * v + g,  param -= rate * v */

typedef struct {
    job base;
    const sgd_problem *problem;
} sgd_job;

/* The problem's numbers in the dtype, where stores cannot alias them. */
typedef struct {
    real *param, *velocity;
    const real *grad;
    real rate, momentum, decay, least_decayed;
    bool decays, nesterov;
} sgd_step;

HOT_INLINE void step_sgd(const sgd_step *s, int64_t j, int64_t left) {
    const vec w = load(s->param + j, left);
    vec g = load(s->grad + j, left);
    if (s->decays) g += s->decay * flushed(w, s->least_decayed);
    if (s->velocity) {
        const vec v = flushed(s->momentum * load(s->velocity + j, left) + g, (real)smallest_normal);
        store(s->velocity + j, v, left);
        g = s->nesterov ? g + s->momentum * v : v;
    }
    store(s->param + j, w - s->rate * g, left);
}

ALWAYS_INLINE sgd_step sgd_step_of(const sgd_problem *p) {
    return (sgd_step){
        .param = (real *)p->param->data,
        .velocity = p->velocity ? (real *)p->velocity->data : NULL,
        .grad = (const real *)p->grad->data,
        .rate = (real)rate_of(p->lr, p->group->lr_scale),
        .momentum = (real)p->momentum,
        .decay = (real)p->group->weight_decay,
        .least_decayed = limit_for(p->group->weight_decay),
        .decays = p->group->weight_decay != 0,
        .nesterov = p->nesterov,
    };
}

static void run_sgd(const job *work, const span *share) {
    const sgd_step s = sgd_step_of(((const sgd_job *)work)->problem);
    const int64_t end = share->end;
    int64_t j = share->begin;
#if LANES == 1 /* plain SGD in a third of the instructions */
    enum { AT_ONCE = 16 };
    for (; !s.decays && !s.velocity && j + AT_ONCE <= end; j += AT_ONCE) {
        real *param = s.param + j;
        const real *grad = s.grad + j;
        HOT_UNROLLED
        for (int i = 0; i < AT_ONCE; i++) {
            param[i] -= s.rate * grad[i];
        }
    }
#endif
    for (; j + LANES <= end; j += LANES) {
        step_sgd(&s, j, LANES);
    }
    if (j < end) step_sgd(&s, j, end - j);
}

/* On one thread, as a row may be listed twice. */
static void step_rows(const sgd_problem *p) {
    INVARIANT(!p->velocity && p->group->weight_decay == 0);
    const int64_t *rows = (const int64_t *)p->rows->data;
    const int64_t width = extent(p->param, 1, p->param->rank);
    sgd_step s = sgd_step_of(p);
    for (int64_t i = 0; i < p->rows->count; i++) {
        s.param = (real *)p->param->data + rows[i] * width;
        s.grad = (const real *)p->grad->data + i * width;
        for (int64_t j = 0; j < width; j += LANES) {
            step_sgd(&s, j, width - j);
        }
    }
}

void VARIANT(sgd)(gt_context *ctx, const sgd_problem *p) {
    if (p->rows) {
        step_rows(p);
        return;
    }
    const int64_t count = p->param->count;
    const sgd_job work = {.base = {.run = run_sgd, .items = count, .cost = (double)count}, .problem = p};
    gt__run_job(ctx, &work.base);
}

/* ---- Adam:  g = grad + decay * param,  m += gain1 * (g - m),  v = beta2 * v + gain2 * g^2,
 *             param = shrink * param - rate * m / (sqrt(v) * correction + eps) */

/* What a step needs besides the usual. The loop is compiled apart for the common cases. */
enum {
    DECAYS = 1 << 0,       /* through the gradient */
    FLUSHES = 1 << 1,      /* subnormal moments become 0 in this step */
    FORGETS_MEAN = 1 << 2, /* beta1 is small, and g - m would lose a small g: m = beta1 * m + gain1 * g */
    KEEPS_SQUARE = 1 << 3, /* beta2 is too near 1 for the dtype: v += gain2 * (g^2 - v) */
};

typedef struct {
    job base;
    real *param, *mean, *mean_square;
    const real *grad;
    double rate; /* with the first moment's correction of bias */
    double decay, shrink, gain1, beta2, gain2, correction, eps;
    double least_trusted; /* in a smaller v, terms that underflowed could show beside eps; 0 if they cannot */
    unsigned needs;
} adam_job;

/* Whether any lane has its sign bit set. */
ALWAYS_INLINE bool any_is_negative(ivec x) {
#if VECTOR_BYTES == 64
    return PASTE(_mm512_movepi, KERNEL_BITS, _mask)((__m512i)x) != 0;
#elif defined(X86)
    return X86(movemask)((vec)x) != 0;
#else
    return in_any_lane(x < 0);
#endif
}

/* Negative where a positive x is not finite: one more in its exponent then carries into the sign. */
ALWAYS_INLINE ivec sign_of_overflow(vec x) { return (ivec)((uvec)x + (uvec)splat((real)smallest_normal)); }

/* The root of a finite x >= 0, within 0.8 ulp. On Intel's processors a square root would take longer than the rest of
 * Adam's step, so Newton's method improves an estimate instead. Its usual form has x - rough^2, a slow subnormal for a
 * small x. */
ALWAYS_INLINE vec quick_root(vec x) {
#if VECTOR_BYTES == 64 && KERNEL_BITS == 32
    const vec inverse = _mm512_maskz_rsqrt14_ps(COMPARE(x, splat(0), _CMP_GT_OQ), x);
    const vec rough = x * inverse;
    return rough + (0.5F * rough) * (1 - rough * inverse);
#else
    return square_root(x);
#endif
}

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

/* The job's numbers in the dtype, where stores cannot alias them. */
typedef struct {
    real *param, *mean, *mean_square;
    const real *grad;
    real rate, decay, shrink, gain1, beta2, gain2, correction, eps;
    real least_decayed, least_trusted;
} quick_step;

ALWAYS_INLINE quick_step quick_step_of(const adam_job *a) {
    return (quick_step){
        .param = a->param,
        .mean = a->mean,
        .mean_square = a->mean_square,
        .grad = a->grad,
        .rate = (real)a->rate,
        .decay = (real)a->decay,
        .shrink = (real)a->shrink,
        .gain1 = (real)a->gain1,
        .beta2 = (real)a->beta2,
        .gain2 = (real)a->gain2,
        .correction = (real)a->correction,
        .eps = (real)(a->eps > smallest_normal ? a->eps : smallest_normal),
        .least_decayed = limit_for(a->decay * a->gain1),
        .least_trusted = (real)a->least_trusted,
    };
}

/* A vector's values before or after a step. */
typedef struct {
    vec w, m, v;
    ivec doubt; /* after: negative in the lanes that need step_carefully instead */
} adam_values;

ALWAYS_INLINE adam_values load_values(const quick_step *q, int64_t j, int64_t left) {
    return (adam_values){
        .w = load(q->param + j, left), .m = load(q->mean + j, left), .v = load(q->mean_square + j, left)};
}

ALWAYS_INLINE void store_values(const quick_step *q, int64_t j, int64_t left, adam_values x) {
    store(q->mean + j, x.m, left);
    store(q->mean_square + j, x.v, left);
    store(q->param + j, x.w, left);
}

/* shrink * w - move. Where the product is rounded by itself, a loss must be several ulps to come out near its size. */
#if defined(X86) && VECTOR_BYTES > 16
enum { LEAST_LOSS = 1 }; /* in the spacing of numbers below 1 */
ALWAYS_INLINE vec shrunk_and_moved(real shrink, vec w, vec move) { return X86(fmsub)(splat(shrink), w, move); }
#else
enum { LEAST_LOSS = 8 };
ALWAYS_INLINE vec shrunk_and_moved(real shrink, vec w, vec move) { return shrink * w - move; }
#endif

ALWAYS_INLINE adam_values step_quickly(const quick_step *q, adam_values old, vec g, unsigned needs) {
    if (needs & DECAYS) g += q->decay * flushed(old.w, q->least_decayed);
    vec m = needs & FORGETS_MEAN ? (1 - q->gain1) * old.m + q->gain1 * g : old.m + q->gain1 * (g - old.m);
    vec v = needs & KEEPS_SQUARE ? old.v + q->gain2 * (g * g - old.v) : q->beta2 * old.v + q->gain2 * g * g;
    ivec doubt = (ivec)old.v | sign_of_overflow(v);
    if (needs & FLUSHES) {
        m = flushed(m, (real)smallest_normal);
        v = flushed(v, (real)smallest_normal);
        doubt |= (v < q->least_trusted) & (m != 0);
    }
    const vec move = q->rate * (m / (quick_root(v) * q->correction + q->eps));
    return (adam_values){.w = shrunk_and_moved(q->shrink, old.w, move), .m = m, .v = v, .doubt = doubt};
}

/* Steps one vector, unless it has a lane in doubt. */
ALWAYS_INLINE bool try_step(const quick_step *q, int64_t j, int64_t left, unsigned needs) {
    const adam_values next = step_quickly(q, load_values(q, j, left), load(q->grad + j, left), needs);
    if (UNLIKELY(any_is_negative(next.doubt))) return false;
    store_values(q, j, left, next);
    return true;
}

/* Steps up to the first vector that has a lane in doubt. Returns where it stopped. */
ALWAYS_INLINE int64_t step_until_doubt(const adam_job *a, int64_t j, int64_t end, unsigned needs) {
    const quick_step q = quick_step_of(a);
    for (; j + LANES <= end; j += LANES) {
        if (!try_step(&q, j, LANES, needs)) return j;
    }
    return j == end || try_step(&q, j, end - j, needs) ? end : j;
}

/* A vector with lanes in doubt. */
static NEVER_INLINE void step_with_doubt(const adam_job *a, int64_t j, int64_t left) {
    const quick_step q = quick_step_of(a);
    const adam_values old = load_values(&q, j, left);
    const adam_values next = step_quickly(&q, old, load(q.grad + j, left), a->needs);
    const ivec doubted = next.doubt < 0;
    store_values(&q, j, left,
                 (adam_values){
                     .w = choose(doubted, old.w, next.w),
                     .m = choose(doubted, old.m, next.m),
                     .v = choose(doubted, old.v, next.v),
                 });
    for (int lane = 0; lane < LANES && lane < left; lane++) {
        if (doubted[lane]) step_carefully(a, j + lane);
    }
}

static void run_adam(const job *work, const span *share) {
    const adam_job *a = (const adam_job *)work;
    const int64_t end = share->end;
    for (int64_t j = share->begin; j < end; j += LANES) {
        if (a->needs == 0) {
            j = step_until_doubt(a, j, end, 0);
        } else if (a->needs == FORGETS_MEAN) {
            j = step_until_doubt(a, j, end, FORGETS_MEAN);
        } else if (!(a->needs & (FORGETS_MEAN | KEEPS_SQUARE))) {
            j = step_until_doubt(a, j, end, a->needs & (DECAYS | FLUSHES));
        } else {
            j = step_until_doubt(a, j, end, a->needs);
        }
        if (j < end) step_with_doubt(a, j, end - j);
    }
}

/* Whether 1 - beta^steps rounds to 1, as it does once the power is below e^-40. The bias then needs no correction, and
 * pow would be slow when it comes to underflow. */
static bool has_warmed_up(double beta, int64_t steps) {
    const double negligible_exponent = 40;
    return (1 - beta) * (double)steps > negligible_exponent;
}

/* 1 - beta^steps. The parameters of one step mostly ask for the same, which saves a tiny model 3% of its step. */
static double bias_of(known_bias *known, double beta, int64_t steps) {
    if (known->beta != beta || known->steps != steps) {
        *known = (known_bias){.beta = beta, .steps = steps, .bias = 1 - pow(beta, (double)steps)};
    }
    return known->bias;
}

/* AdamW's factor 1 - loss. Rounded to the dtype, it would be off by the same amount in every step, and be 1 for a small
 * loss. So steps take the factors on either side of it in turns, with the right mean. Multiples of the golden ratio
 * spread those turns evenly, also while the rate changes. Taking the loss off each weight instead made a step 20%
 * slower. */
static double shrink_for(double loss, int64_t steps) {
    if (!(loss < 1)) return 1 - loss;
    const uint64_t golden_ratio = 0x9E3779B9; /* times 2^32 */
    const double phase = (double)(uint32_t)((uint32_t)steps * golden_ratio) * 0x1p-32;
    const double unit = LEAST_LOSS * precision / 2;
    return 1 - (double)(int64_t)(loss / unit + phase) * unit;
}

static unsigned needs_of(const adam_problem *p, bool flushes) {
    const double least_gain = 4096 * precision; /* above it, rounding beta2 moves its gain by under 1e-4 of itself */
    unsigned needs = flushes ? FLUSHES : 0;
    if (!p->decoupled && p->group->weight_decay != 0) needs |= DECAYS;
    if (UNLIKELY(p->beta1 < 0.5)) needs |= FORGETS_MEAN;
    if (UNLIKELY(p->beta2 > 1 - least_gain)) needs |= KEEPS_SQUARE;
    return needs;
}

void VARIANT(adam)(gt_context *ctx, const adam_problem *p) {
    enum { ELEMENT_COST = 4, STEPS_PER_FLUSH = 16 }; /* flushing in every step would show in the time */
    int64_t *steps = (int64_t *)p->steps->data;
    *steps = wrapping_add(*steps, 1);
    const double lr = rate_of(p->lr, p->group->lr_scale);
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
        .rate = has_warmed_up(p->beta1, *steps) ? lr : lr / bias_of(&ctx->adam_biases[0], p->beta1, *steps),
        .decay = p->decoupled ? 0 : p->group->weight_decay,
        .shrink = p->decoupled ? shrink_for(lr * p->group->weight_decay, *steps) : 1,
        .gain1 = 1 - p->beta1,
        .beta2 = p->beta2,
        .gain2 = gain2,
        .correction = has_warmed_up(p->beta2, *steps) ? 1 : 1 / sqrt(bias_of(&ctx->adam_biases[1], p->beta2, *steps)),
        .eps = p->eps,
        .least_trusted = underflow_matters ? smallest_normal / gain2 / precision : 0,
        .needs = needs_of(p, underflow_matters || *steps % STEPS_PER_FLUSH == 0),
    };
    gt__run_job(ctx, &work.base);
}

/* ---- Blending. Halves keep the difference from overflowing. Equal values stay as they are, infinities too. */

ALWAYS_INLINE vec blend_of(map_values v) {
    const vec half_step = v.p * ((real)0.5 * v.y - (real)0.5 * v.x);
    return choose(v.x == v.y, v.x, choose(v.p > (real)0.5, v.x + half_step + half_step, v.x + 2 * half_step));
}
MAP(blend, 1) { map_two(row, blend_of); }
