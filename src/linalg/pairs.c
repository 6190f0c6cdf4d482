#include "linalg/pairs.h"

#include "linalg/batch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    OWN_ROUNDINGS = 128,    /* a gap within this many roundings of its values is known to worse than 1% */
    MATRIX_ROUNDINGS = 8,   /* and one within this many of the largest value may be all rounding */
    LIMIT_ROUNDINGS = 1024, /* a gap within this many of the largest value spoils the next pass's limits */
    SUM_ROUNDINGS = 16,     /* what a numerator of 0 gathers in the loss's backward, at most */
    TYPICAL_ROUNDINGS = 3,  /* and as a rule */
    FEW_VECTORS = 4,        /* the bounds are about reached in a matrix of this size */
    CURVATURE = 8,          /* slopes may differ by this many times the gap, each relative to the largest */
};

#define SECOND_ORDER_TOLERANCE 1e-2

typedef struct {
    double epsilon, smallest;
    double tolerance;    /* on the bound of a quotient's error, relative to the matrix's whole gradient */
    double equal_slopes; /* about the chance that a random loss on a repeated pair passes for an indifferent one */
} precision;

static precision precision_of(gt_dtype dtype) {
    if (dtype == GT_F32) return (precision){FLT_EPSILON, FLT_TRUE_MIN, .tolerance = 5e-3, .equal_slopes = 3e-5};
    return (precision){DBL_EPSILON, DBL_TRUE_MIN, .tolerance = 1e-6, .equal_slopes = 1e-10};
}

typedef struct {
    spectral_op op;
    gap_kind kind;
} pair_state;

/* One batch entry of a pair_problem. */
typedef struct {
    pair_state state;
    precision precision;
    int64_t rows, k;
    const double *numerators, *limits, *vectors, *values, *norms, *slopes, *known_slopes;
    bool compares_slopes;
    double largest_value, largest_slope, largest_limit;
    double turning;       /* the gradient that the vectors would give if all gaps were wide */
    double gradient_size; /* with that of the values */
} entry_view;

static double largest_of(const double *x, int64_t count) {
    return gt__largest_in((matrix){.data = (double *)x, .col_step = 1}, 1, count);
}

static double norm_of(const double *x, int64_t count) {
    const double largest = largest_of(x, count);
    if (largest == 0 || isinf(largest)) return largest;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (x[i] / largest) * (x[i] / largest);
    }
    return largest * sqrt(sum);
}

static void measure(entry_view *e) {
    e->largest_value = largest_of(e->values, e->k);
    e->largest_slope = largest_of(e->slopes, e->k);
    e->largest_limit = fmax(largest_of(e->limits, e->rows * e->k), largest_of(e->known_slopes, e->k));
    e->turning = e->largest_value > 0 ? norm_of(e->norms, e->k) / e->largest_value : 0;
    e->gradient_size = norm_of(e->slopes, e->k) + e->turning;
}

/* Its numbers are magnitudes. */
typedef struct {
    int64_t i, j;
    double gap, value, numerator, limit;
    double misfit;    /* of the numerator, from the limit times the gap */
    double norms;     /* of the gradients that the numerator was summed from */
    double imbalance; /* of the slopes */
} pair;

static double larger(double x, double y) { return x > y ? x : y; }

static pair pair_at(const entry_view *e, int64_t i, int64_t j) {
    const gap_kind kind = e->state.kind;
    const double sign_of_i = kind == GAPS_VALUES ? 0 : (kind == GAPS_SUMS ? 1 : -1);
    const double gap = e->values[j] + sign_of_i * e->values[i];
    pair p = {
        .i = i,
        .j = j,
        .gap = fabs(gap),
        .value = fabs(e->values[j]),
        .norms = e->norms[j] + fabs(sign_of_i) * e->norms[i],
        .imbalance = fabs(e->slopes[j] - e->known_slopes[j] + sign_of_i * (e->slopes[i] - e->known_slopes[i])),
    };
    const int64_t end = kind == GAPS_VALUES ? e->rows : i + 1;
    for (int64_t place = i * e->k + j; place < end * e->k; place += e->k) {
        p.numerator = larger(p.numerator, fabs(e->numerators[place]));
        p.limit = larger(p.limit, fabs(e->limits[place]));
        p.misfit = larger(p.misfit, fabs(e->numerators[place] - e->limits[place] * gap));
    }
    return p;
}

