/* Loops as users write them: those that must keep their plan, and the recipes of docs/replay.md. */
#include "fixture.h"

/* ---- Steady loops, in which only the checks call the step */

static gt_plan *other_plan;

STEP(train_only_w) {
    gt_zero_grad(x);
    gt_freeze(x);
    gt_params_thaw(params, NULL);
    train(NULL);
}

STEP(train_only_x) {
    gt_params_freeze(params, NULL);
    gt_require_grad(x);
    accumulate(NULL);
}

static void sometimes_the_other_plan(int round) {
    if (round % 5 == 0) gt_replay(other_plan, NULL);
}

static gt_tensor doubled(gt_tensor grad, void *unused CK_ATTRIBUTE_UNUSED) { return gt_scale(grad, 2); }

static void eager_calls(int round) {
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor probe = gt_require_grad(gt_clone(x));
    gt_add_grad_hook(probe, doubled, NULL, NULL);
    gt_backward(total(gt_mul(probe, w)));
    gt_copy(out, gt_exp(w));
    gt_freeze(w);
    gt_require_grad(w);
    gt_optimizer_set_lr(optimizer, 1.0 / (1 + round));
    gt_optimizer_set_lr_scale(optimizer, NULL, 1 + round % 2);
    gt_scope_end(scope);
}

static void sometimes_update(int round) {
    if (round % 4 != 0) return;
    gt_optimizer_step(optimizer);
    gt_optimizer_zero_grad(optimizer);
}

static void log_and_evaluate(int round) {
    const gt_scope scope = gt_no_grad_begin(ctx);
    gt_item(total(gt_mul(gt_grad(w), w)));
    double *data = gt_mutable_data(x, GT_F64);
    data[0] = round;
    gt_scope_end(scope);
}

TEST_EACH(a_steady_loop_keeps_its_plan, 4) {
    static const struct {
        void (*step)(void *unused);
        void (*between)(int round);
    } loops[] = {
        {train_only_w, sometimes_the_other_plan},
        {train, eager_calls},
        {accumulate, sometimes_update},
        {train, log_and_evaluate},
    };
    build_fixture();
    if (_i == 0) other_plan = gt_capture(ctx, train_only_x, NULL);
    settle(loops[_i].step);
    for (int round = 0; round < 80; round++) {
        loops[_i].between(round);
        gt_replay(plan, NULL);
    }
    ck_assert_int_eq(step_calls, 2);
}

/* ---- Loops that alternate */

static int calls_with[2];

static void count_and_train(void *count) {
    ++*(int *)count;
    train(NULL);
}

/* A plan that went back and forth would call the step for both, to plan and to check. */
TEST_EACH(a_loop_of_two_pointers_keeps_the_plan_of_one, 3) {
    enum { REPLAYS = 1200, FEW = 20 };
    const int run_length = (int[]){1, 3, 10}[_i];
    build_fixture();
    plan = gt_capture(ctx, count_and_train, &calls_with[0]);
    for (int i = 0; i < 2 * REPLAYS; i++) {
        if (i == REPLAYS) calls_with[0] = calls_with[1] = 0;
        gt_replay(plan, &calls_with[i / run_length % 2]);
    }
    ck_assert_int_ge(calls_with[0] + calls_with[1], REPLAYS / 2);
    ck_assert_int_lt(calls_with[0] + calls_with[1], REPLAYS / 2 + FEW);
}

TEST(long_phases_each_get_a_plan) {
    enum { PHASES = 12, REPLAYS = 300, FEW = 10 };
    build_fixture();
    plan = gt_capture(ctx, count_and_train, &calls_with[0]);
    for (int phase = 0; phase < PHASES; phase++) {
        int *count = &calls_with[phase % 2];
        *count = 0;
        for (int i = 0; i < REPLAYS; i++) {
            gt_replay(plan, count);
        }
        ck_assert_int_lt(*count, FEW);
    }
}

/* ---- Numbers that change */

enum { CAPACITY = 40, DRAWS = 500 };

static gt_tensor filled;
static int64_t plain_filled;

