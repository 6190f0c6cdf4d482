/* Shares a batch of products out among threads, and between our own kernels and BLIS. */
#include "kernels/batch.h"
#include "kernels/elementwise/copy.h"
#include "kernels/matmul/blis.h"
#include "kernels/matmul/thin.h"
#include "kernels/matmul/tiny.h"
#include "kernels/simd/sum.h"

typedef struct {
    job base;
    product first; /* of the batch's first entry */
    gt_dims batch;
    int64_t a_steps[GT_MAX_RANK - 2], b_steps[GT_MAX_RANK - 2]; /* along its axes */
    axis_set kept, summed;                                      /* the batch's axes that are left to walk along */
    int64_t strips;                                             /* of each matrix of the result */
    bool cuts_columns;                                          /* into strips; else its rows */
    int series_axis;                                            /* see run_series */
    bool on_blis;
    real *layers; /* see multiply_in_layers */
} product_job;

ALWAYS_INLINE void multiply_part(const product_job *j, const product *part, char *scratch) {
    if (!ALL_ARE_THIN && j->on_blis) {
        gt__blis_multiply(REAL_DTYPE, part);
    } else {
        multiply(part, scratch);
    }
}

/* ---- Fewer and larger products */

/* Vectors run along c's rows, so a single column is better computed as a single row. */
static void transpose_product(product_job *j) {
    const product p = j->first;
    for (int axis = 0; axis < j->batch.count; axis++) {
        const int64_t a_step = j->a_steps[axis];
        j->a_steps[axis] = j->b_steps[axis];
        j->b_steps[axis] = a_step;
    }
    j->first.m = p.n;
    j->first.n = p.m;
    j->first.a = transposed(p.b);
    j->first.b = transposed(p.a);
    j->first.c_step = p.m;
}

/* Whether matrices that lie `step` apart continue each other along an axis of this length and stride. */
static bool continues(int64_t step, int64_t length, int64_t stride) { return length == 1 || step == length * stride; }

/* A sum of products is one deeper product, if the matrices of a lie side by side and those of b below each other. */
static void merge_into_depth(product_job *j, int axis) {
    product *p = &j->first;
    const int64_t a_step = j->a_steps[axis];
    const int64_t b_step = j->b_steps[axis];
    if (!continues(a_step, p->k, p->a.col_step) || !continues(b_step, p->k, p->b.row_step)) return;
    if (p->k == 1) {
        p->a.col_step = a_step;
        p->b.row_step = b_step;
    }
    p->k = saturating_product(p->k, j->batch.at[axis]);
    j->summed &= all_axes_except(axis);
}

/* Products with one b are one taller product, if the matrices of a lie below each other, as those of c do. */
static void merge_into_rows(product_job *j, int axis) {
    product *p = &j->first;
    const int64_t a_step = j->a_steps[axis];
    const bool innermost = (j->kept & axes_from(axis + 1)) == 0;
    if (!innermost || j->b_steps[axis] != 0 || !continues(a_step, p->m, p->a.row_step)) return;
    if (p->m == 1) p->a.row_step = a_step;
    p->m *= j->batch.at[axis];
    j->kept &= all_axes_except(axis);
}

static void merge_axes(product_job *j) {
    if (j->first.n == 1 && !j->first.bias) transpose_product(j);
    for (int axis = j->batch.count - 1; axis >= 0; axis--) {
        if (has_axis(j->summed, axis)) merge_into_depth(j, axis);
        if (has_axis(j->kept, axis)) merge_into_rows(j, axis);
    }
}

/* ---- Sharing out strips of the result */

/* An entry of the batch, and how many elements after the first ones its matrices lie. */
typedef struct {
    batch_entry entry;
    int64_t a, b;
} cursor;

ALWAYS_INLINE void move_along(const product_job *j, int axis, int64_t entries, cursor *at) {
    at->entry.along[axis] += entries;
    at->a += entries * j->a_steps[axis];
    at->b += entries * j->b_steps[axis];
}

