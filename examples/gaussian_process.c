/* Gaussian process regression. It fits a kernel's length, amplitude and noise by the gradient of the marginal
 * likelihood, and plots the posterior's mean and its 95% band. The data has a gap, in which the band widens. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <gradtape/linalg.h>
#include <math.h>
#include <string.h>

enum { LENGTH, AMPLITUDE, NOISE, PARAMETERS };
enum { POINTS = 120, PLOTTED = 201, STEPS = 300 };
static const double width = 10, gap_start = 5.5, gap_width = 2;
static const double true_noise = 0.15;
static const double band_deviations = 1.96;

static gt_tensor truth(gt_tensor x) { return gt_add(gt_sin(x), gt_scale(gt_sin(gt_scale(x, 2.3)), 0.5)); }

typedef struct {
    gt_tensor x, y;             /* [POINTS] */
    gt_tensor logs[PARAMETERS]; /* logarithms keep the parameters positive */
} process;

static process observe(gt_context *ctx) {
    const gt_tensor packed = gt_uniform(ctx, GT_F64, GT_DIMS(POINTS), 0, width - gap_width);
    const gt_tensor before_gap = gt_lt(packed, gt_scalar_like(packed, gap_start));
    process p = {.x = gt_where(before_gap, packed, gt_add_scalar(packed, gap_width))};
    p.y = gt_add(truth(p.x), gt_normal(ctx, GT_F64, GT_DIMS(POINTS), 0, true_noise));
    for (int i = 0; i < PARAMETERS; i++) {
        p.logs[i] = gt_require_grad(gt_full(ctx, GT_F64, GT_NO_DIMS, log(0.5)));
    }
    return p;
}

static gt_tensor square(gt_tensor x) { return gt_mul(x, x); }
static gt_tensor parameter(const process *p, int which) { return gt_exp(p->logs[which]); }

/* [a's length, b's length]: amplitude^2 exp(-(a - b)^2 / (2 length^2)) */
static gt_tensor kernel(const process *p, gt_tensor a, gt_tensor b) {
    const gt_tensor distances = gt_div(gt_sub(gt_unsqueeze(a, 1), b), parameter(p, LENGTH));
    return gt_mul(square(parameter(p, AMPLITUDE)), gt_exp(gt_scale(square(distances), -0.5)));
}

/* L, where L L^T = K is the covariance of the observations. */
static gt_tensor covariance_factor(const process *p) {
    const gt_tensor noise = gt_mul(square(parameter(p, NOISE)), gt_eye(gt_context_of(p->x), GT_F64, POINTS, POINTS));
    return gt_cholesky(gt_add(kernel(p, p->x, p->x), noise));
}

static gt_tensor whiten(gt_tensor l, gt_tensor b) {
    return gt_solve_triangular(l, b, (gt_triangular_options){.upper = false});
}

/* -log p(y) = y^T K^-1 y / 2 + log det K / 2 + n log(2 pi) / 2 */
static gt_tensor negative_log_likelihood(const process *p) {
    const gt_tensor l = covariance_factor(p);
    const gt_tensor misfit = gt_reduce(whiten(l, p->y), GT_REDUCE_SUMSQ, GT_ALL_AXES, false, 0.5);
    const gt_tensor volume = gt_sum(gt_log(gt_diagonal(l, 0, 0, 1)), GT_ALL_AXES, false);
    return gt_add_scalar(gt_add(misfit, volume), POINTS * log(2 * M_PI) / 2);
}

static void fit(gt_context *ctx, const process *p) {
    gt_optimizer *adam = gt_adam_new(p->logs, PARAMETERS, gt_adam_defaults(0.05));
    for (int step = 0; step <= STEPS && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor loss = negative_log_likelihood(p);
        if (step % 50 == 0) {
            printf("step %3d: -log likelihood %8.3f, length %.3f, amplitude %.3f, noise %.3f\n", step, gt_item(loss),
                   gt_item(parameter(p, LENGTH)), gt_item(parameter(p, AMPLITUDE)), gt_item(parameter(p, NOISE)));
        }
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        gt_scope_end(scope);
    }
}

typedef struct {
    double x[PLOTTED], truth[PLOTTED], mean[PLOTTED], low[PLOTTED], high[PLOTTED];
    double data_x[POINTS], data_y[POINTS];
} figure;

/* With V = L^-1 kernel(data, x): mean = V^T L^-1 y, and variance = amplitude^2 - the squares of V's columns. */
static void predict(gt_context *ctx, const process *p, figure *f) {
    const gt_scope scope = gt_no_grad_begin(ctx);
    const gt_tensor x = gt_scale(gt_arange(ctx, GT_F64, 0, PLOTTED, 1), width / (PLOTTED - 1));
    const gt_tensor l = covariance_factor(p);
    const gt_tensor v = whiten(l, kernel(p, p->x, x));
    const gt_tensor mean = gt_matmul(whiten(l, p->y), v);
    const gt_tensor variance = gt_sub(square(parameter(p, AMPLITUDE)), gt_sum(square(v), GT_DIMS(0), false));
    const gt_tensor reach = gt_scale(gt_sqrt(variance), band_deviations);
    gt_read(x, GT_F64, f->x, PLOTTED);
    gt_read(truth(x), GT_F64, f->truth, PLOTTED);
    gt_read(mean, GT_F64, f->mean, PLOTTED);
    gt_read(gt_sub(mean, reach), GT_F64, f->low, PLOTTED);
    gt_read(gt_add(mean, reach), GT_F64, f->high, PLOTTED);
    gt_read(p->x, GT_F64, f->data_x, POINTS);
    gt_read(p->y, GT_F64, f->data_y, POINTS);
    gt_scope_end(scope);
}

