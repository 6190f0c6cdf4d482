/* The derivatives of a = U diag(w) V^T. With M = U^T grad U, N = V^T grad V, and ' for the antisymmetric part,
 *
 *     grad a = (U diag(grad w) + U X + Y) V^T
 *     X[i][j] = (M + N)'[i][j] / (w[j] - w[i]) + (M - N)'[i][j] / (w[j] + w[i])
 *     Y = (I - U U^T) grad U / w
 *
 * A symmetric matrix has only the first term of X, and N = 0.
 *
 * Whether a division can be trusted depends on all three gradients (pairs.h). So the results share one node, the joint.
 * Its own value is a view of zeros, in whose rows the gradients are stacked.
 *
 * The vectors of a pair that is not divided by its gap do not turn when `a` changes. diag(w) then changes off its
 * diagonal too, by U^T D. That deviation D is a further part of the joint, with a value of 0. Recorded passes add their
 * first-order term in D, so that its gradient gives the next pass the limits of its 0 / 0. */
#include "linalg/spectral.h"

#include "linalg/operands.h"
#include "linalg/pairs.h"

/* Each has k columns. */
typedef enum { PART_LEFT, PART_RIGHT, PART_DEVIATION, PART_VALUES, PART_USES_VECTORS, PARTS } joint_part;

typedef struct {
    int64_t rows[PARTS];
} joint_layout;

static joint_layout layout_of(spectrum s) {
    const int64_t m = gt_size(s.left, -2);
    return (joint_layout){{m, gt_is_none(s.right) ? 0 : gt_size(s.right, -2), m, 1, 1}};
}

enum { SAVED_VALUES, SAVED_LEFT, SAVED_RIGHT, SAVED_JOINT };

static spectrum saved_spectrum(const gt_backward_args *args) {
    return (spectrum){args->saved[SAVED_VALUES], args->saved[SAVED_LEFT], args->saved[SAVED_RIGHT]};
}

/* ---- Giving the results the joint's history */

/* Hands the gradient on to a part of the joint. Zeros would not tell the joint whether the vectors were used. */
static void part_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = args->grad;
    if (args->needed[1]) grads[1] = gt_expand(gt_scalar_like(args->grad, 1), *(const gt_dims *)args->state);
}

static gt_tensor as_part(spectral_op op, gt_tensor t, gt_tensor part, gt_tensor mark) {
    const gt_dims mark_shape = gt_is_none(mark) ? GT_NO_DIMS : gt_shape(mark);
    const gt_closure closure = {
        .name = name_of(op),
        .backward = part_backward,
        INPUTS(part, mark),
        STATE(mark_shape),
        .higher_order = true,
    };
    return gt_record(t, &closure);
}

/* s with its history, and the deviation. Where nothing is recorded, s stays as it is and the deviation is GT_NONE. */
static spectrum with_history(spectral_op op, spectrum s, gt_tensor joint, gt_tensor *deviation) {
    *deviation = GT_NONE;
    if (!is_differentiated(joint)) return s;
    gt_tensor parts[PARTS];
    if (gt_split(joint, -2, layout_of(s).rows, parts, PARTS)) return s;
    s.values = as_part(op, s.values, gt_squeeze(parts[PART_VALUES], -2), GT_NONE);
    s.left = as_part(op, s.left, parts[PART_LEFT], parts[PART_USES_VECTORS]);
    if (!op.symmetric) s.right = as_part(op, s.right, parts[PART_RIGHT], parts[PART_USES_VECTORS]);
    *deviation = parts[PART_DEVIATION];
    return s;
}

/* ---- The joint's backward */

enum { GAP_KINDS = GAPS_VALUES + 1 };

/* A gradient of U and V, as the numerators for each kind of gap; GT_NONE for the kinds that the matrix lacks. */
typedef struct {
    gt_tensor at[GAP_KINDS];
} by_kind;

static bool is_tall(gt_tensor u) { return gt_size(u, -2) > gt_size(u, -1); }

/* (I - U U^T) x, given U^T x. */
static gt_tensor outside_of(gt_tensor u, gt_tensor x, gt_tensor inside) { return gt_sub(x, gt_matmul(u, inside)); }

static by_kind numerators_of(spectral_op op, gt_tensor u, gt_tensor grad_u, gt_tensor n) {
    const gt_tensor m = gt_matmul(transposed(u), grad_u);
    by_kind numerators = {{antisymmetric_part(gt_add(m, n))}};
    if (!op.symmetric) numerators.at[GAPS_SUMS] = antisymmetric_part(gt_sub(m, n));
    if (is_tall(u)) numerators.at[GAPS_VALUES] = outside_of(u, grad_u, m);
    return numerators;
}

