#include "kernels/inspect.h"

#include "kernels/element.h"

#include <math.h>
#include <string.h>

double gt__read_element(const tensor *t, int64_t position) { return get_real(t->dtype, gt__element(t, position)); }

int64_t gt__first_not_finite(const tensor *t) {
    for (int64_t i = 0; is_real(t->dtype) && i < t->count; i++) {
        if (!isfinite(gt__read_element(t, i))) return i;
    }
    return -1;
}

#define FNV_OFFSET 0xcbf29ce484222325U
#define FNV_PRIME 0x100000001b3U

/* FNV-1a, by words. */
uint64_t gt__digest(const tensor *t) {
    INVARIANT(is_real(t->dtype));
    const int64_t size = size_of(t->dtype);
    uint64_t digest = FNV_OFFSET;
    for (int64_t i = 0; i < t->count; i++) {
        const char *element = t->contiguous ? t->data + i * size : gt__element(t, i);
        for (int64_t at = 0; at < size; at += (int64_t)sizeof(uint32_t)) {
            uint32_t word;
            memcpy(&word, element + at, sizeof word);
            digest = (digest ^ word) * FNV_PRIME;
        }
    }
    return digest;
}
