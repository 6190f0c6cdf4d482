/* The quick form of attention. Backward computes the weights again. */
#include "kernels/sequence/attention_block.h"

#include "kernels/elementwise/copy_matrix.h"
#include "kernels/random/stream.h"
#include "kernels/simd/sum.h"
#include "kernels/simd/vector_math.h"

/* Further from 1, a scale may make up for products that underflow. */
#define LARGEST_QUICK_SCALE 0x1p40

#define HIDDEN (-(real)INFINITY)

/* ---- Masks and dropout */

static int64_t mask_rows(const attention_block *b) { return b->inputs[MASK].row_step == 0 ? 1 : b->rows; }

static const uint8_t *hiding_row(const attention_block *b, int64_t row) {
    return (const uint8_t *)b->inputs[MASK].data + row * b->inputs[MASK].row_step;
}

/* Leaves out the last keys if no row sees them, such as padding and the unwritten part of a cache. */
static void count_seen_keys(attention_block *b) {
    b->seen = b->keys;
    b->seen = visible_keys(b, b->rows - 1);
    if (!b->mask_hides) return;
    const int64_t step = b->inputs[MASK].col_step;
    int64_t seen = 0;
    for (int64_t i = mask_rows(b) - 1; i >= 0; i--) {
        const uint8_t *shown = hiding_row(b, i);
        int64_t end = b->seen;
        while (end > seen && !shown[(end - 1) * step]) {
            end--;
        }
        seen = end;
    }
    b->seen = seen;
}

static void convert_hiding_row(const uint8_t *shown, int64_t step, int64_t count, real *bias) {
    int64_t j = 0;
    for (; step == 1 && j + LANES <= count; j += LANES) {
        ivec flags = {0};
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) { /* GCC makes one load of this, but not of a conversion */
            flags[lane] = shown[j + lane];
        }
        store(bias + j, only(flags == 0, splat(HIDDEN)), LANES);
    }
    for (; j < count; j++) {
        bias[j] = shown[j * step] ? 0 : HIDDEN;
    }
}

static void read_mask(const attention_block *b) {
    if (!b->mask_hides) {
        copy_matrix(mask_rows(b), b->seen, &b->inputs[MASK], b->bias, b->step, true);
        return;
    }
    for (int64_t i = 0; i < mask_rows(b); i++) {
        convert_hiding_row(hiding_row(b, i), b->inputs[MASK].col_step, b->seen, b->bias + i * b->step);
    }
}

/* As gt_dropout would draw them for the whole of the weights. */
static void draw_factors(const attention_block *b, int64_t count) {
    const double p = b->settings.dropout;
    const real kept = p < 1 ? (real)(1 / (1 - p)) : 0;
    for (int64_t i = 0; i < b->rows; i++) {
        const uint64_t row_start = skipped(b->stream, i * b->keys);
        real *factors = b->factors + i * b->step;
#pragma omp simd
        for (int64_t j = 0; j < count; j++) {
            factors[j] = unit_at(row_start, j) >= p ? kept : 0;
        }
    }
}

static void prepare(attention_block *b) {
    count_seen_keys(b);
    if (b->bias && b->seen > 0) read_mask(b);
    if (b->factors) draw_factors(b, b->seen);
}

static void drop_weights(const attention_block *b) {
    for (int64_t i = 0; i < b->rows; i++) {
        real *weights = b->weights + i * b->step;
        const real *factors = b->factors + i * b->step;
        for (int64_t j = 0; j < b->seen; j += LANES) {
            store(weights + j, load(weights + j, LANES) * load(factors + j, b->seen - j), LANES);
        }
    }
}

/* ---- Products */

static strided_matrix in_scratch(const attention_block *b, const real *rows) {
    return (strided_matrix){.data = rows, .row_step = b->step, .col_step = 1};
}

/* multiply, for any sizes. */
static void multiply_any(const attention_block *b, const product *p) {
    if (p->m == 0 || p->n == 0) return;
    if (p->k > 0) {
        multiply(p, b->for_products);
        return;
    }
    for (int64_t i = 0; i < p->m && !p->accumulate; i++) {
        memset((real *)p->c + i * p->c_step, 0, (size_t)p->n * sizeof(real));
    }
}

/* dots [rows, step] = x y^T, for the first `seen` rows of y. `columns` is y^T, or NULL. */
static void take_dots(const attention_block *b, strided_matrix x, strided_matrix y, const real *columns, int64_t depth,
                      real *dots) {
    const product p = {
        .m = b->rows,
        .n = columns ? round_up(b->seen, LANES) : b->seen,
        .k = depth,
        .a = x,
        .b = columns ? in_scratch(b, columns) : transposed(y),
        .c = dots,
        .c_step = b->step,
    };
    multiply_any(b, &p);
}

