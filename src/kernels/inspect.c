#include "kernels/inspect.h"

#include "kernels/element.h"

#include <math.h>

double gt__read_element(const tensor *t, int64_t position) { return get_real(t->dtype, gt__element(t, position)); }

int64_t gt__first_not_finite(const tensor *t) {
    for (int64_t i = 0; is_real(t->dtype) && i < t->count; i++) {
        if (!isfinite(gt__read_element(t, i))) return i;
    }
    return -1;
}
