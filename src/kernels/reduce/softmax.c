/* Softmax and log softmax along one axis, forward and backward. */
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/elementwise/slope.h"
#include "kernels/reduce/softmax_row.h"
#include "kernels/simd/exponentials.h"

/* ---- The formulas */

/* exp(x - peak) / sum(exp(x - peak)) */
ALWAYS_INLINE void softmax_lines(lines l, const real *x, real *out) {
    const vec peak = raised_peak(l, x, splat(-(real)INFINITY));
    lane_sums terms = {0};
    for (int64_t j = 0; j < l.end; j += l.step) {
        const vec term = term_at(l, x, j, peak, small_exp);
        store_at(l, out, j, term);
        add_term(&terms, term);
    }
    const vec factor = 1 / line_totals(l, &terms);
    for (int64_t j = 0; j < l.end; j += l.step) {
        store_at(l, out, j, load_at(l, out, j) * factor);
    }
}

/* x - peak - log(sum(exp(x - peak))) */
ALWAYS_INLINE void log_softmax_lines(lines l, const real *x, real *out) {
    const vec peak = raised_peak(l, x, splat(-(real)INFINITY));
    excess_sums sums = {0};
    add_excess(&sums, l, x, peak);
    const vec log_sum = log_of_sum(l.is_row, excess_of(l, &sums));
    for (int64_t j = 0; j < l.end; j += l.step) {
        store_at(l, out, j, load_at(l, x, j) - peak - log_sum);
    }
}

/* y * (grad - sum(grad * y)) */
ALWAYS_INLINE void softmax_backward_lines(lines l, const real *y, const real *grad, real factor, real *out) {
    lane_sums products = {0};
    for (int64_t j = 0; j < l.end; j += l.step) {
        add_term(&products, load_at(l, y, j) * load_at(l, grad, j));
    }
    const vec mean = line_totals(l, &products);
    for (int64_t j = 0; j < l.end; j += l.step) {
        store_at(l, out, j, factor * load_at(l, y, j) * (load_at(l, grad, j) - mean));
    }
}

/* grad - exp(y) * sum(grad) */
ALWAYS_INLINE void log_softmax_backward_lines(lines l, const real *y, const real *grad, real *out) {
    lane_sums terms = {0};
    for (int64_t j = 0; j < l.end; j += l.step) {
        add_term(&terms, load_at(l, grad, j));
    }
    const vec total = line_totals(l, &terms);
    for (int64_t j = 0; j < l.end; j += l.step) {
        const vec logarithm = load_at(l, y, j);
        const vec own = load_at(l, grad, j);
        store_at(l, out, j, mended_exp(surplus(exp_in_parts(logarithm), -total, -own), -total, logarithm, own));
    }
}

/* ---- Rows and columns. A NULL `grad` means forward. */

void softmax_row(softmax_form form, int64_t length, const real *x, real *out) {
    if (form == LOG_SOFTMAX) {
        log_softmax_lines(one_row(length), x, out);
    } else {
        softmax_lines(one_row(length), x, out);
    }
}

void softmax_backward_row(int64_t length, const real *y, const real *grad, real factor, real *out) {
    softmax_backward_lines(one_row(length), y, grad, factor, out);
}

static void solve_row(softmax_form form, int64_t length, const real *x, const real *grad, real *out) {
    if (!grad) {
        softmax_row(form, length, x, out);
    } else if (form == LOG_SOFTMAX) {
        log_softmax_backward_lines(one_row(length), x, grad, out);
    } else {
        softmax_backward_row(length, x, grad, 1, out);
    }
}

ALWAYS_INLINE void solve_columns(softmax_form form, lines l, const real *x, const real *grad, real *out) {
    if (grad && form == LOG_SOFTMAX) {
        log_softmax_backward_lines(l, x, grad, out);
    } else if (grad) {
        softmax_backward_lines(l, x, grad, 1, out);
    } else if (form == LOG_SOFTMAX) {
        log_softmax_lines(l, x, out);
    } else {
        softmax_lines(l, x, out);
    }
}

/* ---- The middle axis of [outer, length, inner] */

typedef struct {
    job base;
    softmax_form form;
    int64_t length, inner;
    const real *x, *grad;
    real *out;
} softmax_job;

/* Items are rows. */
static void run_rows(const job *work, const span *share) {
    const softmax_job *s = (const softmax_job *)work;
    for (int64_t row = share->begin; row < share->end; row++) {
        const int64_t start = row * s->length;
        solve_row(s->form, s->length, s->x + start, s->grad ? s->grad + start : NULL, s->out + start);
    }
}

/* Items are rows, of which LANES at a time are transposed into scratch. */
static void run_short_rows(const job *work, const span *share) {
    const softmax_job *s = (const softmax_job *)work;
    const int64_t length = s->length;
    real *x = (real *)share->scratch;
    real *grad = s->grad ? x + length * LANES : NULL;
    for (int64_t first = share->begin; first < share->end; first += LANES) {
        const int64_t rows = min64(LANES, share->end - first);
        strided_matrix from = {.data = s->x + first * length, .row_step = 1, .col_step = length};
        copy_matrix(length, rows, &from, x, LANES, true);
        if (grad) {
            from.data = s->grad + first * length;
            copy_matrix(length, rows, &from, grad, LANES, true);
        }
        solve_columns(s->form, columns(length, LANES, LANES), x, grad, x);
        const strided_matrix result = {.data = x, .row_step = 1, .col_step = LANES};
        copy_matrix(rows, length, &result, s->out + first * length, length, false);
    }
}

/* Items are strips of LANES columns. */
static void run_strips(const job *work, const span *share) {
    const softmax_job *s = (const softmax_job *)work;
    const int64_t strips = ceil_div(s->inner, LANES);
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first = item % strips * LANES;
        const int64_t start = item / strips * s->length * s->inner + first;
        const lines l = columns(s->length, s->inner, s->inner - first);
        solve_columns(s->form, l, s->x + start, s->grad ? s->grad + start : NULL, s->out + start);
    }
}

void VARIANT(softmax)(gt_context *ctx, const softmax_problem *p) {
    const tensor *x = p->x;
    if (x->count == 0) return;
    softmax_job s = {
        .base = {.run = run_rows, .items = extent(x, 0, p->axis), .cost = EXP_COST * (double)x->count},
        .form = p->form,
        .length = length_of(x, p->axis),
        .inner = extent(x, p->axis + 1, x->rank),
        .x = gt__dense(ctx, x),
        .grad = gt__dense(ctx, p->grad),
        .out = (real *)p->out->data,
    };
    if (s.inner > 1) {
        s.base.run = run_strips;
        s.base.items *= ceil_div(s.inner, LANES);
    } else if (LANES > 1 && s.length <= SHORT_ROW) {
        s.base.run = run_short_rows;
        s.base.scratch_bytes = 2 * s.length * VECTOR_BYTES;
    }
    gt__run_job(ctx, &s.base);
}

void VARIANT(log_softmax_rows)(gt_context *ctx, const softmax_problem *p) {
    if (!SAVES_SPACE) {
        VARIANT(softmax)(ctx, p);
        return;
    }
    const int64_t length = p->x->shape[1];
    const real *x = p->x->count > 0 ? gt__dense(ctx, p->x) : NULL;
    for (int64_t start = 0; x && start < p->x->count; start += length) {
        log_softmax_lines(one_row(length), x + start, (real *)p->out->data + start);
    }
}
