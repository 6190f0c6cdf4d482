/* Norms in which a whole plane has one weight: group norm and batch norm. */
#include "kernels/norm/norm_job.h"
#include "kernels/simd/prefetch.h"

/* ---- Passes over a block with one weight in each lane. The other arrays are laid out as the block is. */

ALWAYS_INLINE void write_result(block b, const lane_moments *given, vec weight, vec bias, real *out) {
    const lane_moments m = *given; /* a copy that stores cannot alias */
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            fetch_ahead(b.x + at, b.length);
            fetch_ahead(out + at, b.step);
            store(out + at, standardized(&m, load(b.x + at, b.length - j)) * weight + bias, b.length - j);
        }
    }
}

typedef struct {
    lane_sums of_grad, of_grad_h;
} gradient_sums;

ALWAYS_INLINE void add_gradients(gradient_sums *sums, block b, const lane_moments *m, const real *grad) {
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            fetch_ahead(b.x + at, b.step);
            fetch_ahead(grad + at, b.step);
            const vec incoming = load(grad + at, b.length - j);
            add_term(&sums->of_grad, incoming);
            add_term(&sums->of_grad_h, incoming * trimmed(standardized(m, load(b.x + at, b.length - j)), b.length - j));
        }
    }
}

ALWAYS_INLINE void write_gradient(block b, const lane_moments *given, const real *grad, vec weight, vec mean_g,
                                  vec mean_gh, real *out) {
    const lane_moments m = *given;
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            fetch_ahead(b.x + at, b.length);
            fetch_ahead(grad + at, b.length);
            fetch_ahead(out + at, b.step);
            const vec h = standardized(&m, load(b.x + at, b.length - j));
            const vec g = load(grad + at, b.length - j) * weight;
            store(out + at, input_gradient(&m, h, g, mean_g, mean_gh), b.length - j);
        }
    }
}

static void write_scaled(block b, vec factor, real *out) {
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            store(out + at, load(b.x + at, b.length - j) * factor, b.length - j);
        }
    }
}

ALWAYS_INLINE real entry_or(const real *parameter, int64_t index, real absent) {
    return parameter ? parameter[index] : absent;
}

/* ---- Group norm. An item is one group of one sample. */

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
            write_result(one_run(n->x + start, plane), &m, weight, bias, n->out + start);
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
        write_gradient(one_run(n->x + start, plane), &m, n->grad + start, weight, mean_g, mean_gh, n->out + start);
    }
}

static void run_groups_backward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        group_backward(n, item, affine_sums_of(n, share->part));
    }
}

/* ---- Batch norm. An item is a strip of channels: one, or where planes are single elements, one to each lane. */

typedef struct {
    int64_t first, width; /* channels */
    int64_t start;        /* the first element */
    block b;              /* of x; where the job has none, of the gradient */
} strip;

static int64_t widest_strip(const norm_plan *plan) { return plan->plane == 1 ? LANES : 1; }

static strip strip_at(const norm_job *n, int64_t item) {
    const norm_plan *plan = &n->plan;
    strip s = {.first = item * widest_strip(plan)};
    s.width = min64(widest_strip(plan), plan->groups - s.first);
    s.start = s.first * plan->plane;
    s.b = (block){
        .x = (n->x ? n->x : n->grad) + s.start,
        .runs = plan->samples,
        .step = plan->groups * plan->plane,
        .length = s.width * plan->plane,
    };
    return s;
}

ALWAYS_INLINE vec strip_parameter(const strip *s, const real *parameter, real absent) {
    return parameter && s->width > 1 ? load(parameter + s->first, s->width)
                                     : splat(entry_or(parameter, s->first, absent));
}

static lane_moments strip_moments(const strip *s, const moments *found) {
    lane_moments m = in_all_lanes(found[0]);
    for (int64_t lane = 1; lane < s->width; lane++) {
        m.scale[lane] = found[lane].scale;
        m.mean[lane] = found[lane].mean;
        m.inverse[lane] = found[lane].inverse;
        m.shift[lane] = found[lane].shift;
    }
    return m;
}

static double values_per_channel(const norm_plan *plan) { return (double)(plan->samples * plan->plane); }

/* Gives a channel's moments, and moves its running statistics. The variance that they get is unbiased. */
static moments conclude(const norm_job *n, int64_t channel, const statistics *s) {
    if (n->new_mean) {
        const double count = values_per_channel(&n->plan);
        const double unscale = 1 / (double)s->scale;
        const double mean_step = n->momentum * ((double)s->mean + s->rest) * unscale;
        const double variance_step = n->momentum * s->variance * (count / (count - 1)) * unscale * unscale;
        n->new_mean[channel] = (real)((1 - n->momentum) * (double)n->running_mean[channel] + mean_step);
        n->new_variance[channel] = (real)((1 - n->momentum) * (double)n->running_variance[channel] + variance_step);
    }
    return moments_of(s, n->plan.eps);
}

