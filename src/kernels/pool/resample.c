/* Interpolation along an axis is a product with a sparse matrix, and its adjoint one with the transpose. A table lists
 * the terms of each position of the result, and vectors run across the other axes. */
#include "kernels/pool/resample.h"

#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/simd/sum.h"

/* ---- The matrix */

/* An output position is (1 - fraction) * in[index] + fraction * in[index + 1]; with a fraction of 0, just in[index]. */
typedef struct {
    int64_t index;
    double fraction;
} source;

/* As in PyTorch, whose choice between two neighbours follows from rounding in float, whatever the dtype. */
ALWAYS_INLINE source nearest_source(const resampling *how, int64_t position) {
    if (how->out == 2 * how->in) return (source){.index = position / 2};
    const float step = how->factor > 0 ? (float)(1 / how->factor) : (float)how->in / (float)how->out;
    const float at = (float)position * step;
    return (source){.index = min64((int64_t)at, how->in - 1)};
}

ALWAYS_INLINE source linear_source(const resampling *how, int64_t position) {
    double at = 0;
    if (!how->align_corners) {
        const double step = how->factor > 0 ? 1 / how->factor : (double)how->in / (double)how->out;
        at = step * ((double)position + 0.5) - 0.5;
    } else if (how->out > 1) {
        at = (double)(position * (how->in - 1)) / (double)(how->out - 1);
    }
    if (at <= 0) return (source){.index = 0};
    const int64_t index = (int64_t)at;
    if (index >= how->in - 1) return (source){.index = how->in - 1};
    return (source){.index = index, .fraction = at - (double)index};
}

ALWAYS_INLINE source source_of(const resampling *how, int64_t position) {
    return how->linear ? linear_source(how, position) : nearest_source(how, position);
}

typedef struct {
    int32_t position; /* in x */
    real weight;
} term;

/* Position i of the result has the terms from ends[i - 1], or from 0, up to ends[i]. */
typedef struct {
    int64_t *ends;
    term *terms;
} sparse_matrix;

/* Counts an entry in its row, and stores it once there is room. */
static void enter(const resampling *how, const sparse_matrix *m, int64_t out, int64_t in, double weight) {
    int64_t *end = &m->ends[how->adjoint ? in : out];
    if (m->terms) m->terms[*end] = (term){.position = (int32_t)(how->adjoint ? out : in), .weight = (real)weight};
    ++*end;
}

static void enter_all(const resampling *how, const sparse_matrix *m) {
    for (int64_t out = 0; out < how->out; out++) {
        const source s = source_of(how, out);
        enter(how, m, out, s.index, 1 - s.fraction);
        if (s.fraction > 0) enter(how, m, out, s.index + 1, s.fraction);
    }
}

/* A counting sort. False for lack of scratch. */
static bool tabulate(gt_context *ctx, const resampling *how, int64_t rows, sparse_matrix *m) {
    *m = (sparse_matrix){.ends = gt__scratch(ctx, rows, sizeof(int64_t))};
    if (!m->ends) return false;
    memset(m->ends, 0, (size_t)rows * sizeof(int64_t));
    enter_all(how, m);
    int64_t total = 0;
    for (int64_t i = 0; i < rows; i++) {
        const int64_t count = m->ends[i];
        m->ends[i] = total;
        total += count;
    }
    m->terms = gt__scratch(ctx, total, sizeof(term));
    if (!m->terms) return false;
    enter_all(how, m);
    return true;
}

/* ---- The product */

/* to[j] = the sum of weight * from[position * inner + j] over `count` terms, of which there is at least one. */
ALWAYS_INLINE void sum_few(const term *terms, int64_t count, const real *from, int64_t inner, real *to) {
    const term first = terms[0];
    for (int64_t j = 0; j < inner; j += LANES) {
        vec sum = load(from + first.position * inner + j, inner - j) * first.weight;
        for (int64_t t = 1; t < count; t++) {
            sum += load(from + terms[t].position * inner + j, inner - j) * terms[t].weight;
        }
        store(to + j, sum, inner - j);
    }
}

/* The same for any number of terms. */
NEVER_INLINE static void sum_any(const term *terms, int64_t count, const real *from, int64_t inner, real *to) {
    for (int64_t j = 0; j < inner; j += LANES) {
        lane_sums sums = {0};
        for (int64_t t = 0; t < count; t++) {
            add_term(&sums, load(from + terms[t].position * inner + j, inner - j) * terms[t].weight);
        }
        store(to + j, lane_totals(&sums), inner - j);
    }
}

/* Rows `first` to `end` - 1 of to [rows, inner] = m from [_, inner]. */
static void multiply_rows(const sparse_matrix *m, int64_t first, int64_t end, const real *from, int64_t inner,
                          real *to) {
    int64_t start = first > 0 ? m->ends[first - 1] : 0;
    for (int64_t i = first; i < end; i++) {
        const term *terms = m->terms + start;
        const int64_t count = m->ends[i] - start;
        if (count == 1) {
            sum_few(terms, 1, from, inner, to + i * inner);
        } else if (count == 2) {
            sum_few(terms, 2, from, inner, to + i * inner);
        } else if (count > 0 && count <= TERMS_PER_RUN) {
            sum_few(terms, count, from, inner, to + i * inner);
        } else {
            sum_any(terms, count, from, inner, to + i * inner);
        }
        start += count;
    }
}

