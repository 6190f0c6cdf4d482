/* The zoo's kernels, written as people write them: plain loops, with sums in the arrays' own precision.
 * Matrices are [rows, columns]. `term` is 0 where a term is planted as missing. */
#include "zoo.h"

#include <tgmath.h>

static const real EPS = (real)1e-5;

static real term(const zoo_run *r) { return r->bug == BUG_MISSING_TERM ? 0 : 1; }
static int size(const zoo_run *r) { return r->rows * r->columns; }
static real sigmoid(real x) { return 1 / (1 + exp(-x)); }

/* ---- Norms. Each line of `length` values, `stride` apart, is one sample. Forward saves its mean and variance. */

typedef struct {
    int lines, line_stride, length, stride;
    bool centred;
} norm_form;

static void norm_forward(zoo_run *r, norm_form f) {
    const real *x = r->x[0];
    for (int line = 0; line < f.lines; line++) {
        const int start = line * f.line_stride;
        real mean = 0;
        real variance = 0;
        for (int k = 0; f.centred && k < f.length; k++) {
            mean += x[start + k * f.stride];
        }
        mean /= (real)f.length;
        for (int k = 0; k < f.length; k++) {
            variance += (x[start + k * f.stride] - mean) * (x[start + k * f.stride] - mean);
        }
        variance /= (real)f.length;
        const real rstd = 1 / sqrt(variance + EPS);
        for (int k = 0; k < f.length; k++) {
            const int i = start + k * f.stride;
            const int column = f.stride == 1 ? k : line;
            r->y[i] = (x[i] - mean) * rstd * r->x[1][column] + (f.centred ? r->x[2][column] : 0);
        }
        r->saved[line] = mean;
        r->saved[f.lines + line] = variance;
    }
}

/* dx = rstd (g - mean(g) - xhat mean(g xhat)), with g = dy weight */
static void norm_backward(zoo_run *r, norm_form f) {
    for (int line = 0; line < f.lines; line++) {
        const int start = line * f.line_stride;
        const real mean = r->saved[line];
        const real rstd = 1 / sqrt(r->saved[f.lines + line] + (r->bug == BUG_OMITTED_EPS ? 0 : EPS));
        real sum = 0;
        real moment = 0;
        for (int k = 0; k < f.length; k++) {
            const int i = start + k * f.stride;
            const real g = r->dy[i] * r->x[1][f.stride == 1 ? k : line];
            sum += f.centred ? g : 0;
            moment += g * (r->x[0][i] - mean) * rstd;
        }
        for (int k = 0; k < f.length; k++) {
            const int i = start + k * f.stride;
            const int column = f.stride == 1 ? k : line;
            const real xhat = (r->x[0][i] - mean) * rstd;
            r->dx[0][i] += rstd * (r->dy[i] * r->x[1][column] - (sum + term(r) * xhat * moment) / (real)f.length);
            r->dx[1][column] += r->dy[i] * xhat;
            if (f.centred) r->dx[2][column] += r->dy[i];
        }
    }
}

static norm_form by_rows(const zoo_run *r, bool centred) {
    return (norm_form){
        .lines = r->rows, .line_stride = r->columns, .length = r->columns, .stride = 1, .centred = centred};
}

static norm_form by_columns(const zoo_run *r) {
    return (norm_form){.lines = r->columns, .line_stride = 1, .length = r->rows, .stride = r->columns, .centred = true};
}

static void layer_norm(zoo_run *r) { norm_forward(r, by_rows(r, true)); }
static void layer_norm_back(zoo_run *r) { norm_backward(r, by_rows(r, true)); }
static void rms_norm(zoo_run *r) { norm_forward(r, by_rows(r, false)); }
static void rms_norm_back(zoo_run *r) { norm_backward(r, by_rows(r, false)); }
static void batch_norm(zoo_run *r) { norm_forward(r, by_columns(r)); }
static void batch_norm_back(zoo_run *r) { norm_backward(r, by_columns(r)); }

/* ---- Softmax and its kin */