typedef struct {
    gt_tensor undivided;
    gt_tensor limits, gaps; /* which stand in for the numerators and the gaps there: the limits, and ones */
    /* GT_NONE unless the pass is recorded: */
    gt_tensor guard;
    gt_tensor unused; /* the pairs whose vectors have no gradient */
} division;

static division plan_division(const pair_problem *p, gt_tensor joint) {
    const pair_masks masks = gt__judge_pairs(p);
    gt_tensor gaps = p->values;
    if (p->kind == GAPS_DIFFERENCES) gaps = gt_sub(p->values, transposed(p->values));
    if (p->kind == GAPS_SUMS) gaps = gt_add(p->values, transposed(p->values));
    division d = {.undivided = masks.undivided, .gaps = gt_masked_fill(gaps, masks.undivided, 1)};
    d.limits = gt_where(masks.limited, p->limits, gt_scalar_like(gaps, 0));
    if (!is_differentiated(joint)) return d;
    d.guard = gt__derivative_guard(p, &masks, joint);
    gt_tensor of_partners = transposed(p->norms);
    if (p->kind == GAPS_VALUES) { /* they are the vectors of the values of 0 */
        of_partners = gt_sum(gt_where(masks.undivided, p->norms, gt_scalar_like(gaps, 0)), GT_DIMS(-1), true);
    }
    const gt_tensor norms = gt_add(p->norms, of_partners);
    d.unused = gt_eq(norms, gt_scalar_like(norms, 0));
    return d;
}

static void plan_divisions(spectral_op op, spectrum s, gt_tensor joint, const gt_tensor *grad, by_kind numerators,
                           division *divisions) {
    const gt_tensor inside = gt_matmul(transposed(s.left), grad[PART_DEVIATION]);
    by_kind limits = {{symmetric_part(inside)}};
    if (!op.symmetric) limits.at[GAPS_SUMS] = antisymmetric_part(inside);
    if (is_tall(s.left)) limits.at[GAPS_VALUES] = outside_of(s.left, grad[PART_DEVIATION], inside);

    pair_problem p = {.op = op, .slopes = grad[PART_VALUES], .uses_vectors = grad[PART_USES_VECTORS]};
    p.vectors = op.symmetric ? s.left : s.right;
    p.values = gt_unsqueeze(s.values, -2);
    p.known_slopes = gt_unsqueeze(diagonal_of(inside), -2);
    p.norms = gt_reduce(grad[PART_LEFT], GT_REDUCE_L2, GT_DIMS(-2), true, 1);
    if (!op.symmetric) p.norms = gt_add(p.norms, gt_reduce(grad[PART_RIGHT], GT_REDUCE_L2, GT_DIMS(-2), true, 1));
    for (int kind = 0; kind < GAP_KINDS; kind++) {
        p.kind = (gap_kind)kind;
        p.numerators = numerators.at[kind];
        p.limits = limits.at[kind];
        if (!gt_is_none(p.numerators)) divisions[kind] = plan_division(&p, joint);
    }
}

static gt_tensor quotients(const division *d, gt_tensor numerators) {
    const gt_tensor x = gt_div(gt_where(d->undivided, d->limits, numerators), d->gaps);
    return gt_is_none(d->guard) ? x : gt_add(x, d->guard);
}

/* U X + Y. */
static gt_tensor turning_of(gt_tensor u, const division *divisions, by_kind numerators) {
    gt_tensor x = quotients(&divisions[GAPS_DIFFERENCES], numerators.at[GAPS_DIFFERENCES]);
    if (!gt_is_none(numerators.at[GAPS_SUMS])) {
        x = gt_add(x, quotients(&divisions[GAPS_SUMS], numerators.at[GAPS_SUMS]));
    }
    const gt_tensor inside = gt_matmul(u, x);
    return is_tall(u) ? gt_add(inside, quotients(&divisions[GAPS_VALUES], numerators.at[GAPS_VALUES])) : inside;
}

/* t V^T, made symmetric if the matrix is. */
static gt_tensor times_right(spectral_op op, spectrum s, gt_tensor t) {
    return op.symmetric ? symmetric_part(gt_matmul(t, transposed(s.left))) : gt_matmul(t, transposed(s.right));
}

/* With diag(w) + U^T D for diag(w), T = U X + Y changes to first order as if grad U had changed by
 * (I - U U^T) D X^T - T D^T U, and N by -T^T D. Unused pairs take no part, as their gaps would only magnify rounding.
 */
