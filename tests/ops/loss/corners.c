/* Losses: corners and refusals. */
#include "support.h"

static gt_tensor f32(gt_tensor t) { return gt_cast(t, GT_F32); }
static gt_tensor pairs(gt_tensor t) { return gt_reshape(t, GT_DIMS(-1, 2)); }

/* From the composed closure and from the fused one. */
static void expect_gradient(gt_tensor loss, gt_tensor x, gt_tensor expected) {
    expect_close(gt_flatten(recorded_gradient(total(loss), GT_NONE, x), 0, -1), expected, 1e-12);
    expect_close(gt_flatten(gradient_of_sum(loss, x), 0, -1), expected, 1e-12);
}

TEST(bce_of_a_sure_answer_keeps_its_digits) {
    for (int sign = -1; sign <= 1; sign += 2) {
        const gt_tensor x = gt_require_grad(f32(VECTOR(18.0 * sign)));
        const gt_tensor loss = gt_bce_with_logits(x, f32(VECTOR(sign > 0)));
        ck_assert_double_eq_tol(gt_item(loss), 1.5229980e-8, 1e-14);
        ck_assert_double_eq_tol(gt_item(gradient_of_sum(loss, x)), -sign * 1.5229980e-8, 1e-14);
    }
}

TEST(bce_of_infinite_logits) {
    expect_values(gt_bce_with_logits(VECTOR(-INFINITY), VECTOR(0.25)), INFINITY);
    expect_values(gt_bce_with_logits(VECTOR(INFINITY), VECTOR(0)), INFINITY);
    expect_values(gt_bce_with_logits(VECTOR(-INFINITY, INFINITY), VECTOR(0, 1)), 0);
    expect_values(gt_bce_with_logits(VECTOR(NAN), VECTOR(0)), NAN);
    const gt_tensor x = LEAF(-INFINITY, -INFINITY, INFINITY, INFINITY);
    expect_gradient(gt_bce_with_logits(x, VECTOR(0, 0.25, 1, 0)), x, VECTOR(0, -0.0625, 0, 0.25));
}

TEST(huber_loss_is_square_then_straight) {
    const gt_tensor x = LEAF(1, -2, 5, -INFINITY);
    expect_values(gt_huber_loss(gt_narrow(x, 0, 0, 3), VECTOR(0, 0, 0), 2), (0.5 + 2 + 8) / 3);
    expect_gradient(gt_huber_loss(x, VECTOR(0, 0, 0, 0), 2), x, VECTOR(0.25, -0.5, 0.5, -0.5));
    expect_values(gt_huber_loss(VECTOR(NAN), VECTOR(0), 1), NAN);
    const gt_tensor far = LEAF(1000);
    expect_gradient(gt_huber_loss(far, VECTOR(0), INFINITY), far, VECTOR(1000));
}

TEST(a_logit_of_minus_infinity_rules_its_class_out) {
    const gt_tensor x = gt_require_grad(pairs(VECTOR(3, -INFINITY)));
    const gt_tensor weight = LEAF(2, 3);
    const gt_tensor of_label = gt_cross_entropy(x, INDICES(0));
    const gt_tensor of_one_hot =
        gt_cross_entropy_probabilities(x, pairs(VECTOR(1, 0)), (gt_cross_entropy_options){.weight = weight});
    expect_values(of_label, 0);
    expect_values(of_one_hot, 0);
    ck_assert(!signbit(gt_item(of_label)) && !signbit(gt_item(of_one_hot)));
    expect_gradient(of_label, x, VECTOR(0, 0));
    expect_values(recorded_gradient(of_one_hot, GT_NONE, weight), 0, 0);
    expect_gradient(of_one_hot, x, VECTOR(0, 0));
    expect_values(gt_cross_entropy(x, INDICES(1)), INFINITY);
    expect_gradient(gt_cross_entropy(x, INDICES(1)), x, VECTOR(1, -1));
    expect_values(gt_cross_entropy_with(x, INDICES(0), (gt_cross_entropy_options){.label_smoothing = 0.1}), INFINITY);
}

TEST(an_ignored_samples_infinite_gradient_spoils_no_second_derivative) {
    const gt_tensor logits = gt_require_grad(noise(GT_F64, GT_DIMS(2, 3)));
    const gt_cross_entropy_options options = {.per_sample = true, .ignored_labels = GT_DIMS(2)};
    const gt_tensor losses = gt_cross_entropy_with(logits, INDICES(2, 0), options);
    const gt_tensor slope = recorded_gradient(losses, VECTOR(INFINITY, 1), logits);
    expect_values(gt_select(gradient_of_sum(gt_mul(slope, slope), logits), 0, 0), 0, 0, 0);
}