ALWAYS_INLINE vec sum_columns(const strip *s, vec center, bool squared) {
    lane_sums sums = {0};
    for (int64_t run = 0; run < s->b.runs; run++) {
        add_term(&sums, deviation_at(s->b.x + run * s->b.step, s->width, 1, center, squared));
    }
    return lane_totals(&sums);
}

/* `measure` for a channel in each lane. */
static void measure_columns(const norm_job *n, const strip *s, moments *found) {
    const double each = 1 / values_per_channel(&n->plan);
    const vec pivot = load(s->b.x, s->width);
    const vec offset = sum_columns(s, pivot, false) * (real)each;
    const vec mean = pivot + offset;
    const vec square = sum_columns(s, mean, true);
    for (int64_t lane = 0; lane < s->width; lane++) {
        statistics measured = with_mean(1, mean[lane], pivot[lane], (double)offset[lane]);
        set_variance(&measured, (double)square[lane] * each);
        if (UNLIKELY(!is_sound(&measured, n->plan.eps))) {
            const block column = {.x = s->b.x + lane, .runs = s->b.runs, .step = s->b.step, .length = 1};
            measured = measure_carefully(&column, true, n->plan.eps);
        }
        found[lane] = conclude(n, s->first + lane, &measured);
    }
}

/* Halves a large mean, and x with it, so that their difference cannot overflow. */
static moments running_moments(const norm_job *n, int64_t channel) {
    const real mean = n->running_mean[channel];
    const real scale = fabs((double)mean) > 1 ? (real)0.5 : 1;
    const double inverse = 1 / ((double)scale * sqrt((double)n->running_variance[channel] + n->plan.eps));
    return (moments){.scale = scale, .mean = mean * scale, .inverse = (real)inverse};
}

static void find_moments(const norm_job *n, const strip *s, moments *found) {
    if (n->plan.kind == NORM_BY_RUNNING) {
        for (int64_t lane = 0; lane < s->width; lane++) {
            found[lane] = running_moments(n, s->first + lane);
        }
    } else if (s->width > 1) {
        measure_columns(n, s, found);
    } else {
        const statistics measured = measure(s->b, true, 1 / values_per_channel(&n->plan), n->plan.eps);
        found[0] = conclude(n, s->first, &measured);
    }
}

static void run_batch_forward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        const strip s = strip_at(n, item);
        moments unsaved[LANES];
        moments *found = n->saved ? n->saved + s.first : unsaved;
        find_moments(n, &s, found);
        const lane_moments m = strip_moments(&s, found);
        write_result(s.b, &m, strip_parameter(&s, n->weight, 1), strip_parameter(&s, n->bias, 0), n->out + s.start);
    }
}

/* Each channel's sum, in all of its lanes. */
ALWAYS_INLINE vec strip_totals(const strip *s, const lane_sums *sums) {
    return s->width > 1 ? lane_totals(sums) : splat((real)grand_total(sums));
}

static void strip_backward(const norm_job *n, strip s, double *affine_sums) {
    const bool is_running = n->plan.kind == NORM_BY_RUNNING;
    const lane_moments m = strip_moments(&s, n->saved + s.first);
    const real *grad = n->grad + s.start;
    gradient_sums sums = {0};
    if (affine_sums || !is_running) add_gradients(&sums, s.b, &m, grad);
    const vec of_grad = strip_totals(&s, &sums.of_grad);
    const vec of_grad_h = strip_totals(&s, &sums.of_grad_h);
    for (int64_t lane = 0; affine_sums && lane < s.width; lane++) {
        affine_sums[s.first + lane] = (double)of_grad_h[lane];
        affine_sums[n->plan.groups + s.first + lane] = (double)of_grad[lane];
    }
    if (!n->out) return;
    const vec weight = strip_parameter(&s, n->weight, 1);
    if (is_running) {
        s.b.x = grad;
        write_scaled(s.b, weight * (m.inverse * m.scale), n->out + s.start);
    } else {
        const real each = (real)(1 / values_per_channel(&n->plan));
        write_gradient(s.b, &m, grad, weight, of_grad * each * weight, of_grad_h * each * weight, n->out + s.start);
    }
}

static void run_batch_backward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    for (int64_t item = share->begin; item < share->end; item++) {
        strip_backward(n, strip_at(n, item), affine_sums_of(n, share->part));
    }
}

void prepare_channel_norm(norm_job *n) {
    if (is_batch_norm(&n->plan)) {
        n->base.run = n->grad ? run_batch_backward : run_batch_forward;
        n->base.items = ceil_div(n->plan.groups, widest_strip(&n->plan));
    } else {
        n->base.run = n->grad ? run_groups_backward : run_groups_forward;
        n->base.items = n->plan.samples * n->plan.groups;
    }
}