/* sums [rows, width] = coefficients [rows, seen] y, or += */
static void sum_over_keys(const attention_block *b, const real *coefficients, strided_matrix y, int64_t width,
                          real *sums, bool accumulate) {
    const product p = {
        .m = b->rows,
        .n = width,
        .k = b->seen,
        .a = in_scratch(b, coefficients),
        .b = y,
        .c = sums,
        .c_step = width,
        .accumulate = accumulate,
    };
    multiply_any(b, &p);
}

/* sums [seen, width] += coefficients^T y */
static void sum_over_queries(const attention_block *b, const real *coefficients, strided_matrix y, int64_t width,
                             real *sums) {
    const product p = {
        .m = b->seen,
        .n = width,
        .k = b->rows,
        .a = transposed(in_scratch(b, coefficients)),
        .b = y,
        .c = sums,
        .c_step = width,
        .accumulate = true,
    };
    multiply_any(b, &p);
}

/* ---- Weights. A `doubt` is a vector that is finite as long as the quick form holds. */

static bool is_sure(vec doubt) { return isfinite(across(doubt, plus)); }

/* Turns a row's dots into scores, and returns the largest. Squares overflow long before a score plus its bias could. */
ALWAYS_INLINE real score_row(const attention_block *b, int64_t i, vec *doubt) {
    real *row = b->weights + i * b->step;
    const real *bias = bias_of(b, i);
    const real scale = (real)b->settings.scale;
    const int64_t seen = b->seen;
    const int64_t visible = visible_keys(b, i);
    vec squares = splat(0);
    vec peak = splat(HIDDEN);
    for (int64_t j = 0; j < seen; j += LANES) {
        const bool is_edge = visible - j < LANES;
        vec scores = load(row + j, LANES) * scale;
        if (UNLIKELY(is_edge)) scores = only(leading(seen - j), scores);
        squares += scores * scores;
        if (bias) scores += load(bias + j, LANES);
        if (UNLIKELY(is_edge)) scores = choose(leading(visible - j), scores, splat(HIDDEN));
        store(row + j, scores, LANES);
        peak = larger(scores, peak);
    }
    *doubt += squares;
    return across(peak, larger);
}

/* exp(x) 2^HEADROOM for an x that is not positive. The factor spares all care for subnormals, and cancels in softmax.
 */
ALWAYS_INLINE vec raised_exp(vec x) {
    enum { HEADROOM = FRACTION_BITS + 8 };
    vec n;
    const vec fraction = reduced_expm1(larger(splat(-EXP_LIMIT), x), &n);
    const vec scale = only(~(x < -EXP_LIMIT), power_of_two(n + HEADROOM));
    return scale * fraction + scale;
}

/* Turns a row's scores into multiples of their exponentials. */
ALWAYS_INLINE void exponentiate_row(real *row, int64_t seen, real peak) {
    const real shift = peak == HIDDEN ? 0 : peak;
    for (int64_t j = 0; j < seen; j += LANES) {
        store(row + j, raised_exp(load(row + j, LANES) - shift), LANES);
    }
}

ALWAYS_INLINE real sum_of_row(const real *row, int64_t seen) {
    lane_sums terms = {0};
    for (int64_t j = 0; j < seen; j += LANES) {
        add_term(&terms, load(row + j, LANES));
    }
    return (real)grand_total(&terms);
}

static void scale_row(real *row, int64_t seen, real factor) {
    for (int64_t j = 0; j < seen; j += LANES) {
        store(row + j, load(row + j, LANES) * factor, LANES);
    }
}

/* Whether the weights could be computed. Each step takes all rows, so that they overlap in the processor. */
static bool try_weighing(const attention_block *b) {
    const double scale = fabs(b->settings.scale);
    if (scale > LARGEST_QUICK_SCALE || scale < 1 / LARGEST_QUICK_SCALE) return false;
    take_dots(b, b->inputs[QUERY], b->inputs[KEY], b->key_columns, b->depth, b->weights);
    vec doubt = splat(0);
    real peaks[MOST_QUERIES];
    real sums[MOST_QUERIES];
    for (int64_t i = 0; i < b->rows; i++) {
        peaks[i] = score_row(b, i, &doubt);
    }
    for (int64_t i = 0; i < b->rows; i++) {
        exponentiate_row(b->weights + i * b->step, b->seen, peaks[i]);
    }
    for (int64_t i = 0; i < b->rows; i++) {
        sums[i] = sum_of_row(b->weights + i * b->step, b->seen);
    }
    for (int64_t i = 0; i < b->rows; i++) {
        scale_row(b->weights + i * b->step, b->seen, sums[i] == 0 ? 0 : 1 / sums[i]);
        doubt += sums[i];
    }
    return is_sure(doubt);
}

