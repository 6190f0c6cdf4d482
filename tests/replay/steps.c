/* Steps as users write them give the same bits replayed. */
#include "models.h"
#include "twins.h"

enum { BATCH = 6, FEATURES = 4, CLASSES = 3, TABLE_ROWS = 2048, TABLE_COLS = 8 };

static gt_tensor x, labels, loss, weight, bias, table, indices;
static gt_params *params;
static gt_layer norm;
static gt_optimizer *optimizer;

/* ---- Whole models */

static model trained;
static void (*build_model)(model *m);

static void build_with_model(void) {
    trained = (model){.ctx = ctx, .dtype = GT_F32, .batch = 5, .length = 8, .batch_norm = true};
    build_model(&trained);
    for (int i = 0; i < trained.count; i++) {
        compared(trained.params[i]);
    }
    compared_optimizer(trained.optimizer);
    loss = compared(gt_full(ctx, GT_F32, GT_NO_DIMS, 0));
}

STEP(train_model) { gt_copy(loss, train_quietly(&trained)); }

static void reverse_batch_and_set_rate(int round) {
    gt_copy(trained.x, gt_flip(trained.x, GT_DIMS(0)));
    gt_optimizer_set_lr(trained.optimizer, 0.01 / (1 + round));
    if (round == 3) train_step(&trained);
}

TEST_EACH(models_train_alike, 5) {
    static void (*const builders[])(model * m) = {build_tiny_mlp, build_mlp, build_cnn, build_gru, build_transformer};
    build_model = builders[_i];
    expect_same_replayed(
        (scenario){.build = build_with_model, .step = train_model, .before = reverse_batch_and_set_rate, .threads = 2});
}

/* ---- A classifier with batch norm and dropout */

static void build_classifier(void) {
    params = gt_params_new(ctx, GT_F32);
    norm = gt_params_batch_norm(params, FEATURES, 0, "norm");
    const gt_layer head = gt_params_linear(params, FEATURES, CLASSES, 0, "head");
    weight = compared(head.weight);
    bias = compared(head.bias);
    compared(norm.weight);
    compared(norm.running_mean);
    compared(norm.running_var);
    compared(norm.num_batches_tracked);
    optimizer = compared_optimizer(gt_params_adam(params, NULL, gt_adam_defaults(0.1)));
    x = gt_empty(ctx, GT_F32, GT_DIMS(BATCH, FEATURES));
    labels = gt_empty(ctx, GT_I64, GT_DIMS(BATCH));
    loss = compared(gt_full(ctx, GT_F32, GT_NO_DIMS, 0));
}

static void new_batch(int round) {
    gt_copy(x, gt_scale(noise(GT_F32, gt_shape(x)), 1 + round));
    gt_copy(labels, gt_uniform(ctx, GT_I64, gt_shape(labels), 0, CLASSES));
}

static gt_tensor classifier_loss(void) {
    return gt_cross_entropy(gt_linear(gt_dropout(gt_apply_batch_norm(x, norm, true), 0.3, true), weight, bias), labels);
}

static void expect_same_classifier(void (*step)(void *unused), void (*before)(int round)) {
    expect_same_replayed((scenario){.build = build_classifier, .step = step, .before = before});
}

STEP(zero_first) {
    gt_params_zero_grad(params);
    gt_backward(classifier_loss());
    gt_optimizer_step(optimizer);
}

STEP(zero_last) {
    gt_backward(classifier_loss());
    gt_optimizer_step(optimizer);
    gt_optimizer_zero_grad(optimizer);
}

STEP(accumulate) { gt_backward(classifier_loss()); }

static void sometimes_leave_gradients(int round) {
    new_batch(round);
    if (round % 3 == 1) accumulate(NULL);
    if (round % 3 == 2) gt_optimizer_zero_grad(optimizer);
}

static void start_with_gradients(int round) { sometimes_leave_gradients(round + 1); }

