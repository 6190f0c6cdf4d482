/* Trains a small network to tell three spiral arms apart. */
#include <gradtape/gradtape.h>
#include <math.h>

enum { POINTS = 300, ARMS = 3, HIDDEN = 32, STEPS = 500 };

int main(void) {
    double points[POINTS][2];
    int64_t arms[POINTS];
    for (int i = 0; i < POINTS; i++) {
        arms[i] = i % ARMS;
        const double radius = 0.1 + (double)i / POINTS;
        const double angle = 5 * radius + 2.094 * (double)arms[i];
        points[i][0] = radius * cos(angle);
        points[i][1] = radius * sin(angle);
    }

    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor x = gt_from_data(ctx, GT_F64, GT_DIMS(POINTS, 2), points);
    const gt_tensor labels = gt_from_data(ctx, GT_I64, GT_DIMS(POINTS), arms);
    gt_params *params = gt_params_new(ctx, GT_F64);
    const gt_layer fc1 = gt_params_linear(params, 2, HIDDEN, 0, "fc1");
    const gt_layer fc2 = gt_params_linear(params, HIDDEN, ARMS, 0, "fc2");
    gt_optimizer *adam = gt_params_adam(params, NULL, gt_adam_defaults(0.02));

    double accuracy = 0;
    for (int step = 1; step <= STEPS && !gt_error(ctx); step++) {
        const gt_scope scope = gt_scope_begin(ctx); /* owns this step's tensors */
        const gt_tensor hidden = gt_relu(gt_linear(x, fc1.weight, fc1.bias));
        const gt_tensor logits = gt_linear(hidden, fc2.weight, fc2.bias);
        const gt_tensor loss = gt_cross_entropy(logits, labels);
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        if (step % 100 == 0) {
            accuracy = gt_item(gt_sum(gt_eq(gt_argmax(logits, 1, false), labels), GT_ALL_AXES, false)) / POINTS;
            printf("step %d: loss %.4f, accuracy %.2f\n", step, gt_item(loss), accuracy);
        }
        gt_scope_end(scope);
    }

    /* Errors are sticky, so one check covers every call above. */
    if (gt_error(ctx)) fprintf(stderr, "%s\n", gt_error_message(ctx));
    gt_context_free(ctx);
    return accuracy > 0.95 ? 0 : 1;
}