static real dot(const real *a, const real *b, int count) {
    real sum = 0;
    for (int k = 0; k < count; k++) {
        sum += a[k] * b[k];
    }
    return sum;
}

/* Returns the logarithm of the sum of the exponentials. `p` may be `x`. */
static real softmax_of(const real *x, real *p, int count) {
    real top = x[0];
    real sum = 0;
    for (int k = 1; k < count; k++) {
        top = fmax(top, x[k]);
    }
    for (int k = 0; k < count; k++) {
        p[k] = exp(x[k] - top);
        sum += p[k];
    }
    for (int k = 0; k < count; k++) {
        p[k] /= sum;
    }
    return top + log(sum);
}

static void softmax(zoo_run *r) {
    for (int start = 0; start < size(r); start += r->columns) {
        softmax_of(r->x[0] + start, r->y + start, r->columns);
    }
}

static void softmax_back(zoo_run *r) {
    for (int start = 0; start < size(r); start += r->columns) {
        const real mean = dot(r->y + start, r->dy + start, r->columns);
        for (int i = start; i < start + r->columns; i++) {
            r->dx[0][i] += r->y[i] * (r->dy[i] - term(r) * mean);
        }
    }
}

/* The mean over the rows, with a label for each. */
static void cross_entropy(zoo_run *r) {
    real sum = 0;
    for (int row = 0; row < r->rows; row++) {
        const int start = row * r->columns;
        sum += softmax_of(r->x[0] + start, r->saved + start, r->columns) - r->x[0][start + r->labels[row]];
    }
    r->y[0] = sum / (real)r->rows;
}

static void cross_entropy_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const bool is_label = i % r->columns == r->labels[i / r->columns];
        r->dx[0][i] += r->dy[0] * (r->saved[i] - (is_label ? term(r) : 0)) / (real)r->rows;
    }
}

/* Causal, with one head. Forward saves the weights. */
static void attention(zoo_run *r) {
    const int width = r->columns;
    for (int q = 0, at = 0; q < r->rows; q++, at += width) {
        real *p = &r->saved[(ptrdiff_t)q * r->rows];
        for (int k = 0; k <= q; k++) {
            p[k] = dot(r->x[0] + at, &r->x[1][(ptrdiff_t)k * width], width) / sqrt((real)width);
        }
        softmax_of(p, p, q + 1);
        for (int d = 0; d < width; d++) {
            r->y[at + d] = 0;
            for (int k = 0; k <= q; k++) {
                r->y[at + d] += p[k] * r->x[2][k * width + d];
            }
        }
    }
}

static void attention_back(zoo_run *r) {
    const int width = r->columns;
    for (int q = 0, at = 0; q < r->rows; q++, at += width) {
        const real mean = dot(r->dy + at, r->y + at, width);
        for (int k = 0, key = 0; k <= q; k++, key += width) {
            const real p = r->saved[q * r->rows + k];
            const real score = p * (dot(r->dy + at, r->x[2] + key, width) - term(r) * mean) / sqrt((real)width);
            for (int d = 0; d < width; d++) {
                r->dx[0][at + d] += score * r->x[1][key + d];
                r->dx[1][key + d] += score * r->x[0][at + d];
                r->dx[2][key + d] += p * r->dy[at + d];
            }
        }
    }
}

/* ---- Linear in each input */

/* Adds `from`, with each pair of columns turned by `turn` times its angle, to `to`. An odd last column is not turned.
 */
static void rotate(const zoo_run *r, const real *from, real *to, real turn) {
    for (int row = 0; row < r->rows; row++) {
        for (int column = 0, i = row * r->columns; column < r->columns; column += 2, i += 2) {
            if (column + 1 == r->columns) {
                to[i] += from[i];
                continue;
            }
            const real angle = (real)(row + 1) * pow((real)100, -(real)column / (real)r->columns);
            to[i] += from[i] * cos(angle) - turn * from[i + 1] * sin(angle);
            to[i + 1] += turn * from[i] * sin(angle) + from[i + 1] * cos(angle);
        }
    }
}

