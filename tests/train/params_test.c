/* Parameter sets. tests/io/params_io_test.c has their files. */
#include "support.h"

#include <stdlib.h>

static gt_params *params;

/* "fc1" [3, 2], "norm" [3] with its buffers, and "fc2" [1, 3]: 19 trainable values. */
static gt_params *small_model(gt_dtype dtype) {
    gt_params *set = gt_params_new(ctx, dtype);
    gt_params_linear(set, 2, 3, 0, "fc%d", 1);
    gt_params_batch_norm(set, 3, 0, "norm");
    gt_params_linear(set, 3, 1, 0, "fc%d", 2);
    return set;
}

enum { SMALL_SIZE = 19 };

static gt_tensor forward(gt_params *set, gt_tensor x) {
    const gt_layer fc1 = gt_params_layer(set, "fc1");
    const gt_layer fc2 = gt_params_layer(set, "fc2");
    x = gt_apply_batch_norm(gt_tanh(gt_linear(x, fc1.weight, fc1.bias)), gt_params_layer(set, "norm"), true);
    return gt_linear(gt_sin(x), fc2.weight, fc2.bias);
}

static gt_tensor everything_in(gt_params *set) {
    gt_tensor flat = VECTOR(0);
    for (int i = 0; i < gt_params_count(set); i++) {
        flat = append(flat, gt_cast(gt_detach(gt_params_at(set, i).tensor), GT_F64));
    }
    return flat;
}

static void expect_summary(gt_params *set, const char *expected) {
    FILE *stream = open_scratch();
    gt_params_print(stream, set);
    expect_written(stream, expected);
}

/* ---- Names and layers */

TEST(layers_have_the_names_and_shapes_of_pytorch) {
    params = gt_params_new(ctx, GT_F32);
    const gt_layer table = gt_params_embedding(params, 10, 4, "emb");
    gt_params_conv(params, 4, 6, GT_DIMS(3, 2), 2, 0, "blocks.%d.%s", 0, "conv");
    gt_params_conv_transpose(params, 4, 6, GT_DIMS(5), 2, 0, "up");
    gt_params_batch_norm(params, 6, 0, "bn");
    gt_params_batch_norm(params, 6, GT_LAYER_NO_BIAS | GT_LAYER_NO_COUNT, "old");
    gt_params_norm(params, GT_DIMS(2, 4), GT_LAYER_NO_BIAS, NULL);
    gt_params_lstm(params, 4, 5, 1, GT_LAYER_REVERSE, "rnn");
    gt_params_gru(params, 4, 5, 0, GT_LAYER_NO_BIAS, NULL);
    gt_params_add(params, table.weight, "head.weight");
    gt_params_freeze(params, "up");
    expect_summary(params, "emb.weight                F32 [10, 4]             40\n"
                           "blocks.0.conv.weight      F32 [6, 2, 3, 2]        72\n"
                           "blocks.0.conv.bias        F32 [6]                  6\n"
                           "up.weight                 F32 [4, 3, 5]           60  frozen\n"
                           "up.bias                   F32 [6]                  6  frozen\n"
                           "bn.weight                 F32 [6]                  6\n"
                           "bn.bias                   F32 [6]                  6\n"
                           "bn.running_mean           F32 [6]                  6  buffer\n"
                           "bn.running_var            F32 [6]                  6  buffer\n"
                           "bn.num_batches_tracked    I64 []                   1  buffer\n"
                           "old.weight                F32 [6]                  6\n"
                           "old.running_mean          F32 [6]                  6  buffer\n"
                           "old.running_var           F32 [6]                  6  buffer\n"
                           "weight                    F32 [2, 4]               8\n"
                           "rnn.weight_ih_l1_reverse  F32 [20, 4]             80\n"
                           "rnn.weight_hh_l1_reverse  F32 [20, 5]            100\n"
                           "rnn.bias_ih_l1_reverse    F32 [20]                20\n"
                           "rnn.bias_hh_l1_reverse    F32 [20]                20\n"
                           "weight_ih_l0              F32 [15, 4]             60\n"
                           "weight_hh_l0              F32 [15, 5]             75\n"
                           "head.weight               F32 [10, 4]      tied to emb.weight\n"
                           "499 trainable values, 66 frozen, 25 in buffers\n");
    ck_assert_int_eq(gt_params_numel(params), 499);
    ck_assert(gt_params_at(params, 7).is_buffer && gt_params_at(params, 20).first == 0);
    ck_assert(gt_is_none(gt_params_layer(params, "old").bias));
}

static void expect_uniform_within(gt_tensor t, double bound) {
    ck_assert_double_le(gt_item(gt_max(gt_abs(t), GT_ALL_AXES, false)), bound);
    ck_assert_double_ge(gt_item(gt_max(t, GT_ALL_AXES, false)), 0.95 * bound);
    ck_assert_double_le(gt_item(gt_min(t, GT_ALL_AXES, false)), -0.95 * bound);
}

