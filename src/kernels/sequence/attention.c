/* Shares attention out among threads, as heads (the entries of its batch) and blocks of their queries. */
#include "kernels/batch.h"
#include "kernels/element.h"
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/copy_matrix.h"
#include "kernels/random/stream.h"
#include "kernels/sequence/attention_block.h"

enum {
    SOFTMAX_COST = 4, /* of a weight */
    SMALLEST_BUDGET = 4 << 20,
};

typedef struct {
    job base;
    const attention_problem *p;
    gt_dims batch;
    int64_t queries;
    axis_set weight_axes; /* along the others, heads have the same weights and draws */
    /* Backward only; see share_out_heads */
    axis_set separate;
    int64_t layer_count;
    bool is_shared[ATTENTION_INPUTS]; /* several heads add to one matrix of this gradient */
    real *layers[ATTENTION_INPUTS];   /* of those: [layer_count - 1, its elements] */
} attention_job;

/* ---- Blocks */

static int64_t block_count(const attention_job *j) {
    return j->queries <= MOST_QUERIES ? j->queries > 0 : 1 + ceil_div(j->queries - MOST_QUERIES, QUERIES_AT_ONCE);
}

/* Of the block that starts at query `first`. */
static int64_t block_rows(const attention_job *j, int64_t first) {
    return j->queries - first <= MOST_QUERIES ? j->queries - first : QUERIES_AT_ONCE;
}

static real *carve_if(bool needed, carver *scratch, int64_t count) {
    return needed ? carve(scratch, count, sizeof(real)) : NULL;
}

/* Sets what is the same for all blocks, and returns the size of their scratch. `start` may be NULL. */
static int64_t lay_out(const attention_job *j, char *start, attention_block *b) {
    const attention_problem *p = j->p;
    const tensor *mask = p->inputs[MASK];
    *b = (attention_block){
        .settings = p->settings,
        .keys = rows_of(p->inputs[KEY]),
        .depth = cols_of(p->inputs[KEY]),
        .value_depth = p->inputs[VALUE] ? cols_of(p->inputs[VALUE]) : 0,
        .mask_hides = mask && mask->dtype == GT_U8,
        .mask_grad_step = mask && rows_of(mask) > 1 ? cols_of(mask) : 0,
        .mask_grad_has_columns = mask && cols_of(mask) > 1,
    };
    b->step = round_up(max64(b->keys, 1), LANES);
    if (saturating_product(b->step, b->depth + b->value_depth + MOST_QUERIES) > MAX_ELEMENTS) return INT64_MAX;
    const bool several_blocks = block_count(j) > 1;
    const int64_t last_rows = several_blocks ? block_rows(j, (block_count(j) - 1) * QUERIES_AT_ONCE) : 0;
    const int64_t rows = max64(block_rows(j, 0), last_rows);
    const int64_t block_size = rows * b->step;
    carver scratch = {.start = start};
    b->key_columns = carve_if(several_blocks, &scratch, b->depth * b->step);
    b->value_columns = carve_if(several_blocks && p->grad, &scratch, b->value_depth * b->step);
    b->weights = carve(&scratch, block_size, sizeof(real));
    b->score_grads = carve_if(p->grad != NULL, &scratch, block_size);
    b->factors = carve_if(p->stream != NULL, &scratch, block_size);
    b->bias = carve_if(mask != NULL, &scratch, block_size);
    b->careful_weights = carve(&scratch, b->keys, sizeof(roomy));
    const int64_t deepest = max64(max64(b->keys, rows), max64(b->depth, b->value_depth));
    b->for_products = carve(&scratch, multiply_scratch(deepest), 1);
    return scratch.used;
}

/* Keeps the transpose in `columns`, if there are any. A head that has the matrix of the one before finds it there. */
static void take_matrix(attention_block *b, attention_input input, strided_matrix m, int64_t width, real *columns) {
    if (columns && width > 0 && b->keys > 0 && m.data != b->inputs[input].data) {
        const strided_matrix flipped = transposed(m);
        copy_matrix(width, b->keys, &flipped, columns, b->step, true);
    }
    b->inputs[input] = m;
}

/* A head's matrix of t from a row on. One row or column stands for all. */
static strided_matrix rows_from(const attention_job *j, const tensor *t, const batch_entry *head, int64_t row) {
    const int64_t row_step = rows_of(t) == 1 ? 0 : t->stride[t->rank - 2];
    return (strided_matrix){
        .data = (const char *)start_of_entry(t, &j->batch, head) + row * row_step * size_of(t->dtype),
        .row_step = row_step,
        .col_step = cols_of(t) == 1 ? 0 : t->stride[t->rank - 1],
    };
}

