#include "kernels/elementwise/run_map.h"

#include "kernels/elementwise/copy.h"

enum { WORTH_A_COPY = 256 }; /* elements, from which an input may be laid out first */

typedef struct {
    loop_body base;
    map_row_function *function;
    map_parameters parameters;
} map_body;

static void map_block(const loop_body *body, const loop_block *b) {
    const map_body *m = (const map_body *)body;
    map_row row = {.count = b->cols, .out = b->data[0], .dtype = b->dtype[1], .parameters = m->parameters, .block = b};
    for (int i = 0; i < MAX_MAP_INPUTS; i++) {
        row.in[i] = b->data[1 + i];
        row.adjacent[i] = b->col_step[1 + i] != 0 && b->cols > 1;
    }
    m->function(&row);
}

/* t's stride along its last axis that is longer than 1, and how far from its end that axis is. */
static int64_t last_stride(const tensor *t, int *back) {
    for (*back = 1; *back <= t->rank; ++*back) {
        if (t->shape[t->rank - *back] != 1) return t->stride[t->rank - *back];
    }
    return 0;
}

static bool is_transposed(const tensor *t) {
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] > 1 && t->stride[axis] == 1) return true;
    }
    return false;
}

/* An input with gaps along the output's rows goes through the loop's buffers. They suit neither a transposed one, nor
 * one that is read many times. */
static bool is_worth_a_copy(const tensor *t, const tensor *out) {
    if (SAVES_SPACE || t->count < WORTH_A_COPY) return false;
    int back = 0;
    int back_of_out = 0;
    const int64_t stride = last_stride(t, &back);
    if (stride == 0 || stride == 1 || last_stride(out, &back_of_out) != 1 || back != back_of_out) return false;
    return t->count < out->count || is_transposed(t);
}

NEVER_INLINE static void map_any_strides(gt_context *ctx, const map_problem *p) {
    if (p->out->count == 0) return;
    const tensor *operands[MAX_OPERANDS] = {p->out};
    tensor copies[MAX_MAP_INPUTS];
    int64_t strides[MAX_MAP_INPUTS][GT_MAX_RANK];
    int inputs = 0;
    for (; inputs < MAX_MAP_INPUTS && p->in[inputs]; inputs++) {
        const tensor *t = p->in[inputs];
        if (is_worth_a_copy(t, p->out)) {
            copies[inputs] = gt__row_major_like(t, t->dtype, (void *)gt__dense(ctx, t), strides[inputs]);
            t = &copies[inputs];
        }
        operands[1 + inputs] = t;
    }
    const map_body body = {
        .base = {.apply = map_block, .cost = p->map->cost},
        .function = row_function_of(ctx, p->map, p->in[0]->dtype),
        .parameters = p->parameters,
    };
    gt__loop(ctx, &body.base, operands, 1 + inputs);
}

void gt__map(gt_context *ctx, const map_problem *p) {
    if (is_left_out(p->in[0]->dtype)) {
        gt__refuse_f64(ctx, p);
    } else if (is_short_row(p)) {
        run_as_row(ctx, p, p->out->count);
    } else {
        map_any_strides(ctx, p);
    }
}

void gt__solve_map(gt_context *ctx, map_problem problem) { SOLVE_AT(ctx, gt__map, map_problem, &problem); }
