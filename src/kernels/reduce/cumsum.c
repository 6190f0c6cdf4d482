#include "kernels/reduce/cumsum.h"

#include "kernels/element.h"
#include "kernels/lines.h"

#include <math.h>
#include <string.h>

enum { X, OUT }; /* operands of the axes */

enum {
    COLUMNS = 128, /* of a strip of adjacent lines */
    FEW_LINES = 4, /* of any other strip: each sum waits for the one before it, so several run side by side */
    ELEMENT_COST = 8,
};

typedef struct {
    job base; /* items: strips of lines */
    const cumsum_problem *p;
    axis_list lines;
    line_axis along;  /* in the direction of the sums */
    line_axis across; /* of a strip */
    int64_t strip_width, strips_across;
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

ALWAYS_INLINE gt_dtype result_dtype(gt_dtype dtype) { return is_real(dtype) ? dtype : GT_I64; }

/* The sums of a strip, of which one array is in use. */
typedef union {
    double reals[COLUMNS];
    int64_t integers[COLUMNS];
} running_sums;

ALWAYS_INLINE void add_next(gt_dtype dtype, running_sums *sums, int64_t j, const char *from, char *to) {
    if (is_real(dtype)) {
        sums->reals[j] += get_real(dtype, from);
        put_real(dtype, to, sums->reals[j]);
    } else {
        sums->integers[j] = wrapping_add(sums->integers[j], get_integer(dtype, from));
        put_integer(GT_I64, to, sums->integers[j]);
    }
}

static bool is_adjacent(const line_axis *axis) { return axis->step.of[X] == 1 && axis->step.of[OUT] == 1; }

/* Unless they are adjacent, `cols` is a constant, so that the sums stay in registers. */
ALWAYS_INLINE void scan(const cumsum_job *c, gt_dtype dtype, offsets start, int64_t cols, bool adjacent) {
    const int64_t size = size_of(dtype);
    const int64_t out_size = size_of(result_dtype(dtype));
    const line_axis along = c->along;
    const line_axis across = c->across;
    const char *x = c->p->x->data;
    char *out = c->p->out->data;
    running_sums sums;
    memset(&sums, 0, (size_t)cols * sizeof(double));
    for (int64_t step = 0; step < along.length; step++) {
        const offsets at = moved(start, &along, step);
        const char *from = x + at.of[X] * size;
        char *to = out + at.of[OUT] * out_size;
        if (adjacent) {
#pragma omp simd
            for (int64_t j = 0; j < cols; j++) {
                add_next(dtype, &sums, j, from + j * size, to + j * out_size);
            }
        } else {
#pragma GCC unroll 4
            for (int64_t j = 0; j < cols; j++) {
                add_next(dtype, &sums, j, from + j * across.step.of[X] * size, to + j * across.step.of[OUT] * out_size);
            }
        }
    }
#pragma GCC unroll 4
    for (int64_t j = 0; j < cols; j++) {
        if (dtype == GT_F64 && !isfinite(sums.reals[j])) rescan(c, moved(start, &across, j));
    }
}

ALWAYS_INLINE void scan_strip(const cumsum_job *c, gt_dtype dtype, offsets start, int64_t cols) {
    if (cols > FEW_LINES) {
        scan(c, dtype, start, cols, true);
    } else if (cols == FEW_LINES) {
        scan(c, dtype, start, FEW_LINES, false);
    } else {
        for (int64_t j = 0; j < cols; j++) {
            scan(c, dtype, moved(start, &c->across, j), 1, false);
        }
    }
}

static void scan_strips(const job *work, const span *share) {
    const cumsum_job *c = (const cumsum_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first = item % c->strips_across * c->strip_width;
        const int64_t cols = min64(c->strip_width, c->across.length - first);
        offsets start = moved(locate_from(&c->lines, 1, item / c->strips_across), &c->across, first);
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
    };
    if (p->reverse) c.along.step = moved((offsets){{0}}, &c.along, -1);
    list_axes(&c.lines, operands, all_axes_except(p->axis));
    c.across = innermost_axis(&c.lines);
    c.strip_width = is_adjacent(&c.across) ? COLUMNS : FEW_LINES;
    c.strips_across = ceil_div(c.across.length, c.strip_width);
    c.base.items = c.lines.count / c.across.length * c.strips_across;
    gt__run_job(ctx, &c.base);
}