TEST_EACH(gradients_that_a_step_finds_are_dropped_or_added_to_as_eagerly, 3) {
    static void (*const steps[])(void *unused) = {zero_first, zero_last, accumulate};
    expect_same_classifier(steps[_i], new_batch);
    expect_same_classifier(steps[_i], sometimes_leave_gradients);
    expect_same_classifier(steps[_i], start_with_gradients);
}

STEP(clip_and_update) {
    gt_copy(loss, gt_cast(gt_params_clip_grad_norm_tensor(params, 0.8), GT_F32));
    gt_optimizer_step(optimizer);
}

static void eager_backward(int round) {
    new_batch(round);
    accumulate(NULL);
}

TEST(a_step_may_use_gradients_that_eager_calls_computed) { expect_same_classifier(clip_and_update, eager_backward); }

STEP(update_and_zero) {
    clip_and_update(NULL);
    gt_optimizer_zero_grad(optimizer);
}

TEST(a_step_may_drop_the_gradients_that_it_needs) { expect_same_classifier(update_and_zero, eager_backward); }

static gt_tensor held_gradient;

static void write_through_held_gradient(int round) {
    if (round == 0) held_gradient = compared(gt_keep(gt_grad(bias)));
    gt_copy(held_gradient, noise(GT_F32, gt_shape(bias)));
}

static void hold_new_gradient(int round) {
    eager_backward(round);
    compared(gt_keep(gt_grad(bias)));
}

STEP(update) { gt_optimizer_step(optimizer); }

TEST_EACH(a_handle_on_a_gradient_that_the_step_reads_stays_one, 3) {
    static void (*const steps[])(void *unused) = {update, clip_and_update, update_and_zero};
    if (steps[_i] != update_and_zero) expect_same_classifier(steps[_i], write_through_held_gradient);
    expect_same_classifier(steps[_i], hold_new_gradient);
}

static void change_groups(int round) {
    new_batch(round);
    gt_optimizer_set_lr_scale(optimizer, "head", 1 + round);
    gt_optimizer_set_weight_decay(optimizer, "norm", 0.1 * round);
}

TEST(a_replay_follows_the_settings_of_groups) { expect_same_classifier(zero_first, change_groups); }

static void bad_label_in_round_two(int round) {
    new_batch(round);
    if (round == 2) gt_copy(gt_select(labels, 0, 1), gt_scalar_like(labels, CLASSES));
}

TEST_EACH(a_bad_label_fails_as_it_does_eagerly, 3) {
    static void (*const steps[])(void *unused) = {zero_first, zero_last, accumulate};
    expect_same_replayed(
        (scenario){.build = build_classifier, .step = steps[_i], .before = bad_label_in_round_two, .may_fail = true});
}

STEP(update_by_hand) {
    gt_backward(classifier_loss());
    gt_set_grad(bias, gt_scale(gt_grad(bias), 2));
    const gt_scope scope = gt_no_grad_begin(ctx);
    gt_copy(weight, gt_sub(weight, gt_scale(gt_grad(weight), 0.1)));
    gt_scope_end(scope);
    gt_zero_grad(weight);
}

TEST(updates_by_hand) { expect_same_classifier(update_by_hand, sometimes_leave_gradients); }

STEP(write_to_absent_gradient) {
    gt_zero_grad(weight);
    gt_zero_grad(bias);
    gt_copy(gt_grad(bias), gt_sum(gt_mul(weight, gt_select(x, 0, 0)), GT_DIMS(1), false));
    gt_copy(loss, total(gt_grad(weight)));
}

TEST(the_zeros_of_gt_grad_count_once_written) { expect_same_classifier(write_to_absent_gradient, new_batch); }

STEP(freeze_for_a_while) {
    gt_require_grad(x);
    gt_freeze(weight);
    zero_first(NULL);
    gt_require_grad(weight);
}

STEP(train_only_weight) {
    gt_require_grad(weight);
    gt_freeze(bias);
    zero_first(NULL);
}

static void train_only_bias(int round) {
    new_batch(round);
    gt_freeze(weight);
    gt_require_grad(bias);
    zero_first(NULL);
}

TEST(a_step_may_freeze_and_thaw) {
    expect_same_classifier(freeze_for_a_while, new_batch);
    expect_same_classifier(train_only_weight, train_only_bias);
}

