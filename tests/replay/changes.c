/* What changes between replays: a plan notices it and calls the step, or a check reports it. */
#include "fixture.h"

STEP(differentiate) {
    gt_zero_grad(w);
    accumulate(NULL);
}

static gt_tensor times_number(gt_tensor grad, void *number) { return gt_scale(grad, *(double *)number); }

/* ---- Changes that a plan notices */

TEST(a_hook_may_be_replaced_by_one_with_the_same_pointers) {
    static double factor;
    build_fixture();
    factor = 2;
    gt_add_grad_hook(w, times_number, &factor, NULL);
    settle(differentiate);
    gt_remove_grad_hooks(w);
    factor = 5;
    gt_add_grad_hook(w, times_number, &factor, NULL);
    gt_replay(plan, NULL);
    expect_values(gt_grad(w), 5, 10);
}

STEP(through_a_view) { gt_backward(total(gt_mul(w, gt_narrow(x, 0, 0, 1)))); }

TEST(a_view_of_shared_memory_may_thaw_as_another_freezes) {
    build_fixture();
    const gt_tensor flat = VECTOR(3, 3);
    const gt_tensor other = gt_require_grad(gt_narrow(flat, 0, 0, 1));
    x = gt_narrow(flat, 0, 1, 1);
    gt_freeze(x);
    settle(through_a_view);
    gt_freeze(other);
    gt_require_grad(x);
    gt_replay(plan, NULL);
    expect_values(gt_grad(x), 7);
}

TEST(a_constant_may_become_a_leaf) {
    build_fixture();
    settle(differentiate);
    gt_require_grad(x);
    gt_replay(plan, NULL);
    expect_values(gt_grad(x), 3, 4);
}

TEST(a_handle_may_end_and_be_replaced) {
    build_fixture();
    settle(differentiate);
    gt_release(x);
    expect_error(gt_replay(plan, NULL), GT_ERROR_EXPIRED, "gt_mul: got a tensor that was released");
    x = VECTOR(5, 6);
    gt_replay(plan, NULL);
    expect_values(gt_grad(w), 5, 6);
}

STEP(clip_set) { gt_copy(out, gt_params_clip_grad_norm_tensor(params, 1)); }

TEST(a_set_may_grow) {
    build_fixture();
    settle(clip_set);
    const gt_tensor head = gt_params_add(params, VECTOR(0), "head");
    gt_set_grad(head, VECTOR(100));
    gt_replay(plan, NULL);
    expect_values(out, 100, 100);
    gt_params_free(params);
    expect_error(gt_replay(plan, NULL), GT_ERROR_EXPIRED, "the parameter set has been freed");
}

TEST(modes_are_followed) {
    build_fixture();
    settle(differentiate);
    const gt_scope scope = gt_no_grad_begin(ctx);
    expect_error(gt_replay(plan, NULL), GT_ERROR_GRAPH, "recording was off");
    gt_scope_end(scope);
    settle(differentiate);
    gt_copy(x, VECTOR(INFINITY));
    gt_set_anomaly_mode(ctx, true);
    expect_error(gt_replay(plan, NULL), GT_ERROR_NOT_FINITE, "gt_mul");
}

TEST(an_input_may_hold_a_copy_of_a_recorded_result) {
    build_fixture();
    settle(differentiate);
    gt_copy(x, gt_exp(w));
    expect_error(gt_replay(plan, NULL), GT_ERROR_GRAPH, "gt_slice_scatter");
}

TEST(a_parameter_that_joins_late_may_get_an_optimizer_and_lose_it) {
    build_fixture();
    const gt_tensor head = gt_params_add(params, VECTOR(0), "head");
    settle(train);
    gt_optimizer *own = gt_params_sgd(params, "head", (gt_sgd_options){.lr = 1});
    for (int i = 0; i < 10; i++) {
        ck_assert_int_eq(gt_replay(plan, NULL), GT_OK);
    }
    gt_set_grad(head, VECTOR(1));
    settle(train);
    gt_optimizer_free(own);
    expect_error(gt_replay(plan, NULL), GT_ERROR_ARGUMENT, "'head' joined the set after");
}

TEST(a_parameter_that_joins_late_may_get_a_gradient) {
    build_fixture();
    const gt_tensor head = gt_params_add(params, VECTOR(0), "head");
    settle(train);
    gt_set_grad(head, VECTOR(1));
    expect_error(gt_replay(plan, NULL), GT_ERROR_ARGUMENT, "'head' joined the set after");
}

STEP(freeze_and_restore) {
    const bool was_trained = gt_requires_grad(w);
    gt_freeze(w);
    gt_copy(out, gt_exp(w));
    if (was_trained) gt_require_grad(w);
}