TEST(layers_have_the_initial_values_of_pytorch) {
    params = gt_params_new(ctx, GT_F64);
    const gt_layer layers[] = {
        gt_params_linear(params, 16, 400, 0, "fc"),
        gt_params_conv(params, 8, 400, GT_DIMS(2, 2), 2, 0, "conv"),
        gt_params_conv_transpose(params, 200, 400, GT_DIMS(2, 2), 100, 0, "up"),
    };
    for (int i = 0; i < 3; i++) {
        expect_uniform_within(layers[i].weight, 0.25);
        expect_uniform_within(layers[i].bias, 0.25);
    }
    const gt_recurrent_weights lstm = gt_params_lstm(params, 3, 100, 0, 0, "lstm");
    expect_uniform_within(lstm.weight_ih, 0.1);
    expect_uniform_within(lstm.bias_hh, 0.1);
    const gt_tensor table = gt_params_embedding(params, 100, 100, "emb").weight;
    ck_assert_double_eq_tol(gt_item(gt_var(table, GT_ALL_AXES, false, 0)), 1, 0.05);
    const gt_layer bn = gt_params_batch_norm(params, 1, 0, "bn");
    expect_values(gt_cat(TENSORS(bn.weight, bn.bias, bn.running_mean, bn.running_var), 0), 1, 0, 0, 1);
    expect_values(gt_params_linear(params, 0, 1, 0, "empty").bias, 0);
}

static gt_tensor normalize(const gt_tensor *inputs, void *layer) {
    return gt_apply_batch_norm(inputs[0], *(const gt_layer *)layer, true);
}

TEST(batch_norm_counts_each_training_batch_once) {
    params = gt_params_new(ctx, GT_F64);
    gt_layer bn = gt_params_batch_norm(params, 1, 0, "bn");
    gt_params_freeze(params, NULL);
    const gt_tensor x = gt_require_grad(gt_unsqueeze(VECTOR(1, 3), 1));
    gt_backward(total(gt_exp(gt_checkpoint(normalize, &x, 1, &bn))));
    gt_apply_batch_norm(x, bn, false);
    expect_error(gt_apply_batch_norm(noise(GT_F64, GT_DIMS(2, 2)), bn, true), GT_ERROR_SHAPE, "gt_apply_batch_norm");
    expect_values(bn.num_batches_tracked, 1);
    expect_values(bn.running_mean, 0.2);
    bn.num_batches_tracked = VECTOR(0);
    expect_error(gt_apply_batch_norm(x, bn, true), GT_ERROR_DTYPE, "num_batches_tracked");
    expect_values(bn.running_mean, 0.2);
}

TEST(recurrent_layers_are_found_again) {
    params = gt_params_new(ctx, GT_F64);
    gt_params_gru(params, 2, 3, 0, GT_LAYER_NO_BIAS, "rnn7");
    const gt_recurrent_weights added = gt_params_gru(params, 2, 3, 1, GT_LAYER_REVERSE, "rnn7");
    const gt_recurrent_weights found = gt_params_recurrent(params, 1, GT_LAYER_REVERSE, "rnn%d", 7);
    expect_close(found.weight_ih, added.weight_ih, 0);
    expect_close(found.weight_hh, added.weight_hh, 0);
    expect_close(found.bias_ih, added.bias_ih, 0);
    expect_close(found.bias_hh, added.bias_hh, 0);
    ck_assert(gt_is_none(gt_params_recurrent(params, 0, 0, "rnn7").bias_hh));
    expect_error(gt_params_recurrent(params, 1, 0, "rnn7"), GT_ERROR_ARGUMENT,
                 "gt_params_recurrent: the set has no tensor 'rnn7.weight_ih_l1'");
    expect_error(gt_params_layer(params, "rnn7"), GT_ERROR_ARGUMENT, "is recurrent; gt_params_recurrent finds it");
}

TEST(a_large_set_finds_every_name) {
    enum { COUNT = 3000 };
    params = gt_params_new(ctx, GT_F32);
    for (int i = 0; i < COUNT; i++) {
        gt_params_add_buffer(params, gt_full(ctx, GT_I64, GT_NO_DIMS, i), "n.%d", i);
    }
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        wrong += gt_item(gt_params_get(params, "n.%d", i)) != i || gt_params_at(params, i).first != i;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert(gt_params_has(params, "n.0") && !gt_params_has(params, "n.%d", COUNT));
}

TEST(patterns) {
    static const char *const names[] = {"a.1.bias", "a.10.bias", "a.1.weight", "ab.norm2.weight", "bias"};
    static const struct {
        const char *pattern, *frozen;
    } cases[] = {
        {"a", "xxx.."},      {"a.", "xxx.."},      {"a.1", "x.x.."},         {"a.1*", "xxx.."},
        {"*.bias", "xx..."}, {"*bias", "xx..x"},   {"*norm*|bias", "...xx"}, {"a.*.weight", "..x.."},
        {"*", "xxxxx"},      {"*.norm2", "...x."}, {"z*|a.1.bias", "x...."}, {NULL, "xxxxx"},
    };
    params = gt_params_new(ctx, GT_F64);
    for (int i = 0; i < 5; i++) {
        gt_params_add(params, VECTOR(1), "%s", names[i]);
    }
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        char frozen[6] = "";
        gt_params_freeze(params, cases[c].pattern);
        for (int i = 0; i < 5; i++) {
            frozen[i] = gt_requires_grad(gt_params_at(params, i).tensor) ? '.' : 'x';
        }
        ck_assert_str_eq(frozen, cases[c].frozen);
        gt_params_thaw(params, cases[c].pattern);
    }
    expect_error(gt_params_freeze(params, "a.1.b"), GT_ERROR_ARGUMENT, "no parameter matches 'a.1.b'");
    expect_error(gt_params_freeze(params, "a|typo|*"), GT_ERROR_ARGUMENT, "no parameter matches 'typo'");
    expect_error(gt_params_freeze(params, "y*|z*"), GT_ERROR_ARGUMENT, "no parameter matches 'y*|z*'");
    ck_assert_int_eq(gt_params_numel(params), 5);
    expect_error(gt_params_freeze(params, ""), GT_ERROR_ARGUMENT, "no parameter matches");
}

