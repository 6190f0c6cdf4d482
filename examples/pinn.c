/* A physics-informed network. It learns the damped oscillator u'' + 2 d u' + w^2 u = 0, u(0) = 1, u'(0) = 0 from the
 * equation alone, and is plotted against the exact solution. Adam comes close, and then NLopt's L-BFGS, where it was
 * found, polishes the result. */
#include "options.h"

#include <gradtape/gradtape.h>
#include <math.h>
#include <string.h>

#ifdef HAVE_NLOPT
#include <nlopt.h>
#endif

enum { LAYERS = 3, HIDDEN = 32, POINTS = 64, PLOTTED = 201 };
static const double damping = 1.5;
static const double frequency = 14;
static const double goal = 0.02;

static double exact(double t) {
    const double w = sqrt(frequency * frequency - damping * damping);
    return exp(-damping * t) * (cos(w * t) + damping / w * sin(w * t));
}

/* The usual weights are too small for the sines to follow an oscillation, so they are drawn anew. */
static gt_params *new_model(gt_context *ctx) {
    static const int64_t widths[LAYERS + 1] = {1, HIDDEN, HIDDEN, 1};
    gt_params *model = gt_params_new(ctx, GT_F64);
    for (int i = 0; i < LAYERS; i++) {
        const gt_layer layer = gt_params_linear(model, widths[i], widths[i + 1], 0, "fc%d", i);
        gt_copy(layer.weight, gt_kaiming_uniform(ctx, GT_F64, gt_shape(layer.weight), i == 0 ? 2 : 1));
    }
    return model;
}

/* u(t) for t [N, 1]. The form 1 + tanh(w t / 2)^2 * network(t) meets both initial conditions by itself. */
static gt_tensor solution(gt_params *model, gt_tensor t) {
    gt_tensor x = gt_add_scalar(gt_scale(t, 4), -2);
    for (int i = 0; i < LAYERS; i++) {
        const gt_layer layer = gt_params_layer(model, "fc%d", i);
        x = gt_linear(i == 0 ? x : gt_sin(x), layer.weight, layer.bias);
    }
    return gt_add_scalar(gt_mul(gt_pow_scalar(gt_tanh(gt_scale(t, frequency / 2)), 2), x), 1);
}

/* Each y[i] depends on t[i] alone, so the gradient of their sum holds the derivatives. */
static gt_tensor derivative(gt_tensor y, gt_tensor t) {
    gt_tensor slope;
    gt_gradients(gt_sum(y, GT_ALL_AXES, false), GT_NONE, &t, 1, &slope, GT_CREATE_GRAPH);
    return slope;
}

/* The mean square of what is left of the equation at the points t, in units of u. */
static gt_tensor residual(gt_params *model, gt_tensor t) {
    const gt_tensor u = solution(model, gt_require_grad(t));
    const gt_tensor velocity = derivative(u, t);
    const gt_tensor force = gt_add(derivative(velocity, t), gt_scale(velocity, 2 * damping));
    return gt_mse_loss(gt_scale(force, -1 / (frequency * frequency)), u);
}

/* [count, 1], evenly from 0 to 1. */
static gt_tensor grid(gt_context *ctx, int count) {
    return gt_unsqueeze(gt_scale(gt_arange(ctx, GT_F64, 0, count, 1), 1 / (count - 1.0)), 1);
}

/* Fills in both curves, and returns their largest distance. */
static double compare(gt_params *model, double *truth, double *learned) {
    gt_read(solution(model, grid(gt_params_context(model), PLOTTED)), GT_F64, learned, PLOTTED);
    double error = 0;
    for (int i = 0; i < PLOTTED; i++) {
        truth[i] = exact(i / (PLOTTED - 1.0));
        const double distance = fabs(learned[i] - truth[i]);
        if (distance > error || isnan(distance)) error = distance;
    }
    return error;
}

static void train(gt_context *ctx, gt_params *model, int64_t steps) {
    gt_optimizer *adam = gt_params_adam(model, NULL, gt_adam_defaults(0));
    for (int64_t step = 1; step <= steps && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor loss = residual(model, gt_uniform(ctx, GT_F64, GT_DIMS(POINTS, 1), 0, 1));
        gt_optimizer_set_lr(adam, 1e-2 * (1 - (double)(step - 1) / (double)steps));
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        if (step % 1000 == 0) printf("step %" PRId64 ": residual %.2e\n", step, gt_item(loss));
        gt_scope_end(scope);
    }
}

