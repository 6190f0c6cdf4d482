/* Norms of rows in which each element has its own weight, as in layer and RMS norm. Items are rows. */
#include "kernels/norm/norm_job.h"

enum { ROWS_AT_ONCE = 4, ROWS_UNSETTLED = 2 * TERMS_PER_RUN };

ALWAYS_INLINE int64_t group_of(const norm_job *n, int64_t row) { return n->plan.groups > 1 ? row % n->plan.groups : 0; }

/* A row's part of the weight or the bias, which may be NULL. */
ALWAYS_INLINE const real *part_of(const norm_job *n, const real *parameter, int64_t row) {
    return parameter ? parameter + group_of(n, row) * n->plan.channels : NULL;
}

ALWAYS_INLINE vec weighted(vec v, const real *weight, int64_t j, int64_t left) {
    return weight ? v * load(weight + j, left) : v;
}

/* ---- Forward */

ALWAYS_INLINE void forward_row(const norm_job *n, int64_t row, const lane_moments *m) {
    const int64_t length = n->plan.channels;
    const real *x = n->x + row * length;
    const real *weight = part_of(n, n->weight, row);
    const real *bias = part_of(n, n->bias, row);
    real *out = n->out + row * length;
    for (int64_t j = 0; j < length; j += LANES) {
        const vec y = weighted(standardized(m, load(x + j, length - j)), weight, j, length - j);
        store(out + j, bias ? y + load(bias + j, length - j) : y, length - j);
    }
}

static void run_forward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    const int64_t length = n->plan.channels;
    const double each = 1 / (double)length;
    const bool centered = n->plan.kind != NORM_BY_RMS;
    for (int64_t first = share->begin; first < share->end; first += ROWS_AT_ONCE) {
        /* Statistics of several rows first, so that their long chains overlap. */
        const int64_t rows = min64(ROWS_AT_ONCE, share->end - first);
        moments unsaved[ROWS_AT_ONCE];
        moments *found = n->saved ? n->saved + first : unsaved;
        for (int64_t i = 0; i < rows; i++) {
            const statistics s = measure(one_run(n->x + (first + i) * length, length), centered, each, n->plan.eps);
            found[i] = moments_of(&s, n->plan.eps);
        }
        for (int64_t i = 0; i < rows; i++) {
            const lane_moments m = in_all_lanes(found[i]);
            forward_row(n, first + i, &m);
        }
    }
}

/* ---- Backward. Scratch is [groups, 2, padded length]: recent rows' sums of grad * h and of grad. */

static int64_t padded_length(const norm_plan *plan) { return round_up(plan->channels, LANES); }

ALWAYS_INLINE void backward_row(const norm_job *n, int64_t row, double each, real *scratch) {
    const int64_t length = n->plan.channels;
    const int64_t padded = padded_length(&n->plan);
    const real *x = n->x + row * length;
    const real *grad = n->grad + row * length;
    const real *weight = part_of(n, n->weight, row);
    real *out = n->out ? n->out + row * length : NULL;
    real *sums = scratch ? scratch + group_of(n, row) * 2 * padded : NULL;
    const lane_moments m = in_all_lanes(n->saved[row]);
    lane_sums of_g = {0};
    lane_sums of_gh = {0};
    for (int64_t j = 0; j < length; j += LANES) {
        const vec h = trimmed(standardized(&m, load(x + j, length - j)), length - j);
        const vec incoming = load(grad + j, length - j);
        const vec g = weighted(incoming, weight, j, length - j);
        add_term(&of_g, g);
        add_term(&of_gh, g * h);
        if (out) store(out + j, g, length - j); /* rounded as it was summed, so that g - mean(g) can be exactly 0 */
        if (!sums) continue;
        store(sums + j, load(sums + j, LANES) + incoming * h, LANES);
        store(sums + padded + j, load(sums + padded + j, LANES) + incoming, LANES);
    }
    if (!out) return;
    const vec mean_g = splat(n->plan.kind == NORM_BY_RMS ? 0 : (real)(grand_total(&of_g) * each));
    const vec mean_gh = splat((real)(grand_total(&of_gh) * each));
    for (int64_t j = 0; j < length; j += LANES) {
        const vec h = standardized(&m, load(x + j, length - j));
        const vec g = load(out + j, length - j);
        store(out + j, input_gradient(&m, h, g, mean_g, mean_gh), length - j);
    }
}

static void settle_affine_sums(const norm_plan *plan, const real *scratch, double *totals) {
    const int64_t length = plan->channels;
    const int64_t padded = padded_length(plan);
    for (int64_t group = 0; group < plan->groups; group++) {
        const real *sums = scratch + group * 2 * padded;
        double *weight_grad = totals + group * length;
        double *bias_grad = weight_grad + parameter_count(plan);
#pragma omp simd
        for (int64_t j = 0; j < length; j++) {
            weight_grad[j] += (double)sums[j];
            bias_grad[j] += (double)sums[padded + j];
        }
    }
}

static void run_backward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    const double each = 1 / (double)n->plan.channels;
    const int64_t at_once = ROWS_UNSETTLED * n->plan.groups;
    real *scratch = (real *)share->scratch;
    for (int64_t first = share->begin; first < share->end; first += at_once) {
        if (scratch) memset(scratch, 0, (size_t)work->scratch_bytes);
        for (int64_t row = first; row < min64(first + at_once, share->end); row++) {
            backward_row(n, row, each, scratch);
        }
        if (scratch) settle_affine_sums(&n->plan, scratch, affine_sums_of(n, share->part));
    }
}

void prepare_row_norm(norm_job *n, bool sums_affine) {
    n->base.run = n->grad ? run_backward : run_forward;
    n->base.items = n->plan.samples * n->plan.groups;
    n->base.scratch_bytes = sums_affine ? n->plan.groups * 2 * padded_length(&n->plan) * (int64_t)sizeof(real) : 0;
}
