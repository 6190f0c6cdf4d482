/* The kernel that runs a map on tensors. */
#ifndef GT_KERNELS_RUN_MAP_H
#define GT_KERNELS_RUN_MAP_H

#include "kernels/map.h"

void gt__map_any_strides(gt_context *ctx, map_problem problem, map_row_function *function);

/* Whether t, which may be NULL, can be read as one row of `count` elements. */
ALWAYS_INLINE bool is_one_row(const tensor *t, int64_t count) {
    return !t || t->count == 1 || (t->contiguous && t->count == count);
}

/* `dtype` is that of the first input. */
ALWAYS_INLINE map_row_function *row_function_of(const gt_context *ctx, const map *m, gt_dtype dtype) {
    const gt_dtype variant = dtype == GT_F64 || dtype == GT_I64 ? WIDEST_REAL : GT_F32;
    return m->plain ? m->plain : m->variants[variant_for(ctx, variant)];
}

/* The body of gt__map. */
ALWAYS_INLINE void run_map(gt_context *ctx, const map_problem *p) {
    const tensor *out = p->out;
    const tensor *x = p->in[0];
    const tensor *y = p->in[1];
    const tensor *z = p->in[2];
    if (is_left_out(x->dtype)) {
        gt__refuse_f64(ctx, p);
        return;
    }
    map_row_function *function = row_function_of(ctx, p->map, x->dtype);
    const int64_t count = out->count;
    if (!is_small(out) || !out->contiguous || !is_one_row(x, count) || !is_one_row(y, count) || !is_one_row(z, count)) {
        gt__map_any_strides(ctx, *p, function);
        return;
    }
    const map_row row = {
        .count = count,
        .out = out->data,
        .in = {x->data, y ? y->data : NULL, z ? z->data : NULL},
        .adjacent = {x->count > 1, y && y->count > 1, z && z->count > 1},
        .dtype = x->dtype,
        .parameters = p->parameters,
    };
    function(&row);
}

RARELY_CALLED void gt__observe_map(gt_context *ctx, map_problem problem);

/* SOLVE of gt__map. The engine and elementwise ops inline it, as a call would double a scalar's
 * cost. */
ALWAYS_INLINE void solve_map(gt_context *ctx, const map_problem *p) {
    if (!ok(ctx)) return;
    if (UNLIKELY(ctx->observer)) gt__observe_map(ctx, *p);
    run_map(ctx, p);
    end_all_scratch(ctx);
}

#endif