TEST(a_pattern_that_finds_only_buffers_says_so) {
    params = small_model(GT_F64);
    expect_error(gt_params_thaw(params, "fc1|norm.running_mean"), GT_ERROR_ARGUMENT, "'norm.running_mean' is a buffer");
    expect_error(gt_params_freeze(params, "*_var|z*"), GT_ERROR_ARGUMENT, "'norm.running_var' is a buffer");
    expect_error(gt_params_thaw(params, "norm|typo"), GT_ERROR_ARGUMENT, "no parameter matches 'typo'");
}

/* Short names of few letters, so that many start with one another. */
TEST(patterns_find_what_a_look_at_each_name_does) {
    enum { NAMES = 300, LENGTH = 5 };
    static const char letters[] = {'a', 'b', '.', '\xe9', '\0'};
    char names[NAMES][LENGTH + 1] = {{0}};
    int64_t draws[NAMES][LENGTH] = {{0}};
    gt_read(gt_uniform(ctx, GT_I64, GT_DIMS(NAMES, LENGTH), 0, sizeof letters), GT_I64, draws, (int64_t)NAMES * LENGTH);
    params = gt_params_new(ctx, GT_F64);
    for (int i = 0; i < NAMES; i++) {
        for (int j = 0; j < LENGTH; j++) {
            names[i][j] = letters[draws[i][j]];
        }
        if (names[i][0] && !gt_params_has(params, "%s", names[i])) gt_params_add(params, VECTOR(1), "%s", names[i]);
    }
    for (int i = 0; i < gt_params_count(params); i++) {
        const char *start = gt_params_at(params, i).name;
        const size_t length = strlen(start);
        int64_t matches = 0;
        for (int j = 0; j < gt_params_count(params); j++) {
            const char *name = gt_params_at(params, j).name;
            matches +=
                strncmp(name, start, length) == 0 && (start[length - 1] == '.' || !name[length] || name[length] == '.');
        }
        gt_params_freeze(params, NULL);
        gt_params_thaw(params, start);
        ck_assert_int_eq(gt_params_numel(params), matches);
    }
}

/* A look at every name in each call, or for each alternative, would take this test many seconds. */
TEST(many_groups_and_long_patterns) {
    enum { COUNT = 30000 };
    static char list[COUNT * sizeof "|n.30000"];
    static gt_optimizer_group groups[COUNT];
    params = gt_params_new(ctx, GT_F32);
    const gt_tensor flat = gt_full(ctx, GT_F32, GT_DIMS(2, COUNT), 0);
    size_t end = 0;
    for (int i = 0; i < COUNT; i++) {
        gt_params_add(params, gt_select(flat, 1, i), "n.%d.w", i);
        end += (size_t)snprintf(list + end, sizeof list - end, "|n.%d", i);
    }
    gt_optimizer *sgd = gt_params_sgd(params, list + 1, (gt_sgd_options){.lr = 1});
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(list, sizeof list, i % 2 ? "n.%d" : "n.%d.*", i);
        gt_optimizer_set_lr_scale(sgd, list, i);
    }
    ck_assert_int_eq(gt_optimizer_read_groups(sgd, params, groups, COUNT), COUNT);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        wrong += groups[i].lr_scale != i || groups[i].entry != i;
    }
    ck_assert_int_eq(wrong, 0);
}

TEST(one_set_joins_another_under_a_prefix) {
    gt_params *part = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(part, gt_params_add(part, VECTOR(1), "w"), "twin");
    gt_params_add_buffer(part, INDICES(2), "count");
    params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, VECTOR(3), "b.count");
    gt_params_add_set(params, part, "a%d", 1);
    expect_error(gt_params_add_set(params, part, "b."), GT_ERROR_ARGUMENT, "already has 'b.count'");
    expect_error(gt_params_add_set(params, part, "%252d", 1), GT_ERROR_ARGUMENT, "longer than 255");
    expect_error(gt_params_add_set(NULL, part, NULL), GT_ERROR_ARGUMENT, "is NULL");
    gt_copy(w, VECTOR(7));
    gt_params_free(part);
    expect_values(everything_in(params), 0, 3, 7, 7, 2);
    ck_assert(gt_params_at(params, 2).first == 1 && gt_params_at(params, 3).is_buffer);
    gt_params_add_set(params, params, "again");
    ck_assert(gt_params_count(params) == 8 && gt_params_has(params, "again.a1.twin") && !gt_params_has(params, "b.w"));
}

