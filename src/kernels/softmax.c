/* Softmax and its relatives on rows. Each subtracts the row's maximum, so that exp cannot overflow. */
#include "kernels/functions.h"
#include "kernels/variant.h"

/* A NaN may be missed here, but it reaches the sum. */
ALWAYS_INLINE real peak_of(const real *x, int64_t length) {
    vec peak = splat(-(real)INFINITY);
    for (int64_t j = 0; j < length; j += LANES) peak = larger(load_or(x + j, length - j, -(real)INFINITY), peak);
    return across(peak, larger);
}

void softmax_row(softmax_form form, int64_t length, const real *x, real *out) {
    const bool keeps_terms = form == SOFTMAX || form == SOFTMAX_OR_ZEROS;
    real peak = peak_of(x, length);
    if (isinf(peak) && (form == LOGSUMEXP || (form == SOFTMAX_OR_ZEROS && peak < 0))) peak = 0;
    accumulator terms = {0};
    for (int64_t j = 0; j < length; j += LANES) {
        const vec term = trimmed(vec_exp(load_or(x + j, length - j, peak) - peak), length - j);
        if (keeps_terms) store(out + j, term, length - j);
        accumulate(&terms, term);
    }
    const real sum = (real)total(&terms);
    if (keeps_terms) {
        const real factor = sum == 0 ? 0 : 1 / sum;
        for (int64_t j = 0; j < length; j += LANES) store(out + j, load(out + j, length - j) * factor, length - j);
        return;
    }
    const real log_sum = LIBM(log)(sum);
    if (form == LOGSUMEXP) {
        *out = peak + log_sum;
        return;
    }
    for (int64_t j = 0; j < length; j += LANES) store(out + j, load(x + j, length - j) - peak - log_sum, length - j);
}

/* y * (grad - sum(grad * y)) */
void softmax_backward_row(int64_t length, const real *y, const real *grad, real factor, real *out) {
    accumulator products = {0};
    for (int64_t j = 0; j < length; j += LANES)
        accumulate(&products, load(y + j, length - j) * load(grad + j, length - j));
    const real mean = (real)total(&products);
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

/* softmax_row for up to LANES short rows, one to a lane, where combining across lanes would take most of the time. */
static void softmax_short_rows(softmax_form form, int64_t rows, int64_t length, const real *x, real *out) {
    vec columns[SHORT_ROW], peak = splat(-(real)INFINITY), sum = {0};
    copy_matrix(length, rows, &(matrix){x, 1, length}, (real *)columns, LANES, true);
    for (int64_t j = 0; j < length; j++) peak = larger(columns[j], peak);
    if (form == LOGSUMEXP) peak = only(magnitude(peak) != (real)INFINITY, peak);
    for (int64_t j = 0; j < length; j++) {
        const vec shifted = columns[j] - peak, term = vec_exp(shifted);
        columns[j] = form == SOFTMAX ? term : shifted;
        sum += term;
    }
    const vec scale = form == SOFTMAX ? 1 / sum : vec_log(sum);
    if (form == LOGSUMEXP) {
        store(out, peak + scale, rows);
        return;
    }
    for (int64_t j = 0; j < length; j++) columns[j] = form == SOFTMAX ? columns[j] * scale : columns[j] - scale;
    copy_matrix(rows, length, &(matrix){columns, 1, LANES}, out, length, false);
}

static void run_softmax(const job *work, const span *share) {
    const softmax_job *s = (const softmax_job *)work;
    const bool by_lanes = !s->grad && s->length <= SHORT_ROW && s->form != SOFTMAX_OR_ZEROS;
    for (int64_t i = share->begin; i < share->end; i += by_lanes ? LANES : 1) {
        const int64_t start = i * s->length;
        const real *x = (const real *)s->x + start;
        real *out = (real *)s->out + (s->form == LOGSUMEXP ? i : start);
        if (by_lanes)
            softmax_short_rows(s->form, min64(LANES, share->end - i), s->length, x, out);
        else if (!s->grad)
            softmax_row(s->form, s->length, x, out);
        else if (s->form == LOG_SOFTMAX)
            log_softmax_backward_row(s->length, x, (const real *)s->grad + start, out);
        else
            softmax_backward_row(s->length, x, (const real *)s->grad + start, 1, out);
    }
}

void VARIANT(install_softmax)(kernel_set *set) { set->softmax = (kernel){run_softmax, NULL}; }
