/* Defines an op with a raw-pointer forward, checks its gradient, and shows the report on a wrong one.
 * The op is softsign: y = x / (1 + |x|), so dy/dx = (1 - |y|)^2. */
#include <gradtape/gradtape.h>
#include <math.h>

typedef void backward_function(const gt_backward_args *args, gt_tensor *input_grads);

/* Written in differentiable ops on the saved result, so higher orders come for free. */
static void softsign_backward(const gt_backward_args *args, gt_tensor *input_grads) {
    const gt_tensor y = args->saved[0];
    input_grads[0] = gt_mul(args->grad, gt_pow_scalar(gt_add_scalar(gt_abs(y), -1), 2));
}

/* The slip: it forgets the square. */
static void wrong_backward(const gt_backward_args *args, gt_tensor *input_grads) {
    const gt_tensor y = args->saved[0];
    input_grads[0] = gt_mul(args->grad, gt_sub(gt_scalar_like(y, 1), gt_abs(y)));
}

static gt_tensor softsign(gt_tensor x, backward_function *backward) {
    gt_context *ctx = gt_context_of(x);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor y = gt_empty(ctx, GT_F64, gt_shape(x));
    const double *in = gt_data(gt_contiguous(x), GT_F64); /* NULL on any error, a wrong dtype included */
    double *out = gt_mutable_data(y, GT_F64);
    const int64_t count = in && out ? gt_numel(x) : 0;
    for (int64_t i = 0; i < count; i++) {
        out[i] = in[i] / (1 + fabs(in[i]));
    }
    const gt_closure closure = {.name = "softsign",
                                .backward = backward,
                                .inputs = &x,
                                .input_count = 1,
                                .saved = &y,
                                .saved_count = 1,
                                .higher_order = true};
    return gt_scope_return(scope, gt_record(y, &closure));
}

static gt_tensor apply(const gt_tensor *inputs, void *user) { return softsign(inputs[0], *(backward_function **)user); }

int main(void) {
    gt_context *ctx = gt_context_new(NULL);
    const gt_tensor x = gt_normal(ctx, GT_F64, GT_DIMS(2, 3), 0, 1);
    puts("softsign(x):");
    gt_print(stdout, softsign(x, softsign_backward));

    backward_function *backward = softsign_backward;
    const gt_gradcheck_report right = gt_gradcheck(apply, &x, 1, &backward, &(gt_gradcheck_options){.order = 2});
    printf("right backward: %s\n", right.message);

    backward = wrong_backward;
    const gt_gradcheck_report wrong = gt_gradcheck(apply, &x, 1, &backward, NULL);
    printf("wrong backward: %s\n", wrong.message);

    gt_context_free(ctx);
    return right.passed && !wrong.passed && wrong.status == GT_OK ? 0 : 1;
}
