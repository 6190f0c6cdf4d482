/* Optimizer updates, each in one pass over its arrays. */
#include "kernels/variant.h"

static void run_sgd(const old_job *work, const span *share) {
    const step_job *s = (const step_job *)work;
    real *param = s->param, *velocity = s->first;
    const real *grad = s->grad, rate = (real)s->rate, momentum = (real)s->beta1, decay = (real)s->decay;
    for (int64_t j = share->begin; j < share->end; j += LANES) {
        const int64_t left = share->end - j;
        const vec p = load(param + j, left);
        vec g = load(grad + j, left);
        if (decay != 0) g += decay * p;
        if (velocity) {
            const vec v = momentum * load(velocity + j, left) + g;
            store(velocity + j, v, left);
            g = s->nesterov ? g + momentum * v : v;
        }
        store(param + j, p - rate * g, left);
    }
}

static void run_adam(const old_job *work, const span *share) {
    const step_job *s = (const step_job *)work;
    real *param = s->param, *first = s->first, *second = s->second;
    const real *grad = s->grad, rate = (real)s->rate, decay = (real)s->decay, shrink = (real)s->shrink;
    const real gain1 = (real)(1 - s->beta1), beta2 = (real)s->beta2, gain2 = (real)(1 - s->beta2);
    const real correction = (real)s->second_correction, eps = (real)s->eps;
    for (int64_t j = share->begin; j < share->end; j += LANES) {
        const int64_t left = share->end - j;
        const vec p = load(param + j, left), old = load(first + j, left);
        vec g = load(grad + j, left);
        if (decay != 0) g += decay * p;
        const vec m = old + gain1 * (g - old), v = beta2 * load(second + j, left) + gain2 * g * g;
        store(first + j, m, left);
        store(second + j, v, left);
        store(param + j, shrink * p - rate * m / (square_root(v) * correction + eps), left);
    }
}

void VARIANT(install_step)(kernel_set *set) {
    set->sgd = (kernel){run_sgd, NULL};
    set->adam = (kernel){run_adam, NULL};
}
