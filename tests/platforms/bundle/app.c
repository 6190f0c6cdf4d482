/* Trains, checks gradients and misuses gradtape, with nothing but a bundle and the C library of a desktop or a board.
 */
#include <gradtape/gradtape.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static gt_context *ctx;
static int failures;

static void expect(bool holds, const char *what) {
    if (!holds || gt_error(ctx)) {
        printf("FAILED: %s. %s\n", what, gt_error_message(ctx));
        failures++;
    }
    gt_clear_error(ctx);
}

static void expect_message(const char *part) {
    if (strstr(gt_error_message(ctx), part))
        gt_clear_error(ctx);
    else
        expect(false, part);
}

static void train(void) {
    static const float points[] = {0, 0, 0, 1, 1, 0, 1, 1};
    static const int64_t either[] = {0, 1, 1, 0};
    const gt_tensor x = gt_from_data(ctx, GT_F32, GT_DIMS(4, 2), points);
    const gt_tensor labels = gt_from_data(ctx, GT_I64, GT_DIMS(4), either);
    gt_params *params = gt_params_new(ctx, GT_F32);
    const gt_layer hidden = gt_params_linear(params, 2, 8, 0, "fc%d", 1);
    const gt_layer head = gt_params_linear(params, 8, 2, 0, "fc%zu", (size_t)2);
    expect(gt_params_has(params, "fc2.bias"), "a name is formatted");
    gt_optimizer *adam = gt_params_adam(params, NULL, gt_adam_defaults(0.05));
    double last = INFINITY;
    for (int step = 0; step < 200; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        const gt_tensor logits = gt_linear(gt_tanh(gt_linear(x, hidden.weight, hidden.bias)), head.weight, head.bias);
        const gt_tensor loss = gt_cross_entropy(logits, labels);
        gt_optimizer_zero_grad(adam);
        gt_backward(loss);
        gt_optimizer_step(adam);
        last = gt_item(loss);
        gt_scope_end(scope);
    }
    expect(last < 0.01, "exclusive or is learnt");
}

static gt_tensor smooth(const gt_tensor *x, void *user) {
    (void)user;
    return gt_softmax(gt_sin(gt_matmul(x[0], x[1])), 1);
}

static gt_tensor half_detached(const gt_tensor *x, void *user) {
    (void)user;
    return gt_mul(x[0], gt_detach(x[0]));
}

static void check_gradients(gt_dtype dtype) {
    const gt_tensor x[] = {gt_require_grad(gt_uniform(ctx, dtype, GT_DIMS(3, 5), -1, 1)),
                           gt_require_grad(gt_normal(ctx, dtype, GT_DIMS(5, 4), 0, 1))};
    gt_gradcheck_report report = gt_gradcheck(smooth, x, 2, NULL, NULL);
    expect(report.passed && strstr(report.message, "passed: 35 entries"), report.message);
    report = gt_gradcheck(half_detached, x, 1, NULL, NULL);
    expect(!report.passed && strstr(report.message, "by backward"), report.message);
}

static void misuse(void) {
    const gt_tensor x = gt_full(ctx, GT_F32, GT_DIMS(2, 3), 1);
    gt_narrow(x, 1, 5000000000, 1);
    expect_message("5000000000");
    gt_add(x, gt_full(ctx, GT_F32, GT_DIMS(4), 1));
    expect_message("[2, 3]");
    gt_arange(ctx, GT_F32, 0.5, 1e10, -2.5e-7);
    expect_message("steps of -2.5e-07 do not lead from 0.5 to 1e+10");
    gt_empty(ctx, GT_U8, GT_DIMS((int64_t)1 << 55));
    expect_message("bytes were refused");
}

/* With the argument "f64", it checks that dtype too. */
int main(int argc, char **argv) {
    ctx = gt_context_new(NULL);
    train();
    check_gradients(GT_F32);
    if (argc > 1 && strcmp(argv[1], "f64") == 0) check_gradients(GT_F64);
    misuse();
    gt_print(stdout, gt_arange(ctx, GT_F32, -1.25, 2, 1.5));
    printf("%d failures with the %s kernels\n", failures, gt_instruction_set(ctx));
    gt_context_free(ctx);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
