/* Shares a batch of products out among threads, and between our own kernel and BLIS. */
#include "kernels/batch.h"
#include "kernels/blis.h"
#include "kernels/copy.h"
#include "kernels/multiply.h"
#include "kernels/sum.h"

enum {
    STRIP_ROWS = 12, /* whole tiles of every variant */
    STRIP_COLS = 64,
};

typedef struct {
    job base;
    product first; /* of the batch's first entry */
    const tensor *a, *b;
    gt_dims batch;
    axis_set kept, summed; /* the batch's axes that are left to walk along */
    int64_t strips;        /* of each matrix of the result */
    bool cuts_columns;     /* into strips; else its rows */
    bool on_blis;
    real *layers; /* see multiply_in_layers */
} product_job;

static void multiply_part(const product_job *j, const product *part, char *scratch) {
    if (j->on_blis) {
        gt__blis_multiply(REAL_DTYPE, part);
    } else {
        multiply(part, scratch);
    }
}

/* ---- Fewer and larger products */

/* Vectors run along c's rows, so a single column is better computed as a single row. */
static void transpose_product(product_job *j) {
    const product p = j->first;
    const tensor *a = j->a;
    j->a = j->b;
    j->b = a;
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
    const int64_t a_step = step_along(j->a, &j->batch, axis);
    const int64_t b_step = step_along(j->b, &j->batch, axis);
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
    const int64_t a_step = step_along(j->a, &j->batch, axis);
    const bool innermost = (j->kept & axes_from(axis + 1)) == 0;
    if (!innermost || step_along(j->b, &j->batch, axis) != 0 || !continues(a_step, p->m, p->a.row_step)) return;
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

/* Strips `first` to `end` - 1 of the result's matrix number `index`. */
static void multiply_strips(const product_job *j, int64_t index, int64_t first, int64_t end, char *scratch) {
    const product *whole = &j->first;
    const int64_t row = j->cuts_columns ? 0 : first * STRIP_ROWS;
    const int64_t col = j->cuts_columns ? first * STRIP_COLS : 0;
    product part = *whole;
    if (j->cuts_columns) {
        part.n = min64(end * STRIP_COLS, whole->n) - col;
    } else {
        part.m = min64(end * STRIP_ROWS, whole->m) - row;
    }
    part.c = (real *)whole->c + (index * whole->m + row) * whole->n + col;
    if (whole->bias) part.bias = (const real *)whole->bias + col;

    batch_entry entry = {0};
    move_entry(&entry, &j->batch, j->kept, index);
    const int64_t terms = entries_along(&j->batch, j->summed);
    for (int64_t term = 0; term < terms; term++) {
        move_entry(&entry, &j->batch, j->summed, term);
        part.a.data = (const real *)start_of_entry(j->a, &j->batch, &entry) + row * whole->a.row_step;
        part.b.data = (const real *)start_of_entry(j->b, &j->batch, &entry) + col * whole->b.col_step;
        part.accumulate = term > 0;
        multiply_part(j, &part, scratch);
    }
}

static void run_strips(const job *work, const span *share) {
    const product_job *j = (const product_job *)work;
    for (int64_t index = share->begin / j->strips; index * j->strips < share->end; index++) {
        const int64_t first = max64(share->begin - index * j->strips, 0);
        const int64_t end = min64(share->end - index * j->strips, j->strips);
        multiply_strips(j, index, first, end, share->scratch);
    }
}

static void multiply_in_strips(gt_context *ctx, product_job *j) {
    const product *p = &j->first;
    j->cuts_columns = p->n > p->m && p->n > STRIP_COLS;
    j->strips = j->cuts_columns ? ceil_div(p->n, STRIP_COLS) : ceil_div(p->m, STRIP_ROWS);
    j->base.run = run_strips;
    j->base.items = entries_along(&j->batch, j->kept) * j->strips;
    gt__run_job(ctx, &j->base);
}

/* ---- Sharing out k. In a deep product with a small result, such as a weight's gradient, each thread then reads only
 * the rows that it wrote itself. */

/* How many layers suit the product, or 1. Together they are no larger than either operand. */
static int layers_for(const gt_context *ctx, const product_job *j) {
    const product *p = &j->first;
    if (p->bias || j->kept || j->summed) return 1;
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

static product first_product(const product_problem *p) {
    return (product){
        .m = rows_of(p->out),
        .n = cols_of(p->out),
        .k = p->transposes_a ? rows_of(p->a) : cols_of(p->a),
        .a = p->transposes_a ? transposed(matrix_of(p->a)) : matrix_of(p->a),
        .b = p->transposes_b ? transposed(matrix_of(p->b)) : matrix_of(p->b),
        .c = p->out->data,
        .c_step = cols_of(p->out),
    };
}

void VARIANT(product)(gt_context *ctx, const product_problem *p) {
    if (p->out->count == 0) return;
    if (p->a->count == 0 || p->b->count == 0) { /* a sum of no terms */
        if (p->bias) {
            gt__copy(ctx, &(copy_problem){.out = p->out, .x = p->bias});
        } else {
            gt__fill(ctx, &(fill_problem){.out = p->out});
        }
        return;
    }
    /* Not zeroed as a whole, which would show in the time of a small product. */
    product_job j;
    j.first = first_product(p);
    j.first.bias = p->bias && p->bias->contiguous ? p->bias->data : gt__dense(ctx, p->bias);
    j.a = p->a;
    j.b = p->b;
    j.batch.count = 0;
    (void)try_joining_batch(&j.batch, p->a);
    (void)try_joining_batch(&j.batch, p->b);
    j.kept = own_axes(p->out, &j.batch);
    j.summed = (own_axes(p->a, &j.batch) | own_axes(p->b, &j.batch)) & ~j.kept;
    merge_axes(&j);

    const double depth = (double)j.first.k * (double)entries_along(&j.batch, j.summed);
    j.base.cost = (double)p->out->count * (depth / PRODUCTS_PER_COST + 1);
    j.base.scratch_bytes = multiply_scratch(j.first.k);
    j.on_blis = gt__blis_suits(&j.first);
    const int layers = layers_for(ctx, &j);
    if (layers > 1) {
        multiply_in_layers(ctx, &j, layers);
    } else {
        multiply_in_strips(ctx, &j);
    }
}
