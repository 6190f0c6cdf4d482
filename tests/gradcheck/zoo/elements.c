/* The elements of the zoo's arrays. The 16-bit conversions share nothing with the checker's, and so test them. */
#include "zoo.h"

#include <math.h>
#include <string.h>

enum { SIGN = 0x8000, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, BF16_NAN = 0x7fc0 };

/* F16's exponent is biased by 15, and F32's by 127. With that difference taken out, F16's bits are a stretch of F32's,
 * subnormals included. */
static const float F16_REBIAS = 0x1p112F;
enum { F16_SHIFT = 13, BF16_SHIFT = 16 };

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest, and a tie to the even one. */
static uint32_t drop_bits(uint32_t bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint16_t narrow(int dtype, float value) {
    if (isnan(value)) return dtype == GT_F16 ? F16_NAN : BF16_NAN;
    if (dtype == GT_BF16) return (uint16_t)drop_bits(bits_of(value), BF16_SHIFT);
    const uint32_t magnitude = drop_bits(bits_of(fabsf(value) / F16_REBIAS), F16_SHIFT);
    return (uint16_t)((magnitude < F16_INFINITY ? magnitude : F16_INFINITY) | (signbit(value) ? SIGN : 0));
}

static float widen(int dtype, uint32_t bits) {
    if (dtype == GT_BF16) return float_of(bits << BF16_SHIFT);
    const uint32_t magnitude = bits % SIGN;
    if (magnitude > F16_INFINITY) return NAN;
    const float value = magnitude == F16_INFINITY ? INFINITY : float_of(magnitude << F16_SHIFT) * F16_REBIAS;
    return bits & SIGN ? -value : value;
}

real zoo_round(int dtype, real value) {
    return dtype == GT_F16 || dtype == GT_BF16 ? widen(dtype, narrow(dtype, (float)value)) : value;
}

int64_t zoo_count(const gt_array *a) {
    int64_t count = 1;
    for (int axis = 0; axis < a->shape.count; axis++) {
        count *= a->shape.at[axis];
    }
    return count;
}

/* Only matrices have strides here. */
static int64_t offset_of(const gt_array *a, bool of_grad, int64_t i) {
    const gt_dims *strides = of_grad ? &a->grad_strides : &a->strides;
    return strides->count == 0 ? i : i / a->shape.at[1] * strides->at[0] + i % a->shape.at[1];
}

real zoo_get(const gt_array *a, bool of_grad, int64_t i) {
    const void *array = of_grad ? a->grad : a->data;
    const int64_t at = offset_of(a, of_grad, i);
    return a->dtype == ZOO_DTYPE ? ((const real *)array)[at] : widen(a->dtype, ((const uint16_t *)array)[at]);
}

void zoo_set(const gt_array *a, bool of_grad, int64_t i, real value) {
    void *array = of_grad ? a->grad : a->data;
    const int64_t at = offset_of(a, of_grad, i);
    if (a->dtype == ZOO_DTYPE) {
        ((real *)array)[at] = value;
    } else {
        ((uint16_t *)array)[at] = narrow(a->dtype, (float)value);
    }
}
