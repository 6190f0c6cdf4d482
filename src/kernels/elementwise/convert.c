/* Conversions between this variant's dtype and the others, where the columns are adjacent. */
#include "kernels/element.h"
#include "kernels/elementwise/copy.h"
#include "kernels/simd/vector.h"

ALWAYS_INLINE void convert_row(gt_dtype to, char *target, gt_dtype from, const char *source, int64_t count) {
#pragma omp simd
    for (int64_t j = 0; j < count; j++) {
        convert_element(to, target + j * size_of(to), from, source + j * size_of(from));
    }
}

/* convert_row would go by way of I64, which few processors can convert in vectors. */
ALWAYS_INLINE void widen_bytes(real *target, const uint8_t *source, int64_t count) {
#pragma omp simd
    for (int64_t j = 0; j < count; j++) {
        target[j] = (real)source[j];
    }
}

/* Numbers that fit a lane's integer need no saturation, which does not vectorize. */
ALWAYS_INLINE void truncate_row(gt_dtype to, char *target, const real *source, int64_t count) {
    const real limit = (real)((lane_bits)1 << (KERNEL_BITS - 1));
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        const vec x = load(source + j, LANES);
        if (UNLIKELY(in_any_lane(~(magnitude(x) < limit)))) break;
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            put_integer(to, target + (j + lane) * size_of(to), (lane_int)source[j + lane]);
        }
    }
    for (; j < count; j++) {
        put_real(to, target + j * size_of(to), (double)source[j]);
    }
}

void VARIANT(convert_rows)(const loop_block *b) {
    const gt_dtype other_real = KERNEL_BITS == 32 ? GT_F64 : GT_F32;
    const gt_dtype to = b->dtype[0];
    const gt_dtype from = b->dtype[1];
    if (b->col_step[0] != size_of(to) || b->col_step[1] != size_of(from)) {
        gt__convert_block(b);
        return;
    }
    for (int64_t i = 0; i < b->rows; i++) {
        char *target = b->data[0] + i * b->row_step[0];
        const char *source = b->data[1] + i * b->row_step[1];
        if (to == GT_I64) {
            truncate_row(GT_I64, target, (const real *)source, b->cols);
        } else if (to == GT_U8) {
            truncate_row(GT_U8, target, (const real *)source, b->cols);
        } else if (from == GT_I64) {
            convert_row(REAL_DTYPE, target, GT_I64, source, b->cols);
        } else if (from == GT_U8) {
            widen_bytes((real *)target, (const uint8_t *)source, b->cols);
        } else {
            convert_row(REAL_DTYPE, target, other_real, source, b->cols);
        }
    }
}
