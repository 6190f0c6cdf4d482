/* Running a map on tensors that are one short row, without a call. */
#ifndef GT_KERNELS_ELEMENTWISE_RUN_MAP_H
#define GT_KERNELS_ELEMENTWISE_RUN_MAP_H

#include "kernels/elementwise/map.h"

/* Whether t, which may be NULL, can be read as one row of `count` elements. */
ALWAYS_INLINE bool is_one_row(const tensor *t, int64_t count) {
    return !t || t->count == 1 || (t->contiguous && t->count == count);
}

/* `dtype` is that of the first input. */
ALWAYS_INLINE map_row_function *row_function_of(const gt_context *ctx, const map *m, gt_dtype dtype) {
    const gt_dtype variant = dtype == GT_F64 || dtype == GT_I64 ? WIDEST_REAL : GT_F32;
    return m->plain ? m->plain : m->variants[variant_for(ctx, variant)];
}

/* Runs a map as one row, in which each input is adjacent elements or, if it has only one, that element. */
ALWAYS_INLINE void run_as_row(const gt_context *ctx, const map_problem *p, int64_t count) {
    const tensor *x = p->in[0];
    const tensor *y = p->in[1];
    const tensor *z = p->in[2];
    const map_row row = {
        .count = count,
        .out = p->out->data,
        .in = {x->data, y ? y->data : NULL, z ? z->data : NULL},
        .adjacent = {count > 1 && x->count > 1, count > 1 && y && y->count > 1, count > 1 && z && z->count > 1},
        .dtype = x->dtype,
        .parameters = p->parameters,
        .block = NULL, /* with a field left out, GCC would clear the whole with `rep` */
    };
    row_function_of(ctx, p->map, x->dtype)(&row);
}

/* Takes the problem by value, so that the caller need not keep its own in memory. */
void gt__solve_map(gt_context *ctx, map_problem problem);

ALWAYS_INLINE bool is_short_row(const map_problem *p) {
    const int64_t count = p->out->count;
    return is_small(p->out) && p->out->contiguous && is_one_row(p->in[0], count) && is_one_row(p->in[1], count) &&
           is_one_row(p->in[2], count);
}

/* SOLVE of gt__map. The engine and elementwise ops inline it, as a call would double a scalar's cost. */
ALWAYS_INLINE void solve_map(gt_context *ctx, const map_problem *p) {
    const bool is_plain = !SAVES_SPACE && ok(ctx) && !ctx->observer && !is_left_out(p->in[0]->dtype);
    if (LIKELY(is_plain) && p->out->count == 1) {
        run_as_row(ctx, p, 1);
    } else if (LIKELY(is_plain) && is_short_row(p)) {
        run_as_row(ctx, p, p->out->count);
    } else {
        gt__solve_map(ctx, *p);
    }
}

#endif
