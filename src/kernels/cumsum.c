#include "kernels/cumsum.h"

#include "kernels/element.h"
#include "kernels/lines.h"

#include <math.h>

enum { X, OUT }; /* operands of the axes */

enum { COLUMNS = 64, ELEMENT_COST = 8 };

typedef struct {
    job base; /* items: strips of up to COLUMNS lines */
    const cumsum_problem *p;
    axis_list lines;
    line_axis along;  /* in the direction of the sums */
    line_axis across; /* of a strip */
    int first_outer_axis;
    int64_t strips_across;
} cumsum_job;

/* A sum of F64 may come back into range after it has left it. */
static void rescan(const cumsum_job *c, offsets at) {
    const double scale = 0x1p-64;
    double sum = 0;
    for (int64_t step = 0; step < c->along.length; step++) {
        double *out = (double *)c->p->out->data + at.of[OUT];
        sum += ((const double *)c->p->x->data)[at.of[X]] * scale;
        if (!isfinite(*out)) *out = sum / scale;
        at = moved(at, &c->along, 1);
    }
}

ALWAYS_INLINE void scan(const cumsum_job *c, gt_dtype dtype, offsets start, int64_t cols) {
    const gt_dtype out_dtype = is_real(dtype) ? dtype : GT_I64;
    const line_axis along = c->along;
    const line_axis across = c->across;
    const char *x = c->p->x->data;
    char *out = c->p->out->data;
    any_element sums[COLUMNS];
    for (int64_t j = 0; j < cols; j++) {
        sums[j] = is_real(dtype) ? (any_element){.f64 = 0} : (any_element){.i64 = 0};
    }
    for (int64_t step = 0; step < along.length; step++) {
        for (int64_t j = 0; j < cols; j++) {
            const offsets at = moved(moved(start, &along, step), &across, j);
            const char *from = x + at.of[X] * size_of(dtype);
            char *to = out + at.of[OUT] * size_of(out_dtype);
            if (is_real(dtype)) {
                sums[j].f64 += get_real(dtype, from);
                put_real(dtype, to, sums[j].f64);
            } else {
                sums[j].i64 = wrapping_add(sums[j].i64, get_integer(dtype, from));
                put_integer(GT_I64, to, sums[j].i64);
            }
        }
    }
    for (int64_t j = 0; dtype == GT_F64 && j < cols; j++) {
        if (!isfinite(sums[j].f64)) rescan(c, moved(start, &across, j));
    }
}

ALWAYS_INLINE void scan_strip(const cumsum_job *c, gt_dtype dtype, offsets start, int64_t cols) {
    if (cols == 1) {
        scan(c, dtype, start, 1); /* the sum stays in a register */
    } else {
        scan(c, dtype, start, cols);
    }
}

static void scan_strips(const job *work, const span *share) {
    const cumsum_job *c = (const cumsum_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first = item % c->strips_across * COLUMNS;
        const int64_t cols = min64(COLUMNS, c->across.length - first);
        offsets start = moved(locate_from(&c->lines, c->first_outer_axis, item / c->strips_across), &c->across, first);
        if (c->p->reverse) start = moved(start, &c->along, 1 - c->along.length);
        switch (c->p->x->dtype) {
        case GT_F32: scan_strip(c, GT_F32, start, cols); break;
        case GT_F64: scan_strip(c, GT_F64, start, cols); break;
        case GT_I64: scan_strip(c, GT_I64, start, cols); break;
        case GT_U8: scan_strip(c, GT_U8, start, cols); break;
        }
    }
}

void gt__cumsum(gt_context *ctx, const cumsum_problem *p) {
    if (p->out->count == 0) return;
    const tensor *operands[LINE_OPERANDS] = {[X] = p->x, [OUT] = p->out};
    cumsum_job c = {
        .base = {.run = scan_strips, .cost = ELEMENT_COST * (double)p->out->count},
        .p = p,
        .along = axis_through(operands, p->axis),
        .across = {.length = 1},
    };
    if (p->reverse) c.along.step = moved((offsets){{0}}, &c.along, -1);
    list_axes(&c.lines, operands, all_axes_except(p->axis));
    if (extent(p->out, p->axis + 1, p->out->rank) > 1) {
        c.across = innermost_axis(&c.lines);
        c.first_outer_axis = 1;
    }
    c.strips_across = ceil_div(c.across.length, COLUMNS);
    c.base.items = c.lines.count / c.across.length * c.strips_across;
    gt__run_job(ctx, &c.base);
}
