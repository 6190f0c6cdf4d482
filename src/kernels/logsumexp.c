/* log(sum(exp(x))) over any axes of a tensor with any strides. It reads x twice, a tile at a time: for the peak, and
 * then for the sum. A tile whose elements do not suit vectors is gathered into scratch. */
#include "kernels/copy_matrix.h"
#include "kernels/exponentials.h"
#include "kernels/map_loop.h"
#include "kernels/softmax.h"

enum { TILE_VECTORS = 128 };

typedef struct {
    job base; /* items: results, or with `by_columns` strips of LANES of them */
    const logsumexp_problem *problem;
    const real *x;
    layout kept, reduced;     /* each without its last axis */
    int64_t width, lane_step; /* the last kept axis */
    int64_t length, step;     /* the last reduced axis, whose entries make a run */
    int64_t runs;             /* of each result */
    double copies;            /* of each element, along expanded axes */
    bool by_columns;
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
        if (s->step != 1) copy_matrix(1, length, &(matrix){.data = x, .col_step = s->step}, scratch, 0, false);
        return (tile){.data = s->step == 1 ? x : scratch, .l = one_row(length)};
    }
    if (s->lane_step == 1) return (tile){.data = x, .l = columns(length, s->step, width)};
    const matrix from = {.data = x, .row_step = s->step, .col_step = s->lane_step};
    copy_matrix(length, width, &from, scratch, LANES, true);
    return (tile){.data = scratch, .l = columns(length, LANES, LANES)};
}

ALWAYS_INLINE ivec is_infinite(vec x) { return magnitude(x) == (real)INFINITY; }

ALWAYS_INLINE void write_results(const logsumexp_job *s, lines l, vec peak, vec excess, int64_t first, int64_t width) {
    const logsumexp_problem *p = s->problem;
    if (s->copies > 1) excess = (1 + excess) * (real)s->copies - 1;
    const vec out = choose(is_infinite(peak) & ~is_nan(excess), peak, peak + log_of_sum(l, excess));
    store((real *)p->out->data + first, out, width);
    if (!p->peak) return;
    const ivec is_finite = magnitude(out) < (real)INFINITY;
    store((real *)p->peak->data + first, choose(is_finite, peak, out), width);
    store((real *)p->sum->data + first, 1 + only(is_finite, excess), width);
}

/* The `width` results from `first` on, whose elements start at x. */
ALWAYS_INLINE void solve_lines(const logsumexp_job *s, bool is_row, const real *x, int64_t first, int64_t width,
                               real *scratch) {
    const int64_t most = is_row ? TILE_VECTORS * LANES : TILE_VECTORS;
    const bool is_one_tile = s->runs == 1 && s->length <= most;
    tile t = {.l = {.is_row = is_row}};
    vec peak = splat(-(real)INFINITY);
    for (int64_t run = 0; run < s->runs; run++) {
        const real *start = x + offset_in(&s->reduced, run);
        for (int64_t j = 0; j < s->length; j += most) {
            t = read_tile(s, is_row, start + j * s->step, min64(most, s->length - j), width, scratch);
            peak = raised_peak(t.l, t.data, peak);
        }
    }
    const vec shift = only(~is_infinite(peak), peak);
    excess_sums sums = {0};
    for (int64_t run = 0; run < s->runs; run++) {
        const real *start = x + offset_in(&s->reduced, run);
        for (int64_t j = 0; j < s->length; j += most) {
            if (!is_one_tile) t = read_tile(s, is_row, start + j * s->step, min64(most, s->length - j), width, scratch);
            add_excess(&sums, t.l, t.data, shift);
        }
    }
    write_results(s, t.l, peak, excess_of(t.l, &sums), first, width);
}

static void run_logsumexp(const job *work, const span *share) {
    const logsumexp_job *s = (const logsumexp_job *)work;
    const int64_t at_once = s->by_columns ? LANES : 1;
    const int64_t strips = ceil_div(s->width, at_once);
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t outer = item / strips;
        const int64_t column = item % strips * at_once;
        const int64_t first = outer * s->width + column;
        const real *x = s->x + offset_in(&s->kept, outer) + column * s->lane_step;
        if (s->by_columns) {
            solve_lines(s, false, x, first, min64(LANES, s->width - column), (real *)share->scratch);
        } else {
            solve_lines(s, true, x, first, 1, (real *)share->scratch);
        }
    }
}

void VARIANT(logsumexp)(gt_context *ctx, const logsumexp_problem *p) {
    logsumexp_job s = {.base = {.run = run_logsumexp}, .problem = p, .x = (const real *)p->x->data, .copies = 1};
    if (p->x->count == 0) {
        for (int64_t i = 0; i < p->out->count; i++) {
            write_results(&s, one_row(0), splat(-(real)INFINITY), splat(0), i, 1);
        }
        return;
    }
    arrange_axes(&s, p->x, p->axes);
    s.by_columns = s.width >= FEWEST_SOFTMAX_COLUMNS && (s.length <= SHORT_ROW || (s.lane_step == 1 && s.step != 1));
    s.base.items = p->out->count / s.width * ceil_div(s.width, s.by_columns ? LANES : 1);
    s.base.cost = EXP_COST * (double)p->x->count / s.copies;
    const bool gathers = (s.by_columns ? s.lane_step : s.step) != 1;
    s.base.scratch_bytes = gathers ? min64(s.length, TILE_VECTORS) * VECTOR_BYTES : 0;
    gt__run_job(ctx, &s.base);
}

ALWAYS_INLINE vec logsumexp_gradient_of(map_values v) { return only(v.z != -(real)INFINITY, v.x * vec_exp(v.y - v.z)); }
MAP(logsumexp_gradient, EXP_COST) { map_three(row, logsumexp_gradient_of); }