/* The quotient's error is epsilon * norms / gap. It must be small beside the quotient, or the whole gradient. */
static bool can_divide(const entry_view *e, const pair *p) {
    const precision *x = &e->precision;
    const double own_rounding = x->epsilon * p->value + x->smallest;
    if (p->gap <= OWN_ROUNDINGS * own_rounding + MATRIX_ROUNDINGS * x->epsilon * e->largest_value) return false;
    return x->epsilon * p->norms <= x->tolerance * (p->numerator + p->gap * e->gradient_size);
}

/* Its derivative's error has the gap twice. That derivative is large only as far as the numerator does not cancel. */
static bool can_divide_twice(const entry_view *e, const pair *p) {
    if (p->norms == 0) return true;
    const bool outweighs_limits = p->numerator > p->gap * e->gradient_size;
    const int roundings = outweighs_limits ? OWN_ROUNDINGS : LIMIT_ROUNDINGS;
    if (p->gap <= roundings * e->precision.epsilon * e->largest_value) return false;
    const double uncancelled = p->numerator / p->norms;
    const double size = p->numerator * uncancelled + p->gap * e->gradient_size * (p->gap / e->largest_value);
    /* The rounding and the next pass's direction each spread over k vectors. */
    const double spread = larger(1, (double)e->k / FEW_VECTORS);
    return e->precision.epsilon * p->norms <= SECOND_ORDER_TOLERANCE * size * spread;
}

/* Near 1 for dense vectors, and 0 for two axes, whose numerator gathers no rounding. */
static double overlap_of(const entry_view *e, int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t row = 0; row < e->k; row++) {
        sum += fabs(e->vectors[row * e->k + i] * e->vectors[row * e->k + j]);
    }
    return sum;
}

/* The rounding in a numerator that should be 0. Vectors that were not mixed may hide the loss from the slopes, so then
 * all rests on the numerator, and it is allowed less. */
static double rounding_of_numerator(const entry_view *e, const pair *p) {
    const double epsilon = e->precision.epsilon;
    const double matrix_rounding = epsilon * e->largest_value;
    const bool may_hide = e->compares_slopes && e->state.kind == GAPS_DIFFERENCES && p->norms > 0 &&
                          p->gap > larger(MIXED_ROUNDINGS * epsilon * p->value, matrix_rounding);
    if (!may_hide) return SUM_ROUNDINGS * epsilon * p->norms;
    const int roundings = p->gap > MATRIX_ROUNDINGS * matrix_rounding ? TYPICAL_ROUNDINGS : SUM_ROUNDINGS;
    return roundings * epsilon * p->norms * overlap_of(e, p->i, p->j);
}

static bool is_indifferent(const entry_view *e, const pair *p) {
    const precision *x = &e->precision;
    const double rounding = SUM_ROUNDINGS * x->epsilon;
    const double noise = rounding_of_numerator(e, p) + rounding * e->largest_limit * e->largest_value;
    if (p->misfit > noise + x->tolerance * e->gradient_size * p->gap) return false;
    if (!e->compares_slopes) return true;
    const double bend = p->gap > 0 ? CURVATURE * p->gap / e->largest_value : 0;
    const double share = fmin(x->equal_slopes + bend, x->tolerance);
    return p->imbalance <= share * (e->largest_slope + e->largest_limit) + rounding * e->turning;
}

static void refuse_pair(gt_context *ctx, const entry_view *e, entry_name matrix_name, int64_t i, int64_t j) {
    const char *op = name_of(e->state.op);
    if (e->state.kind == GAPS_DIFFERENCES) {
        gt_fail(ctx, GT_ERROR_ARGUMENT,
                "%s: values %" PRId64 " and %" PRId64 " of %s, %.9g and %.9g, are too close for the derivative of a "
                "loss that tells them or their vectors apart; move them apart, or do without the vectors",
                op, i, j, matrix_name.text, e->values[i], e->values[j]);
    } else {
        gt_fail(ctx, GT_ERROR_ARGUMENT,
                "%s: value %" PRId64 " of %s, %g, is too close to 0 for the derivative of a loss that depends on it "
                "or its vectors; leave it out, or do without the vectors",
                op, j, matrix_name.text, e->values[j]);
    }
}

typedef struct {
    uint8_t *undivided, *limited, *fragile, *unproven;
} mask_data;

