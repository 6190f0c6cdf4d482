#include "kernels/elementwise/run_map.h"

#include "kernels/elementwise/copy.h"

enum { WORTH_A_COPY = 256 }; /* elements, from which a transposed input is laid out first */

typedef struct {
    loop_body base;
    map_row_function *function;
    map_parameters parameters;
} map_body;

static void map_block(const loop_body *body, const loop_block *b) {
    const map_body *m = (const map_body *)body;
    map_row row = {.count = b->cols, .dtype = b->dtype[1], .parameters = m->parameters};
    for (int i = 0; i < MAX_MAP_INPUTS; i++) {
        row.adjacent[i] = b->col_step[1 + i] != 0 && b->cols > 1;
    }
    const loop_block block = *b; /* a copy that the function cannot change, so its steps stay in registers */
    map_row_function *function = m->function;
    for (int64_t r = 0; r < block.rows; r++) {
        row.out = block.data[0] + r * block.row_step[0];
#pragma GCC unroll 4
        for (int i = 0; i < MAX_MAP_INPUTS; i++) {
            row.in[i] = block.data[1 + i] + r * block.row_step[1 + i];
        }
        function(&row);
    }
}

/* Whether a vector along t's last axis is adjacent elements, or one element. */
static bool suits_vectors(const tensor *t) {
    int last = t->rank - 1;
    while (last >= 0 && t->shape[last] == 1) {
        last--;
    }
    return last < 0 || t->stride[last] == 0 || t->stride[last] == 1;
}

NEVER_INLINE static void map_any_strides(gt_context *ctx, const map_problem *p) {
    if (p->out->count == 0) return;
    const tensor *operands[MAX_OPERANDS] = {p->out};
    tensor copies[MAX_MAP_INPUTS];
    int64_t strides[MAX_MAP_INPUTS][GT_MAX_RANK];
    int inputs = 0;
    for (; inputs < MAX_MAP_INPUTS && p->in[inputs]; inputs++) {
        const tensor *t = p->in[inputs];
        if (t->count >= WORTH_A_COPY && !suits_vectors(t) && suits_vectors(p->out)) {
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