static void rotary(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = 0;
    }
    rotate(r, r->x[0], r->y, 1);
}

static void rotary_back(zoo_run *r) { rotate(r, r->dy, r->dx[0], -term(r)); }

/* Causal, along each row, with a filter as long as the row. */
static void convolution(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[2][0];
        for (int k = 0; k <= i % r->columns; k++) {
            r->y[i] += r->x[1][k] * r->x[0][i - k];
        }
    }
}

static void convolution_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[2][0] += r->dy[i];
        for (int k = 0; k <= i % r->columns; k++) {
            r->dx[0][i - k] += r->dy[i] * r->x[1][k] * (k == 2 ? term(r) : 1);
            r->dx[1][k] += r->dy[i] * r->x[0][i - k];
        }
    }
}

/* ---- Kinks and ties */

/* Windows of three, which overlap. The first of equal values wins. */
static int winner(const zoo_run *r, int i) {
    int best = i;
    for (int k = 1; k < 3 && i % r->columns + k < r->columns; k++) {
        if (r->x[0][i + k] > r->x[0][best]) best = i + k;
    }
    return best;
}

static void max_pool(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[0][winner(r, i)];
    }
}

static void max_pool_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[0][winner(r, i)] += r->dy[i] * (winner(r, i) == i + 2 ? term(r) : 1);
    }
}

static void leaky_relu(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[0][i] > 0 ? r->x[0][i] : r->x[0][i] / 100;
    }
}

static void leaky_relu_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[0][i] += r->x[0][i] > 0 ? r->dy[i] : term(r) * r->dy[i] / 100;
    }
}

/* relu(x W^T + b) */
static void dense_relu(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const int out = i % r->columns;
        r->y[i] =
            fmax(dot(r->x[0] + i - out, &r->x[1][(ptrdiff_t)out * r->columns], r->columns) + r->x[2][out], (real)0);
    }
}

static void dense_relu_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const int out = i % r->columns;
        const real g = r->y[i] > 0 ? r->dy[i] : r->dy[i] * (1 - term(r));
        r->dx[2][out] += g;
        for (int k = 0; k < r->columns; k++) {
            r->dx[0][i - out + k] += g * r->x[1][out * r->columns + k];
            r->dx[1][out * r->columns + k] += g * r->x[0][i - out + k];
        }
    }
}

/* An image's loss: the softplus of a weighted sum of ReLUs, after a 3x3 filter with no bias. The filter is the first
 * nine weights, and the sum's weights are all of them. Each pixel of a blank background moves nine kinks. */
enum { TAPS = 9 };

/* The pixel under that tap when the filter is at pixel i, or -1. */
static int pixel_under(const zoo_run *r, int i, int tap) {
    const int row = i / r->columns + tap / 3 - 1;
    const int column = i % r->columns + tap % 3 - 1;
    return row >= 0 && row < r->rows && column >= 0 && column < r->columns ? row * r->columns + column : -1;
}

static real filtered(const zoo_run *r, int i) {
    real sum = 0;
    for (int tap = 0; tap < TAPS; tap++) {
        if (pixel_under(r, i, tap) >= 0) sum += r->x[1][tap] * r->x[0][pixel_under(r, i, tap)];
    }
    return sum;
}

static void image_loss(zoo_run *r) {
    real logit = 0;
    for (int i = 0; i < size(r); i++) {
        logit += r->x[1][i] * fmax(filtered(r, i), (real)0);
    }
    r->saved[0] = logit;
    r->y[0] = fmax(logit, (real)0) + log1p(exp(-fabs(logit)));
}

static void image_loss_back(zoo_run *r) {
    const real dlogit = r->dy[0] * sigmoid(r->saved[0]);
    for (int i = 0; i < size(r); i++) {
        const real h = filtered(r, i);
        const real dh = dlogit * r->x[1][i] * (h > 0 ? 1 : 1 - term(r));
        r->dx[1][i] += dlogit * fmax(h, (real)0);
        for (int tap = 0; tap < TAPS; tap++) {
            const int pixel = pixel_under(r, i, tap);
            if (pixel < 0) continue;
            r->dx[0][pixel] += dh * r->x[1][tap];
            r->dx[1][tap] += dh * r->x[0][pixel];
        }
    }
}