/* ---- The plot */

static double page_x(double x) { return 50 + 57 * x; }
static double page_y(double y) { return 180 - 65 * y; }

static void draw_axes(FILE *file) {
    fputs("<path fill='none' stroke='#999' d='M 50 40 V 320 H 620'/>\n"
          "<text x='335' y='356' text-anchor='middle'>x</text>\n<text x='10' y='184'>y</text>\n",
          file);
    for (int x = 0; x <= width; x += 2) {
        fprintf(file, "<text x='%.0f' y='338' text-anchor='middle'>%d</text>\n", page_x(x), x);
    }
    for (int y = -2; y <= 2; y++) {
        fprintf(file, "<text x='42' y='%.0f' text-anchor='end'>%d</text>\n", page_y(y) + 4, y);
    }
}

/* Each of these also draws its entry in the legend, from `left`. */
static void draw_band(FILE *file, const figure *f, int left) {
    fprintf(file, "<path fill='#cfe0f1' d='M %d 13 h 28 v 14 h -28 Z", left);
    for (int i = 0; i < PLOTTED; i++) {
        fprintf(file, " %c %.1f %.1f", i ? 'L' : 'M', page_x(f->x[i]), page_y(f->high[i]));
    }
    for (int i = PLOTTED - 1; i >= 0; i--) {
        fprintf(file, " L %.1f %.1f", page_x(f->x[i]), page_y(f->low[i]));
    }
    fprintf(file, " Z'/>\n<text x='%d' y='24'>95%% band</text>\n", left + 35);
}

static void draw_curve(FILE *file, const figure *f, const double *y, const char *style, const char *label, int left) {
    fprintf(file, "<path fill='none' %s d='M %d 20 h 28", style, left);
    for (int i = 0; i < PLOTTED; i++) {
        fprintf(file, " %c %.1f %.1f", i ? 'L' : 'M', page_x(f->x[i]), page_y(y[i]));
    }
    fprintf(file, "'/>\n<text x='%d' y='24'>%s</text>\n", left + 35, label);
}

static void draw_data(FILE *file, const figure *f, int left) {
    fprintf(file, "<g fill='#444'>\n<circle cx='%d' cy='20' r='2'/>\n", left);
    for (int i = 0; i < POINTS; i++) {
        fprintf(file, "<circle cx='%.1f' cy='%.1f' r='2'/>\n", page_x(f->data_x[i]), page_y(f->data_y[i]));
    }
    fprintf(file, "</g>\n<text x='%d' y='24'>observations</text>\n", left + 10);
}

static bool plot(const char *path, const figure *f) {
    FILE *file = fopen(path, "w");
    if (!file) return false;
    fputs("<svg xmlns='http://www.w3.org/2000/svg' width='640' height='366' font-family='sans-serif' font-size='13'>\n"
          "<rect width='640' height='366' fill='white'/>\n",
          file);
    draw_band(file, f, 215);
    draw_axes(file);
    draw_data(file, f, 500);
    draw_curve(file, f, f->truth, "stroke='#c33' stroke-width='1.5' stroke-dasharray='5 3'", "true function", 345);
    draw_curve(file, f, f->mean, "stroke='#1f5fa8' stroke-width='2'", "posterior mean", 55);
    fputs("</svg>\n", file);
    const bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

/* ---- The goal: the noise is found, the mean is close, and the band holds the true function. */

static bool reaches_goal(const figure *f, double noise) {
    const double noise_tolerance = 0.2;
    const double least_covered = 0.9;
    const double largest_error = true_noise; /* closer than an observation, even with the gap */
    double covered = 0;
    double squares = 0;
    for (int i = 0; i < PLOTTED; i++) {
        covered += f->low[i] <= f->truth[i] && f->truth[i] <= f->high[i];
        squares += pow(f->mean[i] - f->truth[i], 2);
    }
    covered /= PLOTTED;
    const double error = sqrt(squares / PLOTTED);
    printf("noise %.3f (goal: within %.0f%% of %g)\n", noise, 100 * noise_tolerance, true_noise);
    printf("the mean's RMS error is %.3f (goal: below %g)\n", error, largest_error);
    printf("the band holds %.0f%% of the true function (goal: %.0f%%)\n", 100 * covered, 100 * least_covered);
    return fabs(noise / true_noise - 1) < noise_tolerance && error < largest_error && covered >= least_covered;
}

int main(int argc, char **argv) {
    const char *output = "gaussian_process.svg";
    const flag flags[] = {{"output", "FILE  the plot (default: gaussian_process.svg)", .text = &output}, {0}};
    read_flags(argc, argv, "Fits a Gaussian process by its marginal likelihood.", flags);
    gt_context *ctx = gt_context_new(NULL);
    const process p = observe(ctx);
    fit(ctx, &p);
    static figure f;
    predict(ctx, &p, &f);
    const double noise = gt_item(parameter(&p, NOISE));
    if (!gt_error(ctx) && !plot(output, &f)) gt_fail(ctx, GT_ERROR_IO, "cannot write %s: %s", output, strerror(errno));

    const bool reached = !gt_error(ctx) && reaches_goal(&f, noise);
    if (gt_error(ctx)) {
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    } else {
        printf("wrote %s\n", output);
    }
    gt_context_free(ctx);
    return reached ? 0 : 1;
}
