/* Whole training steps. */
#include "models.h"
#include "support.h"

#include <stdlib.h>

static model m;

static void build(void (*builder)(model *m), int64_t batch) {
    m = (model){.ctx = ctx, .dtype = GT_F64, .batch = batch, .length = 8, .batch_norm = true};
    builder(&m);
}

/* The lines of losses.txt; see oracle/make_losses.py. */
TEST_EACH(follows_pytorch_for_twenty_steps, 8) {
    gt_write(gt_random_state(ctx).tensor, GT_I64, &(int64_t){0}, 1);
    build(_i == 0 ? build_cnn : _i == 1 ? build_transformer : build_gru, 4);
    const gt_sgd_options sgd[] = {{0.1, 0, 0, false}, {0.1, 0.9, 0.1, false}, {0.1, 0.9, 0, true}};
    if (_i > 4) m.optimizer = gt_sgd_new(m.params, m.count, sgd[_i - 5]);
    if (_i == 3 || _i == 4)
        m.optimizer = gt_adam_new(m.params, m.count, (gt_adam_options){1e-3, 0.8, 0.9, 1e-3, 0.1, _i == 4, false});
    FILE *file = fopen(FIXTURES "/losses.txt", "r");
    char word[64];
    for (int i = 0; i < 20 * (_i + 1); i++) {
        ck_assert(fscanf(file, "%63s", word) == 1);
        if (i >= 20 * _i) ck_assert_double_eq_tol(train_step(&m), strtod(word, NULL), 1e-9);
    }
    fclose(file);
}

static void (*const builders[])(model *m) = {build_tiny_mlp, build_mlp, build_cnn, build_gru, build_transformer};

static void (*builder)(model *m);
static double first_weight;

static void prepare_model(void) {
    build(builder, 2);
    gt_set_grad(m.params[0], m.params[0]);
    gt_read(gt_narrow(gt_flatten(gt_detach(m.params[0]), 0, -1), 0, 0, 1), GT_F64, &first_weight, 1);
}

static gt_tensor step_once(void) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor result = gt_detach(m.params[0]);
    gt_backward(m.loss(&m));
    gt_optimizer_step(m.optimizer);
    return gt_scope_return(scope, result);
}

static void expect_model_intact(void) {
    ck_assert(*(const double *)gt_data(m.params[0], GT_F64) == first_weight);
    expect_close(gt_grad(m.params[0]), m.params[0], 0);
    for (int i = 1; i < m.count; i++)
        ck_assert(!gt_has_grad(m.params[i]));
}

TEST_EACH(a_step_survives_each_failed_allocation, 3) {
    builder = builders[_i ? _i + 1 : 0];
    fail_each_allocation(prepare_model, step_once, expect_model_intact);
}