static void start_head(const attention_job *j, const batch_entry *head, attention_block *b) {
    const attention_problem *p = j->p;
    take_matrix(b, KEY, matrix_of_entry(p->inputs[KEY], &j->batch, head), b->depth, b->key_columns);
    if (!p->inputs[VALUE]) return;
    take_matrix(b, VALUE, matrix_of_entry(p->inputs[VALUE], &j->batch, head), b->value_depth, b->value_columns);
}

static void start_block(const attention_job *j, const batch_entry *head, int64_t first, attention_block *b) {
    const attention_problem *p = j->p;
    b->first = first;
    b->rows = block_rows(j, first);
    b->inputs[QUERY] = rows_from(j, p->inputs[QUERY], head, first);
    if (p->inputs[MASK]) b->inputs[MASK] = rows_from(j, p->inputs[MASK], head, first);
    if (p->grad) b->grad = rows_from(j, p->grad, head, first);
    if (!p->stream) return;
    const int64_t rows_before = index_of_entry(head, &j->batch, j->weight_axes) * j->queries + first;
    b->stream = skipped(*(const uint64_t *)p->stream->data, wrapping_mul(rows_before, b->keys));
}

/* ---- Jobs */

/* The bytes that the scratch of all threads may take: about as much as the inputs do. */
static double budget_of(const attention_problem *p) {
    double elements = (double)p->inputs[QUERY]->count + (double)p->inputs[KEY]->count;
    if (p->inputs[VALUE]) elements += (double)p->inputs[VALUE]->count;
    return fmax(elements * sizeof(real), SMALLEST_BUDGET);
}

static void describe(const attention_problem *p, attention_job *j) {
    *j = (attention_job){.p = p, .queries = rows_of(p->inputs[QUERY])};
    for (int input = 0; input < ATTENTION_INPUTS; input++) {
        if (p->inputs[input]) (void)try_joining_batch(&j->batch, p->inputs[input]);
    }
    j->weight_axes = own_axes(p->inputs[QUERY], &j->batch) | own_axes(p->inputs[KEY], &j->batch);
    if (p->inputs[MASK]) j->weight_axes |= own_axes(p->inputs[MASK], &j->batch);

    attention_block b;
    j->base.scratch_bytes = lay_out(j, NULL, &b);
    const double weights = (double)entries_along(&j->batch, EVERY_AXIS) * (double)j->queries * (double)b.keys;
    const double cost = weights * (SOFTMAX_COST + (double)(b.depth + b.value_depth) / PRODUCTS_PER_COST);
    /* A job's cost is what limits its parts. */
    j->base.cost = fmin(cost, budget_of(p) / (double)j->base.scratch_bytes * SMALLEST_PART);
}

/* ---- Forward: an item is a block */

static void write_rows(const attention_block *b, const real *rows, const tensor *t, int64_t first_row) {
    const strided_matrix from = {.data = rows, .row_step = b->step, .col_step = 1};
    copy_matrix(b->rows, b->keys, &from, (real *)t->data + first_row * b->keys, b->keys, false);
}

static void run_forward(const job *work, const span *share) {
    const attention_job *j = (const attention_job *)work;
    const attention_problem *p = j->p;
    const int64_t blocks = block_count(j);
    attention_block b;
    lay_out(j, share->scratch, &b);
    batch_entry head = {0};
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first = item % blocks * QUERIES_AT_ONCE;
        if (first == 0 || item == share->begin) {
            move_entry(&head, &j->batch, EVERY_AXIS, item / blocks);
            start_head(j, &head, &b);
        }
        start_block(j, &head, first, &b);
        const int64_t first_row = item / blocks * j->queries + first;
        if (p->inputs[VALUE]) {
            b.out = (real *)p->out->data + first_row * b.value_depth;
            attend_block(&b);
        } else {
            weigh_block(&b);
            write_rows(&b, b.weights, p->out, first_row);
            if (p->factors) write_rows(&b, b.factors, p->factors, first_row);
        }
    }
}

static void run_blocks(gt_context *ctx, attention_job *j) {
    if (j->p->out->count == 0) return;
    j->base.run = run_forward;
    j->base.items = entries_along(&j->batch, EVERY_AXIS) * block_count(j);
    gt__run_job(ctx, &j->base);
}

void VARIANT(attention)(gt_context *ctx, const attention_problem *p) {
    attention_job j;
    describe(p, &j);
    if (p->drawn_from) *(uint64_t *)p->drawn_from->data = ctx->random;
    run_blocks(ctx, &j);
    if (!p->stream || !ok(ctx)) return;
    const int64_t rows = entries_along(&j.batch, j.weight_axes) * j.queries;
    ctx->random = skipped(ctx->random, wrapping_mul(rows, rows_of(p->inputs[KEY])));
}

