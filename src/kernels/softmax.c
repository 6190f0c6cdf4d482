/* Softmax and its relatives on rows or columns. Each subtracts the maximum, so that exp cannot overflow. */
#include "kernels/variant.h"
#include "kernels/vector_math.h"

/* A NaN may be missed here, but it reaches the sum. */
ALWAYS_INLINE real peak_of(const real *x, int64_t length) {
    vec peak = splat(-(real)INFINITY);
    for (int64_t j = 0; j < length; j += LANES)
        peak = larger(load_or(x + j, length - j, -(real)INFINITY), peak);
    return across(peak, larger);
}

void softmax_row(softmax_form form, int64_t length, const real *x, real *out) {
    const bool keeps_terms = form == SOFTMAX || form == SOFTMAX_OR_ZEROS;
    real peak = peak_of(x, length);
    if (isinf(peak) && (form == LOGSUMEXP || (form == SOFTMAX_OR_ZEROS && peak < 0))) peak = 0;
    lane_sums terms = {0};
    for (int64_t j = 0; j < length; j += LANES) {
        const vec term = trimmed(vec_exp(load_or(x + j, length - j, peak) - peak), length - j);
        if (keeps_terms) store(out + j, term, length - j);
        add_term(&terms, term);
    }
    const real sum = (real)grand_total(&terms);
    if (keeps_terms) {
        const real factor = sum == 0 ? 0 : 1 / sum;
        for (int64_t j = 0; j < length; j += LANES)
            store(out + j, load(out + j, length - j) * factor, length - j);
        return;
    }
    const real log_sum = LIBM(log)(sum);
    if (form == LOGSUMEXP) {
        *out = peak + log_sum;
        return;
    }
    for (int64_t j = 0; j < length; j += LANES)
        store(out + j, load(x + j, length - j) - peak - log_sum, length - j);
}

/* y * (grad - sum(grad * y)) */
void softmax_backward_row(int64_t length, const real *y, const real *grad, real factor, real *out) {
    lane_sums products = {0};
    for (int64_t j = 0; j < length; j += LANES)
        add_term(&products, load(y + j, length - j) * load(grad + j, length - j));
    const real mean = (real)grand_total(&products);
    for (int64_t j = 0; j < length; j += LANES)
        store(out + j, factor * load(y + j, length - j) * (load(grad + j, length - j) - mean), length - j);
}

/* grad - exp(y) * sum(grad) */
static void log_softmax_backward_row(int64_t length, const real *y, const real *grad, real *out) {
    const real sum = (real)sum_of(grad, length);
    for (int64_t j = 0; j < length; j += LANES)
        store(out + j, load(grad + j, length - j) - vec_exp(load(y + j, length - j)) * sum, length - j);
}

enum { SHORT_ROW = 32 };

/* Up to LANES columns, one to a lane. Their entries are `step` apart. */
typedef struct {
    int64_t length, step, width;
} columns;

static void softmax_columns(softmax_form form, columns c, const real *x, real *out) {
    vec peak = splat(-(real)INFINITY);
    lane_sums terms = {0};
    for (int64_t j = 0; j < c.length; j++)
        peak = larger(load(x + j * c.step, c.width), peak);
    if (form == LOGSUMEXP) peak = only(magnitude(peak) != (real)INFINITY, peak);
    for (int64_t j = 0; j < c.length; j++) {
        const vec shifted = load(x + j * c.step, c.width) - peak, term = vec_exp(shifted);
        if (form != LOGSUMEXP) store(out + j * c.step, form == SOFTMAX ? term : shifted, c.width);
        add_term(&terms, term);
    }
    const vec sum = lane_totals(&terms), scale = form == SOFTMAX ? 1 / sum : splat(1);
    const vec log_sum = form == SOFTMAX ? splat(0) : vec_log(sum);
    if (form == LOGSUMEXP) {
        store(out, peak + log_sum, c.width);
        return;
    }
    for (int64_t j = 0; j < c.length; j++)
        store(out + j * c.step, load(out + j * c.step, c.width) * scale - log_sum, c.width);
}

static void softmax_backward_columns(softmax_form form, columns c, const real *y, const real *grad, real *out) {
    lane_sums terms = {0};
    for (int64_t j = 0; j < c.length; j++) {
        const vec g = load(grad + j * c.step, c.width);
        add_term(&terms, form == LOG_SOFTMAX ? g : g * load(y + j * c.step, c.width));
    }
    const vec sum = lane_totals(&terms);
    for (int64_t j = 0; j < c.length; j++) {
        const vec g = load(grad + j * c.step, c.width), result = load(y + j * c.step, c.width);
        store(out + j * c.step, form == LOG_SOFTMAX ? g - vec_exp(result) * sum : result * (g - sum), c.width);
    }
}

/* Up to LANES rows as columns, as combining across lanes would take most of their time. */
static void run_short_rows(const softmax_job *s, int64_t first, int64_t rows) {
    const int64_t length = s->length, start = first * length;
    const columns c = {length, LANES, LANES};
    vec x[SHORT_ROW], grad[SHORT_ROW];
    copy_matrix(length, rows, &(matrix){(const real *)s->x + start, 1, length}, (real *)x, LANES, true);
    if (s->grad) {
        copy_matrix(length, rows, &(matrix){(const real *)s->grad + start, 1, length}, (real *)grad, LANES, true);
        softmax_backward_columns(s->form, c, (real *)x, (real *)grad, (real *)x);
    } else {
        softmax_columns(s->form, c, (real *)x, (real *)x);
    }
    if (s->form == LOGSUMEXP)
        store((real *)s->out + first, x[0], rows);
    else
        copy_matrix(rows, length, &(matrix){x, 1, LANES}, (real *)s->out + start, length, false);
}

static void run_row(const softmax_job *s, int64_t row) {
    const int64_t start = row * s->length;
    const real *x = (const real *)s->x + start;
    real *out = (real *)s->out + (s->form == LOGSUMEXP ? row : start);
    if (!s->grad)
        softmax_row(s->form, s->length, x, out);
    else if (s->form == LOG_SOFTMAX)
        log_softmax_backward_row(s->length, x, (const real *)s->grad + start, out);
    else
        softmax_backward_row(s->length, x, (const real *)s->grad + start, 1, out);
}

static void run_columns(const softmax_job *s, int64_t item) {
    const int64_t strips = ceil_div(s->inner, LANES), first = item % strips * LANES;
    const int64_t start = item / strips * s->length * s->inner + first;
    const columns c = {s->length, s->inner, s->inner - first};
    const real *x = (const real *)s->x + start;
    if (s->grad)
        softmax_backward_columns(s->form, c, x, (const real *)s->grad + start, (real *)s->out + start);
    else
        softmax_columns(s->form, c, x, (real *)s->out + start);
}

static void run_softmax(const old_job *work, const span *share) {
    const softmax_job *s = (const softmax_job *)work;
    if (s->inner == 1 && s->length <= SHORT_ROW && s->form != SOFTMAX_OR_ZEROS)
        for (int64_t i = share->begin; i < share->end; i += LANES)
            run_short_rows(s, i, min64(LANES, share->end - i));
    else
        for (int64_t i = share->begin; i < share->end; i++)
            (s->inner == 1 ? run_row : run_columns)(s, i);
}

void VARIANT(install_softmax)(kernel_set *set) { set->softmax = (kernel){run_softmax, NULL}; }
