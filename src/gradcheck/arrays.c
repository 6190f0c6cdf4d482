#include "arrays.h"
#include "numeric/precision.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

size_t gt__size_of_dtype(int dtype) {
    switch (dtype) {
    case GT_U8: return 1;
    case GT_F16:
    case GT_BF16: return 2;
    case GT_F32:
    case GT_I32: return 4;
    case GT_F64:
    case GT_I64: return 8;
    default: return 0;
    }
}

static elements elements_of(const gt_array *a, void *start, int dtype, const gt_dims *strides) {
    elements e = {.start = start, .dtype = dtype, .count = 1, .shape = &a->shape};
    for (int axis = a->shape.count - 1; axis >= 0; axis--) {
        if (strides->count > 0 && a->shape.at[axis] > 1 && strides->at[axis] != e.count) e.strides = strides;
        e.count *= a->shape.at[axis];
    }
    return e;
}

elements gt__data_of(const gt_array *a) { return elements_of(a, a->data, a->dtype, &a->strides); }

elements gt__grad_of(const gt_array *a) {
    return elements_of(a, a->grad, a->grad_is_f32 ? GT_F32 : a->dtype,
                       a->grad_strides.count > 0 ? &a->grad_strides : &a->strides);
}

/* ---- Runs: the longest stretches of elements that lie side by side */

static int64_t run_length(elements e) {
    if (!e.strides) return e.count;
    const int last = e.shape->count - 1;
    return e.strides->at[last] == 1 ? e.shape->at[last] : 1;
}

static unsigned char *address_of(elements e, int64_t element) {
    int64_t offset = element;
    if (e.strides) {
        offset = 0;
        for (int axis = e.shape->count - 1; axis >= 0; axis--) {
            offset += element % e.shape->at[axis] * e.strides->at[axis];
            element /= e.shape->at[axis];
        }
    }
    return (unsigned char *)e.start + offset * (int64_t)gt__size_of_dtype(e.dtype);
}

/* ---- 16 bits: a sign, an exponent and a fraction, as in IEEE 754 */

enum { SIGN_BIT = 0x8000 };

static int fraction_bits(int dtype) { return dtype == GT_F16 ? 10 : 7; }

static unsigned infinity_bits(int dtype) { return (SIGN_BIT - 1U) >> fraction_bits(dtype) << fraction_bits(dtype); }

static double from_16_bits(int dtype, uint16_t bits) {
    const unsigned magnitude = bits & (SIGN_BIT - 1U);
    const unsigned one = 1U << fraction_bits(dtype);
    const precision p = precision_of(dtype);
    double value = magnitude == infinity_bits(dtype) ? (double)INFINITY : (double)NAN;
    if (magnitude < one) {
        value = magnitude * p.epsilon * p.least_normal;
    } else if (magnitude < infinity_bits(dtype)) {
        value = ldexp((one + magnitude % one) * p.epsilon * p.least_normal, (int)(magnitude / one) - 1);
    }
    return bits & SIGN_BIT ? -value : value;
}

/* The bits count the numbers from 0 up, so a fraction that rounds up to 2 carries into the exponent. */
static uint16_t to_16_bits(int dtype, double value) {
    const precision p = precision_of(dtype);
    const double infinity = infinity_bits(dtype);
    double magnitude = isnan(value) ? SIGN_BIT - 1 : infinity;
    if (isfinite(value)) {
        const int binades = ilogb(fmax(fabs(value), p.least_normal)) - ilogb(p.least_normal);
        magnitude = fmin(binades / p.epsilon + rint(fabs(value) / ulp(p, value)), infinity);
    }
    return (uint16_t)((unsigned)magnitude | (signbit(value) ? SIGN_BIT : 0));
}

/* ---- Loading and storing */

static void load_run(int dtype, const void *from, double *to, int64_t count) {
    if (dtype == GT_F64) {
        memcpy(to, from, (size_t)count * sizeof *to);
    } else if (dtype == GT_F32) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            to[i] = ((const float *)from)[i];
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            to[i] = dtype == GT_I32 ? ((const int32_t *)from)[i] : from_16_bits(dtype, ((const uint16_t *)from)[i]);
        }
    }
}

static void store_run(int dtype, const double *from, void *to, int64_t count) {
    if (dtype == GT_F64) {
        memcpy(to, from, (size_t)count * sizeof *from);
    } else if (dtype == GT_F32) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            ((float *)to)[i] = (float)from[i];
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            ((uint16_t *)to)[i] = to_16_bits(dtype, from[i]);
        }
    }
}