TEST(tensors_that_share_an_element_are_refused) {
    params = gt_params_new(ctx, GT_F64);
    const gt_tensor matrix = gt_full(ctx, GT_F64, GT_DIMS(3, 4), 0);
    gt_params_add(params, gt_narrow(matrix, 1, 0, 2), "left");
    gt_params_add(params, gt_select(matrix, 1, 3), "right");
    gt_params_add_buffer(params, gt_expand(gt_select(gt_select(matrix, 1, 2), 0, 1), GT_DIMS((int64_t)1 << 40)),
                         "wide");
    ck_assert_int_eq(gt_params_numel(params), 9);
    gt_params_add(params, gt_narrow(gt_select(matrix, 0, 2), 0, 2, 2), "corner");
    const char *refusal = "'right' and 'corner' share memory";
    expect_error(gt_params_numel(params), GT_ERROR_ARGUMENT, refusal);
    expect_error(gt_params_write(params, GT_F64, (double[11]){0}, 11), GT_ERROR_ARGUMENT, refusal);
    expect_error(gt_params_blend(params, params, 0.5), GT_ERROR_ARGUMENT, refusal);
    expect_error(gt_params_adam(params, NULL, gt_adam_defaults(1)), GT_ERROR_ARGUMENT, refusal);
    expect_error(gt_params_clip_grad_norm(params, 1), GT_ERROR_ARGUMENT, refusal);

    params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, gt_select(matrix, 1, 0), "column"); /* its range holds the next two */
    gt_params_add(params, gt_narrow(gt_select(matrix, 0, 0), 0, 1, 1), "between");
    gt_params_add(params, gt_select(matrix, 0, 2), "row");
    expect_error(gt_params_numel(params), GT_ERROR_ARGUMENT, "'column' and 'row' share memory");

    params = gt_params_new(ctx, GT_F64);
    const gt_tensor owner = gt_params_add(params, VECTOR(1, 2), "owner");
    uint8_t *bytes = gt_mutable_data(owner, GT_F64);
    gt_params_add_buffer(params, gt_wrap(ctx, GT_U8, GT_NO_DIMS, bytes + 11, NULL, NULL), "byte");
    expect_error(gt_params_numel(params), GT_ERROR_ARGUMENT, "'owner' and 'byte' share memory");
}

/* ---- Training */

TEST(a_parameter_that_comes_after_its_optimizer_is_not_forgotten) {
    params = gt_params_new(ctx, GT_F64);
    const gt_tensor early = gt_params_add(params, VECTOR(0), "body.early");
    const gt_sgd_options options = {.lr = 1};
    gt_optimizer *of_all = gt_params_sgd(params, NULL, options);
    gt_optimizer *of_body = gt_params_sgd(params, "body", options);
    const gt_tensor late = gt_params_add(params, VECTOR(0), "head");
    gt_set_grad(early, VECTOR(1));
    gt_optimizer_step(of_all);
    gt_set_grad(late, VECTOR(1));
    expect_error(gt_optimizer_step(of_all), GT_ERROR_ARGUMENT, "'head' joined the set after the optimizer was made");
    gt_optimizer_step(of_body);
    gt_optimizer *of_head = gt_params_sgd(params, "head", options);
    gt_optimizer_step(of_all);
    gt_optimizer_step(of_head);
    expect_values(everything_in(params), 0, -3, -1);
    gt_optimizer_free(of_head);
    expect_error(gt_optimizer_step(of_all), GT_ERROR_ARGUMENT, "'head' joined");

    gt_params *adapter = gt_params_new(ctx, GT_F64);
    gt_set_grad(gt_params_add(adapter, VECTOR(0), "w"), VECTOR(1));
    gt_params_sgd(adapter, NULL, options);
    gt_params_add_set(params, adapter, "body.adapter");
    ck_assert_int_eq(gt_optimizer_step(of_body), GT_OK);
    gt_params_add(params, late, "body.tied");
    expect_error(gt_optimizer_step(of_body), GT_ERROR_ARGUMENT, "'body.tied' joined");
}

TEST(groups_are_read_and_written_by_number) {
    const gt_tensor w[] = {LEAF(8), LEAF(8)};
    params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, w[1], "second");
    gt_optimizer *sgd = gt_sgd_new(w, 2, (gt_sgd_options){.lr = 1, .weight_decay = 0.5});
    gt_optimizer_group groups[2];
    ck_assert_int_eq(gt_optimizer_read_groups(sgd, params, groups, 2), 2);
    ck_assert(groups[0].entry == -1 && groups[1].entry == 0 && groups[1].weight_decay == 0.5);
    groups[0].lr_scale = 0.25;
    gt_optimizer_write_groups(sgd, groups, 2);
    groups[0].lr_scale = 2;
    groups[1].weight_decay = -1;
    expect_error(gt_optimizer_write_groups(sgd, groups, 2), GT_ERROR_ARGUMENT, "weight_decay is -1");
    expect_error(gt_optimizer_write_groups(sgd, groups, 1), GT_ERROR_ARGUMENT, "2 parameters, but the array 1");
    expect_error(gt_optimizer_read_groups(sgd, NULL, groups, 1), GT_ERROR_ARGUMENT, "2 parameters, but the array 1");
    gt_backward(gt_scale(gt_add(w[0], w[1]), 0));
    gt_optimizer_step(sgd);
    expect_values(gt_cat(w, 2, 0), 7, 4);
}

