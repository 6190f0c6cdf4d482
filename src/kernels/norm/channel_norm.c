/* Norms in which a whole plane has one weight: group norm and batch norm. */
#include "kernels/norm/norm_job.h"
#include "kernels/simd/prefetch.h"

/* ---- Passes over a block with one weight in each lane. The other arrays are laid out as the block is.
 *
 * A run's `room` is its length and what the same thread writes next after it. A short store is slow on some processors,
 * so a run's last vector is whole if the room allows. */

/* out = h * weight + bias. Only between runs does it pay to fetch ahead. */
ALWAYS_INLINE void write_result(block b, int64_t room, const lane_moments *given, vec weight, vec bias, real *out) {
    const lane_moments m = *given; /* a copy that stores cannot alias */
    const int64_t whole = min64(b.length, room & -LANES);
    for (int64_t run = 0; run < b.runs; run++) {
        const real *x = b.x + run * b.step;
        real *y = out + run * b.step;
        int64_t j = 0;
        for (; !SAVES_SPACE && b.runs == 1 && j < whole; j += LANES) {
            store(y + j, standardized(&m, load(x + j, LANES)) * weight + bias, LANES);
        }
        for (; j < b.length; j += LANES) {
            fetch_ahead(x + j, b.length);
            fetch_ahead(y + j, b.step);
            store(y + j, standardized(&m, load(x + j, room - j)) * weight + bias, room - j);
        }
    }
}

typedef struct {
    lane_sums of_grad, of_grad_h;
} gradient_sums;

ALWAYS_INLINE void add_gradients(gradient_sums *sums, block b, const lane_moments *m, const real *grad) {
    enum { AT_ONCE = 4 * LANES }; /* make one term, so that the sums wait for fewer additions */
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t first = 0; first < b.length; first += AT_ONCE) {
            vec of_grad = splat(0);
            vec of_grad_h = splat(0);
            UNROLLED
            for (int k = 0; k < AT_ONCE; k += LANES) {
                const int64_t at = run * b.step + first + k;
                const int64_t left = b.length - first - k;
                if (left <= 0) break;
                fetch_ahead(b.x + at, b.step);
                fetch_ahead(grad + at, b.step);
                const vec incoming = load(grad + at, left);
                of_grad += incoming;
                of_grad_h += incoming * trimmed(standardized(m, load(b.x + at, left)), left);
            }
            add_term(&sums->of_grad, of_grad);
            add_term(&sums->of_grad_h, of_grad_h);
        }
    }
}

ALWAYS_INLINE void write_gradient(block b, int64_t room, const lane_moments *given, const real *grad, vec weight,
                                  vec mean_g, vec mean_gh, real *out) {
    const lane_moments m = *given;
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            fetch_ahead(b.x + at, b.length);
            fetch_ahead(grad + at, b.length);
            fetch_ahead(out + at, b.step);
            const vec h = standardized(&m, load(b.x + at, room - j));
            const vec g = load(grad + at, room - j) * weight;
            store(out + at, input_gradient(&m, h, g, mean_g, mean_gh), room - j);
        }
    }
}

