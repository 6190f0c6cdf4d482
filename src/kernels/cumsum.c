/* Running sums. Floats are summed in double. */
#include "kernels/element.h"
#include "kernels/kernels.h"

enum { COLUMNS = 64 };

ALWAYS_INLINE void scan(const cumsum_job *c, gt_dtype dtype, int64_t start, int64_t cols) {
    double sums[COLUMNS];
    int64_t whole_sums[COLUMNS];
    for (int64_t j = 0; j < cols; j++)
        sums[j] = 0, whole_sums[j] = 0;
    for (int64_t step = 0; step < c->length; step++) {
        const int64_t row = start + (c->reverse ? c->length - 1 - step : step) * c->inner;
        for (int64_t j = 0; j < cols; j++) {
            const char *x = (const char *)c->x + (row + j) * size_of(dtype);
            char *out = (char *)c->out + (row + j) * size_of(dtype);
            if (is_real(dtype))
                put_real(dtype, out, sums[j] += get_real(dtype, x));
            else
                put_integer(dtype, out, whole_sums[j] = wrapping_add(whole_sums[j], get_integer(dtype, x)));
        }
    }
}

ALWAYS_INLINE void scan_columns(const cumsum_job *c, gt_dtype dtype, int64_t outer) {
    const int64_t start = outer * c->length * c->inner;
    if (c->inner == 1)
        scan(c, dtype, start, 1); /* the sum stays in a register */
    else
        for (int64_t j = 0; j < c->inner; j += COLUMNS)
            scan(c, dtype, start + j, min64(COLUMNS, c->inner - j));
}

static void run_cumsum(const old_job *work, const span *share) {
    const cumsum_job *c = (const cumsum_job *)work;
    for (int64_t outer = share->begin; outer < share->end; outer++) {
        switch (c->dtype) {
        case GT_F32: scan_columns(c, GT_F32, outer); break;
        case GT_F64: scan_columns(c, GT_F64, outer); break;
        default: scan_columns(c, GT_I64, outer); break;
        }
    }
}

const kernel gt__cumsum_kernel = {run_cumsum, NULL};
