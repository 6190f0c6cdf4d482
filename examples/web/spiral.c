/* The classifier of ../spiral.c, as functions for a web page to call. page.js does the drawing. */
#include <gradtape/gradtape.h>
#include <math.h>

enum { POINTS = 300, ARMS = 3, HIDDEN = 32 };

static struct {
    gt_context *ctx;
    gt_tensor points, arms; /* F32 [POINTS, 2] and I64 [POINTS] */
    gt_layer fc1, fc2;
    gt_optimizer *adam;
    gt_tensor map; /* the last result of spiral_map */
} model;

static void make_spiral(void) {
    float points[POINTS][2];
    int64_t arms[POINTS];
    for (int i = 0; i < POINTS; i++) {
        arms[i] = i % ARMS;
        const double radius = 0.1 + (double)i / POINTS;
        const double angle = 5 * radius + 2.094 * (double)arms[i];
        points[i][0] = (float)(radius * cos(angle));
        points[i][1] = (float)(radius * sin(angle));
    }
    model.points = gt_from_data(model.ctx, GT_F32, GT_DIMS(POINTS, 2), points);
    model.arms = gt_from_data(model.ctx, GT_I64, GT_DIMS(POINTS), arms);
}

static gt_tensor logits_of(gt_tensor points) {
    const gt_tensor hidden = gt_relu(gt_linear(points, model.fc1.weight, model.fc1.bias));
    return gt_linear(hidden, model.fc2.weight, model.fc2.bias);
}

/* Starts afresh, with random weights. It comes before any other call. */
void spiral_restart(uint32_t seed) {
    gt_context_free(model.ctx);
    model.ctx = gt_context_new(&(gt_options){.seed = seed});
    model.map = GT_NONE;
    make_spiral();
    gt_params *params = gt_params_new(model.ctx, GT_F32);
    model.fc1 = gt_params_linear(params, 2, HIDDEN, 0, "fc1");
    model.fc2 = gt_params_linear(params, HIDDEN, ARMS, 0, "fc2");
    model.adam = gt_params_adam(params, NULL, gt_adam_defaults(0.02));
}

void spiral_step(void) {
    const gt_scope scope = gt_scope_begin(model.ctx);
    gt_optimizer_zero_grad(model.adam);
    gt_backward(gt_cross_entropy(logits_of(model.points), model.arms));
    gt_optimizer_step(model.adam);
    gt_scope_end(scope);
}

double spiral_loss(void) {
    const gt_scope scope = gt_no_grad_begin(model.ctx);
    const double loss = gt_item(gt_cross_entropy(logits_of(model.points), model.arms));
    gt_scope_end(scope);
    return loss;
}

double spiral_accuracy(void) {
    const gt_scope scope = gt_no_grad_begin(model.ctx);
    const gt_tensor is_right = gt_eq(gt_argmax(logits_of(model.points), 1, false), model.arms);
    const double accuracy = gt_item(gt_sum(is_right, GT_ALL_AXES, false)) / POINTS;
    gt_scope_end(scope);
    return accuracy;
}

/* Each arm's probability at the centres of a grid's cells, as [y, x, ARMS]. The grid is a square from -reach to reach.
 * The result is valid until the next call, or a restart. */
const float *spiral_map(int cells, double reach) {
    gt_release(model.map);
    const gt_scope scope = gt_no_grad_begin(model.ctx);
    const double cell = 2 * reach / cells;
    const gt_tensor centres = gt_arange(model.ctx, GT_F32, cell / 2 - reach, reach, cell);
    const gt_tensor x = gt_expand(centres, GT_DIMS(cells, cells));
    const gt_tensor grid = gt_stack((gt_tensor[]){x, gt_transpose(x, 0, 1)}, 2, -1);
    model.map = gt_scope_return(scope, gt_softmax(logits_of(grid), -1));
    return gt_data(model.map, GT_F32);
}

/* [POINTS, 2]. Point i lies on arm i % ARMS. */
const float *spiral_points(void) { return gt_data(model.points, GT_F32); }

int spiral_point_count(void) { return POINTS; }

/* "" if all is well. Errors are sticky, so one check covers every call since the restart. */
const char *spiral_error(void) { return gt_error_message(model.ctx); }
