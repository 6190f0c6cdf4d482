/* Optimizers and clipping. */
#include "support.h"

TEST(a_step_invalidates_the_graph) {
    const gt_tensor w = LEAF(2), square = gt_mul(w, w);
    gt_set_grad(w, VECTOR(1));
    gt_optimizer_step(gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 0.1}));
    expect_error(gt_backward(square), GT_ERROR_GRAPH, "written to");
}

TEST(leaves_that_share_storage_both_update_it) {
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(2, 2), 0));
    const gt_tensor tied = gt_require_grad(gt_detach(gt_transpose(w, 0, 1)));
    gt_backward(total(gt_add(w, gt_scale(tied, 10))));
    gt_optimizer_step(gt_sgd_new(TENSORS(w, tied), (gt_sgd_options){.lr = 1}));
    expect_values(w, -11, -11, -11, -11);
}

TEST(clipping_in_corners) {
    const gt_tensor w = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(4), 1));
    gt_set_grad(w, gt_full(ctx, GT_F32, GT_DIMS(4), 0x1p70));
    expect_error(gt_clip_grad_norm(TENSORS(w, w), 1), GT_ERROR_ARGUMENT, "are the same tensor");
    ck_assert(gt_clip_grad_norm(&w, 1, 1) == 0x1p71);
    expect_values(gt_grad(w), 0.5, 0.5, 0.5, 0.5);
    gt_backward_with(total(gt_exp(w)), GT_NONE, GT_CREATE_GRAPH);
    expect_error(gt_clip_grad_norm(&w, 1, 1), GT_ERROR_GRAPH, "has a history");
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

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    gt_require_grad(m);
    expect_error(gt_adam_new(&m, 1, (gt_adam_options){.lr = 1}), GT_ERROR_ARGUMENT, "gt_adam_defaults");
    expect_error(gt_sgd_new(&m, 1, (gt_sgd_options){.nesterov = true}), GT_ERROR_ARGUMENT, "needs a momentum");
    expect_error(gt_sgd_new(TENSORS(m, m), (gt_sgd_options){0}), GT_ERROR_ARGUMENT, "the same tensor");
    gt_optimizer *sgd = gt_sgd_new(&m, 1, (gt_sgd_options){.momentum = 0.5});
    expect_error(gt_optimizer_set_lr(sgd, NAN), GT_ERROR_ARGUMENT, "lr is nan");
    expect_error(gt_optimizer_state(sgd, (gt_named[1]){0}, 1), GT_ERROR_ARGUMENT, "room for 1");
    gt_optimizer_free(sgd);
    expect_error(gt_optimizer_step(sgd), GT_ERROR_EXPIRED, "has been freed");
}
