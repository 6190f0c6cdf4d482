/* Reductions, running sums and softmax along the middle axis of [outer, length, inner]. */
#include "plain.h"

/* One line of the input along that axis, and where its results go. */
typedef struct {
    const double *x, *seed;
    double *grad, *y;
    int64_t length, stride;
} lane;

static double greatest(lane l, double sign) {
    double best = sign * l.x[0];
    for (int64_t j = 1; j < l.length; j++) {
        best = fmax(best, sign * l.x[j * l.stride]);
    }
    return sign * best;
}

static double log_sum_exp(lane l) {
    double sum = 0;
    for (int64_t j = 0; j < l.length; j++) {
        sum += exp(l.x[j * l.stride]);
    }
    return log(sum);
}

static void weighted_sum(lane l, double weight) {
    for (int64_t j = 0; j < l.length; j++) {
        *l.y += weight * l.x[j * l.stride];
        l.grad[j * l.stride] = weight * *l.seed;
    }
}

static void extreme(lane l, double sign) {
    *l.y = greatest(l, sign);
    int ties = 0;
    for (int64_t j = 0; j < l.length; j++) {
        ties += l.x[j * l.stride] == *l.y;
    }
    for (int64_t j = 0; j < l.length; j++) {
        if (l.x[j * l.stride] == *l.y) l.grad[j * l.stride] = *l.seed / ties;
    }
}

static void plain_sum(lane l) { weighted_sum(l, 1); }
static void plain_mean(lane l) { weighted_sum(l, 1 / (double)l.length); }
static void plain_max(lane l) { extreme(l, 1); }
static void plain_min(lane l) { extreme(l, -1); }

static void plain_norm(lane l) {
    for (int64_t j = 0; j < l.length; j++) {
        *l.y = hypot(*l.y, l.x[j * l.stride]);
    }
    for (int64_t j = 0; *l.y > 0 && j < l.length; j++) {
        l.grad[j * l.stride] = *l.seed * l.x[j * l.stride] / *l.y;
    }
}

static void plain_magnitudes(lane l) {
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        *l.y += fabs(l.x[at]);
        l.grad[at] = *l.seed * ((l.x[at] > 0) - (l.x[at] < 0));
    }
}

static void plain_variance(lane l) {
    double mean = 0;
    for (int64_t j = 0; j < l.length; j++) {
        mean += l.x[j * l.stride] / (double)l.length;
    }
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        *l.y += (l.x[at] - mean) * (l.x[at] - mean) / (double)l.length;
        l.grad[at] = *l.seed * 2 * (l.x[at] - mean) / (double)l.length;
    }
}

static gt_tensor norm(gt_tensor x, gt_dims axes, bool keep) { return gt_reduce(x, GT_REDUCE_L2, axes, keep, 1); }
static gt_tensor magnitudes(gt_tensor x, gt_dims axes, bool keep) { return gt_reduce(x, GT_REDUCE_L1, axes, keep, 1); }
static gt_tensor variance(gt_tensor x, gt_dims axes, bool keep) { return gt_var(x, axes, keep, 0); }

static void plain_product(lane l) {
    *l.y = 1;
    for (int64_t j = 0; j < l.length; j++) {
        l.grad[j * l.stride] = *l.seed * *l.y;
        *l.y *= l.x[j * l.stride];
    }
    double later = 1;
    for (int64_t j = l.length - 1; j >= 0; j--) {
        l.grad[j * l.stride] *= later;
        later *= l.x[j * l.stride];
    }
}

static gt_tensor product_of(gt_tensor x, gt_dims axes, bool keep) {
    return gt_reduce(x, GT_REDUCE_PROD, axes, keep, 1);
}

static void plain_logsumexp(lane l) {
    *l.y = log_sum_exp(l);
    for (int64_t j = 0; j < l.length; j++) {
        l.grad[j * l.stride] = *l.seed * exp(l.x[j * l.stride] - *l.y);
    }
}

