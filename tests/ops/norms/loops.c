/* Layer, RMS, group and batch norm. */
#include "plain.h"

static const double EPS = 0.01;

/* Element i belongs to the group i / group_run % groups, and has the weight i / weight_run % weights. */
typedef struct {
    int64_t groups, group_run, weights, weight_run;
    bool centered;
} norm_layout;

/* y = h * w + b, with h = (x - mean) * scale. For g = seed * w, dx = scale * (g - mean(g) - h * mean(g * h)). */
static void plain_norm(norm_layout l, array x, array w, array b, array y) {
    const int64_t count = gt_numel(x.tensor);
    const double share = (double)l.groups / (double)count;
    double *mean = zeros(l.groups);
    double *variance = zeros(l.groups);
    double *mean_g = zeros(l.groups);
    double *mean_gh = zeros(l.groups);
    double *h = zeros(count);
    for (int64_t i = 0; i < count && l.centered; i++) {
        mean[i / l.group_run % l.groups] += share * x.value[i];
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t group = i / l.group_run % l.groups;
        variance[group] += share * pow(x.value[i] - mean[group], 2);
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t group = i / l.group_run % l.groups;
        const int64_t k = i / l.weight_run % l.weights;
        h[i] = (x.value[i] - mean[group]) / sqrt(variance[group] + EPS);
        y.value[i] = h[i] * w.value[k] + (l.centered ? b.value[k] : 0);
        w.grad[k] += y.grad[i] * h[i];
        b.grad[k] += y.grad[i];
        if (l.centered) mean_g[group] += share * y.grad[i] * w.value[k];
        mean_gh[group] += share * y.grad[i] * w.value[k] * h[i];
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t group = i / l.group_run % l.groups;
        const double g = y.grad[i] * w.value[i / l.weight_run % l.weights];
        x.grad[i] = (g - mean_g[group] - h[i] * mean_gh[group]) / sqrt(variance[group] + EPS);
    }
}

static void check_row_norm(int64_t length, bool centered) {
    const int64_t rows = 1 + length % 6;
    const array x = input(GT_DIMS(rows, length));
    const array w = input(GT_DIMS(length));
    const array b = input(GT_DIMS(length));
    name_case("%s of %s", centered ? "layer_norm" : "rms_norm", tensor_text(x.tensor));
    const array y = output(centered ? gt_layer_norm(x.tensor, GT_DIMS(length), w.tensor, b.tensor, EPS)
                                    : gt_rms_norm(x.tensor, GT_DIMS(length), w.tensor, EPS),
                           GT_DIMS(rows, length));
    plain_norm(
        (norm_layout){.groups = rows, .group_run = length, .weights = length, .weight_run = 1, .centered = centered}, x,
        w, b, y);
    if (centered) {
        expect_as_loop(y, x, w, b);
    } else {
        expect_as_loop(y, x, w);
    }
}

static void check_batch_norm(int64_t batch, int64_t channels, int64_t plane) {
    const array x = input(GT_DIMS(batch, channels, plane));
    const array w = input(GT_DIMS(channels));
    const array b = input(GT_DIMS(channels));
    name_case("batch_norm of %s", tensor_text(x.tensor));
    const array y =
        output(gt_batch_norm(x.tensor, GT_NONE, GT_NONE, w.tensor, b.tensor, true, 0.1, EPS), gt_shape(x.tensor));
    plain_norm(
        (norm_layout){
            .groups = channels, .group_run = plane, .weights = channels, .weight_run = plane, .centered = true},
        x, w, b, y);
    expect_as_loop(y, x, w, b);
}

static void check_group_norm(int64_t batch, int64_t groups, int64_t width, int64_t plane) {
    const int64_t channels = groups * width;
    const array x = input(GT_DIMS(batch, channels, plane));
    const array w = input(GT_DIMS(channels));
    const array b = input(GT_DIMS(channels));
    name_case("group_norm of %s in %d groups", tensor_text(x.tensor), (int)groups);
    const array y = output(gt_group_norm(x.tensor, groups, w.tensor, b.tensor, EPS), gt_shape(x.tensor));
    const norm_layout layout = {
        .groups = batch * groups,
        .group_run = width * plane,
        .weights = channels,
        .weight_run = plane,
        .centered = true,
    };
    plain_norm(layout, x, w, b, y);
    expect_as_loop(y, x, w, b);
}

static void check_evaluation(int64_t batch, int64_t channels, int64_t plane) {
    const array x = input(GT_DIMS(batch, channels, plane));
    const array w = input(GT_DIMS(channels));
    const array b = input(GT_DIMS(channels));
    const array mean = input(GT_DIMS(channels));
    const array variance = input_from(gt_uniform(ctx, dtype, GT_DIMS(channels), 0.5, 2));
    name_case("batch_norm of %s, evaluating", tensor_text(x.tensor));
    const array y = output(
        gt_batch_norm(x.tensor, gt_detach(mean.tensor), gt_detach(variance.tensor), w.tensor, b.tensor, false, 0, EPS),
        gt_shape(x.tensor));
    for (int64_t i = 0; i < batch * channels * plane; i++) {
        const int64_t c = i / plane % channels;
        const double r = 1 / sqrt(variance.value[c] + EPS);
        const double h = (x.value[i] - mean.value[c]) * r;
        y.value[i] = h * w.value[c] + b.value[c];
        x.grad[i] = y.grad[i] * w.value[c] * r;
        w.grad[c] += y.grad[i] * h;
        b.grad[c] += y.grad[i];
    }
    expect_as_loop(y, x, w, b);
}

static void check_norms(int64_t length) {
    check_row_norm(length, true);
    check_row_norm(length, false);
    check_batch_norm(3, 2, length);
    check_batch_norm(5, length, 1);
    check_group_norm(2, 2, 3, length);
    check_group_norm(2, 3, length, 1);
    check_evaluation(3, 2, length);
    check_evaluation(2, length, 1);
    if (length > LONGEST_TAIL) return;
    const int64_t plane = 2 + length % 9; /* several of which share a vector */
    check_batch_norm(1 + length % 4 * 6, length, plane);
    check_evaluation(1 + length % 2, length, plane);
    check_batch_norm(pick(12, 20), pick(2, 9), length);
}

TEST_EACH(norms, VARIANTS) {
    if (begin_variant(_i, 1)) for_each_length(check_norms);
}

TEST_EACH(norms_on_threads, VARIANTS) {
    if (!begin_variant(_i, 3)) return;
    check_batch_norm(20, 7, 190);
    check_batch_norm(300, 90, 1);
    check_group_norm(20, 3, 2, 230);
    check_group_norm(250, 3, 37, 1);
    check_evaluation(20, 7, 190);
    check_batch_norm(110, 83, 3);
    check_evaluation(110, 83, 3);
}
