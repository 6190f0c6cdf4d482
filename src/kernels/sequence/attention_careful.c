/* The careful form of attention: plain loops in a wider type, which never read a hidden key or value. */
#include "kernels/sequence/attention_block.h"

static roomy element(strided_matrix m, int64_t row, int64_t col) {
    return (roomy) * (const real *)submatrix(m, row, col).data;
}

static roomy dot_rows(strided_matrix x, int64_t x_row, strided_matrix y, int64_t y_row, int64_t length) {
    roomy sum = 0;
    for (int64_t l = 0; l < length; l++) {
        sum += element(x, x_row, l) * element(y, y_row, l);
    }
    return sum;
}

static bool sees(const attention_block *b, int64_t row, int64_t key) {
    return key < visible_keys(b, row) && (!b->mask_hides || bias_of(b, row)[key] == 0);
}

static roomy factor_of(const attention_block *b, int64_t row, int64_t key) {
    return b->factors ? (roomy)b->factors[row * b->step + key] : 1;
}

static roomy score_of(const attention_block *b, int64_t row, int64_t key) {
    if (!sees(b, row, key)) return -(roomy)INFINITY;
    const roomy score = (roomy)b->settings.scale * dot_rows(b->inputs[QUERY], row, b->inputs[KEY], key, b->depth);
    return b->bias ? score + (roomy)bias_of(b, row)[key] : score;
}

/* Rounded to the dtype, so that the same ones are 0 as in the quick form. Those of hidden keys mean nothing. */
static const roomy *weights_of(const attention_block *b, int64_t row) {
    roomy *weights = b->careful_weights;
    roomy peak = -(roomy)INFINITY;
    for (int64_t j = 0; j < b->seen; j++) {
        weights[j] = score_of(b, row, j);
        if (weights[j] > peak) peak = weights[j];
    }
    if (peak == -(roomy)INFINITY) peak = 0;
    roomy sum = 0;
    for (int64_t j = 0; j < b->seen; j++) {
        weights[j] = (roomy)exp((double)(weights[j] - peak));
        sum += weights[j];
    }
    for (int64_t j = 0; j < b->seen && sum != 0; j++) {
        weights[j] = (roomy)(real)(weights[j] / sum);
    }
    return weights;
}

void weigh_carefully(const attention_block *b, int64_t row) {
    const roomy *weights = weights_of(b, row);
    for (int64_t j = 0; j < b->seen; j++) {
        b->weights[row * b->step + j] = sees(b, row, j) ? (real)weights[j] : 0;
    }
}

void attend_carefully(const attention_block *b, int64_t row) {
    const roomy *weights = weights_of(b, row);
    for (int64_t v = 0; v < b->value_depth; v++) {
        roomy sum = 0;
        for (int64_t j = 0; j < b->seen; j++) {
            if (sees(b, row, j)) sum += factor_of(b, row, j) * weights[j] * element(b->inputs[VALUE], j, v);
        }
        b->out[row * b->value_depth + v] = (real)sum;
    }
}

/* An element of dP. */
static roomy weight_grad_of(const attention_block *b, int64_t row, int64_t key) {
    return factor_of(b, row, key) * dot_rows(b->grad, row, b->inputs[VALUE], key, b->value_depth);
}

/* target[l] += coefficient * x(row, l) */
static void add_row(real *target, roomy coefficient, strided_matrix x, int64_t row, int64_t length) {
    for (int64_t l = 0; l < length; l++) {
        target[l] = (real)((roomy)target[l] + coefficient * element(x, row, l));
    }
}

/* Adds one key's share to its own gradients and to the mask's, and returns scale * dS. */
static roomy differentiate_key(const attention_block *b, int64_t row, int64_t key, roomy weight, roomy mean) {
    const roomy score_grad = weight * (weight_grad_of(b, row, key) - mean);
    const roomy dot_grad = (roomy)b->settings.scale * score_grad;
    if (b->grads[KEY]) add_row(b->grads[KEY] + key * b->depth, dot_grad, b->inputs[QUERY], row, b->depth);
    if (b->grads[VALUE]) {
        add_row(b->grads[VALUE] + key * b->value_depth, factor_of(b, row, key) * weight, b->grad, row, b->value_depth);
    }
    if (b->grads[MASK]) {
        b->grads[MASK][row * b->mask_grad_step + (b->mask_grad_has_columns ? key : 0)] += (real)score_grad;
    }
    return dot_grad;
}

void attend_backward_carefully(const attention_block *b, int64_t row) {
    const roomy *weights = weights_of(b, row);
    roomy mean = 0;
    for (int64_t j = 0; j < b->seen; j++) {
        if (sees(b, row, j)) mean += weights[j] * weight_grad_of(b, row, j);
    }
    roomy *dot_grads = b->careful_weights; /* each takes the place of its weight */
    for (int64_t j = 0; j < b->seen; j++) {
        if (sees(b, row, j)) dot_grads[j] = differentiate_key(b, row, j, weights[j], mean);
    }
    for (int64_t e = 0; b->grads[QUERY] && e < b->depth; e++) {
        roomy sum = 0;
        for (int64_t j = 0; j < b->seen; j++) {
            if (sees(b, row, j)) sum += dot_grads[j] * element(b->inputs[KEY], j, e);
        }
        b->grads[QUERY][row * b->depth + e] += (real)sum;
    }
}