static void plain_softmax(lane l) {
    const double shift = log_sum_exp(l);
    double dot = 0;
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        l.y[at] = exp(l.x[at] - shift);
        dot += l.y[at] * l.seed[at];
    }
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        l.grad[at] = l.y[at] * (l.seed[at] - dot);
    }
}

static void plain_log_softmax(lane l) {
    const double shift = log_sum_exp(l);
    double sum = 0;
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        l.y[at] = l.x[at] - shift;
        sum += l.seed[at];
    }
    for (int64_t at = 0; at < l.length * l.stride; at += l.stride) {
        l.grad[at] = l.seed[at] - exp(l.y[at]) * sum;
    }
}

static void plain_cumsum(lane l) {
    double before = 0;
    double after = 0;
    for (int64_t j = 0; j < l.length; j++) {
        const int64_t mirrored = l.length - 1 - j;
        before += l.x[j * l.stride];
        after += l.seed[mirrored * l.stride];
        l.y[j * l.stride] = before;
        l.grad[mirrored * l.stride] = after;
    }
}

typedef struct {
    const char *name;
    void (*plain)(lane l);
    gt_tensor (*reduction)(gt_tensor x, gt_dims axes, bool keepdims); /* either this */
    gt_tensor (*scan)(gt_tensor x, int axis);                         /* or this */
} axis_op;

static const axis_op ops[] = {
    {"sum", plain_sum, .reduction = gt_sum},
    {"mean", plain_mean, .reduction = gt_mean},
    {"max", plain_max, .reduction = gt_max},
    {"min", plain_min, .reduction = gt_min},
    {"norm", plain_norm, .reduction = norm},
    {"magnitudes", plain_magnitudes, .reduction = magnitudes},
    {"variance", plain_variance, .reduction = variance},
    {"logsumexp", plain_logsumexp, .reduction = gt_logsumexp},
    {"softmax", plain_softmax, .scan = gt_softmax},
    {"log_softmax", plain_log_softmax, .scan = gt_log_softmax},
    {"cumsum", plain_cumsum, .scan = gt_cumsum},
};

/* Eighths, so that there are ties. */
static gt_tensor levels(gt_dims shape) {
    return gt_scale(gt_cast(gt_uniform(ctx, GT_I64, shape, -24, 24), dtype), 0.125);
}

static void check_op(const axis_op *op, int64_t outer, int64_t length, int64_t inner) {
    const array x = input_from(levels(GT_DIMS(outer, length, inner)));
    name_case("%s along axis 1 of %s", op->name, tensor_text(x.tensor));
    const int64_t kept = op->scan ? length : 1;
    const gt_tensor result = op->scan ? op->scan(x.tensor, 1) : op->reduction(x.tensor, GT_DIMS(1), true);
    const array y = output(result, GT_DIMS(outer, kept, inner));
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t k = 0; k < inner; k++) {
            const int64_t from = i * length * inner + k;
            const int64_t to = i * kept * inner + k;
            op->plain((lane){.x = x.value + from,
                             .grad = x.grad + from,
                             .y = y.value + to,
                             .seed = y.grad + to,
                             .length = length,
                             .stride = inner});
        }
    }
    expect_as_loop(y, x);
}

enum { MANY_ROWS = 17 }; /* from which short rows go several at a time */

static void check_rows(int64_t length) {
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        check_op(&ops[i], 3, length, 1);
        if (length <= LONGEST_TAIL && ops[i].reduction) check_op(&ops[i], MANY_ROWS + length % 8, length, 1);
    }
}

static void check_columns(int64_t inner) {
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
        check_op(&ops[i], inner < 20 ? 2 : 1, 2 + inner % 17, inner);
    }
}

TEST_EACH(ops_along_rows, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_rows);
}

TEST_EACH(ops_along_columns, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_columns);
}