STEP(gradients_are_parts_of_one) {
    gt_zero_grad(weight);
    gt_zero_grad(bias);
    gt_backward(total(gt_sin(gt_mul(gt_cat(TENSORS(gt_flatten(weight, 0, 1), bias), 0), total(x)))));
}

TEST(a_gradient_may_be_a_slice) { expect_same_classifier(gradients_are_parts_of_one, new_batch); }

static gt_tensor reverse_gradient(gt_tensor grad, void *unused CK_ATTRIBUTE_UNUSED) { return gt_neg(grad); }

STEP(with_hooks_and_derivatives) {
    const gt_tensor point = gt_require_grad(gt_clone(gt_select(x, 0, 0)));
    const gt_tensor y = gt_tanh(gt_linear(gt_mul(x, point), weight, bias));
    gt_copy(loss, total(gt_jacobian(gt_select(y, 0, 0), point, 0)));
    gt_add_grad_hook(y, reverse_gradient, NULL, NULL);
    gt_backward(total(y));
    gt_copy(loss, gt_add(loss, total(gt_grad(point))));
}

TEST(hooks_jacobians_and_leaves_of_the_step) { expect_same_classifier(with_hooks_and_derivatives, new_batch); }

STEP(use_weight_before_and_after_update) {
    for (int turn = 0; turn < 4; turn++) {
        zero_first(NULL);
    }
}

TEST(a_weight_may_be_used_before_and_after_its_update) {
    expect_same_classifier(use_weight_before_and_after_update, new_batch);
}

/* ---- A line that is longer than a chain's pieces, and moves along itself */

enum { LINE = 3000 };

static void build_line(void) { x = compared(noise(GT_F32, GT_DIMS(LINE + 1))); }

STEP(move_line) { gt_copy(gt_narrow(x, 0, 1, LINE), gt_tanh(gt_narrow(x, 0, 0, LINE))); }

TEST(a_map_may_be_copied_over_its_own_input) {
    expect_same_replayed((scenario){.build = build_line, .step = move_line});
}

/* ---- A large table, whose gradient is a list of rows */

static void build_table(void) {
    table = compared(gt_require_grad(noise(GT_F32, GT_DIMS(TABLE_ROWS, TABLE_COLS))));
    indices = gt_empty(ctx, GT_I64, GT_DIMS(BATCH));
    optimizer = gt_sgd_new(&table, 1, (gt_sgd_options){.lr = 0.1});
}

static void new_indices(int round) {
    (void)round;
    gt_copy(indices, gt_uniform(ctx, GT_I64, GT_DIMS(BATCH), 0, BATCH));
}

STEP(look_up) { gt_backward(total(gt_sin(gt_embedding(table, indices)))); }

STEP(train_table) {
    look_up(NULL);
    gt_optimizer_step(optimizer);
    gt_optimizer_zero_grad(optimizer);
}

static void new_indices_and_some_rows(int round) {
    new_indices(round);
    if (round % 2 == 0) look_up(NULL);
    if (round == 3) gt_zero_grad(table);
    new_indices(round);
}

STEP(train_table_and_keep_gradient) {
    look_up(NULL);
    gt_optimizer_step(optimizer);
}

static void new_indices_and_no_rows(int round) {
    new_indices(round);
    gt_zero_grad(table);
}

TEST(a_step_may_leave_rows_that_are_dropped_between_replays) {
    expect_same_replayed(
        (scenario){.build = build_table, .step = train_table_and_keep_gradient, .before = new_indices_and_no_rows});
}

STEP(clip_table) { gt_clip_grad_norm_tensor(&table, 1, 0.5); }

static void new_rows(int round) {
    new_indices_and_no_rows(round);
    look_up(NULL);
}

TEST(a_step_may_change_rows_that_it_finds) {
    expect_same_replayed((scenario){.build = build_table, .step = clip_table, .before = new_rows});
}