/* x is [outer, x_length, inner], and the result [outer, length, inner]. */
typedef struct {
    job base;
    resampling how;
    sparse_matrix matrix;
    int64_t outer, x_length, length, inner;
    int64_t band; /* for the last axis: how many of `outer` are transposed at a time */
    const real *x;
    real *out;
} resample_job;

/* Items: [outer, length] */
static void resample_inner_axis(const job *work, const span *share) {
    const resample_job *r = (const resample_job *)work;
    for (int64_t i = share->begin / r->length; i * r->length < share->end; i++) {
        const int64_t first = max64(share->begin - i * r->length, 0);
        const int64_t end = min64(share->end - i * r->length, r->length);
        multiply_rows(&r->matrix, first, end, r->x + i * r->x_length * r->inner, r->inner,
                      r->out + i * r->length * r->inner);
    }
}

/* Items: bands */
static void resample_last_axis(const job *work, const span *share) {
    const resample_job *r = (const resample_job *)work;
    real *x_band = (real *)share->scratch;
    real *out_band = x_band + r->x_length * r->band;
    for (int64_t first = share->begin * r->band; first < share->end * r->band; first += r->band) {
        const int64_t width = min64(r->band, r->outer - first);
        const strided_matrix x = {.data = r->x + first * r->x_length, .row_step = 1, .col_step = r->x_length};
        copy_matrix(r->x_length, width, &x, x_band, width, false);
        multiply_rows(&r->matrix, 0, r->length, x_band, width, out_band);
        const strided_matrix out = {.data = out_band, .row_step = 1, .col_step = width};
        copy_matrix(width, r->length, &out, r->out + first * r->length, r->length, false);
    }
}

/* ---- A few signals along the last axis would neither fill vectors nor repay a table. */

static void interpolate_signal(resampling how, const real *x, real *out) {
    for (int64_t i = 0; i < how.out; i++) {
        const source s = source_of(&how, i);
        out[i] = x[s.index] * (real)(1 - s.fraction);
        if (s.fraction > 0) out[i] += x[s.index + 1] * (real)s.fraction;
    }
}

/* Sources never go backwards, so only two sums are open at a time. */
static void spread_signal(resampling how, const real *x, real *out) {
    memset(out, 0, (size_t)how.in * sizeof(real));
    int64_t index = 0;
    double sum = 0;
    double next_sum = 0;
    for (int64_t i = 0; i < how.out; i++) {
        const source s = source_of(&how, i);
        for (; index < s.index; index++) {
            out[index] = (real)sum;
            sum = next_sum;
            next_sum = 0;
        }
        sum += (double)x[i] * (1 - s.fraction);
        if (s.fraction > 0) next_sum += (double)x[i] * s.fraction;
    }
    out[index] = (real)sum;
    if (index + 1 < how.in) out[index + 1] = (real)next_sum;
}

/* Items: signals */
static void resample_signals(const job *work, const span *share) {
    const resample_job *r = (const resample_job *)work;
    for (int64_t i = share->begin; i < share->end; i++) {
        if (r->how.adjoint) {
            spread_signal(r->how, r->x + i * r->x_length, r->out + i * r->length);
        } else {
            interpolate_signal(r->how, r->x + i * r->x_length, r->out + i * r->length);
        }
    }
}

void VARIANT(resample)(gt_context *ctx, const resample_problem *p) {
    enum { BAND_VECTORS = 2, FEW_SIGNALS = 4 };
    if (p->out->count == 0) return;
    const int axis = p->how.axis;
    resample_job r = {
        .base = {.cost = (double)(p->x->count + p->out->count)},
        .how = p->how,
        .outer = extent(p->x, 0, axis),
        .x_length = p->x->shape[axis],
        .length = p->out->shape[axis],
        .inner = extent(p->x, axis + 1, p->x->rank),
        .x = gt__dense(ctx, p->x),
        .out = (real *)p->out->data,
    };
    const bool by_signals = r.inner == 1 && r.outer <= FEW_SIGNALS;
    if (!by_signals && !tabulate(ctx, &p->how, r.length, &r.matrix)) return;
    if (by_signals) {
        r.base.run = resample_signals;
        r.base.items = r.outer;
    } else if (r.inner > 1) {
        r.base.run = resample_inner_axis;
        r.base.items = r.outer * r.length;
    } else {
        r.band = min64(r.outer, BAND_VECTORS * (int64_t)LANES);
        r.base.run = resample_last_axis;
        r.base.items = ceil_div(r.outer, r.band);
        r.base.scratch_bytes = (r.x_length + r.length) * r.band * (int64_t)sizeof(real);
    }
    gt__run_job(ctx, &r.base);
}
