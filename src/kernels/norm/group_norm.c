/* Group norm. An item is one group of one sample. */
#include "kernels/norm/norm_job.h"
#include "kernels/norm/plane_passes.h"

static void run_groups_forward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    const int64_t channels = n->plan.channels;
    const int64_t plane = n->plan.plane;
    const double each = 1 / (double)(channels * plane);
    for (int64_t item = share->begin; item < share->end; item++) {
        const int64_t first = item % n->plan.groups * channels;
        const statistics s =
            measure(one_run(n->x + item * channels * plane, channels * plane), true, each, n->plan.eps);
        const moments found = moments_of(&s, n->plan.eps);
        if (n->saved) n->saved[item] = found;
        const lane_moments m = in_all_lanes(found);
        for (int64_t c = 0; c < channels; c++) {
            const int64_t start = (item * channels + c) * plane;
            const vec weight = splat(entry_or(n->weight, first + c, 1));
            const vec bias = splat(entry_or(n->bias, first + c, 0));
            write_result(one_run(n->x + start, plane), (channels - c) * plane, &m, weight, bias, n->out + start);
        }
    }
}

static void group_backward(const norm_job *n, int64_t item, double *affine_sums) {
    const int64_t channels = n->plan.channels;
    const int64_t plane = n->plan.plane;
    const int64_t first = item % n->plan.groups * channels;
    const lane_moments m = in_all_lanes(n->saved[item]);
    double of_g = 0;
    double of_gh = 0;
    for (int64_t c = 0; c < channels; c++) {
        const int64_t start = (item * channels + c) * plane;
        gradient_sums sums = {0};
        add_gradients(&sums, one_run(n->x + start, plane), &m, n->grad + start);
        const double of_grad = grand_total(&sums.of_grad);
        const double of_grad_h = grand_total(&sums.of_grad_h);
        of_g += (double)entry_or(n->weight, first + c, 1) * of_grad;
        of_gh += (double)entry_or(n->weight, first + c, 1) * of_grad_h;
        if (!affine_sums) continue;
        affine_sums[first + c] += of_grad_h;
        affine_sums[parameter_count(&n->plan) + first + c] += of_grad;
    }
    const vec mean_g = splat((real)(of_g / (double)(channels * plane)));
    const vec mean_gh = splat((real)(of_gh / (double)(channels * plane)));
    for (int64_t c = 0; n->out && c < channels; c++) {
        const int64_t start = (item * channels + c) * plane;
        const vec weight = splat(entry_or(n->weight, first + c, 1));
        write_gradient(one_run(n->x + start, plane), (channels - c) * plane, &m, n->grad + start, weight, mean_g,
                       mean_gh, n->out + start);
    }
}

static void run_groups_backward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        group_backward(n, item, affine_sums_of(n, share->part));
    }
}

void prepare_group_norm(norm_job *n) {
    n->base.run = n->grad ? run_groups_backward : run_groups_forward;
    n->base.items = n->plan.samples * n->plan.groups;
}
