#include "fixture.h"

gt_tensor x, w, out, labels, kept;
gt_optimizer *optimizer;
gt_params *params;
gt_plan *plan;

void build_fixture(void) {
    x = VECTOR(1, 2);
    params = gt_params_new(ctx, GT_F64);
    w = gt_params_add(params, VECTOR(3, 4), "w");
    out = VECTOR(0, 0);
    labels = INDICES(1);
    optimizer = gt_params_sgd(params, NULL, (gt_sgd_options){.lr = 0.5});
}

void accumulate(void *unused CK_ATTRIBUTE_UNUSED) { gt_backward(total(gt_mul(w, x))); }

void train(void *unused) {
    gt_zero_grad(w);
    accumulate(unused);
    gt_optimizer_step(optimizer);
}

void run_raw(void (*run)(const gt_tensor *, const gt_tensor *, const void *), gt_tensor output) {
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = run, .outputs = &output, .output_count = 1});
}
