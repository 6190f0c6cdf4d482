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

int step_calls;
static void (*counted)(void *unused);

static void count_and_call(void *user) {
    step_calls++;
    counted(user);
}

void settle(void (*step)(void *unused)) {
    counted = step;
    plan = gt_capture(ctx, count_and_call, NULL);
    do {
        step_calls = 0;
        ck_assert_int_eq(gt_replay(plan, NULL), GT_OK);
    } while (step_calls > 0);
}
