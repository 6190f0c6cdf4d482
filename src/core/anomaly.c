/* Anomaly mode: the search for the first value that is not finite. */
#include "core/call.h"
#include "core/tensor.h"

#include <math.h>

bool gt__check_finite(gt_context *ctx, const tensor *t, const char *what, const char *op) {
    if (!is_real(t->dtype)) return true;
    for (int64_t i = 0; i < t->count; i++) {
        const double x = get_real(t->dtype, gt__element(t, i));
        if (isfinite(x)) continue;
        return REJECT(ctx, GT_ERROR_NOT_FINITE, "the %s%s%s is not finite: element %" PRId64 " of %s is %g", what,
                      op ? " of " : "", op ? op : "", i, SHAPE(t), x);
    }
    return true;
}

void gt_set_anomaly_mode(gt_context *ctx, bool on) {
    if (ctx) ctx->anomaly_mode = on;
}