TEST(a_step_may_ask_whether_a_leaf_is_frozen) {
    build_fixture();
    settle(freeze_and_restore);
    gt_freeze(w);
    gt_replay(plan, NULL);
    ck_assert(!gt_requires_grad(w));
}

STEP(update) { gt_optimizer_step(optimizer); }

TEST(a_gradient_may_come_and_go) {
    build_fixture();
    const gt_tensor zeros = gt_grad(w);
    settle(update);
    gt_copy(zeros, x);
    gt_replay(plan, NULL);
    expect_values(w, 2.5, 3);
    settle(update);
    gt_copy(w, x);
    gt_zero_grad(w);
    gt_replay(plan, NULL);
    expect_values(w, 1, 2);
    gt_optimizer_free(optimizer);
    expect_error(gt_replay(plan, NULL), GT_ERROR_EXPIRED, "the optimizer has been freed");
}

STEP(write_gradient) { gt_copy(gt_grad(w), x); }

TEST(zeros_that_the_user_holds_stay_the_gradient) {
    build_fixture();
    const gt_tensor held = gt_grad(w);
    settle(write_gradient);
    gt_copy(held, VECTOR(2));
    update(NULL);
    expect_values(w, 2, 3);
}

STEP(write_held_gradient_and_update) {
    gt_copy(kept, x);
    update(NULL);
}

TEST(a_step_may_use_an_older_handle_on_a_gradient) {
    build_fixture();
    kept = gt_grad(w);
    plan = gt_capture(ctx, write_held_gradient_and_update, NULL);
    for (int i = 0; i < 3; i++) {
        gt_replay(plan, NULL);
    }
    expect_values(w, 1, 0);
}

STEP(train_rows) {
    gt_zero_grad(w);
    gt_backward(total(gt_embedding(w, labels)));
    update(NULL);
}

TEST(weight_decay_may_start_where_only_some_rows_were_updated) {
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1 << 14, 1), 1));
    labels = INDICES(1);
    optimizer = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1});
    settle(train_rows);
    gt_optimizer_set_weight_decay(optimizer, NULL, 0.25);
    gt_replay(plan, NULL);
    expect_values(gt_select(w, 0, 0), 0.75);
}

static void look_up(int64_t count) { gt_backward(total(gt_embedding(w, gt_full(ctx, GT_I64, GT_DIMS(count), 1)))); }

STEP(update_and_drop) {
    update(NULL);
    gt_zero_grad(w);
}

/* One of the counts gives a list of the same weight as the two lookups. */
TEST_EACH(other_lookups_may_come_before_an_update, 12) {
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1 << 14, 1), 0));
    optimizer = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1});
    for (int round = 0; round < 2; round++) {
        look_up(1);
        look_up(1);
        if (round == 0) plan = gt_capture(ctx, update_and_drop, NULL);
        if (round == 1) gt_replay(plan, NULL);
    }
    look_up(1 + _i);
    gt_replay(plan, NULL);
    expect_values(gt_select(w, 0, 1), -5 - _i);
}

STEP(count_and_take_jacobian) {
    gt_copy(x, gt_add_scalar(x, 1));
    gt_copy(out, gt_select(gt_jacobian(gt_sum(gt_sqrt(gt_expand(w, GT_DIMS(9, 2))), GT_DIMS(1), false), w, 0), 0, 0));
}

TEST(a_step_that_branches_on_values_is_always_called) {
    build_fixture();
    plan = gt_capture(ctx, count_and_take_jacobian, NULL);
    for (int i = 0; i < 3; i++) {
        if (i == 2) gt_copy(w, VECTOR(0, 4));
        gt_replay(plan, NULL);
    }
    expect_values(x, 5, 6);
    expect_values(gt_select(out, 0, 1), 0.25);
}

STEP(walk_kept_graph) { gt_backward_with(kept, GT_NONE, GT_RETAIN_GRAPH); }

TEST(every_value_that_an_older_graph_saved_is_watched) {
    enum { LENGTH = 1000 };
    w = LEAF(1);
    kept = w;
    for (int i = 0; i < LENGTH; i++) {
        if (i == LENGTH / 2) x = gt_detach(kept);
        kept = gt_sin(kept);
    }
    settle(walk_kept_graph);
    gt_copy(x, w);
    expect_error(gt_replay(plan, NULL), GT_ERROR_GRAPH, "gt_sin saved has been written to");
}

static void scale_by_user(void *factor) { gt_copy(out, gt_scale(x, *(double *)factor)); }