TEST(groups_have_their_own_rate_and_decay) {
    params = gt_params_new(ctx, GT_F64);
    const gt_tensor tied = gt_params_add(params, VECTOR(8), "body.weight");
    gt_params_add_buffer(params, VECTOR(8), "body.mean");
    gt_params_add(params, VECTOR(8), "body.bias");
    gt_params_add(params, VECTOR(8), "head.weight");
    gt_params_add(params, VECTOR(8), "other");
    gt_params_add(params, tied, "twin");
    gt_optimizer *sgd = gt_params_sgd(params, "body|head|twin", (gt_sgd_options){.lr = 1, .weight_decay = 0.125});
    gt_optimizer_set_lr_scale(sgd, "head", 4);
    gt_optimizer_set_weight_decay(sgd, "*.bias", 0);
    gt_optimizer_set_lr(sgd, 0.5);
    gt_params_write_grads(params, GT_F64, (double[]){1, 1, 1, 1}, 4);
    gt_optimizer_step(sgd);
    expect_values(everything_in(params), 0, 7, 8, 7.5, 4, 8, 7);

    expect_error(gt_optimizer_set_lr_scale(sgd, "other", 1), GT_ERROR_ARGUMENT, "has none of the parameters");
    expect_error(gt_optimizer_set_lr_scale(sgd, NULL, -1), GT_ERROR_ARGUMENT, "scale is -1");
    gt_optimizer *plain = gt_adam_new(&tied, 1, gt_adam_defaults(1));
    expect_error(gt_optimizer_set_weight_decay(plain, "body", 1), GT_ERROR_ARGUMENT, "from gt_params_sgd");
    const gt_tensor kept = gt_keep(tied);
    gt_params_free(params);
    expect_error(gt_optimizer_set_lr_scale(sgd, "head", 1), GT_ERROR_EXPIRED, "set has been freed");
    gt_optimizer_set_weight_decay(sgd, NULL, 0);
    gt_optimizer_step(sgd);
    expect_values(kept, 6.5);
}

TEST(adam_takes_groups_too) {
    params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, VECTOR(8), "a");
    gt_params_add(params, VECTOR(8), "b");
    gt_optimizer *adamw = gt_params_adam(params, NULL, (gt_adam_options){.lr = 1, .eps = 1e-20, .decoupled = true});
    gt_optimizer_set_lr_scale(adamw, "b", 2);
    gt_optimizer_set_weight_decay(adamw, "b", 0.25);
    gt_params_write_grads(params, GT_F32, (float[]){3, 4}, 2);
    ck_assert(gt_params_clip_grad_norm(params, 1) == 5);
    gt_optimizer_step(adamw);
    expect_values(everything_in(params), 0, 7, 2);
    gt_params_zero_grad(params);
    ck_assert(gt_params_clip_grad_norm(params, 1) == 0);
    ck_assert(gt_params_clip_grad_norm(gt_params_new(ctx, GT_F32), 1) == 0);
}

static gt_tensor batch;
static gt_tensor right_loss(void *set) { return forward(set, batch); }

static gt_tensor wrong_loss(void *set) {
    return gt_add(forward(set, batch), gt_detach(gt_params_get(set, "fc2.bias")));
}

static gt_tensor freeing_loss(void *set) {
    const gt_tensor loss = forward(set, batch);
    gt_params_free(set);
    return loss;
}

TEST(gradcheck_names_the_wrong_parameter) {
    params = small_model(GT_F64);
    batch = noise(GT_F64, GT_DIMS(5, 2));
    gt_params_add(params, gt_params_get(params, "fc1.weight"), "twin");
    gt_params_add_buffer(params, gt_expand(VECTOR(1), GT_DIMS(3)), "constant");
    const gt_tensor before = everything_in(params);
    gt_gradcheck_report report = gt_params_gradcheck(params, right_loss, params, NULL);
    ck_assert_msg(report.passed, "%s", report.message);
    report = gt_params_gradcheck(params, wrong_loss, params, NULL);
    ck_assert_msg(!report.passed && strstr(report.message, "fc2.bias"), "%s", report.message);
    expect_close(everything_in(params), before, 0);
    expect_error(gt_params_gradcheck(params, freeing_loss, params, NULL), GT_ERROR_EXPIRED, "has been freed");
    report = gt_params_gradcheck(params, right_loss, params, NULL);
    expect_error(NULL, GT_ERROR_EXPIRED, "gt_params_gradcheck");
    ck_assert(!report.passed && report.status == GT_ERROR_EXPIRED);
}

/* ---- Flat arrays */

TEST(a_flat_array_must_fit_the_dtypes) {
    gt_params *set = gt_params_new(ctx, GT_F32);
    const gt_tensor wide = gt_params_add(set, VECTOR(1e300), "wide");
    const gt_tensor narrow = gt_params_add(set, gt_cast(VECTOR(2), GT_F32), "narrow");
    const double values[] = {3, 1e300};
    expect_error(gt_params_write(set, GT_F64, values, 2), GT_ERROR_ARGUMENT, "F32 cannot hold");
    expect_error(gt_params_write_grads(set, GT_F64, values, 2), GT_ERROR_ARGUMENT, "F32 cannot hold");
    expect_values(wide, 1e300);
    expect_values(narrow, 2);
    float out[2] = {0};
    expect_error(gt_params_read(set, GT_F32, out, 2), GT_ERROR_ARGUMENT, "F32 cannot hold");
    ck_assert(out[0] == 0 && out[1] == 0);
    gt_params_free(set);
}

