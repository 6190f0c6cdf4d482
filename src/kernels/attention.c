/* Attention for one head and a few queries at a time, so that the weights never leave the cache.
 * Backward computes them again. Causal queries skip the keys that none of them sees. */
#include "kernels/variant.h"

enum { QUERIES_AT_ONCE = 16 };

typedef struct {
    real *key_columns, *value_columns; /* scale * key^T and value^T */
    real *weights, *weight_grads;      /* [QUERIES_AT_ONCE, keys] */
    char *for_products;
    int64_t step; /* between the rows of each */
    int64_t bytes;
} workspace;

static workspace lay_out(const attention_job *a, char *start) {
    carver scratch = {start, 0};
    const bool backward = a->grad.data != NULL;
    workspace w = {.step = round_up(a->keys, LANES)};
    w.key_columns = carve(&scratch, a->depth * w.step, sizeof(real));
    w.value_columns = carve(&scratch, backward ? a->value_depth * w.step : 0, sizeof(real));
    w.weights = carve(&scratch, QUERIES_AT_ONCE * w.step, sizeof(real));
    w.weight_grads = carve(&scratch, backward ? QUERIES_AT_ONCE * w.step : 0, sizeof(real));
    w.for_products =
        carve(&scratch, multiply_scratch(max64(max64(a->keys, QUERIES_AT_ONCE), max64(a->depth, a->value_depth))), 1);
    w.bytes = scratch.used;
    return w;
}

static matrix shifted(matrix m, int64_t offset) {
    m.data = (const real *)m.data + offset;
    return m;
}

/* c [m, n] = a b, or += with `adds` */
static void times(const workspace *w, int64_t m, int64_t n, int64_t k, matrix a, matrix b, real *c, bool adds) {
    multiply(&(product){.m = m, .n = n, .k = k, .a = a, .b = b, .c = c, .c_step = n, .accumulate = adds},
             w->for_products);
}

/* The same for a b and a c of the workspace, in whole vectors. */
static void against_keys(const workspace *w, int64_t m, int64_t keys, int64_t k, matrix a, const real *b, real *c) {
    const product p = {
        .m = m, .n = round_up(keys, LANES), .k = k, .a = a, .b = {b, w->step, 1}, .c = c, .c_step = w->step};
    multiply(&p, w->for_products);
}

/* The weights of `rows` queries from `first` on, for the first `seen` keys. */
static void weigh(const attention_job *a, const workspace *w, matrix query, int64_t first, int64_t rows, int64_t seen) {
    against_keys(w, rows, seen, a->depth, query, w->key_columns, w->weights);
    const int64_t padded = round_up(seen, LANES);
    for (int64_t i = 0; i < rows; i++) {
        real *row = w->weights + i * w->step;
        const int64_t visible = a->causal ? min64(first + i + 1, seen) : seen;
        for (int64_t j = visible / LANES * LANES; j < padded; j += LANES)
            store(row + j, choose(leading(visible - j), load(row + j, LANES), splat(-(real)INFINITY)), LANES);
    }
    for (int64_t i = 0; i < rows; i++)
        softmax_row(SOFTMAX_OR_ZEROS, padded, w->weights + i * w->step, w->weights + i * w->step);
}

static void attend(const attention_job *a, const workspace *w, int64_t head) {
    const matrix query = shifted(a->query, batch_offset(&a->batch, 0, head));
    const matrix key = shifted(a->key, batch_offset(&a->batch, 1, head)), key_columns = transposed(key);
    const matrix value = shifted(a->value, batch_offset(&a->batch, 2, head)), value_columns = transposed(value);
    const matrix weights = {w->weights, w->step, 1}, score_grads = {w->weight_grads, w->step, 1};
    const real scale = (real)a->scale;
    const bool backward = a->grad.data != NULL;
    copy_matrix(a->depth, a->keys, &key_columns, w->key_columns, w->step, true);
    for (int64_t j = 0; j < a->depth * w->step; j += LANES)
        store(w->key_columns + j, scale * load(w->key_columns + j, LANES), LANES);
    real *key_grad = NULL, *value_grad = NULL;
    if (backward) {
        copy_matrix(a->value_depth, a->keys, &value_columns, w->value_columns, w->step, true);
        key_grad = (real *)a->out[1] + head * a->keys * a->depth;
        value_grad = (real *)a->out[2] + head * a->keys * a->value_depth;
        memset(key_grad, 0, (size_t)(a->keys * a->depth) * sizeof(real));
        memset(value_grad, 0, (size_t)(a->keys * a->value_depth) * sizeof(real));
    }
    for (int64_t first = 0; first < a->queries; first += QUERIES_AT_ONCE) {
        const int64_t rows = min64(QUERIES_AT_ONCE, a->queries - first), place = head * a->queries + first;
        const int64_t seen = a->causal ? min64(first + rows, a->keys) : a->keys;
        const matrix queries = shifted(query, first * query.row_step);
        weigh(a, w, queries, first, rows, seen);
        if (!backward) {
            times(w, rows, a->value_depth, seen, weights, value, (real *)a->out[0] + place * a->value_depth, false);
            continue;
        }
        const matrix grad = shifted(a->grad, batch_offset(&a->batch, 3, head) + first * a->grad.row_step);
        against_keys(w, rows, seen, a->value_depth, grad, w->value_columns, w->weight_grads);
        for (int64_t i = 0; i < rows; i++) {
            real *row = w->weight_grads + i * w->step;
            softmax_backward_row(seen, w->weights + i * w->step, row, scale, row);
        }
        times(w, rows, a->depth, seen, score_grads, key, (real *)a->out[0] + place * a->depth, false);
        times(w, seen, a->depth, rows, transposed(score_grads), queries, key_grad, true);
        times(w, seen, a->value_depth, rows, transposed(weights), grad, value_grad, true);
    }
}

static void run_attention(const old_job *work, const span *share) {
    const attention_job *a = (const attention_job *)work;
    const workspace w = lay_out(a, share->scratch);
    for (int64_t head = share->begin; head < share->end; head++)
        attend(a, &w, head);
}

static int64_t attention_scratch(const old_job *work) { return lay_out((const attention_job *)work, NULL).bytes; }

void VARIANT(install_attention)(kernel_set *set) { set->attention = (kernel){run_attention, attention_scratch}; }