TEST(another_pointer_is_another_step) {
    double factors[] = {2, 3};
    build_fixture();
    plan = gt_capture(ctx, scale_by_user, &factors[0]);
    for (int i = 0; i < 10; i++) {
        gt_replay(plan, &factors[i / 3 % 2]);
        expect_close(out, gt_scale(x, factors[i / 3 % 2]), 0);
    }
}

STEP(replay_twice) {
    gt_replay(plan, NULL);
    gt_replay(plan, NULL);
}

TEST(a_plan_may_be_replayed_inside_another_step) {
    build_fixture();
    plan = gt_capture(ctx, accumulate, NULL);
    gt_plan *outer = gt_capture(ctx, replay_twice, NULL);
    for (int i = 0; i < 3; i++) {
        gt_replay(outer, NULL);
    }
    expect_values(gt_grad(w), 9, 18);
    gt_plan_free(plan);
    expect_error(gt_replay(outer, NULL), GT_ERROR_EXPIRED, "the plan has been freed");
}

/* ---- Changes that only a check can see */

static int64_t knob;

STEP(with_a_number) { gt_backward(total(gt_scale(w, (double)knob))); }
STEP(with_a_bound) { gt_copy(labels, gt_uniform(ctx, GT_I64, GT_DIMS(1), 0, (double)knob)); }
STEP(with_a_shape) { gt_copy(out, total(gt_narrow(x, 0, 0, knob))); }
STEP(with_an_offset) { gt_copy(out, gt_select(gt_exp(x), 0, knob - 1)); }
STEP(with_a_choice) { gt_copy(out, gt_exp(knob == 1 ? x : kept)); }
STEP(with_a_choice_of_results) { gt_copy(out, (gt_tensor[]){gt_exp(x), gt_sin(x)}[knob - 1]); }
STEP(with_a_branch) {
    gt_copy(out, x);
    if (knob == 1) gt_zero_grad(w);
}
STEP(with_a_reading) {
    if (knob == 2) gt_item(labels);
}

TEST_EACH(the_first_replay_reports_other_work, 8) {
    static const struct {
        void (*step)(void *unused);
        const char *text;
    } cases[] = {
        {with_a_number, "gt_replay: gt_scale does other work"},
        {with_a_bound, "gt_uniform does other work"},
        {with_a_shape, "gt_sum does other work"},
        {with_an_offset, "gt_copy does other work"},
        {with_a_choice, "gt_exp does other work"},
        {with_a_choice_of_results, "gt_copy does other work"},
        {with_a_branch, "the step ends early"},
        {with_a_reading, "gt_item does other work"},
    };
    build_fixture();
    kept = gt_clone(x);
    knob = 1;
    plan = gt_capture(ctx, cases[_i].step, NULL);
    knob = 2;
    expect_error(gt_replay(plan, NULL), GT_ERROR_GRAPH, cases[_i].text);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(gt_replay(plan, NULL), GT_OK);
    }
}

TEST(a_later_change_is_reported_by_the_next_check) {
    build_fixture();
    knob = 1;
    settle(with_a_number);
    knob = 2;
    int replays = 0;
    while (gt_replay(plan, NULL) == GT_OK) {
        ck_assert_int_lt(++replays, 4);
    }
    expect_error(0, GT_ERROR_GRAPH, "Put what changes in a tensor");
}

RAW(fill_with_state) { gt_copy(outputs[0], gt_scalar_like(outputs[0], (double)*(const int64_t *)state)); }

STEP(with_a_state) {
    gt_run_raw_kernel(
        ctx,
        &(gt_raw_kernel){
            .run = fill_with_state, .outputs = &out, .output_count = 1, .state = &knob, .state_size = sizeof knob});
}

TEST(a_step_whose_raw_state_differs_at_once_is_always_called) {
    build_fixture();
    knob = 0;
    plan = gt_capture(ctx, with_a_state, NULL);
    for (int i = 0; i < 30; i++) {
        knob = 1 + i / 10;
        gt_replay(plan, NULL);
        expect_values(out, (double)knob, (double)knob);
    }
}

TEST(a_raw_state_that_changes_later_is_reported) {
    build_fixture();
    knob = 1;
    settle(with_a_state);
    knob = 2;
    for (int i = 0; i < 3; i++) {
        gt_replay(plan, NULL);
    }
    expect_error(0, GT_ERROR_GRAPH, "gt_run_raw_kernel has got another state");
}

TEST(checks_become_rare) {
    build_fixture();
    settle(train);
    for (int i = 0; i < 20000; i++) {
        gt_replay(plan, NULL);
    }
    ck_assert_int_eq(step_calls, 9); /* 4, 16, 64, 256 and 1,024 apart, and then 4,096 */
}