TEST(the_flat_array_has_each_trainable_value_once) {
    params = gt_params_new(ctx, GT_F32);
    const gt_tensor strided = gt_params_add(params, guarded(gt_reshape(VECTOR(1, 2, 3, 4), GT_DIMS(2, 2)), true), "a");
    gt_params_add(params, VECTOR(-1), "frozen");
    gt_params_add_buffer(params, VECTOR(-1), "buffer");
    gt_params_add(params, strided, "tied");
    const gt_tensor single = gt_params_add(params, gt_cast(VECTOR(5), GT_F32), "b");
    gt_params_freeze(params, "frozen");
    double flat[5];
    gt_params_read(params, GT_F64, flat, 5);
    expect_values(vector_of(GT_F64, flat, 5), 1, 2, 3, 4, 5);
    const gt_tensor square = total(gt_mul(strided, strided));
    gt_backward_with(square, GT_NONE, GT_RETAIN_GRAPH);
    gt_params_read_grads(params, GT_F64, flat, 5);
    expect_values(vector_of(GT_F64, flat, 5), 2, 4, 6, 8, 0);
    gt_params_write(params, GT_F32, (float[]){5, 4, 3, 2, 1}, 5);
    expect_values(strided, 5, 4, 3, 2);
    expect_error(gt_backward(square), GT_ERROR_GRAPH, "written to");
    gt_params_write_grads(params, GT_F64, (double[]){1, 2, 3, 4, 9}, 5);
    expect_values(gt_grad(single), 9);

    expect_error(gt_params_read(params, GT_F64, flat, 4), GT_ERROR_SHAPE, "5 trainable values, not 4");
    expect_error(gt_params_read(params, GT_I64, flat, 5), GT_ERROR_DTYPE, "F32 or F64");
    expect_error(gt_params_write(params, GT_F64, NULL, 5), GT_ERROR_ARGUMENT, "NULL");
    gt_params_add(params, gt_expand(VECTOR(1), GT_DIMS(2)), "overlapping");
    expect_error(gt_params_write(params, GT_F64, (double[7]){0}, 7), GT_ERROR_ARGUMENT, "overlap");
    expect_values(strided, 5, 4, 3, 2);
}

TEST(the_flat_array_may_be_the_parameters_own_memory) {
    static double memory[] = {1, 2};
    params = gt_params_new(ctx, GT_F64);
    gt_params_add(params, gt_wrap(ctx, GT_F64, GT_DIMS(1), memory + 1, NULL, NULL), "second");
    gt_params_add(params, gt_wrap(ctx, GT_F64, GT_DIMS(1), memory, NULL, NULL), "first");
    gt_params_read(params, GT_F64, memory, 2);
    ck_assert(memory[0] == 2 && memory[1] == 1);
    gt_params_write(params, GT_F64, memory, 2);
    ck_assert(memory[0] == 1 && memory[1] == 2);
}

/* ---- Copying and blending */

TEST_EACH(blending_takes_any_order_dtype_and_strides, 2) {
    const bool strided = _i;
    gt_params *to = gt_params_new(ctx, GT_F64);
    gt_params *from = gt_params_new(ctx, GT_F64);
    const gt_tensor shared = VECTOR(3);
    const gt_tensor w = gt_params_add(to, guarded(VECTOR(0, 4, 0x1p1023, INFINITY), strided), "w");
    gt_params_add(to, w, "twin");
    gt_params_add_buffer(to, VECTOR(1), "mean");
    gt_params_add_buffer(to, INDICES(1), "count");
    gt_params_add(to, shared, "shared");
    gt_params_add(from, shared, "shared");
    gt_params_add_buffer(from, INDICES(9), "count");
    gt_params_add_buffer(from, gt_cast(VECTOR(5), GT_F32), "mean");
    gt_params_add(from, gt_params_add(from, guarded(VECTOR(8, 4, -0x1p1023, INFINITY), !strided), "twin"), "w");
    gt_params_blend(to, from, 0);
    expect_values(gt_params_get(to, "mean"), 1);
    gt_params_blend(to, from, 0.25);
    expect_values(w, 2, 4, 0x1p1022, INFINITY);
    expect_values(gt_params_get(to, "mean"), 2);
    expect_values(gt_params_get(to, "count"), 9);
    gt_params_copy(to, from);
    expect_values(w, 8, 4, -0x1p1023, INFINITY);
    expect_values(shared, 3);
}

TEST_EACH(a_value_beyond_f32_is_not_copied, 2) {
    gt_params *to = gt_params_new(ctx, GT_F32);
    gt_params *from = gt_params_new(ctx, GT_F64);
    const gt_tensor a = gt_params_add(to, gt_cast(VECTOR(1), GT_F32), "a");
    const gt_tensor b = gt_params_add(to, gt_cast(VECTOR(2), GT_F32), "b");
    gt_params_add(from, VECTOR(3), "a");
    const gt_tensor large = gt_params_add(from, VECTOR(-1e300), "b");
    expect_error(_i ? gt_params_blend(to, from, 0.5) : gt_params_copy(to, from), GT_ERROR_ARGUMENT, "F32 cannot hold");
    expect_values(a, 1);
    gt_copy(large, VECTOR(INFINITY));
    gt_params_copy(to, from);
    expect_values(b, INFINITY);
}

TEST(a_weight_that_f32_would_lose_is_refused) {
    gt_params *narrow = gt_params_new(ctx, GT_F32);
    gt_params *wide = gt_params_new(ctx, GT_F64);
    const gt_tensor in_f32 = gt_params_add(narrow, gt_cast(VECTOR(1), GT_F32), "w");
    const gt_tensor in_f64 = gt_params_add(wide, VECTOR(2), "w");
    expect_error(gt_params_blend(narrow, wide, 0x1p-30), GT_ERROR_ARGUMENT, "'w' is F32, whose rounding swallows");
    gt_params_blend(narrow, wide, 0);
    gt_params_blend(wide, narrow, 0x1p-30);
    expect_close(in_f64, VECTOR(2 - 0x1p-30), 0);
    gt_params_blend(narrow, wide, 0x1p-19);
    expect_close(in_f32, gt_cast(VECTOR(1 + 0x1p-19), GT_F32), 0);
}