static cursor cursor_at(const product_job *j, axis_set axes, int64_t index) {
    cursor at = {0};
    move_entry(&at.entry, &j->batch, axes, index);
    for (int axis = 0; axis < j->batch.count; axis++) {
        at.a += at.entry.along[axis] * j->a_steps[axis];
        at.b += at.entry.along[axis] * j->b_steps[axis];
    }
    return at;
}

/* Moves on by one entry along these axes. After the last one it goes back to the first, and returns false. */
ALWAYS_INLINE bool try_advancing(const product_job *j, axis_set axes, cursor *at) {
    for (int axis = j->batch.count - 1; axes != 0 && axis >= 0; axis--) {
        if (!has_axis(axes, axis)) continue;
        const bool wraps = at->entry.along[axis] + 1 == j->batch.at[axis];
        move_along(j, axis, wraps ? -at->entry.along[axis] : 1, at);
        if (!wraps) return true;
    }
    return false;
}

/* Strips `first` to `end` - 1 of the first product. */
ALWAYS_INLINE product cut_strips(const product_job *j, int64_t first, int64_t end) {
    const product *p = &j->first;
    if (j->cuts_columns) return subproduct(p, 0, p->m, first * STRIP_COLS, (end - first) * STRIP_COLS);
    return subproduct(p, first * STRIP_ROWS, (end - first) * STRIP_ROWS, 0, p->n);
}

/* A part of the first product, for the entry at the cursor and those that are summed with it. */
ALWAYS_INLINE void multiply_entry(const product_job *j, product *part, cursor *at, char *scratch) {
    const real *a = part->a.data;
    const real *b = part->b.data;
    do {
        part->a.data = a + at->a;
        part->b.data = b + at->b;
        multiply_part(j, part, scratch);
        part->accumulate = true;
    } while (try_advancing(j, j->summed, at));
}

static void run_strips(const job *work, const span *share) {
    const product_job *j = (const product_job *)work;
    const int64_t start = share->begin / j->strips;
    cursor at = cursor_at(j, j->kept, start);
    for (int64_t index = start; index * j->strips < share->end; index++) {
        const int64_t before = index * j->strips;
        product part = cut_strips(j, max64(share->begin - before, 0), min64(share->end - before, j->strips));
        part.c = (real *)part.c + index * j->first.m * j->first.n;
        multiply_entry(j, &part, &at, share->scratch);
        (void)try_advancing(j, j->kept, &at);
    }
}

/* A microcontroller has nothing to share out. */
static void multiply_in_turn(product_job *j) {
    cursor at = {0};
    do {
        product whole = j->first;
        multiply_entry(j, &whole, &at, NULL);
        j->first.c = (real *)whole.c + whole.m * whole.n;
    } while (try_advancing(j, j->kept, &at));
}

static void multiply_in_strips(gt_context *ctx, product_job *j) {
    const product *p = &j->first;
    j->cuts_columns = p->n > p->m && p->n > STRIP_COLS;
    j->strips = j->cuts_columns ? ceil_div(p->n, STRIP_COLS) : ceil_div(p->m, STRIP_ROWS);
    j->base.run = run_strips;
    j->base.items = entries_along(&j->batch, j->kept) * j->strips;
    gt__run_job(ctx, &j->base);
}

/* ---- Sharing out tiny products, in series along one axis of the batch */

enum {
    SERIES_LENGTH = 256,
    LONG_AXIS = 32,
    TRANSPOSING_COST = 2, /* of an element */
};

/* The innermost axis that is long, or else the longest. */
static int axis_for_series(const product_job *j) {
    int best = -1;
    for (int axis = 0; axis < j->batch.count; axis++) {
        if (!has_axis(j->kept | j->summed, axis)) continue;
        if (best < 0 || j->batch.at[axis] >= min64(j->batch.at[best], LONG_AXIS)) best = axis;
    }
    return best;
}

