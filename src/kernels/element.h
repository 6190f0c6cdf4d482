/* Single elements of any dtype, for the kernels that are compiled only once.
 * With a constant dtype each switch folds away. */
#ifndef GT_KERNELS_ELEMENT_H
#define GT_KERNELS_ELEMENT_H

#include "base/tensor.h"

/* Room for one element, aligned for any dtype. */
typedef union {
    float f32;
    double f64;
    int64_t i64;
} any_element;

/* C leaves a conversion that is out of range undefined. */
static inline int64_t saturated(double x) {
    if (x > -0x1p63 && x < 0x1p63) return (int64_t)x;
    if (x > 0) return INT64_MAX;
    return x < 0 ? INT64_MIN : 0; /* NaN gives 0 */
}

static inline int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static inline int64_t wrapping_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
static inline int64_t wrapping_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

ALWAYS_INLINE int64_t get_integer(gt_dtype dtype, const char *at) {
    return dtype == GT_U8 ? *(const uint8_t *)at : *(const int64_t *)at;
}

ALWAYS_INLINE double get_real(gt_dtype dtype, const char *at) {
    switch (dtype) {
    case GT_F32: return (double)*(const float *)at;
    case GT_F64: return *(const double *)at;
    default: return (double)get_integer(dtype, at);
    }
}

ALWAYS_INLINE void put_integer(gt_dtype dtype, char *at, int64_t number) {
    switch (dtype) {
    case GT_F32: *(float *)at = (float)number; break;
    case GT_F64: *(double *)at = (double)number; break;
    case GT_I64: *(int64_t *)at = number; break;
    case GT_U8: *(uint8_t *)at = (uint8_t)number; break;
    }
}

ALWAYS_INLINE void put_real(gt_dtype dtype, char *at, double number) {
    switch (dtype) {
    case GT_F32: *(float *)at = (float)number; break;
    case GT_F64: *(double *)at = number; break;
    default: put_integer(dtype, at, saturated(number)); break;
    }
}

ALWAYS_INLINE void convert_element(gt_dtype to, char *target, gt_dtype from, const char *source) {
    if (is_real(from)) {
        put_real(to, target, get_real(from, source));
    } else {
        put_integer(to, target, get_integer(from, source));
    }
}

ALWAYS_INLINE void add_element(gt_dtype dtype, char *target, const char *source) {
    switch (dtype) {
    case GT_F32: *(float *)target += *(const float *)source; break;
    case GT_F64: *(double *)target += *(const double *)source; break;
    default: put_integer(dtype, target, wrapping_add(get_integer(dtype, target), get_integer(dtype, source))); break;
    }
}

#endif
