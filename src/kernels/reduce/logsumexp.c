/* log(sum(exp(x))) over any axes of a tensor with any strides. It reads x twice, a tile at a time: for the peak, and
 * then for the sum. A tile whose elements do not suit vectors is gathered into scratch. */
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/elementwise/slope.h"
#include "kernels/reduce/softmax.h"
#include "kernels/simd/exponentials.h"

enum { TILE_VECTORS = 128 };

typedef struct {
    job base;
    const logsumexp_problem *problem;
    const real *x;
    layout kept, reduced;     /* each without its last axis */
    int64_t width, lane_step; /* the last kept axis */
    int64_t length, step;     /* the last reduced axis, whose entries make a run */
    int64_t runs;             /* of each result */
    double copies;            /* of each element, along expanded axes */
} logsumexp_job;

/* ---- The axes */

/* Appends an axis, or joins it to the last one if the two step through memory as one. */
static void join_axis(layout *l, int64_t length, int64_t stride) {
    if (l->rank > 0 && l->stride[l->rank - 1] == length * stride) {
        l->shape[l->rank - 1] *= length;
        l->stride[l->rank - 1] = stride;
    } else {
        append_axis(l, length, stride);
    }
}

static void take_last_axis(layout *l, int64_t *length, int64_t *stride) {
    if (l->rank == 0) append_axis(l, 1, 1);
    l->rank--;
    *length = l->shape[l->rank];
    *stride = l->stride[l->rank];
}

static int64_t distance_of(const tensor *x, int axis) { return max64(x->stride[axis], -x->stride[axis]); }

/* The one of these axes with the longest stride, or -1. */
static int outermost(const tensor *x, axis_set axes) {
    int found = -1;
    for (int axis = 0; axis < x->rank; axis++) {
        if (has_axis(axes, axis) && (found < 0 || distance_of(x, axis) > distance_of(x, found))) found = axis;
    }
    return found;
}

/* The order of the terms is free, so the reduced axes are put in the order of memory, and run forwards. */
static void arrange_axes(logsumexp_job *s, const tensor *x, axis_set axes) {
    for (int axis = 0; axis < x->rank; axis++) {
        if (!has_axis(axes, axis) && x->shape[axis] > 1) join_axis(&s->kept, x->shape[axis], x->stride[axis]);
    }
    for (int axis = outermost(x, axes); axis >= 0; axis = outermost(x, axes)) {
        const int64_t length = x->shape[axis];
        axes &= all_axes_except(axis);
        if (x->stride[axis] < 0) s->x += (length - 1) * x->stride[axis];
        if (x->stride[axis] == 0) {
            s->copies *= (double)length;
        } else if (length > 1) {
            join_axis(&s->reduced, length, distance_of(x, axis));
        }
    }
    take_last_axis(&s->kept, &s->width, &s->lane_step);
    take_last_axis(&s->reduced, &s->length, &s->step);
    s->runs = product_of(s->reduced.rank, s->reduced.shape);
}

ALWAYS_INLINE int64_t offset_in(const layout *l, int64_t index) {
    int64_t offset = 0;
    for (int axis = l->rank - 1; axis >= 0; axis--) {
        offset += index % l->shape[axis] * l->stride[axis];
        index /= l->shape[axis];
    }
    return offset;
}

/* ---- The sums */

typedef struct {
    const real *data;
    lines l;
} tile;

/* `length` entries of a run, for one result or for `width` of them. */
ALWAYS_INLINE tile read_tile(const logsumexp_job *s, bool is_row, const real *x, int64_t length, int64_t width,
                             real *scratch) {
    if (is_row) {
        if (s->step != 1) copy_matrix(1, length, &(strided_matrix){.data = x, .col_step = s->step}, scratch, 0, false);
        return (tile){.data = s->step == 1 ? x : scratch, .l = one_row(length)};
    }
    if (s->lane_step == 1) return (tile){.data = x, .l = columns(length, s->step, width)};
    const strided_matrix from = {.data = x, .row_step = s->step, .col_step = s->lane_step};
    copy_matrix(length, width, &from, scratch, LANES, true);
    return (tile){.data = scratch, .l = columns(length, LANES, LANES)};
}

ALWAYS_INLINE ivec is_infinite(vec x) { return magnitude(x) == (real)INFINITY; }

/* The `width` results from `first` on, one from each lane. */
static void write_results(const logsumexp_job *s, vec peak, vec excess, int64_t first, int64_t width) {
    const logsumexp_problem *p = s->problem;
    if (s->copies > 1) excess = (1 + excess) * (real)s->copies - 1;
    const vec out = choose(is_infinite(peak) & ~is_nan(excess), peak, peak + log_of_sum(false, excess));
    store((real *)p->out->data + first, out, width);
    if (!p->peak) return;
    const ivec is_finite = magnitude(out) < (real)INFINITY;
    store((real *)p->peak->data + first, choose(is_finite, peak, out), width);
    store((real *)p->sum->data + first, 1 + only(is_finite, excess), width);
}

/* The elements of one result, or of `width` of them, and the tile of those that was read last. */
typedef struct {
    const real *x;
    int64_t width;
    real *scratch;
    tile last;
} source;

typedef enum { FIND_PEAK, ADD_TERMS, ADD_EXCESS } pass_kind;