#ifdef HAVE_NLOPT
enum { EVALUATIONS = 2000, REMEMBERED_STEPS = 100 };
static const double least_gain = 10;     /* by which polishing must divide the error */
static const double close_enough = 1e-5; /* a long run of Adam leaves too little to gain */

typedef struct {
    gt_params *model;
    nlopt_opt solver;
    double scale; /* makes the first value 1, as NLopt's L-BFGS stops at a fixed size of the gradient */
} polishing;

/* NLopt sees the model as a function of one flat array. A line search needs the same points in every call. */
static double objective(unsigned count, const double *weights, double *gradient, void *user) {
    polishing *p = user;
    gt_context *ctx = gt_params_context(p->model);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_params_write(p->model, GT_F64, weights, count);
    const gt_tensor loss = residual(p->model, grid(ctx, POINTS));
    if (p->scale == 0) p->scale = 1 / gt_item(loss);
    if (gradient) {
        gt_params_zero_grad(p->model);
        gt_backward(gt_scale(loss, p->scale));
        gt_params_read_grads(p->model, GT_F64, gradient, count);
    }
    const double value = gt_item(loss) * p->scale;
    gt_scope_end(scope);
    if (gt_error(ctx)) nlopt_force_stop(p->solver);
    return value;
}

static void polish(gt_context *ctx, gt_params *model) {
    const int64_t count = gt_params_numel(model);
    double *weights = gt_mutable_data(gt_empty(ctx, GT_F64, GT_DIMS(count)), GT_F64);
    if (gt_params_read(model, GT_F64, weights, count) != GT_OK) return;
    polishing p = {.model = model, .solver = nlopt_create(NLOPT_LD_LBFGS, (unsigned)count)};
    if (!p.solver) {
        gt_fail(ctx, GT_ERROR_MEMORY, "no memory for NLopt");
        return;
    }
    nlopt_set_min_objective(p.solver, objective, &p);
    nlopt_set_vector_storage(p.solver, REMEMBERED_STEPS);
    nlopt_set_maxeval(p.solver, EVALUATIONS);
    /* It may end with a failure once rounding stops its line search. The error of its result decides instead. */
    double value = NAN;
    nlopt_optimize(p.solver, weights, &value);
    gt_params_write(model, GT_F64, weights, count);
    if (!gt_error(ctx)) printf("L-BFGS: residual %.2e in %d calls\n", value / p.scale, nlopt_get_numevals(p.solver));
    nlopt_destroy(p.solver);
}
#endif

static double page_x(double t) { return 50 + 560 * t; }
static double page_y(double u) { return 150 - 120 * u; }

static void draw_curve(FILE *file, const double *u, const char *style, const char *label, int row) {
    fprintf(file, "<path fill='none' %s d='M 480 %d h 30", style, 30 + 20 * row);
    for (int i = 0; i < PLOTTED; i++) {
        fprintf(file, " %c %.1f %.1f", i ? 'L' : 'M', page_x(i / (PLOTTED - 1.0)), page_y(u[i]));
    }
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
        for (int i = 0; i <= 2; i++) {
            fprintf(file,
                    "<text x='42' y='%.0f' text-anchor='end'>%d</text><text x='%.0f' y='290' "
                    "text-anchor='middle'>%g</text>\n",
                    page_y(i - 1) + 4, i - 1, page_x(i / 2.0), i / 2.0);
        }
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
    gt_params *model = new_model(ctx);
    train(ctx, model, steps);

    double truth[PLOTTED];
    double learned[PLOTTED] = {0};
    double error = compare(model, truth, learned);
    double wanted = goal;
#ifdef HAVE_NLOPT
    if (!gt_error(ctx)) printf("largest error after Adam: %.2e\n", error);
    wanted = fmin(goal, fmax(error / least_gain, close_enough));
    polish(ctx, model);
    error = compare(model, truth, learned);
#endif
    plot(ctx, output, truth, learned);
    const bool reached = !gt_error(ctx) && error < wanted;
    if (gt_error(ctx)) {
        fprintf(stderr, "%s\n", gt_error_message(ctx));
    } else {
        printf("largest error against the exact solution: %.2e (goal: %.2g)\nwrote %s\n", error, wanted, output);
    }
    gt_context_free(ctx);
    return reached ? 0 : 1;
}