/* Along an axis that is summed, one series takes all entries. */
static int64_t series_length(const product_job *j) {
    return has_axis(j->kept, j->series_axis) ? SERIES_LENGTH : j->batch.at[j->series_axis];
}

static void run_series(const job *work, const span *share) {
    const product_job *j = (const product_job *)work;
    const int axis = j->series_axis;
    const axis_set others = all_axes_except(axis);
    const int64_t size = j->first.m * j->first.n;
    const int64_t per_axis = ceil_div(j->batch.at[axis], series_length(j));
    product_series series = {
        .first = j->first,
        .a_step = j->a_steps[axis],
        .b_step = j->b_steps[axis],
        .c_step = has_axis(j->kept, axis) ? entries_along(&j->batch, j->kept & axes_from(axis + 1)) * size : 0,
    };
    for (int64_t item = share->begin; item < share->end; item++) {
        cursor at = cursor_at(j, j->kept & others, item / per_axis);
        move_along(j, axis, item % per_axis * series_length(j), &at);
        series.count = min64(series_length(j), j->batch.at[axis] - at.entry.along[axis]);
        series.first.c = (real *)j->first.c + index_of_entry(&at.entry, &j->batch, j->kept) * size;
        series.first.accumulate = false;
        do {
            series.first.a.data = (const real *)j->first.a.data + at.a;
            series.first.b.data = (const real *)j->first.b.data + at.b;
            multiply_series(&series, share->scratch);
            series.first.accumulate = true;
        } while (try_advancing(j, j->summed & others, &at));
    }
}

static bool try_multiplying_in_series(gt_context *ctx, product_job *j) {
    const int axis = axis_for_series(j);
    if (axis < 0 || !suits_lanes(&j->first, j->batch.at[axis])) return false;
    j->series_axis = axis;
    j->base.run = run_series;
    j->base.items =
        entries_along(&j->batch, j->kept & all_axes_except(axis)) * ceil_div(j->batch.at[axis], series_length(j));
    j->base.cost +=
        TRANSPOSING_COST * (double)elements_of(&j->first) * (double)entries_along(&j->batch, j->kept | j->summed);
    j->base.scratch_bytes = series_scratch(&j->first);
    gt__run_job(ctx, &j->base);
    return true;
}

/* ---- Sharing out k. In a deep product with a small result, such as a weight's gradient, each thread then reads only
 * the rows that it wrote itself. */

/* How many layers suit the product, or 1. Together they are no larger than either operand. */
static int layers_for(const gt_context *ctx, const product_job *j) {
    const product *p = &j->first;
    if (p->bias || j->kept || j->summed || p->k <= PRODUCT_DEPTH) return 1;
    const int layers = parts_for(ctx, p->k, j->base.cost);
    return layers > 1 && p->k / layers >= max64(p->m, p->n) ? layers : 1;
}

static void run_layer(const job *work, const span *share) {
    const product_job *j = (const product_job *)work;
    product part = j->first;
    part.k = share->end - share->begin;
    part.a = submatrix(part.a, 0, share->begin);
    part.b = submatrix(part.b, share->begin, 0);
    if (share->part > 0) part.c = j->layers + (share->part - 1) * part.m * part.n;
    multiply_part(j, &part, share->scratch);
}

typedef struct {
    job base; /* items: vectors */
    real *total;
    const real *layers;
    int64_t layer_count, length;
} layer_sum_job;

static void run_layer_sum(const job *work, const span *share) {
    const layer_sum_job *j = (const layer_sum_job *)work;
    for (int64_t i = share->begin * LANES; i < share->end * LANES; i += LANES) {
        lane_sums sums = {0};
        add_term(&sums, load(j->total + i, j->length - i));
        for (int64_t layer = 0; layer < j->layer_count; layer++) {
            add_term(&sums, load(j->layers + layer * j->length + i, j->length - i));
        }
        store(j->total + i, lane_totals(&sums), j->length - i);
    }
}

