#include "kernels/fits.h"

#include "kernels/element.h"
#include "kernels/elementwise/copy.h"

#include <math.h>

#define ROUNDS_TO_INFINITE_F32 0x1.ffffffp127 /* half an ulp above the largest float */

ALWAYS_INLINE bool fits(gt_dtype dtype, double number) {
    switch (dtype) {
    case GT_F32: return !(fabs(number) >= ROUNDS_TO_INFINITE_F32) || isinf(number);
    case GT_I64: return number >= -0x1p63 && number < 0x1p63 && (double)(int64_t)number == number;
    case GT_U8: return number >= 0 && number <= UINT8_MAX && (double)(int)number == number;
    default: return true;
    }
}

bool gt__fits(gt_dtype dtype, double number) { return fits(dtype, number); }

ALWAYS_INLINE int64_t leading_fits(gt_dtype to, gt_dtype from, const char *data, int64_t count) {
    int64_t i = 0;
    while (i < count && fits(to, get_real(from, data + i * size_of(from)))) {
        i++;
    }
    return i;
}

void gt__check_elements_fit(gt_context *ctx, const fit_check *p) {
    const gt_dtype from = p->x->dtype;
    INVARIANT(!always_fits(p->dtype, from));
    const int64_t count = p->x->count;
    const char *data = gt__dense(ctx, p->x);
    if (!ok(ctx)) return;
    /* Doubles that feed an F32 model are the usual case, and have a loop without a switch. */
    const int64_t position =
        p->dtype == GT_F32 ? leading_fits(GT_F32, GT_F64, data, count) : leading_fits(p->dtype, from, data, count);
    if (position == count) return;
    gt__report(ctx, GT_ERROR_ARGUMENT,
               "%s cannot hold %.17g, at position %" PRId64 " of the %s values; gt_cast converts anyway",
               gt_dtype_name(p->dtype), get_real(from, data + position * size_of(from)), position, gt_dtype_name(from));
}