static void check_positions(int64_t outer, int64_t length, int64_t inner, double sign) {
    const array x = input_from(levels(GT_DIMS(outer, length, inner)));
    name_case("%s along axis 1 of %s", sign > 0 ? "argmax" : "argmin", tensor_text(x.tensor));
    double *positions = zeros(outer * inner);
    for (int64_t i = 0; i < outer * inner; i++) {
        const lane l = {.x = x.value + i / inner * length * inner + i % inner, .length = length, .stride = inner};
        const double best = greatest(l, sign);
        int64_t first = 0;
        while (l.x[first * inner] != best) {
            first++;
        }
        positions[i] = (double)first;
    }
    expect_doubles((sign > 0 ? gt_argmax : gt_argmin)(x.tensor, 1, false), positions, true);
}

static void check_positions_both_ways(int64_t length) {
    for (int sign = -1; sign <= 1; sign += 2) {
        check_positions(5, length, 1, sign);
        if (length <= LONGEST_TAIL) check_positions(MANY_ROWS + length % 8, length, 1, sign);
        check_positions(2, 5, length, sign);
    }
}

TEST_EACH(positions_of_extremes, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_positions_both_ways);
}

/* The long side takes several parts of the scratch. */
TEST_EACH(a_short_inner_side_is_turned, VARIANTS) {
    if (!begin_variant(_i, 2)) return;
    for (int64_t side = 2; side <= 4; side++) {
        for (size_t i = 0; i < sizeof ops / sizeof *ops && ops[i].reduction; i++) {
            check_op(&ops[i], pick(1030, 1100), side, 1);
            check_op(&ops[i], 1, pick(1030, 1100), side);
        }
        check_positions(pick(1030, 1100), side, 1, 1);
        check_positions(1, pick(1030, 1100), side, -1);
    }
    for (int64_t length = 2; length <= 33; length++) {
        check_op(&(axis_op){"product", plain_product, .reduction = product_of}, pick(70, 90), length, 1);
    }
}

/* The gradients of a column and of a row are sums of products, along the rows and across them. */
static void check_broadcast_products(int64_t cols) {
    if (cols > LONGEST_TAIL) return;
    const int64_t rows = MANY_ROWS + pick(0, (cols <= 4 ? 3000 : 200) / cols);
    const array x = input(GT_DIMS(rows, cols + 1));
    const array column = input(GT_DIMS(rows, 1));
    const array row = input(GT_DIMS(cols));
    name_case("%s without its first column, times a column and a row", tensor_text(x.tensor));
    const gt_tensor product = gt_mul(gt_mul(gt_narrow(x.tensor, 1, 1, cols), column.tensor), row.tensor);
    const array y = output(product, GT_DIMS(rows, cols));
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < cols; j++) {
            const int64_t at = i * (cols + 1) + 1 + j;
            const double seed = y.grad[i * cols + j];
            y.value[i * cols + j] = x.value[at] * column.value[i] * row.value[j];
            x.grad[at] = seed * column.value[i] * row.value[j];
            column.grad[i] += seed * x.value[at] * row.value[j];
            row.grad[j] += seed * x.value[at] * column.value[i];
        }
    }
    expect_as_loop(y, x, column, row);
}

TEST_EACH(broadcast_products, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_broadcast_products);
}

static void check_cross_entropy(int64_t classes) {
    enum { SAMPLES = 5 };
    const array x = input(GT_DIMS(SAMPLES, classes));
    name_case("cross_entropy of %s", tensor_text(x.tensor));
    const gt_tensor labels = gt_uniform(ctx, GT_I64, GT_DIMS(SAMPLES), 0, (double)classes);
    const int64_t *label = gt_data(labels, GT_I64);
    const array y = output(gt_cross_entropy(x.tensor, labels), GT_NO_DIMS);
    for (int64_t i = 0; i < SAMPLES; i++) {
        const double *logits = x.value + i * classes;
        const double shift = log_sum_exp((lane){.x = logits, .length = classes, .stride = 1});
        *y.value += (shift - logits[label[i]]) / SAMPLES;
        for (int64_t j = 0; j < classes; j++) {
            x.grad[i * classes + j] = *y.grad * (exp(logits[j] - shift) - (j == label[i])) / SAMPLES;
        }
    }
    expect_as_loop(y, x);
}

TEST_EACH(cross_entropy, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_cross_entropy);
}