/* Returns false, with the pair in `refused`, if one has no gradient. The masks start as zeros. */
static bool judge_entry(const entry_view *e, mask_data masks, int64_t refused[2]) {
    const bool is_square = e->state.kind != GAPS_VALUES;
    const bool is_finite = isfinite(e->gradient_size + e->largest_value); /* if not, the quotients show it */
    const bool is_idle = e->compares_slopes && e->gradient_size == 0;
    for (int64_t i = 0; i < (is_square ? e->k : 1); i++) {
        if (is_square) masks.undivided[i * e->k + i] = true;
        for (int64_t j = is_square ? i + 1 : 0; is_finite && j < e->k; j++) {
            const pair p = pair_at(e, i, j);
            const bool divides = can_divide(e, &p);
            if (!divides && !is_indifferent(e, &p)) {
                refused[0] = i;
                refused[1] = j;
                return false;
            }
            const bool is_fragile = divides ? !can_divide_twice(e, &p) : p.limit != 0;
            if (divides && !is_fragile) continue;
            const int64_t places[] = {i * e->k + j, is_square ? j * e->k + i : j};
            for (int side = 0; side < 2; side++) {
                masks.undivided[places[side]] = !divides;
                masks.limited[places[side]] = !divides;
                masks.fragile[places[side]] = is_fragile;
                masks.unproven[places[side]] = is_idle;
            }
        }
    }
    return true;
}

enum { NUMERATORS, LIMITS, VECTORS, VALUES, NORMS, SLOPES, KNOWN_SLOPES, USES_VECTORS, JUDGED_INPUTS };

static void judging_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    if (gt_numel(inputs[NUMERATORS]) == 0) return;
    const double *data[JUDGED_INPUTS];
    for (int i = 0; i < JUDGED_INPUTS; i++) {
        data[i] = doubles_of(inputs[i]);
    }
    uint8_t *undivided = gt_mutable_data(outputs[0], GT_U8);
    uint8_t *limited = gt_mutable_data(outputs[1], GT_U8);
    uint8_t *fragile = gt_mutable_data(outputs[2], GT_U8);
    uint8_t *unproven = gt_mutable_data(outputs[3], GT_U8);
    const pair_state *s = state;
    const precision of_dtype = precision_of(gt_dtype_of(inputs[VALUES]));
    const batch matrices = gt__batch_of(inputs[NUMERATORS]);
    const int64_t k = matrices.cols;
    const int64_t gap_count = gt_size(outputs[0], -2) * k;
    for (int64_t entry = 0; entry < matrices.count; entry++) {
        entry_view e = {
            .state = *s,
            .precision = of_dtype,
            .rows = matrices.rows,
            .k = k,
            .numerators = data[NUMERATORS] + entry * matrices.rows * k,
            .limits = data[LIMITS] + entry * matrices.rows * k,
            .vectors = data[VECTORS] + entry * k * k,
            .values = data[VALUES] + entry * k,
            .norms = data[NORMS] + entry * k,
            .slopes = data[SLOPES] + entry * k,
            .known_slopes = data[KNOWN_SLOPES] + entry * k,
            .compares_slopes = s->op.gives_vectors && data[USES_VECTORS][entry * k] != 0,
        };
        measure(&e);
        const int64_t start = entry * gap_count;
        int64_t refused[2];
        const mask_data masks = {undivided + start, limited + start, fragile + start, unproven + start};
        if (judge_entry(&e, masks, refused)) continue;
        refuse_pair(gt_context_of(outputs[0]), &e, gt__entry_name(&matrices, entry), refused[0], refused[1]);
        return;
    }
}

pair_masks gt__judge_pairs(const pair_problem *p) {
    gt_context *ctx = gt_context_of(p->values);
    const gt_dims shape = gt_shape(p->kind == GAPS_VALUES ? p->values : p->numerators);
    pair_masks masks = {.undivided = gt_full(ctx, GT_U8, shape, 0)};
    masks.limited = gt_full(ctx, GT_U8, shape, 0);
    masks.fragile = gt_full(ctx, GT_U8, shape, 0);
    masks.unproven = gt_full(ctx, GT_U8, shape, 0);
    pair_state state;
    memset(&state, 0, sizeof state); /* replays compare its padding too */
    state.op = p->op;
    state.kind = p->kind;
    const gt_raw_kernel kernel = {
        .run = judging_kernel,
        OUTPUTS(masks.undivided, masks.limited, masks.fragile, masks.unproven),
        INPUTS(p->numerators, p->limits, p->vectors, p->values, p->norms, p->slopes, p->known_slopes, p->uses_vectors),
        STATE(state),
    };
    gt_run_raw_kernel(ctx, &kernel);
    return masks;
}