static gt_tensor term_in_deviation(spectral_op op, gt_tensor u, const division *divisions, gt_tensor t, gt_tensor d) {
    const gt_tensor minus_t = gt_neg(t);
    const gt_tensor inside = gt_matmul(transposed(u), d);
    gt_tensor of_u = gt_matmul(minus_t, transposed(inside));
    if (is_tall(u)) of_u = gt_add(of_u, gt_matmul(outside_of(u, d, inside), gt_matmul(transposed(t), u)));
    division of_used[GAP_KINDS] = {0};
    for (int kind = 0; kind < GAP_KINDS; kind++) {
        if (gt_is_none(divisions[kind].gaps)) continue;
        of_used[kind].undivided = gt_maximum(divisions[kind].undivided, divisions[kind].unused);
        of_used[kind].limits = gt_scalar_like(u, 0);
        of_used[kind].gaps = divisions[kind].gaps;
    }
    return turning_of(u, of_used, numerators_of(op, u, of_u, gt_matmul(transposed(minus_t), d)));
}

static void joint_backward(const gt_backward_args *args, gt_tensor *grads) {
    const spectral_op op = *(const spectral_op *)args->state;
    const gt_tensor joint = args->saved[SAVED_JOINT];
    gt_tensor d;
    const spectrum s = with_history(op, saved_spectrum(args), joint, &d);
    const gt_tensor u = s.left;
    gt_tensor grad[PARTS];
    if (gt_split(args->grad, -2, layout_of(s).rows, grad, PARTS)) return;

    const gt_tensor n = op.symmetric ? gt_scalar_like(u, 0) : gt_matmul(transposed(s.right), grad[PART_RIGHT]);
    const by_kind numerators = numerators_of(op, u, grad[PART_LEFT], n);
    division divisions[GAP_KINDS] = {0};
    plan_divisions(op, s, joint, grad, numerators, divisions);
    gt_tensor t = turning_of(u, divisions, numerators);
    if (!gt_is_none(d)) t = gt_add(t, term_in_deviation(op, u, divisions, t, d));
    grads[0] = times_right(op, s, gt_add(gt_mul(u, grad[PART_VALUES]), t));
}

static gt_tensor record_joint(spectral_op op, gt_tensor a, spectrum s) {
    const joint_layout layout = layout_of(s);
    int64_t rows = 0;
    for (int part = 0; part < PARTS; part++) {
        rows += layout.rows[part];
    }
    const gt_tensor zeros = zeros_like(a, gt__with_matrices(a, rows, gt_size(a, -1)));
    const gt_closure closure = {
        .name = name_of(op),
        .backward = joint_backward,
        INPUTS(a),
        SAVED(s.values, s.left, s.right, zeros),
        STATE(op),
        .higher_order = true,
    };
    return gt_record(zeros, &closure);
}

/* ---- The values alone. Their gradient is one product and no division, so only their higher orders go to the joint. */

/* grad a = (U diag(grad) + D diag(limits)) V^T. */
static void values_backward(const gt_backward_args *args, gt_tensor *grads) {
    const spectral_op op = *(const spectral_op *)args->state;
    gt_tensor d;
    const spectrum s = with_history(op, saved_spectrum(args), args->saved[SAVED_JOINT], &d);
    gt_tensor t = gt_mul(s.left, gt_unsqueeze(args->grad, -2));
    if (!gt_is_none(d) && gt_requires_grad(args->grad)) {
        const gt_tensor limits = gt__limits_of_slopes(op, args->grad, args->saved[SAVED_VALUES]);
        t = gt_add(t, gt_mul(d, gt_unsqueeze(limits, -2)));
    }
    grads[0] = times_right(op, s, t);
}

static gt_tensor record_values(spectral_op op, gt_tensor a, spectrum s, gt_tensor joint) {
    const gt_closure closure = {
        .name = name_of(op),
        .backward = values_backward,
        INPUTS(a),
        SAVED(s.values, s.left, s.right, joint),
        STATE(op),
        .higher_order = true,
    };
    return gt_record(s.values, &closure);
}

static gt_tensor rounded_if_any(gt_tensor t, gt_dtype dtype) { return gt_is_none(t) ? t : gt__rounded_to(t, dtype); }

spectrum gt__spectral_results(gt_tensor a, spectrum found, spectral_op op) {
    if (op.gives_vectors) gt__mix_repeated(a, found);
    const gt_dtype dtype = gt_dtype_of(a);
    spectrum s = {.values = gt__rounded_to(found.values, dtype)};
    s.left = rounded_if_any(found.left, dtype);
    s.right = rounded_if_any(found.right, dtype);
    if (gt_error(gt_context_of(a)) || !is_differentiated(a)) return s;
    const gt_tensor joint = record_joint(op, a, s);
    gt_tensor deviation;
    if (op.gives_vectors) return with_history(op, s, joint, &deviation);
    return (spectrum){.values = record_values(op, a, s, joint)};
}