void gt__load_elements(elements e, double *to) {
    const int64_t length = run_length(e);
    for (int64_t i = 0; i < e.count; i += length) {
        load_run(e.dtype, address_of(e, i), to + i, length);
    }
}

void gt__store_elements(elements e, const double *from) {
    const int64_t length = run_length(e);
    for (int64_t i = 0; i < e.count; i += length) {
        store_run(e.dtype, from + i, address_of(e, i), length);
    }
}

void gt__fill_elements(elements e, double value) {
    for (int64_t i = 0; i < e.count; i++) {
        store_run(e.dtype, &value, address_of(e, i), 1);
    }
}

void gt__save_elements(elements e, void *saved) {
    const int64_t length = run_length(e);
    const size_t size = gt__size_of_dtype(e.dtype);
    for (int64_t i = 0; i < e.count; i += length) {
        memcpy((unsigned char *)saved + (size_t)i * size, address_of(e, i), (size_t)length * size);
    }
}

void gt__restore_elements(elements e, const void *saved) {
    const int64_t length = run_length(e);
    const size_t size = gt__size_of_dtype(e.dtype);
    for (int64_t i = 0; i < e.count; i += length) {
        const unsigned char *from = (const unsigned char *)saved + (size_t)i * size;
        unsigned char *to = address_of(e, i);
        if (memcmp(to, from, (size_t)length * size) != 0) memcpy(to, from, (size_t)length * size);
    }
}

/* ---- Overlaps */

bool gt__same_elements(elements a, elements b) {
    if (a.start != b.start || a.dtype != b.dtype || a.count != b.count) return false;
    for (int64_t i = 0; (a.strides || b.strides) && i < a.count; i++) {
        if (address_of(a, i) != address_of(b, i)) return false;
    }
    return true;
}

/* The addresses [low, high). */
typedef struct {
    uintptr_t low, high;
} bounds;

static bounds bounds_of(elements e) {
    const uintptr_t size = gt__size_of_dtype(e.dtype);
    bounds b = {.low = (uintptr_t)e.start, .high = (uintptr_t)e.start + (e.strides ? size : bytes_of(e))};
    for (int axis = 0; e.strides && axis < e.shape->count; axis++) {
        const int64_t reach = (e.shape->at[axis] - 1) * e.strides->at[axis];
        if (reach < 0) {
            b.low -= (uintptr_t)-reach * size;
        } else {
            b.high += (uintptr_t)reach * size;
        }
    }
    return b;
}

/* Looks for the bytes of `e` in a set of bits for the bytes of `within`, and adds them to it if `adds`. */
static bool meets(elements e, bounds within, unsigned char *bits, bool adds) {
    const size_t size = gt__size_of_dtype(e.dtype);
    bool has_met = false;
    for (int64_t i = 0; i < e.count; i++) {
        const uintptr_t first = (uintptr_t)address_of(e, i);
        for (uintptr_t byte = first; byte < first + size; byte++) {
            if (byte < within.low || byte >= within.high) continue;
            unsigned char *word = &bits[(byte - within.low) / CHAR_BIT];
            const unsigned char bit = (unsigned char)(1U << (byte - within.low) % CHAR_BIT);
            has_met |= (*word & bit) != 0;
            if (adds) *word |= bit;
        }
    }
    return has_met;
}

/* Of `a` with `b`, or with itself if that is NULL. */
static overlap overlap_by_bytes(elements a, const elements *b, bounds within) {
    unsigned char *bits = calloc((within.high - within.low) / CHAR_BIT + 1, 1);
    if (!bits) return OVERLAP_NEEDS_MEMORY;
    bool has_met = meets(a, within, bits, true);
    if (b) has_met = meets(*b, within, bits, false);
    free(bits);
    return has_met ? ARE_OVERLAPPING : ARE_APART;
}

overlap gt__overlap(elements a, elements b) {
    if (a.count == 0 || b.count == 0 || !a.start || !b.start) return ARE_APART;
    const bounds of_a = bounds_of(a);
    const bounds of_b = bounds_of(b);
    const bounds shared = {.low = of_a.low > of_b.low ? of_a.low : of_b.low,
                           .high = of_a.high < of_b.high ? of_a.high : of_b.high};
    if (shared.low >= shared.high) return ARE_APART;
    return a.strides || b.strides ? overlap_by_bytes(a, &b, shared) : ARE_OVERLAPPING;
}

overlap gt__overlap_within(elements e) {
    return e.strides && e.start && e.count > 0 ? overlap_by_bytes(e, NULL, bounds_of(e)) : ARE_APART;
}