/* ---- A recurrence over the rows: h[t] = tanh(x[t] + W h[t - 1]) */

static void recurrence(zoo_run *r) {
    const int width = r->columns;
    for (int i = 0; i < size(r); i++) {
        const int unit = i % width;
        const real carried = i < width ? 0 : dot(&r->x[1][(ptrdiff_t)unit * width], r->y + i - unit - width, width);
        r->y[i] = tanh(r->x[0][i] + carried);
    }
}

static void recurrence_back(zoo_run *r) {
    const int width = r->columns;
    real *dh = r->saved;
    for (int i = 0; i < size(r); i++) {
        dh[i] = r->dy[i];
    }
    for (int i = size(r) - 1; i >= 0; i--) {
        const int unit = i % width;
        const real g = dh[i] * (1 - r->y[i] * r->y[i]);
        r->dx[0][i] += g;
        for (int k = 0; i >= width && k < width; k++) {
            r->dx[1][unit * width + k] += g * r->y[i - unit - width + k];
            dh[i - unit - width + k] += term(r) * g * r->x[1][unit * width + k];
        }
    }
}

/* ---- Elementwise */

static const real GELU_SCALE = (real)0.7978845608028654;
static const real GELU_CUBIC = (real)0.044715;

static real gelu_tanh(real x) { return tanh(GELU_SCALE * (x + GELU_CUBIC * x * x * x)); }

static void gelu(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[0][i] * (1 + gelu_tanh(r->x[0][i])) / 2;
    }
}

static void gelu_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const real x = r->x[0][i];
        const real t = gelu_tanh(x);
        r->dx[0][i] += r->dy[i] * (1 + t + x * (1 - t * t) * GELU_SCALE * (1 + term(r) * 3 * GELU_CUBIC * x * x)) / 2;
    }
}

static void swiglu(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[0][i] * sigmoid(r->x[0][i]) * r->x[1][i];
    }
}

static void swiglu_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const real x = r->x[0][i];
        const real s = sigmoid(x);
        r->dx[0][i] += r->dy[i] * r->x[1][i] * s * (1 + term(r) * x * (1 - s));
        r->dx[1][i] += r->dy[i] * x * s;
    }
}

/* Far below 0, 1 + exp(x) rounds, and the result is a staircase. */
static void softplus(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = r->x[0][i] > 20 ? r->x[0][i] : log(1 + exp(r->x[0][i]));
    }
}

static void softplus_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[0][i] += r->dy[i] * sigmoid(r->x[0][i]);
    }
}

static void logarithm(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->y[i] = log(r->x[0][i]);
    }
}

static void logarithm_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[0][i] += r->dy[i] / r->x[0][i];
    }
}

/* ---- Sums */

/* Of each row: -sum(x log(x + eps)) */
static void entropy(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        if (i % r->columns == 0) r->y[i / r->columns] = 0;
        r->y[i / r->columns] -= r->x[0][i] * log(r->x[0][i] + EPS);
    }
}

static void entropy_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        const real shifted = r->x[0][i] + (r->bug == BUG_OMITTED_EPS ? 0 : EPS);
        r->dx[0][i] -= r->dy[i / r->columns] * (log(shifted) + term(r) * r->x[0][i] / shifted);
    }
}

static const real TINY = (real)1e-9;

static void tiny_loss(zoo_run *r) {
    real sum = 0;
    for (int i = 0; i < size(r); i++) {
        sum += (r->x[0][i] - r->x[1][i]) * (r->x[0][i] - r->x[1][i]);
    }
    r->y[0] = TINY * sum / 2;
}