STEP(sample_below_a_number) { gt_copy(labels, gt_uniform(ctx, GT_I64, GT_DIMS(DRAWS), 0, (double)plain_filled)); }

TEST(a_buffer_that_grows_late_is_reported_and_then_followed) {
    labels = gt_full(ctx, GT_I64, GT_DIMS(DRAWS), 0);
    plain_filled = 1;
    settle(sample_below_a_number);
    do {
        ck_assert_int_lt(++plain_filled, 6);
    } while (gt_replay(plan, NULL) == GT_OK);
    expect_error(0, GT_ERROR_GRAPH, "gt_uniform does other work");
    for (; plain_filled < CAPACITY; plain_filled += step_calls % 10 == 0) {
        gt_replay(plan, NULL);
        expect_values(gt_max(labels, GT_ALL_AXES, false), (double)plain_filled - 1);
    }
}

STEP(sample_below_a_tensor) {
    gt_copy(labels, gt_remainder(gt_uniform(ctx, GT_I64, GT_DIMS(DRAWS), 0, 0x1p53), filled));
}

TEST(the_bound_of_a_draw_may_be_a_tensor) {
    labels = gt_full(ctx, GT_I64, GT_DIMS(DRAWS), 0);
    filled = gt_full(ctx, GT_I64, GT_NO_DIMS, 1);
    settle(sample_below_a_tensor);
    for (int64_t count = 1; count < CAPACITY; count++) {
        gt_write(filled, GT_I64, &count, 1);
        gt_replay(plan, NULL);
        expect_values(gt_min(labels, GT_ALL_AXES, false), 0);
        expect_values(gt_max(labels, GT_ALL_AXES, false), (double)count - 1);
    }
    ck_assert_int_eq(step_calls, 2);
}

enum { HEADS = 2, WIDTH = 4, ROW_AXIS = 2 };

static gt_tensor q, k, v, keys, values, position;

STEP(decode) {
    const gt_rope_options rope = {.position = position};
    const gt_tensor slots = gt_arange(ctx, GT_I64, 0, CAPACITY, 1);
    const gt_tensor is_new = gt_unsqueeze(gt_eq(slots, position), -1);
    gt_copy(keys, gt_where(is_new, gt_rope(k, rope), keys));
    gt_copy(values, gt_where(is_new, v, values));
    const gt_tensor y =
        gt_attention(gt_rope(q, rope), keys, values, (gt_attention_options){.mask = gt_le(slots, position)});
    gt_copy(out, y);
}

TEST(a_decoding_step_takes_its_position_from_a_tensor) {
    const gt_dims whole = GT_DIMS(1, HEADS, CAPACITY, WIDTH);
    const gt_tensor all[] = {noise(GT_F64, whole), noise(GT_F64, whole), noise(GT_F64, whole)};
    const gt_tensor expected =
        gt_attention(gt_rope(all[0], (gt_rope_options){0}), gt_rope(all[1], (gt_rope_options){0}), all[2],
                     (gt_attention_options){.causal = true});
    const gt_dims one = GT_DIMS(1, HEADS, 1, WIDTH);
    q = noise(GT_F64, one);
    k = noise(GT_F64, one);
    v = noise(GT_F64, one);
    out = noise(GT_F64, one);
    keys = gt_full(ctx, GT_F64, whole, NAN);
    values = gt_full(ctx, GT_F64, whole, NAN);
    position = gt_full(ctx, GT_I64, GT_NO_DIMS, 0);
    settle(decode);
    for (int64_t at = 0; at < CAPACITY; at++) {
        gt_copy(q, gt_narrow(all[0], ROW_AXIS, at, 1));
        gt_copy(k, gt_narrow(all[1], ROW_AXIS, at, 1));
        gt_copy(v, gt_narrow(all[2], ROW_AXIS, at, 1));
        gt_write(position, GT_I64, &at, 1);
        gt_replay(plan, NULL);
        expect_close(out, gt_narrow(expected, ROW_AXIS, at, 1), 1e-13);
    }
    ck_assert_int_eq(step_calls, 2);
}