void add_layers(gt_context *ctx, real *total, const real *layers, int64_t layer_count, int64_t length) {
    const layer_sum_job sum = {
        .base = {.run = run_layer_sum, .items = ceil_div(length, LANES), .cost = (double)(layer_count * length)},
        .total = total,
        .layers = layers,
        .layer_count = layer_count,
        .length = length,
    };
    gt__run_job(ctx, &sum.base);
}

/* The first part writes the result, and each other one a layer of scratch. */
static void multiply_in_layers(gt_context *ctx, product_job *j, int layers) {
    const int64_t length = j->first.m * j->first.n;
    j->layers = gt__scratch(ctx, (layers - 1) * length, sizeof(real));
    j->base.run = run_layer;
    j->base.items = j->first.k;
    gt__run_job(ctx, &j->base);
    add_layers(ctx, j->first.c, j->layers, layers - 1, length);
}

/* ---- The kernel */

static void describe_first(gt_context *ctx, const product_problem *p, product *first) {
    first->m = rows_of(p->out);
    first->n = cols_of(p->out);
    first->k = p->transposes_a ? rows_of(p->a) : cols_of(p->a);
    first->a = p->transposes_a ? transposed(matrix_of(p->a)) : matrix_of(p->a);
    first->b = p->transposes_b ? transposed(matrix_of(p->b)) : matrix_of(p->b);
    first->bias = p->bias ? gt__dense(ctx, p->bias) : NULL;
    first->c = p->out->data;
    first->c_step = first->n;
    first->accumulate = p->accumulates;
    first->bias_by_rows = false;
}

static void describe_batch(const product_problem *p, product_job *j) {
    j->batch.count = 0;
    (void)try_joining_batch(&j->batch, p->a);
    (void)try_joining_batch(&j->batch, p->b);
    j->kept = 0;
    j->summed = 0;
    for (int axis = 0; axis < j->batch.count; axis++) {
        j->a_steps[axis] = step_along(p->a, &j->batch, axis);
        j->b_steps[axis] = step_along(p->b, &j->batch, axis);
        if (own_axis(p->out, &j->batch, axis) >= 0) {
            j->kept |= only_axis(axis);
        } else if (j->batch.at[axis] > 1) {
            j->summed |= only_axis(axis);
        }
    }
}

void VARIANT(product)(gt_context *ctx, const product_problem *p) {
    if (p->out->count == 0) return;
    if (p->a->count == 0 || p->b->count == 0) { /* a sum of no terms */
        if (p->bias) {
            gt__copy(ctx, &(copy_problem){.out = p->out, .x = p->bias});
        } else if (!p->accumulates) {
            gt__fill(ctx, &(fill_problem){.out = p->out});
        }
        return;
    }
    /* Not zeroed as a whole, which would show in the time of a small product. */
    product_job j;
    describe_first(ctx, p, &j.first);
    describe_batch(p, &j);
    INVARIANT(!p->accumulates || (j.batch.count == 0 && !p->bias && j.first.k <= PRODUCT_DEPTH));
    if (ALL_ARE_THIN) {
        if (ok(ctx)) multiply_in_turn(&j);
        return;
    }
    merge_axes(&j);

    const double depth = (double)j.first.k * (double)entries_along(&j.batch, j.summed);
    j.base.cost = (double)p->out->count * (depth * (1.0 / PRODUCTS_PER_COST) + 1);
    j.base.scratch_bytes = multiply_scratch(j.first.k);
    if (!j.kept && !j.summed && j.base.cost < SMALLEST_PART) { /* too small to be shared out */
        if (!ok(ctx) || try_multiplying_thin(&j.first)) return;
        char *scratch = gt__scratch(ctx, j.base.scratch_bytes, 1);
        if (scratch) multiply(&j.first, scratch);
        return;
    }
    if (LANES > 1 && try_multiplying_in_series(ctx, &j)) return;
    j.on_blis = gt__blis_suits(&j.first);
    const int layers = layers_for(ctx, &j);
    if (layers > 1) {
        multiply_in_layers(ctx, &j, layers);
    } else {
        multiply_in_strips(ctx, &j);
    }
}
