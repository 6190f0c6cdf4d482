#include "kernels/elementwise/copy.h"

#include "kernels/element.h"

#include <math.h>
#include <string.h>

ALWAYS_INLINE void convert_between(const loop_block *b, gt_dtype to, gt_dtype from) {
    const int64_t cols = b->cols;
    const int64_t to_step = b->col_step[0];
    const int64_t from_step = b->col_step[1];
    for (int64_t i = 0; i < b->rows; i++) {
        char *target = b->data[0] + i * b->row_step[0];
        const char *source = b->data[1] + i * b->row_step[1];
        if (!is_real(to) && !is_real(from) && to_step == size_of(to) && from_step == size_of(from)) {
#pragma omp simd
            for (int64_t j = 0; j < cols; j++) {
                convert_element(to, target + j * size_of(to), from, source + j * size_of(from));
            }
        } else {
#pragma GCC unroll 4
            for (int64_t j = 0; j < cols; j++) {
                convert_element(to, target + j * to_step, from, source + j * from_step);
            }
        }
    }
}

ALWAYS_INLINE void convert_from(const loop_block *b, gt_dtype from) {
    switch (b->dtype[0]) {
    case GT_F32: convert_between(b, GT_F32, from); break;
    case GT_F64: convert_between(b, GT_F64, from); break;
    case GT_I64: convert_between(b, GT_I64, from); break;
    case GT_U8: convert_between(b, GT_U8, from); break;
    }
}

static loop_block transposed(const loop_block *b) {
    return (loop_block){
        .rows = b->cols,
        .cols = b->rows,
        .data = {b->data[0], b->data[1]},
        .row_step = {b->col_step[0], b->col_step[1]},
        .col_step = {b->row_step[0], b->row_step[1]},
        .dtype = {b->dtype[0], b->dtype[1]},
    };
}

static void convert_by_rows(const loop_block *b) {
    switch (b->dtype[1]) {
    case GT_F32: convert_from(b, GT_F32); break;
    case GT_F64: convert_from(b, GT_F64); break;
    case GT_I64: convert_from(b, GT_I64); break;
    case GT_U8: convert_from(b, GT_U8); break;
    }
}

/* Short rows go by columns, in bands that stay in the cache. */
void gt__convert_block(const loop_block *b) {
    enum { SHORT_ROW = 6, BAND = 128 };
    if (SAVES_SPACE || b->cols > SHORT_ROW || b->rows <= b->cols) {
        convert_by_rows(b);
        return;
    }
    loop_block band = transposed(b);
    for (int64_t first = 0; first < b->rows; first += BAND) {
        band.cols = min64(BAND, b->rows - first);
        band.data[0] = b->data[0] + first * b->row_step[0];
        band.data[1] = b->data[1] + first * b->row_step[1];
        convert_by_rows(&band);
    }
}

typedef struct {
    loop_body base;
    block_copy *copy;
} copy_body;

static void apply_copy(const loop_body *body, const loop_block *b) { ((const copy_body *)body)->copy(b); }

block_copy *gt__plain_copy_for(const gt_context *ctx, gt_dtype dtype) {
    if (dtype == GT_F32) return VARIANT_FOR(ctx, copy_block, GT_F32);
    if (dtype == GT_U8 || !HAS_F64) return gt__convert_block;
    return VARIANT_FOR(ctx, copy_block, GT_F64); /* it only moves bits, so I64 goes as F64 */
}

static block_copy *choose_copy(const gt_context *ctx, gt_dtype to, gt_dtype from) {
    if (to == from) return gt__plain_copy_for(ctx, to);
    if (!HAS_F64) return gt__convert_block; /* such a build is to be small */
    if (is_real(to)) return VARIANT_FOR(ctx, convert_rows, to);
    return is_real(from) ? VARIANT_FOR(ctx, convert_rows, from) : gt__convert_block;
}

NEVER_INLINE static void copy_any_strides(gt_context *ctx, const tensor *out, const tensor *x) {
    const copy_body body = {
        .base = {.apply = apply_copy, .cost = 1, .any_steps = true},
        .copy = choose_copy(ctx, out->dtype, x->dtype),
    };
    gt__loop(ctx, &body.base, (const tensor *[]){out, x}, 2);
}

void gt__copy(gt_context *ctx, const copy_problem *p) {
    const tensor *out = p->out;
    const tensor *x = p->x;
    if (is_small(out) && out->contiguous && x->contiguous && out->count == x->count && out->dtype == x->dtype) {
        memcpy(out->data, x->data, (size_t)(out->count * size_of(out->dtype)));
    } else {
        copy_any_strides(ctx, out, x);
    }
}

void gt__fill(gt_context *ctx, const fill_problem *p) {
    const tensor *out = p->out;
    if (out->count == 1) {
        put_real(out->dtype, out->data, p->number);
    } else if (out->contiguous && p->number == 0 && !signbit(p->number)) {
        memset(out->data, 0, (size_t)(out->count * size_of(out->dtype)));
    } else {
        any_element element;
        put_real(out->dtype, (char *)&element, p->number);
        const tensor x = scalar_at(out->dtype, &element);
        gt__copy(ctx, &(copy_problem){.out = out, .x = &x});
    }
}

void gt__count_up(gt_context *ctx, const count_up_problem *p) {
    (void)ctx;
    const tensor *out = p->out;
    for (int64_t i = 0; i < out->count; i++) {
        put_real(out->dtype, out->data + i * size_of(out->dtype), p->start + (double)i * p->step);
    }
}

const void *gt__dense(gt_context *ctx, const tensor *t) {
    if (!t) return NULL;
    if (t->contiguous) return t->data;
    void *data = gt__scratch(ctx, t->count, (size_t)size_of(t->dtype));
    if (!data) return NULL;
    int64_t stride[GT_MAX_RANK];
    const tensor copy = gt__row_major_like(t, t->dtype, data, stride);
    gt__copy(ctx, &(copy_problem){.out = &copy, .x = t});
    return data;
}