TEST(a_copy_counts_as_a_write) {
    gt_params *to = gt_params_new(ctx, GT_F64);
    gt_params *from = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(to, VECTOR(1), "w");
    gt_params_add(from, VECTOR(2), "w");
    const gt_tensor square = total(gt_mul(w, w));
    gt_params_copy(to, from);
    expect_error(gt_backward(square), GT_ERROR_GRAPH, "written to");
}

TEST_EACH(a_copy_reads_every_source_before_it_writes, 2) {
    const gt_tensor x = VECTOR(1), y = VECTOR(2);
    gt_params *to = gt_params_new(ctx, GT_F64);
    gt_params *from = gt_params_new(ctx, GT_F64);
    gt_params_add(to, x, "a");
    gt_params_add(to, y, "b");
    gt_params_add(from, _i ? gt_detach(y) : y, "a");
    gt_params_add(from, _i ? gt_detach(x) : x, "b");
    gt_params_copy(to, from);
    expect_values(everything_in(to), 0, 2, 1);
}

TEST(sets_that_differ_are_not_copied) {
    gt_params *to = small_model(GT_F64);
    gt_params *from = small_model(GT_F32);
    const gt_tensor before = everything_in(to);
    expect_error(gt_params_blend(to, from, 2), GT_ERROR_ARGUMENT, "weight is 2");
    expect_error(gt_params_copy(NULL, from), GT_ERROR_ARGUMENT, "is NULL");
    gt_params_add(from, VECTOR(1, 2), "extra");
    expect_error(gt_params_copy(to, from), GT_ERROR_ARGUMENT, "to copy to lacks 'extra'");
    expect_error(gt_params_copy(from, to), GT_ERROR_ARGUMENT, "to copy from lacks 'extra'");
    const gt_tensor extra = gt_params_add(to, VECTOR(1), "extra");
    expect_error(gt_params_copy(to, from), GT_ERROR_SHAPE, "extra has shape [2]");
    expect_close(everything_in(to), append(before, extra), 0);

    to = gt_params_new(ctx, GT_F64);
    from = gt_params_new(ctx, GT_F64);
    gt_params_add(to, gt_params_add(to, VECTOR(1), "a"), "b");
    gt_params_add(from, VECTOR(2), "a");
    gt_params_add(from, VECTOR(3), "b");
    expect_error(gt_params_copy(to, from), GT_ERROR_ARGUMENT, "'a' and 'b' are tied");
    gt_context *other = gt_context_new(NULL);
    expect_error(gt_params_copy(to, gt_params_new(other, GT_F64)), GT_ERROR_ARGUMENT, "another context");
    gt_context_free(other);
}

/* ---- Misuse */

TEST(bad_additions_change_nothing) {
    params = small_model(GT_F64);
    const gt_tensor w = gt_params_get(params, "fc1.weight");
    gt_params_add(params, VECTOR(1), "late.bias");
    const gt_tensor stream = gt_clone(gt_random_state(ctx).tensor);
    const int count = gt_params_count(params);
    gt_layer layer;
    expect_error(layer = gt_params_linear(params, 1, 1, 0, "late"), GT_ERROR_ARGUMENT, "already has 'late.bias'");
    ck_assert(gt_is_failed(layer.weight) && !gt_params_has(params, "late.weight"));
    expect_error(gt_params_add(params, w, NULL), GT_ERROR_ARGUMENT, "needs a name");
    expect_error(gt_params_add(params, w, "%256d", 1), GT_ERROR_ARGUMENT, "longer than 255");
    expect_error(gt_params_linear(params, 1, 1, 0, "%250d", 1), GT_ERROR_ARGUMENT, "longer than 255");
    expect_error(gt_params_add(params, gt_exp(w), "x"), GT_ERROR_GRAPH, "recorded result of gt_exp");
    expect_error(gt_params_add(params, INDICES(1), "x"), GT_ERROR_DTYPE, "gt_params_add_buffer takes");
    expect_error(gt_params_add(params, GT_NONE, "x"), GT_ERROR_ARGUMENT, "GT_NONE");
    expect_error(gt_params_add_buffer(params, w, "x"), GT_ERROR_ARGUMENT, "a parameter and a buffer");
    expect_error(gt_params_linear(params, 1, 1, GT_LAYER_REVERSE, "x"), GT_ERROR_ARGUMENT, "the flags 4");
    expect_error(gt_params_linear(params, -1, 1, 0, "x"), GT_ERROR_SHAPE, "negative");
    expect_error(gt_params_conv(params, 2, 2, GT_NO_DIMS, 1, 0, "x"), GT_ERROR_SHAPE, "1 to 3 axes");
    expect_error(gt_params_conv(params, 2, 3, GT_DIMS(1), 2, 0, "x"), GT_ERROR_SHAPE, "into 2 groups");
    expect_error(gt_params_gru(params, 1, 1, -1, 0, "x"), GT_ERROR_ARGUMENT, "no layer -1");
    expect_error(gt_params_lstm(params, 1, INT64_MAX, 0, 0, "x"), GT_ERROR_SHAPE, "too large");
    expect_error(gt_params_get(params, "fc%d.weight", 3), GT_ERROR_ARGUMENT, "no tensor 'fc3.weight'");
    expect_error(gt_params_layer(params, "fc3"), GT_ERROR_ARGUMENT, "no layer 'fc3'");
    expect_error(gt_params_at(params, count), GT_ERROR_ARGUMENT, "no entry");
    expect_error(gt_params_print(NULL, params), GT_ERROR_ARGUMENT, "NULL");
    expect_error(gt_params_new(ctx, GT_U8), GT_ERROR_DTYPE, "F32 or F64");
    ck_assert_int_eq(gt_params_count(params), count);
    expect_close(gt_random_state(ctx).tensor, stream, 0);
}

