/* A physics-informed network. It learns the damped oscillator u'' + 2 d u' + w^2 u = 0, u(0) = 1, u'(0) = 0 from the
 * equation alone, and is plotted against the exact solution. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <math.h>
#include <string.h>

enum { LAYERS = 3, HIDDEN = 32, POINTS = 64, PLOTTED = 201 };
static const double damping = 1.5, frequency = 14, goal = 0.02;

static double exact(double t) {
    const double w = sqrt(frequency * frequency - damping * damping);
    return exp(-damping * t) * (cos(w * t) + damping / w * sin(w * t));
}

/* u(t) for t [N, 1]. The form 1 + tanh(w t / 2)^2 * network(t) meets both initial conditions by itself. */
static gt_tensor solution(const gt_tensor *p, gt_tensor t) {
    gt_tensor x = gt_add_scalar(gt_scale(t, 4), -2);
    for (int64_t i = 0; i < LAYERS; i++)
        x = gt_linear(i ? gt_sin(x) : x, p[2 * i], p[2 * i + 1]);
    return gt_add_scalar(gt_mul(gt_pow_scalar(gt_tanh(gt_scale(t, frequency / 2)), 2), x), 1);
}

/* Each y[i] depends on t[i] alone, so the gradient of their sum holds the derivatives. */
static gt_tensor derivative(gt_tensor y, gt_tensor t) {
    gt_tensor slope;
    gt_gradients(gt_sum(y, GT_ALL_AXES, false), GT_NONE, &t, 1, &slope, GT_CREATE_GRAPH);
    return slope;
}

static void train(gt_context *ctx, const gt_tensor *p, int64_t steps) {
    gt_optimizer *adam = gt_adam_new(p, 2 * LAYERS, gt_adam_defaults(0));
    for (int64_t step = 1; step <= steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor t = gt_require_grad(gt_uniform(ctx, GT_F64, GT_DIMS(POINTS, 1), 0, 1));
        const gt_tensor u = solution(p, t), velocity = derivative(u, t), acceleration = derivative(velocity, t);
        const gt_tensor restoring =
            gt_scale(gt_add(acceleration, gt_scale(velocity, 2 * damping)), -1 / (frequency * frequency));
        const gt_tensor loss = gt_mse_loss(restoring, u);
        gt_optimizer_set_lr(adam, 1e-2 * (1 - (double)(step - 1) / (double)steps));
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        if (step % 1000 == 0) printf("step %" PRId64 ": residual %.2e\n", step, gt_item(loss));
        gt_scope_end(scope);
    }
}

static double page_x(double t) { return 50 + 560 * t; }
static double page_y(double u) { return 150 - 120 * u; }

static void draw_curve(FILE *file, const double *u, const char *style, const char *label, int row) {
    fprintf(file, "<path fill='none' %s d='M 480 %d h 30", style, 30 + 20 * row);
    for (int i = 0; i < PLOTTED; i++)
        fprintf(file, " %c %.1f %.1f", i ? 'L' : 'M', page_x(i / (PLOTTED - 1.0)), page_y(u[i]));
    fprintf(file, "'/>\n<text x='518' y='%d'>%s</text>\n", 34 + 20 * row, label);
}

static void plot(gt_context *ctx, const char *path, const double *truth, const double *learned) {
    FILE *file = gt_error(ctx) ? NULL : fopen(path, "w");
    if (file) {
        fputs(
            "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='310' font-family='sans-serif' "
            "font-size='13'>\n"
            "<rect width='640' height='310' fill='white'/>\n<path fill='none' stroke='#999' d='M 50 30 V 270 H 610'/>\n"
            "<text x='14' y='94'>u(t)</text>\n<text x='468' y='290'>t</text>\n",
            file);
        for (int i = 0; i <= 2; i++)
            fprintf(file,
                    "<text x='42' y='%.0f' text-anchor='end'>%d</text><text x='%.0f' y='290' "
                    "text-anchor='middle'>%g</text>\n",
                    page_y(i - 1) + 4, i - 1, page_x(i / 2.0), i / 2.0);
        draw_curve(file, truth, "stroke='#bcd' stroke-width='7'", "exact", 0);
        draw_curve(file, learned, "stroke='#c33' stroke-width='2'", "network", 1);
        fputs("</svg>\n", file);
    }
    if (!file || (ferror(file) | fclose(file))) gt_fail(ctx, GT_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
}

int main(int argc, char **argv) {
    const char *output = "pinn.svg";
    int64_t steps = 5000;
    const flag flags[] = {
        {"output", "FILE  the plot (default: pinn.svg)", .text = &output},
        {"steps", "N     (default: 5000)", NULL, &steps, 1, INT32_MAX},
        {0},
    };
    read_flags(argc, argv, "Solves a differential equation with a network.", flags);
    gt_context *ctx = gt_context_new(NULL);
    const int64_t widths[] = {1, HIDDEN, HIDDEN, 1};
    gt_tensor p[2 * LAYERS];
    for (int64_t i = 0; i < LAYERS; i++) {
        p[2 * i] = gt_require_grad(gt_kaiming_uniform(ctx, GT_F64, GT_DIMS(widths[i + 1], widths[i]), i ? 1 : 2));
        p[2 * i + 1] = gt_require_grad(gt_uniform(ctx, GT_F64, GT_DIMS(widths[i + 1]), -1, 1));
    }
    train(ctx, p, steps);

    double truth[PLOTTED], learned[PLOTTED] = {0}, error = 0;
    const gt_tensor t = gt_scale(gt_arange(ctx, GT_F64, 0, PLOTTED, 1), 1 / (PLOTTED - 1.0));
    gt_read(solution(p, gt_unsqueeze(t, 1)), GT_F64, learned, PLOTTED);
    for (int i = 0; i < PLOTTED; i++) {
        truth[i] = exact(i / (PLOTTED - 1.0));
        if (!(fabs(learned[i] - truth[i]) <= error)) error = fabs(learned[i] - truth[i]);
    }
    plot(ctx, output, truth, learned);
    const bool reached = !gt_error(ctx) && error < goal;
    if (gt_error(ctx))
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    else
        printf("largest error against the exact solution: %.2e (goal: %g)\nwrote %s\n", error, goal, output);
    gt_context_free(ctx);
    return reached ? 0 : 1;
}