void VARIANT(attention_weights)(gt_context *ctx, const attention_problem *p) {
    INVARIANT(!p->inputs[VALUE] && !p->factors == !p->stream);
    attention_job j;
    describe(p, &j);
    run_blocks(ctx, &j);
}

/* ---- Backward */

/* Where a head adds to an input's gradient, or NULL. A matrix that is the head's alone is zeroed here, while it is
 * about to be in this thread's cache. */
static real *start_gradient(const attention_job *j, int input, const batch_entry *head, int64_t layer) {
    const tensor *t = j->p->grads[input];
    if (!t) return NULL;
    real *own = start_of_entry(t, &j->batch, head);
    if (!j->is_shared[input]) return memset(own, 0, (size_t)(rows_of(t) * cols_of(t)) * sizeof(real));
    if (layer == 0 || t->count == 0) return own;
    return j->layers[input] + (layer - 1) * t->count + (own - (real *)t->data);
}

static void differentiate_head(const attention_job *j, const batch_entry *head, int64_t layer, attention_block *b) {
    start_head(j, head, b);
    for (int input = 0; input < ATTENTION_INPUTS; input++) {
        b->grads[input] = start_gradient(j, input, head, layer);
    }
    for (int64_t first = 0; first < j->queries; first += b->rows) {
        start_block(j, head, first, b);
        attend_block_backward(b);
        if (b->grads[QUERY]) b->grads[QUERY] += b->rows * b->depth;
        if (b->grads[MASK]) b->grads[MASK] += b->rows * b->mask_grad_step;
    }
}

static void run_backward(const job *work, const span *share) {
    const attention_job *j = (const attention_job *)work;
    const int64_t members = entries_along(&j->batch, ~j->separate);
    attention_block b;
    lay_out(j, share->scratch, &b);
    batch_entry head = {0};
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t layer = item % j->layer_count;
        move_entry(&head, &j->batch, j->separate, item / j->layer_count);
        for (int64_t member = layer; member < members; member += j->layer_count) {
            move_entry(&head, &j->batch, ~j->separate, member);
            differentiate_head(j, &head, layer, &b);
        }
    }
}

/* A broadcast input's gradient is summed as it is made, so heads that share a matrix form a group, which is one item.
 * Along the `separate` axes no gradient is shared. Where that leaves too few items for the threads, each group is cut
 * into layers, as far as the budget goes. The layers after the first add to copies of the shared gradients. */
static void share_out_heads(gt_context *ctx, attention_job *j) {
    const attention_problem *p = j->p;
    const int64_t heads = entries_along(&j->batch, EVERY_AXIS);
    double shared_bytes = 0;
    j->separate = EVERY_AXIS;
    for (int input = 0; input < ATTENTION_INPUTS; input++) {
        if (!p->grads[input]) continue;
        const axis_set own = own_axes(p->grads[input], &j->batch);
        j->separate &= own;
        j->is_shared[input] = entries_along(&j->batch, own) < heads;
        if (j->is_shared[input]) shared_bytes += (double)p->grads[input]->count * sizeof(real);
    }
    const int64_t groups = entries_along(&j->batch, j->separate);
    const int64_t wanted = ceil_div(parts_for(ctx, heads, j->base.cost), groups);
    j->layer_count = (int64_t)fmin((double)wanted, 1 + budget_of(p) / fmax(shared_bytes, 1));
    j->base.run = run_backward;
    j->base.items = groups * j->layer_count;
}

static void zero_shared_gradient(gt_context *ctx, attention_job *j, int input) {
    const tensor *t = j->p->grads[input];
    gt__fill(ctx, &(fill_problem){.out = t});
    const int64_t count = (j->layer_count - 1) * t->count;
    if (count == 0) return;
    j->layers[input] = gt__scratch(ctx, count, sizeof(real));
    if (j->layers[input]) memset(j->layers[input], 0, (size_t)count * sizeof(real));
}

void VARIANT(attention_backward)(gt_context *ctx, const attention_problem *p) {
    if (p->grad->count == 0) {
        for (int input = 0; input < ATTENTION_INPUTS; input++) {
            if (p->grads[input]) gt__fill(ctx, &(fill_problem){.out = p->grads[input]});
        }
        return;
    }
    attention_job j;
    describe(p, &j);
    share_out_heads(ctx, &j);
    for (int input = 0; input < ATTENTION_INPUTS; input++) {
        if (j.is_shared[input]) zero_shared_gradient(ctx, &j, input);
    }
    gt__run_job(ctx, &j.base);
    for (int input = 0; input < ATTENTION_INPUTS; input++) {
        if (!j.layers[input]) continue;
        add_layers(ctx, (real *)p->grads[input]->data, j.layers[input], j.layer_count - 1, p->grads[input]->count);
    }
}
