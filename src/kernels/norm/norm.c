/* The norms' problems become jobs, which the other files here run. */
#include "kernels/elementwise/copy.h"
#include "kernels/norm/norm_job.h"

enum {
    NORM_COST = 4,
    FEWEST_TERMS = 8, /* that a part adds to each of its affine sums, so that those stay small beside x */
};

static void *data_or_null(const tensor *t) { return t ? t->data : NULL; }

static void clear(gt_context *ctx, const tensor *t) {
    if (t) gt__fill(ctx, &(fill_problem){.out = t});
}

static void prepare(norm_job *n, bool sums_affine) {
    if (!is_batch_norm(&n->plan) && n->plan.plane == 1) {
        prepare_row_norm(n, sums_affine);
    } else if (!is_batch_norm(&n->plan)) {
        prepare_group_norm(n);
    } else if (LANES > 1 && suits_columns(&n->plan)) {
        prepare_batch_columns(n);
    } else {
        prepare_batch_norm(n);
    }
}

void VARIANT(norm)(gt_context *ctx, const norm_problem *p) {
    if (p->x->count == 0) {
        INVARIANT(!p->new_mean);
        clear(ctx, p->moments);
        return;
    }
    norm_job n = {
        .base = {.cost = NORM_COST * (double)p->x->count},
        .plan = p->plan,
        .x = gt__dense(ctx, p->x),
        .weight = gt__dense(ctx, p->weight),
        .out = data_or_null(p->out),
        .saved = data_or_null(p->moments),
        .bias = gt__dense(ctx, p->bias),
        .running_mean = gt__dense(ctx, p->running_mean),
        .running_variance = gt__dense(ctx, p->running_variance),
        .new_mean = data_or_null(p->new_mean),
        .new_variance = data_or_null(p->new_variance),
        .momentum = p->momentum,
    };
    prepare(&n, false);
    gt__run_job(ctx, &n.base);
}

/* out = the sum of `parts` rows, which are `step` apart. */
static void add_parts(const tensor *out, const double *rows, int parts, int64_t step) {
    for (int64_t i = 0; out && i < out->count; i++) {
        double sum = rows[i];
        for (int part = 1; part < parts; part++) {
            sum += rows[part * step + i];
        }
        ((real *)out->data)[i] = (real)sum;
    }
}

static void run_with_affine_sums(gt_context *ctx, const norm_gradient_problem *p, norm_job *n) {
    const int64_t count = parameter_count(&p->plan);
    const int64_t most_parts = max64(p->grad->count / count / FEWEST_TERMS, 1);
    n->base.cost = fmin(n->base.cost, (double)most_parts * SMALLEST_PART);
    const int parts = parts_for(ctx, n->base.items, n->base.cost);
    n->affine_sums = gt__scratch(ctx, 2 * count * parts, sizeof(double));
    if (!n->affine_sums) return;
    memset(n->affine_sums, 0, (size_t)(2 * count * parts) * sizeof(double));
    gt__run_job(ctx, &n->base);
    add_parts(p->weight_grad, n->affine_sums, parts, 2 * count);
    add_parts(p->bias_grad, n->affine_sums + count, parts, 2 * count);
}

void VARIANT(norm_gradient)(gt_context *ctx, const norm_gradient_problem *p) {
    if (p->grad->count == 0) {
        clear(ctx, p->weight_grad);
        clear(ctx, p->bias_grad);
        return;
    }
    norm_job n = {
        .base = {.cost = NORM_COST * (double)p->grad->count},
        .plan = p->plan,
        .x = gt__dense(ctx, p->x),
        .weight = gt__dense(ctx, p->weight),
        .out = data_or_null(p->x_grad),
        .saved = data_or_null(p->moments),
        .grad = gt__dense(ctx, p->grad),
    };
    const bool sums_affine = p->weight_grad || p->bias_grad;
    prepare(&n, sums_affine);
    if (sums_affine) {
        run_with_affine_sums(ctx, p, &n);
    } else {
        gt__run_job(ctx, &n.base);
    }
}
