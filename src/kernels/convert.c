/* Elementwise work on any dtype: conversions and integer arithmetic. */
#include "kernels/element.h"

ALWAYS_INLINE void convert_block(const block *b, gt_dtype to, gt_dtype from) {
    const int64_t cols = b->cols, to_step = b->col_step[0], from_step = b->col_step[1];
    for (int64_t i = 0; i < b->rows; i++) {
        char *target = b->data[0] + i * b->row_step[0];
        const char *source = b->data[1] + i * b->row_step[1];
        if (to_step == size_of(to) && from_step == size_of(from)) {
#pragma omp simd
            for (int64_t j = 0; j < cols; j++)
                convert_element(to, target + j * size_of(to), from, source + j * size_of(from));
        } else {
            for (int64_t j = 0; j < cols; j++)
                convert_element(to, target + j * to_step, from, source + j * from_step);
        }
    }
}

ALWAYS_INLINE void convert_from(const block *b, gt_dtype from) {
    switch (b->dtype[0]) {
    case GT_F32: convert_block(b, GT_F32, from); break;
    case GT_F64: convert_block(b, GT_F64, from); break;
    case GT_I64: convert_block(b, GT_I64, from); break;
    case GT_U8: convert_block(b, GT_U8, from); break;
    }
}

void gt__convert(const block *b) {
    switch (b->dtype[1]) {
    case GT_F32: convert_from(b, GT_F32); break;
    case GT_F64: convert_from(b, GT_F64); break;
    case GT_I64: convert_from(b, GT_I64); break;
    case GT_U8: convert_from(b, GT_U8); break;
    }
}

static char *element_at(const block *b, int operand, int64_t i, int64_t j) {
    return b->data[operand] + i * b->row_step[operand] + j * b->col_step[operand];
}

void gt__map_integers(const block *b) {
    for (int64_t i = 0; i < b->rows; i++)
        for (int64_t j = 0; j < b->cols; j++)
            put_integer(b->dtype[0], element_at(b, 0, i, j),
                        b->formula.integer(get_integer(b->dtype[1], element_at(b, 1, i, j)),
                                           get_integer(b->dtype[2], element_at(b, 2, i, j))));
}
