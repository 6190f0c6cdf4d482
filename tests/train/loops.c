/* The optimizers' updates. */
#include "plain.h"

enum { STEPS = 3 };

/* Gives w a new gradient, steps, and returns that gradient. */
static const double *step(gt_optimizer *optimizer, array w) {
    const array grad = input(gt_shape(w.tensor));
    gt_set_grad(w.tensor, gt_detach(grad.tensor));
    gt_optimizer_step(optimizer);
    return grad.value;
}

static void check_sgd(int64_t length, gt_sgd_options o) {
    array w = input(GT_DIMS(length));
    name_case("SGD on %s, momentum %g, nesterov %d", tensor_text(w.tensor), o.momentum, o.nesterov);
    gt_optimizer *sgd = gt_sgd_new(&w.tensor, 1, o);
    double *velocity = zeros(length);
    for (int t = 1; t <= STEPS; t++) {
        const double *grad = step(sgd, w);
        for (int64_t i = 0; i < length; i++) {
            const double g = grad[i] + o.weight_decay * w.value[i];
            velocity[i] = o.momentum * velocity[i] + g;
            w.value[i] -= o.lr * (o.nesterov ? g + o.momentum * velocity[i] : velocity[i]);
        }
        expect_doubles(w.tensor, w.value, false);
    }
    gt_optimizer_free(sgd);
}

static void check_adam(int64_t length, bool decoupled) {
    const gt_adam_options o = {
        .lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-2, .weight_decay = 0.1, .decoupled = decoupled};
    array w = input(GT_DIMS(length));
    name_case("%s on %s", decoupled ? "AdamW" : "Adam", tensor_text(w.tensor));
    gt_optimizer *adam = gt_adam_new(&w.tensor, 1, o);
    double *mean = zeros(length);
    double *square = zeros(length);
    for (int t = 1; t <= STEPS; t++) {
        const double *grad = step(adam, w);
        for (int64_t i = 0; i < length; i++) {
            const double g = grad[i] + (decoupled ? 0 : o.weight_decay * w.value[i]);
            if (decoupled) w.value[i] *= 1 - o.lr * o.weight_decay;
            mean[i] = o.beta1 * mean[i] + (1 - o.beta1) * g;
            square[i] = o.beta2 * square[i] + (1 - o.beta2) * g * g;
            w.value[i] -= o.lr * mean[i] / (1 - pow(o.beta1, t)) / (sqrt(square[i] / (1 - pow(o.beta2, t))) + o.eps);
        }
        expect_doubles(w.tensor, w.value, false);
    }
    gt_optimizer_free(adam);
}

static void check_optimizers(int64_t length) {
    check_sgd(length, (gt_sgd_options){.lr = 0.1});
    check_sgd(length, (gt_sgd_options){.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1});
    check_sgd(length, (gt_sgd_options){.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
    check_adam(length, false);
    check_adam(length, true);
}

TEST_EACH(sgd_and_adam, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_optimizers);
}
