/* The gradient of a product is grad * product / x. The numerator may be out of range where the quotient is not, so it
 * is split into two factors that are in range. Where two are too few, or the product has a 0, an infinity or a NaN in
 * it, the result is mended afterwards. */
#include "kernels/element.h"
#include "kernels/elementwise/copy.h"
#include "kernels/lines.h"
#include "kernels/reduce/fold.h"
#include "kernels/reduce/fold_maps.h"

enum { X, OUT }; /* operands of the axes */

/* A product is mantissa * 2^exponent, times the factors that are only counted. */
typedef struct {
    double mantissa, exponent;
    int64_t zeros, infinities, nans;
} factors;

static void include(factors *f, double x) {
    f->zeros += x == 0;
    f->nans += isnan(x) != 0;
    f->infinities += isinf(x) != 0;
    if (x < 0) f->mantissa = -f->mantissa;
    if (x == 0 || !isfinite(x)) return;
    int of_x;
    int carried;
    f->mantissa = frexp(f->mantissa * frexp(fabs(x), &of_x), &carried);
    f->exponent += of_x + carried;
}

/* The product without one of its elements. */
static double product_without(const factors *f, double x) {
    const bool has_zero = f->zeros > (x == 0);
    const bool has_infinity = f->infinities > (isinf(x) != 0);
    const double mantissa = x < 0 ? -f->mantissa : f->mantissa;
    if (f->nans > (isnan(x) != 0) || (has_zero && has_infinity)) return (double)NAN;
    if (has_zero) return 0;
    if (has_infinity) return copysign(HUGE_VAL, mantissa);
    int of_x = 0;
    const double divisor = x == 0 || !isfinite(x) ? 1 : frexp(fabs(x), &of_x);
    return times_power_of_two(mantissa / divisor, f->exponent - of_x);
}

static void mend(const cofactors_problem *p, const axis_list *terms, offsets start, double grad) {
    const gt_dtype dtype = p->x->dtype;
    const char *x = p->x->data + start.of[X] * size_of(dtype);
    char *out = p->out->data + start.of[OUT] * size_of(dtype);
    factors f = {.mantissa = p->factor};
    include(&f, grad);
    for (int64_t i = 0; i < terms->count; i++) {
        include(&f, get_real(dtype, x + locate_from(terms, 0, i).of[X] * size_of(dtype)));
    }
    for (int64_t i = 0; i < terms->count; i++) {
        const offsets at = locate_from(terms, 0, i);
        const double own = get_real(dtype, x + at.of[X] * size_of(dtype));
        put_real(dtype, out + at.of[OUT] * size_of(dtype), product_without(&f, own));
    }
}

/* first * second = grad * mantissa * 2^exponent. The first takes as much of the exponent as it can. False if the rest
 * is too much for the second, though a quotient may still be in range. */
static bool try_splitting(gt_dtype dtype, double grad, double mantissa, double exponent, char *first, char *second) {
    enum { MARGIN = 8 /* for the mantissas */, MODERATE = 64 };
    /* Most are far from the ends of any dtype's range. That spares frexp, a third of the time for rows of 4. */
    if (!SAVES_SPACE && fabs(exponent) < MODERATE && fabs(grad) > 0x1p-32 && fabs(grad) < 0x1p32) {
        put_real(dtype, first, times_power_of_two(grad * mantissa, exponent));
        put_real(dtype, second, 1);
        return true;
    }
    int of_grad = 0;
    if (isfinite(grad)) grad = frexp(grad, &of_grad);
    exponent = grad == 0 || !isfinite(grad) ? 0 : exponent + of_grad;
    const double limit = (dtype == GT_F32 ? FLT_MAX_EXP : DBL_MAX_EXP) - MARGIN;
    const double reach = dtype == GT_F32 ? FLT_MAX_EXP + FLT_MANT_DIG : DBL_MAX_EXP + DBL_MANT_DIG; /* of an element */
    const double most = fabs(exponent) < limit ? exponent : copysign(limit, exponent);
    put_real(dtype, first, times_power_of_two(grad * mantissa, most));
    put_real(dtype, second, times_power_of_two(1, exponent - most));
    return fabs(exponent) <= 2 * limit || fabs(exponent) > 2 * reach;
}

/* A tensor in scratch that broadcasts against x, with an element for each product. */
static tensor for_each_product(gt_context *ctx, gt_dtype dtype, const layout *kept) {
    return gt__tensor_at(dtype, gt__scratch(ctx, product_of(kept->rank, kept->shape), (size_t)size_of(dtype)), kept);
}

void gt__cofactors(gt_context *ctx, const cofactors_problem *p) {
    const tensor *x = p->x;
    if (x->count == 0) return;
    layout kept = {.rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        kept.shape[axis] = has_axis(p->axes, axis) ? 1 : x->shape[axis];
    }
    set_row_major(kept.rank, kept.shape, kept.stride);
    const tensor mantissas = for_each_product(ctx, GT_F64, &kept);
    const tensor exponents = for_each_product(ctx, GT_F64, &kept);
    const tensor firsts = for_each_product(ctx, x->dtype, &kept);
    const tensor seconds = for_each_product(ctx, x->dtype, &kept);
    const char *grads = gt__dense(ctx, p->grad);
    if (!ok(ctx)) return;
    gt__fold(ctx, &(fold_problem){
                      .out = &mantissas, .exponents = &exponents, .x = x, .axes = p->axes, .kind = FOLD_TO_PRODUCT});
    if (!ok(ctx)) return;

    double *mantissa = (double *)mantissas.data;
    const double *exponent = (const double *)exponents.data;
    const int64_t size = size_of(x->dtype);
    int of_factor;
    const double factor = frexp(p->factor, &of_factor);
    for (int64_t i = 0; i < mantissas.count; i++) {
        const bool fits = try_splitting(x->dtype, get_real(x->dtype, grads + i * size), mantissa[i] * factor,
                                        exponent[i] + of_factor, firsts.data + i * size, seconds.data + i * size);
        if (!fits) mantissa[i] = (double)NAN; /* so that it is mended */
    }
    gt__map(ctx, &(map_problem){.out = p->out, .in = {&firsts, x, &seconds}, .map = &gt__quotient_times_map});

    const tensor *operands[LINE_OPERANDS] = {[X] = x, [OUT] = p->out};
    axis_list products;
    axis_list terms;
    list_axes(&products, operands, ~p->axes);
    list_axes(&terms, operands, p->axes);
    for (int64_t i = 0; i < mantissas.count; i++) {
        if (isnormal(mantissa[i])) continue;
        mend(p, &terms, locate_from(&products, 0, i), get_real(x->dtype, grads + i * size));
    }
}