static void write_scaled(block b, int64_t room, vec factor, real *out) {
    for (int64_t run = 0; run < b.runs; run++) {
        for (int64_t j = 0; j < b.length; j += LANES) {
            const int64_t at = run * b.step + j;
            store(out + at, load(b.x + at, room - j) * factor, room - j);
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

/* ---- Batch norm. An item is a strip of channels: one, or as many as have their planes side by side in one vector. */

typedef struct {
    int64_t first, width; /* channels */
    int64_t plane;
    int64_t start, room; /* the first element, and the room of each run */
    block b;             /* of x; where the job has none, of the gradient */
} strip;

static int64_t widest_strip(const norm_plan *plan) { return max64(LANES / plan->plane, 1); }

/* The channels of a share's strips. */
typedef struct {
    int64_t first, end, per_strip;
} channel_range;

static channel_range channels_of(const norm_job *n, const span *share) {
    const int64_t widest = widest_strip(&n->plan);
    return (channel_range){
        .first = share->begin * widest, .end = min64(share->end * widest, n->plan.groups), .per_strip = widest};
}

ALWAYS_INLINE strip strip_at(const norm_job *n, const channel_range *range, int64_t first) {
    const norm_plan *plan = &n->plan;
    strip s = {.first = first, .width = min64(range->per_strip, range->end - first), .plane = plan->plane};
    s.start = first * plan->plane;
    s.room = (range->end - first) * plan->plane;
    s.b = (block){
        .x = (n->x ? n->x : n->grad) + s.start,
        .runs = plan->samples,
        .step = plan->groups * plan->plane,
        .length = s.width * plan->plane,
    };
    return s;
}

static vec spread_over_lanes(const real *values, int64_t step, int64_t channels, int64_t plane) {
    vec lanes = splat(values[0]);
    for (int64_t c = 1; c < channels; c++) {
        lanes = choose(leading(c * plane), lanes, splat(values[c * step]));
    }
    return lanes;
}

/* values[c * step] in the lanes of the strip's channel c. */
ALWAYS_INLINE vec by_channel(const strip *s, const real *values, int64_t step) {
    if (LIKELY(s->width == 1)) return splat(values[0]);
    return step == 1 && s->plane == 1 ? load(values, s->width) : spread_over_lanes(values, step, s->width, s->plane);
}

ALWAYS_INLINE vec strip_parameter(const strip *s, const real *parameter, real absent) {
    return parameter ? by_channel(s, parameter + s->first, 1) : splat(absent);
}

ALWAYS_INLINE lane_moments strip_moments(const strip *s, const moments *found) {
    lane_moments m = in_all_lanes(found[0]);
    for (int64_t c = 1; c < s->width; c++) {
        const ivec earlier = leading(c * s->plane);
        m.scale = choose(earlier, m.scale, splat(found[c].scale));
        m.mean = choose(earlier, m.mean, splat(found[c].mean));
        m.inverse = choose(earlier, m.inverse, splat(found[c].inverse));
        m.shift = choose(earlier, m.shift, splat(found[c].shift));
    }
    return m;
}

/* Each channel's sum, in all of its lanes. */
ALWAYS_INLINE vec strip_totals(const strip *s, const lane_sums *sums) {
    if (s->width == 1) return splat((real)grand_total(sums));
    const vec lanes = lane_totals(sums);
    if (s->plane == 1) return lanes;
    real totals[LANES];
    for (int64_t c = 0; c < s->width; c++) {
        double total = 0;
        for (int64_t lane = c * s->plane; lane < min64((c + 1) * s->plane, LANES); lane++) {
            total += (double)lanes[lane];
        }
        totals[c] = (real)total;
    }
    return by_channel(s, totals, 1);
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
        add_term(&sums, deviation_at(s->b.x + run * s->b.step, s->b.length, 1, center, squared));
    }
    return strip_totals(s, &sums);
}

/* `measure` for several channels in one vector. */
static void measure_columns(const norm_job *n, strip s, moments *found) {
    const double each = 1 / values_per_channel(&n->plan);
    const vec pivot = by_channel(&s, s.b.x, s.plane);
    const vec offset = sum_columns(&s, pivot, false) * (real)each;
    const vec mean = pivot + offset;
    const vec square = sum_columns(&s, mean, true);
    for (int64_t c = 0; c < s.width; c++) {
        const int64_t lane = c * s.plane;
        statistics measured = with_mean(1, mean[lane], pivot[lane], (double)offset[lane]);
        set_variance(&measured, (double)square[lane] * each);
        if (UNLIKELY(!is_sound(&measured, n->plan.eps))) {
            const block column = {.x = s.b.x + lane, .runs = s.b.runs, .step = s.b.step, .length = s.plane};
            measured = measure_carefully(&column, true, n->plan.eps);
        }
        found[c] = conclude(n, s.first + c, &measured);
    }
}

ALWAYS_INLINE void write_strip(const norm_job *n, const strip *s, const moments *found) {
    const lane_moments m = strip_moments(s, found);
    const vec weight = strip_parameter(s, n->weight, 1);
    const vec bias = strip_parameter(s, n->bias, 0);
    write_result(s->b, s->room, &m, weight, bias, n->out + s->start);
}

static void run_batch_forward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    const channel_range range = channels_of(n, share);
    for (int64_t first = range.first; first < range.end; first += range.per_strip) {
        const strip s = strip_at(n, &range, first);
        moments unsaved[LANES];
        moments *found = n->saved ? n->saved + first : unsaved;
        if (s.width > 1) {
            measure_columns(n, s, found);
        } else {
            const statistics measured = measure(s.b, true, 1 / values_per_channel(&n->plan), n->plan.eps);
            found[0] = conclude(n, first, &measured);
        }
        write_strip(n, &s, found);
    }
}

/* For up to LANES channels. Halves a large mean, and x with it, so that their difference cannot overflow. */
static void find_running_moments(const norm_job *n, int64_t first, int64_t count, moments *found) {
    const vec mean = load(n->running_mean + first, count);
    const vec scale = choose(magnitude(mean) > 1, splat((real)0.5), splat(1));
    const vec variance = load_or(n->running_variance + first, count, 1);
    real inverse[LANES];
    for (int lane = 0; lane < LANES; lane++) { /* all of them, so that the compiler takes the roots in vectors */
        inverse[lane] = (real)(1 / ((double)scale[lane] * sqrt((double)variance[lane] + n->plan.eps)));
    }
    for (int64_t c = 0; c < count; c++) {
        found[c] = (moments){.scale = scale[c], .mean = mean[c] * scale[c], .inverse = inverse[c]};
    }
}

static void run_running_forward(const job *work, const span *share) {
    const norm_job own = *(const norm_job *)work; /* a copy that stores cannot alias */
    const channel_range range = channels_of(&own, share);
    const int64_t at_once = LANES / range.per_strip * range.per_strip;
    for (int64_t first = range.first; first < range.end; first += at_once) {
        const int64_t count = min64(at_once, range.end - first);
        moments unsaved[LANES];
        moments *found = own.saved ? own.saved + first : unsaved;
        find_running_moments(&own, first, count, found);
        for (int64_t c = 0; c < count; c += range.per_strip) {
            const strip s = strip_at(&own, &range, first + c);
            write_strip(&own, &s, found + c);
        }
    }
}

static void strip_backward(const norm_job *n, strip s, double *affine_sums) {
    const bool is_running = n->plan.kind == NORM_BY_RUNNING;
    const lane_moments m = strip_moments(&s, n->saved + s.first);
    const real *grad = n->grad + s.start;
    gradient_sums sums = {0};
    if (affine_sums || !is_running) add_gradients(&sums, s.b, &m, grad);
    const vec of_grad = strip_totals(&s, &sums.of_grad);
    const vec of_grad_h = strip_totals(&s, &sums.of_grad_h);
    for (int64_t c = 0; affine_sums && c < s.width; c++) {
        affine_sums[s.first + c] = (double)of_grad_h[c * s.plane];
        affine_sums[n->plan.groups + s.first + c] = (double)of_grad[c * s.plane];
    }
    if (!n->out) return;
    const vec weight = strip_parameter(&s, n->weight, 1);
    if (is_running) {
        s.b.x = grad;
        write_scaled(s.b, s.room, weight * (m.inverse * m.scale), n->out + s.start);
    } else {
        const real each = (real)(1 / values_per_channel(&n->plan));
        write_gradient(s.b, s.room, &m, grad, weight, of_grad * each * weight, of_grad_h * each * weight,
                       n->out + s.start);
    }
}

static void run_batch_backward(const job *work, const span *share) {
    const norm_job *n = (const norm_job *)work;
    const channel_range range = channels_of(n, share);
    for (int64_t first = range.first; first < range.end; first += range.per_strip) {
        strip_backward(n, strip_at(n, &range, first), affine_sums_of(n, share->part));
    }
}

void prepare_channel_norm(norm_job *n) {
    if (is_batch_norm(&n->plan)) {
        n->base.run = n->plan.kind == NORM_BY_RUNNING ? run_running_forward : run_batch_forward;
        if (n->grad) n->base.run = run_batch_backward;
        n->base.items = ceil_div(n->plan.groups, widest_strip(&n->plan));
    } else {
        n->base.run = n->grad ? run_groups_backward : run_groups_forward;
        n->base.items = n->plan.samples * n->plan.groups;
    }
}
