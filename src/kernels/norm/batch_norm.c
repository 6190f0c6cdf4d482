/* Batch norm, a channel at a time. An item is a channel. */
#include "kernels/norm/batch_statistics.h"
#include "kernels/norm/plane_passes.h"

static int64_t room_of(const norm_job *n, const span *share, int64_t channel) {
    return (share->end - channel) * n->plan.plane;
}

static void run_batch_forward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    for (int64_t channel = share->begin; channel < share->end; channel++) {
        const block b = planes_of(&n->plan, n->x, channel);
        const statistics measured = measure(b, true, 1 / values_per_channel(&n->plan), n->plan.eps);
        const lane_moments m = in_all_lanes(conclude(n, channel, &measured));
        const vec weight = splat(entry_or(n->weight, channel, 1));
        const vec bias = splat(entry_or(n->bias, channel, 0));
        write_result(b, room_of(n, share, channel), &m, weight, bias, n->out + channel * b.length);
    }
}

/* Sample by sample, in the order of memory. */
static void run_running_forward(const job *work, const span *shared) {
    const norm_job n = *(const norm_job *)work; /* copies that stores cannot alias */
    const span share = *shared;
    const int64_t plane = n.plan.plane;
    for (int64_t first = share.begin; first < share.end; first += LANES) {
        const int64_t end = min64(first + LANES, share.end);
        running_moments found;
        find_running_moments(&n, first, end - first, &found);
        for (int64_t sample = 0; sample < n.plan.samples; sample++) {
            for (int64_t channel = first; channel < end; channel++) {
                const int64_t start = (sample * n.plan.groups + channel) * plane;
                const lane_moments m = in_all_lanes(running_moments_at(&found, channel - first));
                const vec weight = splat(entry_or(n.weight, channel, 1));
                const vec bias = splat(entry_or(n.bias, channel, 0));
                write_result(one_run(n.x + start, plane), room_of(&n, &share, channel), &m, weight, bias,
                             n.out + start);
            }
        }
    }
}

static void channel_backward(const norm_job *n, const span *share, int64_t channel) {
    const bool is_running = n->plan.kind == NORM_BY_RUNNING;
    const lane_moments m = in_all_lanes(n->saved[channel]);
    const block grad = planes_of(&n->plan, n->grad, channel);
    const block b = n->x ? planes_of(&n->plan, n->x, channel) : grad;
    double *affine_sums = affine_sums_of(n, share->part);
    gradient_sums sums = {0};
    if (affine_sums || !is_running) add_gradients(&sums, b, &m, grad.x);
    const real of_grad = (real)grand_total(&sums.of_grad);
    const real of_grad_h = (real)grand_total(&sums.of_grad_h);
    if (affine_sums) {
        affine_sums[channel] = (double)of_grad_h;
        affine_sums[n->plan.groups + channel] = (double)of_grad;
    }
    if (!n->out) return;
    const vec weight = splat(entry_or(n->weight, channel, 1));
    const int64_t room = room_of(n, share, channel);
    real *out = n->out + channel * b.length;
    if (is_running) {
        write_scaled(grad, room, weight * (m.inverse * m.scale), out);
    } else {
        const real each = (real)(1 / values_per_channel(&n->plan));
        write_gradient(b, room, &m, grad.x, weight, of_grad * each * weight, of_grad_h * each * weight, out);
    }
}

static void run_batch_backward(const job *work, const span *share) {
    for (int64_t channel = share->begin; channel < share->end; channel++) {
        channel_backward((const norm_job *)work, share, channel);
    }
}

void prepare_batch_norm(norm_job *n) {
    n->base.run = n->plan.kind == NORM_BY_RUNNING ? run_running_forward : run_batch_forward;
    if (n->grad) n->base.run = run_batch_backward;
    n->base.items = n->plan.groups;
}
