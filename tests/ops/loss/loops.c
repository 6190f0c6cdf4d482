/* The losses. */
#include "plain.h"

static const double DELTA = 0.8;

/* A term of a mean, and its derivatives for the prediction and the target. */
typedef struct {
    double value, of_x, of_t;
} term;

static term squared_error(double x, double t) { return (term){pow(x - t, 2), 2 * (x - t), 2 * (t - x)}; }

static term huber(double x, double t) {
    const double slope = fmin(fmax(x - t, -DELTA), DELTA);
    return (term){slope * (x - t - slope / 2), slope, -slope};
}

static term bce(double x, double t) { return (term){log1p(exp(x)) - t * x, 1 / (1 + exp(-x)) - t, -x}; }

static gt_tensor huber_loss(gt_tensor x, gt_tensor t) { return gt_huber_loss(x, t, DELTA); }

static void check_mean(const char *name, gt_tensor (*loss)(gt_tensor, gt_tensor), term (*term_of)(double, double),
                       int64_t length) {
    const array x = input(GT_DIMS(length));
    const array t = input_from(gt_uniform(ctx, dtype, GT_DIMS(length), 0, 1));
    name_case("%s of %s", name, tensor_text(x.tensor));
    const array y = output(loss(x.tensor, t.tensor), GT_NO_DIMS);
    for (int64_t i = 0; i < length; i++) {
        const term one = term_of(x.value[i], t.value[i]);
        *y.value += one.value / (double)length;
        x.grad[i] = *y.grad * one.of_x / (double)length;
        t.grad[i] = *y.grad * one.of_t / (double)length;
    }
    expect_as_loop(y, x, t);
}

static void check_means(int64_t length) {
    check_mean("mse_loss", gt_mse_loss, squared_error, length);
    check_mean("huber_loss", huber_loss, huber, length);
    check_mean("bce_with_logits", gt_bce_with_logits, bce, length);
}

static void check_probabilities(int64_t samples, int64_t classes) {
    const double smoothing = 0.25;
    const array x = input(GT_DIMS(samples, classes));
    const array q = input_from(gt_uniform(ctx, dtype, GT_DIMS(samples, classes), 0, 2 / (double)classes));
    const array w = input_from(gt_uniform(ctx, dtype, GT_DIMS(classes), 0.5, 2));
    name_case("cross_entropy_probabilities of %s", tensor_text(x.tensor));
    const gt_cross_entropy_options options = {.weight = w.tensor, .label_smoothing = smoothing};
    const array y = output(gt_cross_entropy_probabilities(x.tensor, q.tensor, options), GT_NO_DIMS);
    const double seed = *y.grad / (double)samples;
    double *target = zeros(classes);
    for (int64_t start = 0; start < samples * classes; start += classes) {
        double sum = 0;
        double mass = 0;
        for (int64_t j = 0; j < classes; j++) {
            target[j] = (1 - smoothing) * q.value[start + j] + smoothing / (double)classes;
            sum += exp(x.value[start + j]);
            mass += w.value[j] * target[j];
        }
        for (int64_t j = 0; j < classes; j++) {
            const double log_p = x.value[start + j] - log(sum);
            *y.value -= w.value[j] * target[j] * log_p / (double)samples;
            x.grad[start + j] = seed * (exp(log_p) * mass - w.value[j] * target[j]);
            q.grad[start + j] = -seed * (1 - smoothing) * w.value[j] * log_p;
            w.grad[j] -= seed * target[j] * log_p;
        }
    }
    expect_as_loop(y, x, q, w);
}

static void check_losses(int64_t length) {
    check_means(length);
    check_probabilities(3, length);
}

TEST_EACH(losses, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_losses);
}

TEST_EACH(losses_on_threads, VARIANTS) {
    if (!begin_variant(_i, 3)) return;
    check_mean("bce_with_logits", gt_bce_with_logits, bce, 13001);
    check_probabilities(67, 1001);
}