TEST(ignored_samples_may_hold_anything) {
    const gt_cross_entropy_options options = {.ignored_labels = GT_DIMS(-100), .label_smoothing = 0.5};
    const gt_tensor x = gt_require_grad(pairs(VECTOR(NAN, INFINITY, 0, 0)));
    const gt_tensor loss = gt_cross_entropy_with(x, INDICES(-100, 1), options);
    expect_values(loss, log(2));
    expect_gradient(loss, x, VECTOR(0, 0, 0.25, -0.25));
    const gt_tensor of_none = gt_cross_entropy_with(x, INDICES(-100, -100), options);
    expect_values(of_none, NAN);
    expect_gradient(of_none, x, VECTOR(0, 0, 0, 0));
}

TEST(a_mean_survives_a_sample_that_overflows) {
    const gt_tensor x = pairs(VECTOR(1e308, -1e308, 0, -1000));
    expect_values(gt_cross_entropy(x, INDICES(1, 0)), 1e308);
    const gt_cross_entropy_options per_sample = {.per_sample = true};
    expect_values(gt_cross_entropy_probabilities(x, pairs(VECTOR(0.75, 0.25, 0, 1)), per_sample), 5e307, 1000);
}

TEST(soft_targets_near_one_keep_their_gradient) {
    const gt_tensor x = gt_require_grad(f32(pairs(VECTOR(0, log(3e-10)))));
    const gt_tensor loss =
        gt_cross_entropy_probabilities(x, f32(pairs(VECTOR(1, 1e-10))), (gt_cross_entropy_options){0});
    expect_close(gt_scale(recorded_gradient(loss, GT_NONE, x), 1e10), f32(pairs(VECTOR(-2, 2))), 1e-5);
    expect_close(gt_scale(gradient_of_sum(loss, x), 1e10), f32(pairs(VECTOR(-2, 2))), 1e-5);
}

TEST(bce_refuses_a_target_that_was_refilled) {
    const gt_tensor target = VECTOR(1, 0);
    const gt_tensor loss = gt_bce_with_logits(LEAF(0, 0), target);
    gt_copy(target, VECTOR(0, 1));
    expect_error(gt_backward(loss), GT_ERROR_GRAPH, "gt_bce_with_logits saved has been written to");
}

TEST(misplaced_targets_get_the_right_advice) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    const gt_cross_entropy_options usual = {0};
    expect_error(gt_cross_entropy(m, m), GT_ERROR_DTYPE, "gt_cross_entropy_probabilities takes one-hot");
    expect_error(gt_cross_entropy(m, gt_cast(m, GT_I64)), GT_ERROR_SHAPE, "gt_cross_entropy_probabilities");
    expect_error(gt_cross_entropy(m, VECTOR(0, 1)), GT_ERROR_DTYPE, "and gt_cast converts the numbers of classes");
    expect_error(gt_cross_entropy_probabilities(m, INDICES(0, 1), usual), GT_ERROR_SHAPE,
                 "gt_cross_entropy_with takes labels");
    expect_error(gt_cross_entropy_probabilities(m, gt_cast(m, GT_I64), usual), GT_ERROR_DTYPE, "the target");
}

TEST(bad_options_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    const gt_tensor labels = INDICES(0, 1);
    expect_error(gt_huber_loss(m, m, 0), GT_ERROR_ARGUMENT, "delta is 0");
    expect_error(gt_huber_loss(m, m, NAN), GT_ERROR_ARGUMENT, "must be above 0");
    expect_error(gt_cross_entropy_with(m, labels, (gt_cross_entropy_options){.weight = VECTOR(1, 2)}), GT_ERROR_SHAPE,
                 "the weight");
    expect_error(gt_cross_entropy_with(m, labels, (gt_cross_entropy_options){.weight = LEAF(1, 2, 3)}),
                 GT_ERROR_ARGUMENT, "gt_detach it");
    expect_error(gt_cross_entropy_probabilities(m, m, (gt_cross_entropy_options){.ignored_labels = GT_DIMS(0)}),
                 GT_ERROR_ARGUMENT, "no labels to ignore");
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_mse_loss(m, VECTOR(1, 2, 3)), GT_ERROR_SHAPE, "the target");
    expect_error(gt_cross_entropy(VECTOR(1), INDICES(0)), GT_ERROR_SHAPE, "logits [N, C]");
    expect_error(gt_cross_entropy(m, INDICES(0, 3)), GT_ERROR_ARGUMENT, "label 3 of sample 1");
    expect_error(gt_cross_entropy_with(m, INDICES(0, 1), (gt_cross_entropy_options){.ignored_labels = {.at = {1}}}),
                 GT_ERROR_ARGUMENT, "ignored_labels has entries but a count of 0");
}