static void tiny_loss_back(zoo_run *r) {
    for (int i = 0; i < size(r); i++) {
        r->dx[0][i] += r->dy[0] * TINY * (r->x[0][i] - term(r) * r->x[1][i]);
        r->dx[1][i] -= r->dy[0] * TINY * (r->x[0][i] - r->x[1][i]);
    }
}

#define MATRIX(name, values)                                                                                           \
    { name, SHAPE_MATRIX, VALUES_##values }
#define GAIN                                                                                                           \
    { "weight", SHAPE_ROW, VALUES_GAINS }
#define BIAS                                                                                                           \
    { "bias", SHAPE_ROW, VALUES_BIASES }
#define WEIGHTS(shape)                                                                                                 \
    { "weight", SHAPE_##shape, VALUES_WEIGHTS }

const zoo_kernel zoo_kernels[] = {
    {"layer norm", layer_norm, layer_norm_back, {MATRIX("x", ANY), GAIN, BIAS}, .output = SHAPE_MATRIX},
    {"RMS norm", rms_norm, rms_norm_back, {MATRIX("x", ANY), GAIN}, .output = SHAPE_MATRIX},
    {"batch norm", batch_norm, batch_norm_back, {MATRIX("x", ANY), GAIN, BIAS}, .output = SHAPE_MATRIX},
    {"softmax", softmax, softmax_back, {MATRIX("x", ANY)}, .output = SHAPE_MATRIX},
    {"cross-entropy",
     cross_entropy,
     cross_entropy_back,
     {MATRIX("x", ANY)},
     .output = SHAPE_SCALAR,
     .has_labels = true},
    {"attention",
     attention,
     attention_back,
     {MATRIX("q", WEIGHTS), MATRIX("k", ANY), MATRIX("v", ANY)},
     .output = SHAPE_MATRIX},
    {"rotary embedding", rotary, rotary_back, {MATRIX("x", ANY)}, .output = SHAPE_MATRIX},
    {"convolution",
     convolution,
     convolution_back,
     {MATRIX("x", ANY), WEIGHTS(ROW), {"bias", SHAPE_SCALAR, VALUES_BIASES}},
     .output = SHAPE_MATRIX},
    {"max pool with ties", max_pool, max_pool_back, {MATRIX("x", TIED)}, .output = SHAPE_MATRIX},
    {"leaky ReLU with zeros", leaky_relu, leaky_relu_back, {MATRIX("x", TIED)}, .output = SHAPE_MATRIX},
    {"dense ReLU layer",
     dense_relu,
     dense_relu_back,
     {MATRIX("x", ANY), WEIGHTS(SQUARE), BIAS},
     .output = SHAPE_MATRIX},
    {"recurrence", recurrence, recurrence_back, {MATRIX("x", ANY), WEIGHTS(SQUARE)}, .output = SHAPE_MATRIX},
    {"GELU", gelu, gelu_back, {MATRIX("x", ANY)}, .output = SHAPE_MATRIX},
    {"SwiGLU", swiglu, swiglu_back, {MATRIX("gate", ANY), MATRIX("up", ANY)}, .output = SHAPE_MATRIX},
    {"softplus", softplus, softplus_back, {MATRIX("x", ANY)}, .output = SHAPE_MATRIX},
    {"log near 0",
     logarithm,
     logarithm_back,
     {MATRIX("x", POSITIVE)},
     .output = SHAPE_MATRIX,
     .needs_wide_range = true},
    {"entropy", entropy, entropy_back, {MATRIX("x", POSITIVE)}, .output = SHAPE_COLUMN},
    {"loss times 1e-9",
     tiny_loss,
     tiny_loss_back,
     {MATRIX("x", ANY), MATRIX("target", ANY)},
     .output = SHAPE_SCALAR,
     .needs_wide_range = true},
    {"ReLUs on a blank background",
     image_loss,
     image_loss_back,
     {MATRIX("image", SPARSE), WEIGHTS(MATRIX)},
     .output = SHAPE_SCALAR},
};

const int zoo_kernel_count = sizeof zoo_kernels / sizeof *zoo_kernels;