TEST(lists_of_rows) {
    expect_same_replayed((scenario){.build = build_table, .step = train_table, .before = new_indices});
    expect_same_replayed((scenario){.build = build_table, .step = look_up, .before = new_indices});
    expect_same_replayed((scenario){.build = build_table, .step = look_up, .before = new_indices_and_some_rows});
    expect_same_replayed((scenario){.build = build_table, .step = train_table, .before = new_indices_and_some_rows});
}

/* ---- A graph that is older than the capture */

static gt_tensor slope, direction;

static void build_graph(void) {
    x = gt_require_grad(noise(GT_F64, GT_DIMS(FEATURES)));
    slope = recorded_gradient(total(gt_mul(gt_exp(x), gt_flip(x, GT_DIMS(0)))), GT_NONE, x);
    direction = compared(noise(GT_F64, GT_DIMS(FEATURES)));
}

STEP(power_iteration) {
    gt_tensor product;
    gt_gradients(slope, direction, &x, 1, &product, GT_RETAIN_GRAPH);
    gt_copy(direction, product);
}

static void move_point_at_last(int round) {
    if (round == ROUNDS - 1) gt_copy(x, direction);
}

TEST(a_retained_graph_serves_until_what_it_saved_changes) {
    expect_same_replayed(
        (scenario){.build = build_graph, .step = power_iteration, .before = move_point_at_last, .may_fail = true});
}

/* ---- Raw kernels */

static void scale_rows(const gt_tensor *outputs, const gt_tensor *inputs, const void *state) {
    const float *from = gt_data(gt_contiguous(inputs[0]), GT_F32);
    float *to = gt_mutable_data(outputs[0], GT_F32);
    ck_assert(gt_is_none(inputs[1]) && (uintptr_t)state % _Alignof(max_align_t) == 0);
    for (int64_t i = 0; from && to && i < gt_numel(outputs[0]); i++) {
        to[i] = from[i] * *(const float *)state;
    }
}

static gt_tensor raw_product(gt_tensor t) {
    _Alignas(max_align_t) const float factor = 3;
    const gt_tensor result = gt_empty(ctx, GT_F32, gt_shape(t));
    const gt_raw_kernel kernel = {
        .run = scale_rows,
        .outputs = &result,
        .output_count = 1,
        .inputs = (gt_tensor[]){t, GT_NONE},
        .input_count = 2,
        .state = &factor,
        .state_size = sizeof factor,
    };
    gt_run_raw_kernel(ctx, &kernel);
    return result;
}

static void raw_backward(const gt_backward_args *args, gt_tensor *grads) { grads[0] = raw_product(args->grad); }

STEP(with_raw_op) {
    const gt_closure closure = {.backward = raw_backward, .inputs = &weight, .input_count = 1};
    gt_backward(gt_cross_entropy(gt_linear(x, gt_record(raw_product(weight), &closure), bias), labels));
    gt_optimizer_step(optimizer);
}

TEST(raw_kernels_take_part) { expect_same_classifier(with_raw_op, new_batch); }

static int runs_until_failure;

static void count_down(const gt_tensor *outputs CK_ATTRIBUTE_UNUSED, const gt_tensor *inputs CK_ATTRIBUTE_UNUSED,
                       const void *state CK_ATTRIBUTE_UNUSED) {
    if (--runs_until_failure == 0) gt_fail(ctx, GT_ERROR_IO, "count_down: 0");
}

static gt_tensor drop_and_count(const gt_tensor *inputs, void *unused CK_ATTRIBUTE_UNUSED) {
    gt_run_raw_kernel(ctx, &(gt_raw_kernel){.run = count_down});
    return gt_dropout(inputs[0], 0.5, true);
}

STEP(with_checkpoint) { gt_backward(total(gt_checkpoint(drop_and_count, &weight, 1, NULL))); }

/* Round 1 fails in the first run, and round 2 in the second. */
static void fail_in_each_run(int round) { runs_until_failure = round; }

TEST(a_failure_in_a_checkpoint_leaves_the_stream_as_it_does_eagerly) {
    expect_same_replayed(
        (scenario){.build = build_classifier, .step = with_checkpoint, .before = fail_in_each_run, .may_fail = true});
}
