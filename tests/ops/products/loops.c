/* Matrix products and attention. */
#include "plain.h"

static array matrices(gt_dims shape, bool transposed) { return transposed ? transposed_input(shape) : input(shape); }

/* The same values, with gaps between the rows. */
static gt_tensor with_gaps(gt_tensor t) {
    return gt_narrow(gt_cat((gt_tensor[]){t, t}, 2, -1), -1, 0, gt_shape(t).at[3]);
}

/* The matrix that a batch of two axes, either of which may be broadcast, has for entry (outer, inner). */
static int64_t own_entry(gt_dims batch, int64_t outer, int64_t inner) {
    return outer % batch.at[0] * batch.at[1] + inner % batch.at[1];
}

enum { A_TRANSPOSED = 1, B_TRANSPOSED = 2, A_WITH_GAPS = 4, B_WITH_GAPS = 8 }; /* the bits of a layout */

static void check_batches(gt_dims a_batch, gt_dims b_batch, int64_t m, int64_t k, int64_t n, int layout) {
    const gt_scope scope = gt_scope_begin(ctx);
    const int64_t outers = a_batch.at[0] > b_batch.at[0] ? a_batch.at[0] : b_batch.at[0];
    const int64_t inners = a_batch.at[1] > b_batch.at[1] ? a_batch.at[1] : b_batch.at[1];
    const array a = matrices(GT_DIMS(a_batch.at[0], a_batch.at[1], m, k), layout & A_TRANSPOSED);
    const array b = matrices(GT_DIMS(b_batch.at[0], b_batch.at[1], k, n), layout & B_TRANSPOSED);
    name_case("matmul of %s and %s, layout %d", tensor_text(a.tensor), tensor_text(b.tensor), layout);
    const gt_tensor left = layout & A_WITH_GAPS ? with_gaps(a.tensor) : a.tensor;
    const gt_tensor right = layout & B_WITH_GAPS ? with_gaps(b.tensor) : b.tensor;
    const array y = output(gt_matmul(left, right), GT_DIMS(outers, inners, m, n));
    for (int64_t row = 0; row < outers * inners * m; row++) {
        const int64_t of_a = own_entry(a_batch, row / m / inners, row / m % inners);
        const int64_t of_b = own_entry(b_batch, row / m / inners, row / m % inners);
        for (int64_t p = 0; p < k; p++) {
            const int64_t at_a = (of_a * m + row % m) * k + p;
            for (int64_t j = 0; j < n; j++) {
                const int64_t at_b = (of_b * k + p) * n + j;
                y.value[row * n + j] += a.value[at_a] * b.value[at_b];
                a.grad[at_a] += y.grad[row * n + j] * b.value[at_b];
                b.grad[at_b] += y.grad[row * n + j] * a.value[at_a];
            }
        }
    }
    expect_as_loop(y, a, b);
    gt_scope_end(scope);
}

static void check_matmul(int64_t batch, int64_t m, int64_t k, int64_t n, int layout) {
    check_batches(GT_DIMS(1, batch), GT_DIMS(1, batch), m, k, n, layout % A_WITH_GAPS);
}

static void check_linear(int64_t rows, int64_t in, int64_t out) {
    const array x = input(GT_DIMS(rows, in));
    const array w = input(GT_DIMS(out, in));
    const array b = input(GT_DIMS(out));
    name_case("linear of %s and %s", tensor_text(x.tensor), tensor_text(w.tensor));
    const array y = output(gt_linear(x.tensor, w.tensor, b.tensor), GT_DIMS(rows, out));
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < out; j++) {
            const double g = y.grad[i * out + j];
            y.value[i * out + j] = b.value[j];
            b.grad[j] += g;
            for (int64_t p = 0; p < in; p++) {
                y.value[i * out + j] += x.value[i * in + p] * w.value[j * in + p];
                x.grad[i * in + p] += g * w.value[j * in + p];
                w.grad[j * in + p] += g * x.value[i * in + p];
            }
        }
    }
    expect_as_loop(y, x, w, b);
}

static void check_products(int64_t length) {
    const int layout = (int)pick(0, 3);
    check_matmul(1, length, pick(1, 9), pick(1, 20), layout);
    check_matmul(1, pick(1, 14), length, pick(1, 20), layout + 1);
    check_matmul(2, pick(1, 14), pick(1, 9), length, layout + 2);
    check_linear(1, length, pick(1, 20));
    check_linear(pick(1, 14), pick(1, 9), length);
    check_linear(length, pick(8, 140), pick(1, 8));
    check_linear(length, pick(1, 8), pick(8, 70));
    check_batches(GT_DIMS(2, 1), GT_DIMS(1, 1), pick(3, 20), length, pick(1, 8), layout);
}

TEST_EACH(products, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for_each_length(check_products);
    for (int layout = 0; layout < 4; layout++) {
        check_matmul(1, 67, 131, 83, layout);
        check_matmul(1, 17, 601, 17 + layout, layout); /* its last columns are dot products, in slices */
    }
    for (int64_t few = 2; few <= 13; few++) {
        check_linear(few, pick(200, 300), pick(13, 19));
        check_linear(pick(13, 19), pick(200, 300), few);
    }
}

