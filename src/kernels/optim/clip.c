#include "kernels/optim/clip.h"

#include "kernels/element.h"
#include "kernels/elementwise/arithmetic.h"
#include "kernels/reduce/fold.h"

static const double shrink = 0x1p-64;

static double norm_times(gt_context *ctx, const tensor *x, double factor) {
    any_element norm = {0};
    const tensor out = scalar_at(x->dtype, &norm);
    const fold_problem fold = {
        .out = &out, .x = x, .axes = EVERY_AXIS, .kind = FOLD_TO_NORM, .divisor = 1, .factor = factor};
    gt__fold(ctx, &fold);
    return get_real(x->dtype, out.data);
}

/* hypot alone lets an infinity hide a NaN. */
static double joined(double a, double b) { return isnan(a + b) ? (double)NAN : hypot(a, b); }

void gt__add_to_norm(gt_context *ctx, const joint_norm_problem *p) {
    double *norms = (double *)p->norms->data;
    const double plain = norm_times(ctx, p->grad, 1);
    const double shrunk = isinf(plain) ? norm_times(ctx, p->grad, shrink) : plain * shrink;
    norms[PLAIN_NORM] = joined(norms[PLAIN_NORM], isinf(plain) ? shrunk / shrink : plain);
    norms[SHRUNK_NORM] = joined(norms[SHRUNK_NORM], shrunk);
}

static void scale_by(gt_context *ctx, const tensor *t, double factor) {
    gt__map(ctx, &(map_problem){.out = t, .in = {t}, .map = &gt__scale_map, .parameters = {.p = factor}});
}

void gt__clip(gt_context *ctx, const clip_problem *p) {
    const double *norms = (const double *)p->norms->data;
    const bool overflows = isinf(norms[PLAIN_NORM]);
    const double scale = overflows ? shrink : 1;
    const double divisor = norms[overflows ? SHRUNK_NORM : PLAIN_NORM] + NORM_OFFSET * scale;
    const double factor = p->max_norm / divisor * scale;
    if (factor < (double)FLT_MIN) { /* it may underflow where its products do not, so it is applied in halves */
        const double root = sqrt(p->max_norm) / sqrt(divisor) * sqrt(scale);
        scale_by(ctx, p->grad, root);
        scale_by(ctx, p->grad, root);
    } else if (!(factor >= 1)) {
        scale_by(ctx, p->grad, factor);
    }
}