/* ---- The guard */

typedef struct {
    spectral_op op;
    gt_dims source_shape;
} guard_state;

static void guard_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    (void)outputs;
    const spectral_op op = *(const spectral_op *)state;
    const uint8_t *lacking = gt_data(inputs[0], GT_U8);
    const batch matrices = gt__batch_of(inputs[0]);
    const int64_t size = matrices.count ? matrices.rows * matrices.cols : 0;
    for (int64_t i = 0; i < matrices.count * size; i++) {
        if (!lacking[i]) continue;
        gt_fail(gt_context_of(inputs[0]), GT_ERROR_ARGUMENT,
                "%s: %s has values that are too close for a derivative of this order; move them apart", name_of(op),
                gt__entry_name(&matrices, i / size).text);
        return;
    }
}

static void guard_backward(const gt_backward_args *args, gt_tensor *grads) {
    const guard_state s = *(const guard_state *)args->state;
    const gt_tensor wanted = gt_ne(args->grad, gt_scalar_like(args->grad, 0));
    grads[1] = zeros_like(args->grad, gt_shape(args->grad));
    if (!args->needed[0]) {
        grads[1] = gt_masked_fill(grads[1], gt_mul(wanted, args->saved[1]), NAN);
        return;
    }
    const gt_tensor lacking = gt_mul(wanted, args->saved[0]);
    gt_run_raw_kernel(gt_context_of(lacking), &(gt_raw_kernel){.run = guard_kernel, INPUTS(lacking), STATE(s.op)});
    grads[0] = zeros_like(args->grad, s.source_shape);
}

gt_tensor gt__derivative_guard(const pair_problem *p, const pair_masks *masks, gt_tensor source) {
    const guard_state state = {.op = p->op, .source_shape = gt_shape(source)};
    const gt_closure closure = {
        .name = name_of(p->op),
        .backward = guard_backward,
        INPUTS(source, p->numerators),
        SAVED(masks->fragile, masks->unproven),
        STATE(state),
        .higher_order = true,
    };
    return gt_record(zeros_like(source, gt_shape(p->numerators)), &closure);
}

/* ---- Limits. Among equal values, the loss's Hessian H is c I plus a constant, where c is the limit. So for signs z
 * that alternate, neighbours in H z differ by 2 c. A singular value s also has -s for a neighbour. */

static void limits_kernel(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const spectral_op *op = state;
    const double *products = doubles_of(inputs[0]);
    const double *w = doubles_of(inputs[1]);
    double *limits = gt_mutable_data(outputs[0], GT_F64);
    const int64_t k = gt_size(outputs[0], -1);
    const int64_t count = limits ? gt_numel(outputs[0]) : 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = i % k;
        const double before = place > 0 ? fabs(w[i] - w[i - 1]) : INFINITY;
        const double after = place + 1 < k ? fabs(w[i] - w[i + 1]) : INFINITY;
        double neighbour = -products[i];
        if (fmin(before, after) < (op->symmetric ? INFINITY : w[i]))
            neighbour = products[before < after ? i - 1 : i + 1];
        const double limit = (place % 2 ? -1 : 1) * (products[i] / 2 - neighbour / 2);
        limits[i] = isfinite(limit) ? limit : 0; /* it is multiplied by 0, and must not spoil the first derivative */
    }
}

gt_tensor gt__limits_of_slopes(spectral_op op, gt_tensor g, gt_tensor w) {
    gt_context *ctx = gt_context_of(w);
    const gt_tensor places = gt_arange(ctx, gt_dtype_of(w), 0, (double)gt_size(w, -1), 1);
    const gt_tensor signs = gt_add_scalar(gt_scale(gt_remainder(places, gt_scalar_like(w, 2)), -2), 1);
    gt_tensor products = GT_NONE;
    gt_gradients(g, gt_expand(signs, gt_shape(w)), &w, 1, &products, GT_RETAIN_GRAPH | GT_ALLOW_UNUSED);
    const gt_tensor limits = gt__working_room(w);
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = limits_kernel, OUTPUTS(limits), INPUTS(products, w), STATE(op)});
    return gt__rounded_to(limits, gt_dtype_of(w));
}