/* An axis of the batch is that of both operands, or of either one alone. */
static void check_tiny_products(int64_t length) {
    for (int trial = 0; trial < 4; trial++) {
        gt_dims batches[2];
        batches[0] = batches[1] = trial % 2 ? GT_DIMS(length, pick(1, 3)) : GT_DIMS(pick(1, 3), length);
        for (int axis = 0; axis < 2; axis++) {
            const int64_t lacking = pick(0, 3);
            if (lacking < 2) batches[lacking].at[axis] = 1;
        }
        const int64_t side = trial < 2 ? 3 : 8;
        const int64_t m = pick(1, side);
        const int64_t k = pick(1, side);
        const int64_t n = pick(1, side);
        check_batches(batches[0], batches[1], m, k, n, (int)pick(0, 15));
    }
}

TEST_EACH(batches_of_tiny_products, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for_each_length(check_tiny_products);
    check_batches(GT_DIMS(3, 700), GT_DIMS(3, 700), 3, 3, 3, 0);
}

typedef struct {
    array query, key, value, y;
    int64_t width, value_width;
} attention;

/* One query, against `seen` keys from `first_key` on. */
static void attend(attention a, int64_t query, int64_t first_key, int64_t seen) {
    const double scale = 1 / sqrt((double)a.width);
    const int64_t at_q = query * a.width;
    const int64_t at_y = query * a.value_width;
    double *weight = zeros(seen);
    double *weight_grad = zeros(seen);
    double sum = 0;
    for (int64_t s = 0; s < seen; s++) {
        double score = 0;
        for (int64_t e = 0; e < a.width; e++) {
            score += a.query.value[at_q + e] * a.key.value[(first_key + s) * a.width + e];
        }
        weight[s] = exp(scale * score);
        sum += weight[s];
    }
    double dot = 0;
    for (int64_t s = 0; s < seen; s++) {
        const int64_t at_v = (first_key + s) * a.value_width;
        weight[s] /= sum;
        for (int64_t v = 0; v < a.value_width; v++) {
            a.y.value[at_y + v] += weight[s] * a.value.value[at_v + v];
            a.value.grad[at_v + v] += weight[s] * a.y.grad[at_y + v];
            weight_grad[s] += a.value.value[at_v + v] * a.y.grad[at_y + v];
        }
        dot += weight[s] * weight_grad[s];
    }
    for (int64_t s = 0; s < seen; s++) {
        const int64_t at_k = (first_key + s) * a.width;
        const double score_grad = scale * weight[s] * (weight_grad[s] - dot);
        for (int64_t e = 0; e < a.width; e++) {
            a.query.grad[at_q + e] += score_grad * a.key.value[at_k + e];
            a.key.grad[at_k + e] += score_grad * a.query.value[at_q + e];
        }
    }
}

static void check_attention(int64_t queries, int64_t keys, int64_t width, int64_t value_width, bool causal) {
    enum { HEADS = 2 };
    attention a = {.width = width, .value_width = value_width};
    a.query = input(GT_DIMS(HEADS, queries, width));
    a.key = input(GT_DIMS(HEADS, keys, width));
    a.value = input(GT_DIMS(HEADS, keys, value_width));
    name_case("%sattention of queries %s and values %s", causal ? "causal " : "", tensor_text(a.query.tensor),
              tensor_text(a.value.tensor));
    a.y = output(gt_attention(a.query.tensor, a.key.tensor, a.value.tensor, (gt_attention_options){.causal = causal}),
                 GT_DIMS(HEADS, queries, value_width));
    for (int64_t head = 0; head < HEADS; head++) {
        for (int64_t i = 0; i < queries; i++) {
            attend(a, head * queries + i, head * keys, causal && i < keys ? i + 1 : keys);
        }
    }
    expect_as_loop(a.y, a.query, a.key, a.value);
}

static void check_attentions(int64_t length) {
    check_attention(pick(1, 8), length, pick(1, 6), pick(1, 6), false);
    if (length > 300) return;
    check_attention(length, length + pick(0, 2), pick(1, 3), pick(1, 3), true);
    check_attention(pick(1, 8), pick(1, 8), length, 1 + length / 2, length % 2);
}

TEST_EACH(attention_with_and_without_causality, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_attentions);
}

static void check_rope(int64_t heads, int64_t rows, int64_t pairs, bool interleaved) {
    const gt_rope_options options = {.base = 500, .offset = pick(-20, 40), .interleaved = interleaved};
    const array x = matrices(GT_DIMS(heads, rows, 2 * pairs), pairs % 3 == 0);
    name_case("rope of %s, %s", tensor_text(x.tensor), interleaved ? "interleaved" : "by halves");
    const array y = output(gt_rope(x.tensor, options), GT_DIMS(heads, rows, 2 * pairs));
    for (int64_t row = 0; row < heads * rows; row++) {
        for (int64_t i = 0; i < pairs; i++) {
            const double angle = (double)(options.offset + row % rows) * pow(options.base, -(double)i / (double)pairs);
            const int64_t a = 2 * pairs * row + (interleaved ? 2 * i : i);
            const int64_t b = a + (interleaved ? 1 : pairs);
            y.value[a] = x.value[a] * cos(angle) - x.value[b] * sin(angle);
            y.value[b] = x.value[a] * sin(angle) + x.value[b] * cos(angle);
            x.grad[a] = y.grad[a] * cos(angle) + y.grad[b] * sin(angle);
            x.grad[b] = y.grad[b] * cos(angle) - y.grad[a] * sin(angle);
        }
    }
    expect_as_loop(y, x);
}

static void check_ropes(int64_t length) {
    check_rope(2, pick(1, 3), length, false);
    check_rope(1, pick(1, 3), length, true);
    check_rope(1, length, 2, length % 2);
}

TEST_EACH(rope_by_halves_and_interleaved, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for_each_length(check_ropes);
    check_rope(3, 350, 32, false);
}
