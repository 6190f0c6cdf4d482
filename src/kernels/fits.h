/* Which numbers a dtype can stand for. */
#ifndef GT_KERNELS_FITS_H
#define GT_KERNELS_FITS_H

#include "kernels/kernel.h"

/* An integer dtype must hold it exactly. A float may round it, but not from a finite number to an infinity. */
bool gt__fits(gt_dtype dtype, double number);

/* Whether `to` can stand for every value of `from`. */
static inline bool always_fits(gt_dtype to, gt_dtype from) {
    return to == from || to == GT_F64 || from == GT_U8 || (to == GT_F32 && from == GT_I64);
}

/* Reports the first element of x that does not fit the dtype. */
typedef struct {
    WRITES_NOTHING;
    READS(x);
    gt_dtype dtype;
} fit_check;
FORM(fit_check, CHECKS_VALUES, dtype);

void gt__check_elements_fit(gt_context *ctx, const fit_check *p);

#endif