TEST(handles_outlive_scopes_and_being_released) {
    const gt_scope scope = gt_scope_begin(ctx);
    params = gt_params_new(ctx, GT_F64);
    const gt_tensor w = gt_params_add(params, VECTOR(2), "w");
    gt_scope_end(scope);
    gt_backward(gt_mul(w, w));
    gt_release(w);
    expect_values(gt_grad(gt_params_get(params, "w")), 4);
    const size_t live = gt_memory_usage(ctx).live_bytes;
    gt_params_free(small_model(GT_F32));
    ck_assert_uint_eq(gt_memory_usage(ctx).live_bytes, live);
}

enum { CALLS = 17 };

static void call_number(int number, gt_params *set) {
    switch (number) {
    case 0: gt_params_free(set); break;
    case 1: ck_assert(gt_is_failed(gt_params_get(set, "w"))); break;
    case 2: ck_assert(!gt_params_has(set, "w")); break;
    case 3: ck_assert(gt_is_failed(gt_params_layer(set, "w").bias)); break;
    case 4: ck_assert(gt_is_failed(gt_params_embedding(set, 1, 1, "w").weight)); break;
    case 5: ck_assert(gt_is_failed(gt_params_batch_norm(set, 1, 0, "w").weight)); break;
    case 6: ck_assert(gt_is_failed(gt_params_lstm(set, 1, 1, 0, 0, "w").bias_hh)); break;
    case 7: ck_assert(gt_params_count(set) == 0 && gt_params_numel(set) == 0); break;
    case 8: ck_assert_str_eq(gt_params_at(set, 0).name, ""); break;
    case 9: ck_assert(gt_params_print(stdout, set) != GT_OK); break;
    case 10: ck_assert(gt_params_freeze(set, NULL) != GT_OK && gt_params_thaw(set, NULL) != GT_OK); break;
    case 11: ck_assert(!gt_params_adam(set, NULL, gt_adam_defaults(1))); break;
    case 12: gt_params_zero_grad(set); break;
    case 13: ck_assert(isnan(gt_params_clip_grad_norm(set, 1))); break;
    case 14: ck_assert(gt_params_copy(set, set) != GT_OK); break;
    case 15: ck_assert(gt_is_failed(gt_params_recurrent(set, 0, 0, "w").bias_hh)); break;
    default: ck_assert(gt_params_read(set, GT_F32, NULL, 0) != GT_OK); break;
    }
}

TEST(a_freed_or_null_set_is_an_error) {
    params = small_model(GT_F32);
    gt_params_free(params);
    for (int number = 0; number < CALLS; number++) {
        call_number(number, NULL);
        expect_error(call_number(number, params), GT_ERROR_EXPIRED, "set has been freed");
    }
    expect_error(gt_params_add(NULL, VECTOR(1), "w"), GT_ERROR_ARGUMENT, "is NULL");
}

static gt_params *source;
static gt_tensor snapshot;

static void prepare_two_sets(void) {
    params = small_model(GT_F64);
    source = small_model(GT_F32);
    snapshot = everything_in(params);
}

static void expect_unchanged(void) {
    expect_close(everything_in(params), snapshot, 0);
    ck_assert(!gt_has_grad(gt_params_get(params, "fc1.weight")));
}

/* These return handles that exist, so nothing is allocated after the call under test. */
static gt_tensor add_a_layer(void) { return gt_params_lstm(params, 3, 40, 0, 0, "rnn").bias_hh; }

static gt_tensor blend_in(void) {
    gt_params_blend(params, source, 0.5);
    return gt_params_get(params, "fc1.weight");
}

static gt_tensor write_gradients(void) {
    gt_params_write_grads(params, GT_F32, (float[SMALL_SIZE]){1}, SMALL_SIZE);
    return gt_params_get(params, "fc1.weight");
}

static gt_tensor make_a_set_and_an_optimizer(void) {
    gt_params_free(gt_params_new(ctx, GT_F32));
    gt_optimizer_set_lr_scale(gt_params_adam(params, "fc*", gt_adam_defaults(1)), "fc2", 2);
    return gt_params_get(params, "fc1.weight");
}

static gt_tensor add_a_set(void) {
    gt_params_add_set(params, source, "source");
    return gt_params_get(params, "fc1.weight");
}

TEST_EACH(each_allocation_may_fail, 5) {
    gt_tensor (*const attempts[])(void) = {add_a_layer, blend_in, write_gradients, make_a_set_and_an_optimizer,
                                           add_a_set};
    fail_each_allocation(prepare_two_sets, attempts[_i], expect_unchanged);
}