void weigh_block(attention_block *b) {
    prepare(b);
    if (b->factors) draw_factors(b, b->keys);
    const bool sure = try_weighing(b);
    for (int64_t i = 0; i < b->rows; i++) {
        if (!sure) weigh_carefully(b, i);
        memset(b->weights + i * b->step + b->seen, 0, (size_t)(b->keys - b->seen) * sizeof(real));
    }
}

/* ---- Forward */

static bool try_attending(const attention_block *b) {
    if (!try_weighing(b)) return false;
    if (b->factors) drop_weights(b);
    sum_over_keys(b, b->weights, b->inputs[VALUE], b->value_depth, b->out, false);
    const int64_t count = b->rows * b->value_depth;
    vec doubt = splat(0);
    for (int64_t j = 0; j < count; j += LANES) {
        doubt += load(b->out + j, count - j);
    }
    return is_sure(doubt);
}

void attend_block(attention_block *b) {
    prepare(b);
    if (try_attending(b)) return;
    for (int64_t i = 0; i < b->rows; i++) {
        attend_carefully(b, i);
    }
}

/* ---- Backward */

/* Turns a row of dO V^T into dP, and returns sum(P * dP). */
ALWAYS_INLINE real weighted_mean_of_row(const attention_block *b, int64_t i) {
    const real *weights = b->weights + i * b->step;
    const real *factors = b->factors ? b->factors + i * b->step : NULL;
    real *row = b->score_grads + i * b->step;
    const int64_t seen = b->seen;
    lane_sums products = {0};
    for (int64_t j = 0; j < seen; j += LANES) {
        vec grads = load(row + j, LANES);
        if (factors) grads *= load(factors + j, LANES);
        grads = trimmed(grads, seen - j);
        store(row + j, grads, LANES);
        add_term(&products, load(weights + j, LANES) * grads);
    }
    return (real)grand_total(&products);
}

/* Whether score_grads could be set to dS times `factor`. */
static bool try_differentiating_scores(const attention_block *b, real factor) {
    take_dots(b, b->grad, b->inputs[VALUE], b->value_columns, b->value_depth, b->score_grads);
    real means[MOST_QUERIES];
    for (int64_t i = 0; i < b->rows; i++) {
        means[i] = weighted_mean_of_row(b, i);
    }
    const int64_t seen = b->seen;
    vec doubt = splat(0);
    for (int64_t i = 0; i < b->rows; i++) {
        const real *weights = b->weights + i * b->step;
        real *row = b->score_grads + i * b->step;
        for (int64_t j = 0; j < seen; j += LANES) {
            const vec grads = factor * load(weights + j, LANES) * (load(row + j, LANES) - means[i]);
            store(row + j, grads, LANES);
            doubt += grads * grads;
        }
    }
    return is_sure(doubt);
}

/* Rows that share a row of the mask are summed first. */
static void add_to_mask_grad(const attention_block *b) {
    const int64_t together = b->mask_grad_step == 0 ? b->rows : 1;
    for (int64_t first = 0; first < b->rows; first += together) {
        real *target = b->grads[MASK] + first * b->mask_grad_step;
        for (int64_t j = 0; j < b->seen; j += LANES) {
            vec sum = splat(0);
            for (int64_t i = first; i < first + together; i++) {
                sum += load(b->score_grads + i * b->step + j, LANES);
            }
            if (b->mask_grad_has_columns) {
                store(target + j, load(target + j, b->seen - j) + sum, b->seen - j);
            } else {
                *target += across(sum, plus);
            }
        }
    }
}

void attend_block_backward(attention_block *b) {
    prepare(b);
    const real scale = (real)b->settings.scale;
    if (!try_weighing(b) || !try_differentiating_scores(b, b->grads[MASK] ? 1 : scale)) {
        for (int64_t i = 0; i < b->rows; i++) {
            attend_backward_carefully(b, i);
        }
        return;
    }
    if (b->grads[MASK]) {
        add_to_mask_grad(b);
        for (int64_t i = 0; i < b->rows; i++) {
            scale_row(b->score_grads + i * b->step, b->seen, scale);
        }
    }
    if (b->grads[QUERY]) sum_over_keys(b, b->score_grads, b->inputs[KEY], b->depth, b->grads[QUERY], true);
    if (b->grads[KEY]) sum_over_queries(b, b->score_grads, b->inputs[QUERY], b->depth, b->grads[KEY]);
    if (!b->grads[VALUE]) return;
    if (b->factors) drop_weights(b);
    sum_over_queries(b, b->weights, b->grad, b->value_depth, b->grads[VALUE]);
}