/* Gives the peak, or from it sum(exp(x - peak)) - 1: by ADD_TERMS quickly, and by ADD_EXCESS with all its digits. */
ALWAYS_INLINE vec run_pass(const logsumexp_job *s, source *from, pass_kind kind, vec peak) {
    const bool is_row = from->last.l.is_row;
    const int64_t most = is_row ? TILE_VECTORS * LANES : TILE_VECTORS;
    const bool has_all = kind != FIND_PEAK && s->runs == 1 && s->length <= most;
    excess_sums sums = {0};
    tile t = from->last;
    for (int64_t run = 0; run < s->runs; run++) {
        const real *start = from->x + offset_in(&s->reduced, run);
        for (int64_t first = 0; first < s->length; first += most) {
            const int64_t length = min64(most, s->length - first);
            if (!has_all) t = read_tile(s, is_row, start + first * s->step, length, from->width, from->scratch);
            if (kind == FIND_PEAK) peak = raised_peak(t.l, t.data, peak);
            if (kind == ADD_EXCESS) add_excess(&sums, t.l, t.data, peak);
            for (int64_t j = 0; kind == ADD_TERMS && j < t.l.end; j += t.l.step) {
                add_term(&sums.terms, term_at(t.l, t.data, j, peak, vec_exp));
            }
        }
    }
    from->last = t;
    if (kind == FIND_PEAK) return peak;
    return kind == ADD_TERMS ? line_totals(t.l, &sums.terms) - 1 : excess_of(t.l, &sums);
}

/* Where both the peak and the excess are below this, the rounding of the sum would show in the result. */
#define NEAR_ZERO ((real)0.25)

typedef struct {
    vec peak, excess;
} line_sums;

ALWAYS_INLINE line_sums sum_lines(const logsumexp_job *s, bool is_row, const real *x, int64_t width, real *scratch) {
    source from = {.x = x, .width = width, .scratch = scratch, .last.l.is_row = is_row};
    const vec peak = run_pass(s, &from, FIND_PEAK, splat(-(real)INFINITY));
    const vec shift = only(~is_infinite(peak), peak);
    vec excess = run_pass(s, &from, ADD_TERMS, shift);
    const ivec in_doubt = (magnitude(peak) < NEAR_ZERO) & (excess < NEAR_ZERO);
    if (UNLIKELY(is_row ? in_doubt[0] != 0 : across(only(in_doubt, splat(1)), plus) > 0)) {
        excess = choose(in_doubt, run_pass(s, &from, ADD_EXCESS, shift), excess);
    }
    return (line_sums){.peak = peak, .excess = excess};
}

/* Items are strips of LANES results. */
static void run_columns(const job *work, const span *share) {
    const logsumexp_job *s = (const logsumexp_job *)work;
    const int64_t strips = ceil_div(s->width, LANES);
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t outer = item / strips;
        const int64_t column = item % strips * LANES;
        const int64_t width = min64(LANES, s->width - column);
        const real *x = s->x + offset_in(&s->kept, outer) + column * s->lane_step;
        const line_sums sums = sum_lines(s, false, x, width, (real *)share->scratch);
        write_results(s, sums.peak, sums.excess, outer * s->width + column, width);
    }
}

/* Items are results, of which LANES share the work of the logarithm. */
static void run_rows(const job *work, const span *share) {
    const logsumexp_job *s = (const logsumexp_job *)work;
    for (int64_t first = share->begin; first < share->end; first += LANES) {
        const int64_t rows = min64(LANES, share->end - first);
        real peaks[LANES] = {0};
        real excesses[LANES] = {0};
        for (int64_t i = 0; i < rows; i++) {
            const real *x = s->x + offset_in(&s->kept, (first + i) / s->width) + (first + i) % s->width * s->lane_step;
            const line_sums sums = sum_lines(s, true, x, 1, (real *)share->scratch);
            peaks[i] = sums.peak[0];
            excesses[i] = sums.excess[0];
        }
        write_results(s, load(peaks, LANES), load(excesses, LANES), first, rows);
    }
}

void VARIANT(logsumexp)(gt_context *ctx, const logsumexp_problem *p) {
    logsumexp_job s = {.problem = p, .x = (const real *)p->x->data, .copies = 1};
    if (p->x->count == 0) {
        for (int64_t i = 0; i < p->out->count; i++) {
            write_results(&s, splat(-(real)INFINITY), splat(0), i, 1);
        }
        return;
    }
    arrange_axes(&s, p->x, p->axes);
    const bool by_columns =
        s.width >= FEWEST_SOFTMAX_COLUMNS && (s.length <= SHORT_ROW || (s.lane_step == 1 && s.step != 1));
    s.base.run = by_columns ? run_columns : run_rows;
    s.base.items = p->out->count / s.width * ceil_div(s.width, by_columns ? LANES : 1);
    s.base.cost = EXP_COST * (double)p->x->count / s.copies;
    const bool gathers = (by_columns ? s.lane_step : s.step) != 1;
    s.base.scratch_bytes = gathers ? min64(s.length, TILE_VECTORS) * VECTOR_BYTES : 0;
    gt__run_job(ctx, &s.base);
}

ALWAYS_INLINE vec logsumexp_gradient_of(map_values v) {
    const vec x = v.y - v.z;
    return only(v.z != -(real)INFINITY, mended_exp(v.x * vec_exp(x), v.x, x, splat(0)));
}
MAP(logsumexp_gradient, EXP_COST) { map_three(row, logsumexp_gradient_of); }
