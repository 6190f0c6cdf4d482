/* Layer norm and RMS norm on rows. Backward computes the row's statistics again, so nothing else is saved. */
#include "kernels/variant.h"

enum { ROWS_AT_ONCE = 4, ROWS_UNSETTLED = 32 };

typedef struct {
    real mean, inverse_std;
} moments;

/* Two passes, as sum(x^2) - sum(x)^2 / n cancels when the mean is large. */
ALWAYS_INLINE moments moments_of(const norm_job *n, const real *x, double share) {
    const int64_t length = n->length;
    lane_sums offsets = {0}, squares = {0};
    /* From the first element, so that a constant row's mean is exact. */
    for (int64_t j = 0; n->centered && j < length; j += LANES)
        add_term(&offsets, load_or(x + j, length - j, x[0]) - x[0]);
    const real mean = n->centered ? (real)((double)x[0] + grand_total(&offsets) / (double)length) : 0;
    for (int64_t j = 0; j < length; j += LANES) {
        const vec deviation = trimmed(load(x + j, length - j) - mean, length - j);
        add_term(&squares, deviation * deviation);
    }
    return (moments){mean, (real)(1 / sqrt(grand_total(&squares) * share + n->eps))};
}

ALWAYS_INLINE vec weighted(const norm_job *n, vec v, int64_t j) {
    return n->weight ? v * load((const real *)n->weight + j, n->length - j) : v;
}

ALWAYS_INLINE void forward_row(const norm_job *n, const real *x, moments m, real *out) {
    const int64_t length = n->length;
    for (int64_t j = 0; j < length; j += LANES) {
        const vec y = weighted(n, (load(x + j, length - j) - m.mean) * m.inverse_std, j);
        store(out + j, n->bias ? y + load((const real *)n->bias + j, length - j) : y, length - j);
    }
}

/* With h the normalized x and g = grad * weight: (g - mean(g) - h * mean(g * h)) / std.
 * Adds grad * h and grad to the two padded rows of `sums`. */
ALWAYS_INLINE void backward_row(const norm_job *n, const real *x, moments m, const real *grad, double share, real *out,
                                real *sums) {
    const int64_t length = n->length, padded = round_up(length, LANES);
    lane_sums plain = {0}, along = {0};
    for (int64_t j = 0; j < length; j += LANES) {
        const vec h = trimmed((load(x + j, length - j) - m.mean) * m.inverse_std, length - j);
        const vec incoming = load(grad + j, length - j), g = weighted(n, incoming, j);
        add_term(&plain, g);
        add_term(&along, g * h);
        store(sums + j, load(sums + j, LANES) + incoming * h, LANES);
        store(sums + padded + j, load(sums + padded + j, LANES) + incoming, LANES);
    }
    const real offset = n->centered ? (real)(grand_total(&plain) * share) : 0,
               slope = (real)(grand_total(&along) * share);
    for (int64_t j = 0; j < length; j += LANES) {
        const vec h = (load(x + j, length - j) - m.mean) * m.inverse_std;
        store(out + j, (weighted(n, load(grad + j, length - j), j) - offset - h * slope) * m.inverse_std, length - j);
    }
}

static int64_t norm_scratch(const old_job *work) {
    const norm_job *n = (const norm_job *)work;
    return n->grad ? 2 * round_up(n->length, LANES) * (int64_t)sizeof(real) : 0;
}

static void normalize_rows(const norm_job *n, int64_t begin, int64_t end, real *sums) {
    const double share = 1 / (double)n->length;
    const real *x = n->x;
    real *out = n->out;
    for (int64_t first = begin; first < end; first += ROWS_AT_ONCE) {
        /* Statistics of several rows first, so that their long chains overlap. */
        const int64_t rows = min64(ROWS_AT_ONCE, end - first);
        moments m[ROWS_AT_ONCE];
        for (int64_t i = 0; i < rows; i++)
            m[i] = moments_of(n, x + (first + i) * n->length, share);
        for (int64_t i = 0; i < rows; i++) {
            const int64_t start = (first + i) * n->length;
            if (sums)
                backward_row(n, x + start, m[i], (const real *)n->grad + start, share, out + start, sums);
            else
                forward_row(n, x + start, m[i], out + start);
        }
    }
}

static void run_norm(const old_job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    if (!n->grad) {
        normalize_rows(n, share->begin, share->end, NULL);
        return;
    }
    const int64_t length = n->length, padded = round_up(length, LANES);
    real *sums = (real *)share->scratch;
    double *settled = n->affine_grads + 2 * length * share->part;
    for (int64_t first = share->begin; first < share->end; first += ROWS_UNSETTLED) {
        memset(sums, 0, (size_t)norm_scratch(work));
        normalize_rows(n, first, min64(first + ROWS_UNSETTLED, share->end), sums);
        for (int64_t j = 0; j < length; j++) {
            settled[j] += (double)sums[j];
            settled[length + j] += (double)sums[padded + j];
        }
    }
}

void VARIANT(install_norm)(kernel_set *set) { set->norm = (kernel){run_norm, norm_scratch}; }
