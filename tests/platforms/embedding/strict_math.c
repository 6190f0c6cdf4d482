/* Checks a gradtape that was built under -ffast-math. This program itself is built without it. */
#include <float.h>
#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>

static int is_wrong(const char *what, double found, double expected) {
    const bool is_right = isnan(expected) ? isnan(found) : fabs(found - expected) <= 1e-6 * fabs(expected);
    if (!is_right) printf("%s is %g, not %g\n", what, found, expected);
    return !is_right;
}

static int failures_in(gt_context *ctx, gt_dtype dtype) {
    const gt_tensor one = gt_full(ctx, dtype, GT_NO_DIMS, 1);
    const gt_tensor not_a_number = gt_scalar_like(one, NAN);
    const gt_tensor mixed = gt_cast(gt_from_data(ctx, GT_F64, GT_DIMS(3), (double[]){1, NAN, 2}), dtype);
    int failures = is_wrong("exp(1)", gt_item(gt_exp(one)), exp(1));
    failures += is_wrong("tanh(1)", gt_item(gt_tanh(one)), tanh(1));
    failures += is_wrong("exp(-inf)", gt_item(gt_exp(gt_scalar_like(one, -INFINITY))), 0);
    failures += is_wrong("relu(NaN)", gt_item(gt_relu(not_a_number)), NAN);
    failures += is_wrong("NaN == NaN", gt_item(gt_eq(not_a_number, not_a_number)), 0);
    failures += is_wrong("a maximum over NaN", gt_item(gt_max(mixed, GT_ALL_AXES, false)), NAN);
    return failures;
}

int main(void) {
    const volatile double smallest_normal = DBL_MIN;
    int failures = is_wrong("DBL_MIN / 2 != 0, in the host", smallest_normal / 2 != 0, true);
    gt_context *ctx = gt_context_new(NULL);
    failures += failures_in(ctx, GT_F32) + failures_in(ctx, GT_F64);
    if (gt_error(ctx)) failures += puts(gt_error_message(ctx));
    gt_context_free(ctx);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
