/* Whole training steps: optimizers, memory, resuming, and the random ops that feed them. */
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
        m.optimizer = gt_adam_new(m.params, m.count, (gt_adam_options){1e-3, 0.8, 0.9, 1e-3, 0.1, _i == 4});
    FILE *file = fopen(FIXTURES "/losses.txt", "r");
    char word[64];
    for (int i = 0; i < 20 * (_i + 1); i++) {
        ck_assert(fscanf(file, "%63s", word) == 1);
        if (i >= 20 * _i) ck_assert_double_eq_tol(train_step(&m), strtod(word, NULL), 1e-9);
    }
    fclose(file);
}

static void (*const builders[])(model *m) = {build_tiny_mlp, build_mlp, build_cnn, build_gru, build_transformer};

TEST_EACH(a_warm_step_calls_no_allocator, 5) {
    restart((gt_options){.threads = 2}, NULL);
    build(builders[_i], 8);
    train_step(&m);
    train_step(&m);
    const gt_memory warm = gt_memory_usage(ctx);
    for (int i = 0; i < 3; i++)
        train_step(&m);
    ck_assert_uint_eq(gt_memory_usage(ctx).allocator_calls, warm.allocator_calls);
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, warm.live_bytes);
}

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

TEST(a_million_steps_of_varying_shapes_hold_memory_flat) {
    const gt_tensor x = noise(GT_F32, GT_DIMS(257)), w = gt_require_grad(noise(GT_F32, GT_NO_DIMS));
    gt_memory early = {0};
    for (int64_t step = 0; step < 1000000; step++) {
        const gt_scope scope = gt_scope_begin(ctx);
        gt_backward(total(gt_mul(gt_narrow(x, 0, 0, step * 37 % 257), w)));
        gt_scope_end(scope);
        if (step == 1000) early = gt_memory_usage(ctx);
    }
    const gt_memory late = gt_memory_usage(ctx);
    ck_assert_uint_eq(late.live_bytes + late.cached_bytes, early.live_bytes + early.cached_bytes);
    ck_assert_uint_eq(late.allocator_calls, early.allocator_calls);
}

TEST(named_state_resumes_a_run) {
    const gt_tensor w = gt_require_grad(guarded(noise(GT_F64, GT_DIMS(3, 2)), true));
    gt_optimizer *adam = gt_adam_new(&w, 1, gt_adam_defaults(0.1));
    gt_named state[6] = {{"w", w}, gt_random_state(ctx)};
    ck_assert_int_eq(gt_optimizer_state(adam, NULL, 0), 4);
    ck_assert_int_eq(gt_optimizer_state(adam, state + 2, 4), 4);
    ck_assert_str_eq(state[5].name, "optimizer.0.exp_avg_sq");
    gt_tensor saved[6], reached = GT_NONE;
    for (int step = 0; step < 9; step++) {
        if (step == 6) reached = gt_clone(w);
        for (int i = 0; i < 6 && step == 3; i++)
            saved[i] = gt_clone(state[i].tensor);
        for (int i = 0; i < 6 && step == 6; i++)
            gt_copy(state[i].tensor, saved[i]);
        gt_set_grad(w, noise(GT_F64, gt_shape(w)));
        gt_optimizer_step(adam);
        gt_optimizer_set_lr(adam, gt_item(state[2].tensor) / 2);
    }
    expect_close(w, reached, 0);
    ck_assert(gt_item(total(gt_abs(gt_sub(w, saved[0])))) > 0);
}

TEST(frozen_and_unused_leaves_stay) {
    const gt_tensor p[] = {LEAF(1), LEAF(1), LEAF(1)};
    gt_optimizer *sgd = gt_sgd_new(p, 3, (gt_sgd_options){.lr = 1, .weight_decay = 0.5});
    gt_freeze(p[1]);
    gt_backward(gt_mul(p[0], p[1]));
    expect_values(gt_grad(p[2]), 0);
    gt_optimizer_step(sgd);
    expect_values(gt_cat(p, 3, 0), -0.5, 1, 1);
    gt_optimizer_zero_grad(sgd);
    gt_copy(gt_grad(gt_require_grad(p[1])), VECTOR(2));
    gt_optimizer_step(sgd);
    expect_values(gt_cat(p, 3, 0), -0.5, -1.5, 1);
}

TEST(clipping) {
    const gt_tensor p[] = {LEAF(0), LEAF(0), LEAF(0)};
    gt_set_grad(p[0], VECTOR(3));
    gt_set_grad(p[2], VECTOR(4));
    ck_assert(gt_clip_grad_norm(p, 3, INFINITY) == 5 && gt_clip_grad_norm(p, 3, 1) == 5);
    expect_values(gt_grad(p[2]), 4 / 5.000001);
}

static void expect_moments(gt_tensor x, double mean, double std) {
    x = gt_cast(x, GT_F64);
    ck_assert_double_eq_tol(gt_item(gt_mean(x, GT_ALL_AXES, false)), mean, 0.02 * std);
    ck_assert_double_eq_tol(sqrt(gt_item(gt_var(x, GT_ALL_AXES, false, 1))), std, 0.02 * std);
}

TEST(distributions) {
    const gt_dims shape = GT_DIMS(100, 50, 8);
    expect_moments(gt_uniform(ctx, GT_F32, shape, 1, 3), 2, 2 / sqrt(12));
    expect_moments(gt_uniform(ctx, GT_U8, shape, 254, 256), 254.5, 0.5);
    expect_moments(gt_normal(ctx, GT_F64, shape, -1, 3), -1, 3);
    expect_moments(gt_kaiming_uniform(ctx, GT_F32, shape, 2), 0, 0.1);
    expect_moments(gt_kaiming_normal(ctx, GT_F32, shape, 2), 0, 0.1);
    expect_moments(gt_xavier_uniform(ctx, GT_F32, shape, 1), 0, 1 / sqrt(600));
    expect_moments(gt_xavier_normal(ctx, GT_F32, shape, 1), 0, 1 / sqrt(600));
    expect_moments(gt_dropout(gt_full(ctx, GT_F32, shape, 1), 0.2, true), 1, 0.5);
    expect_moments(gt_multinomial(VECTOR(1, 0, 3), 40000, true), 1.5, sqrt(0.75));
}

TEST(draws_without_replacement) {
    const gt_tensor ones = gt_full(ctx, GT_F64, GT_DIMS(50), 1), in_order = gt_arange(ctx, GT_I64, 0, 50, 1);
    const gt_tensor orders[] = {gt_randperm(ctx, 50), gt_multinomial(ones, 50, false)};
    for (int i = 0; i < 2; i++) {
        expect_close(gt_scatter_add(ones, 0, orders[i], ones), gt_scale(ones, 2), 0);
        ck_assert(gt_item(total(gt_eq(orders[i], in_order))) < 10);
    }
}
