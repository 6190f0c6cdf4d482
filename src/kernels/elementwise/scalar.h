/* Running a map on plain numbers. They are doubles, which hold those of either dtype exactly. */
#ifndef GT_KERNELS_ELEMENTWISE_SCALAR_H
#define GT_KERNELS_ELEMENTWISE_SCALAR_H

#include "kernels/element.h"
#include "kernels/elementwise/arithmetic.h"

/* A sum or product of two floats is the same if it is first rounded to a double. */
ALWAYS_INLINE double rounded_to(gt_dtype dtype, double x) { return dtype == GT_F32 ? (double)(float)x : x; }

ALWAYS_INLINE double only_element(const tensor *t) { return get_real(t->dtype, t->data); }

/* m(x, y, z), with the bits that it has for any other size. `parameters` may be NULL. */
double gt__map_numbers(const gt_context *ctx, const map *m, gt_dtype dtype, const map_parameters *parameters, double x,
                       double y, double z);

/* The same. Most of scalar code is plain arithmetic, for which a call would cost ten times the work. */
ALWAYS_INLINE double map_numbers(const gt_context *ctx, const map *m, gt_dtype dtype, const map_parameters *parameters,
                                 double x, double y, double z) {
    if (m == &gt__mul_map) return rounded_to(dtype, x * y);
    if (m == &gt__add_map) return rounded_to(dtype, x + y);
    if (m == &gt__sub_map) return rounded_to(dtype, x - y);
    if (m == &gt__negate_map) return -x;
    if (m == &gt__scale_map && parameters && dtype == GT_F64) return x * parameters->p;
    if (m == &gt__shift_map && parameters && dtype == GT_F64) return x + parameters->p;
    return gt__map_numbers(ctx, m, dtype, parameters, x, y, z);
}

#endif
