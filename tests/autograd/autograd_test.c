/* The backward pass, checkpoints, the functional forms and the debugging aids. */
#include "own_exp.h"
#include "support.h"

TEST(shared_and_repeated_paths) {
    const gt_tensor x = LEAF(1), y = gt_scale(x, 3), a = LEAF(1), b = LEAF(2), sum = gt_mul(gt_add(a, b), VECTOR(1));
    expect_values(gradient_of_sum(gt_add(gt_scale(y, 2), gt_scale(y, 5)), x), 21);
    gt_backward_with(sum, GT_NONE, GT_RETAIN_GRAPH);
    gt_backward(sum);
    expect_values(gt_grad(a), 2);
}

TEST(gradients_are_the_leaf_s_own) {
    const gt_tensor a = LEAF(1, 2), b = LEAF(3, 4), seed = VECTOR(1, 2), sum = gt_add(a, b);
    gt_backward_with(sum, seed, 0);
    const gt_tensor first = gt_grad(a);
    gt_copy(gt_grad(b), VECTOR(9));
    gt_backward_with(sum, seed, 0);
    expect_values(gt_cat(TENSORS(seed, first, gt_grad(a), gt_grad(b)), 0), 1, 2, 1, 2, 2, 4, 10, 11);
    gt_zero_grad(a);
    ck_assert(!gt_has_grad(a) && gt_has_grad(b));
}

TEST(a_failed_pass_leaves_gradients_alone) {
    const gt_tensor x = LEAF(1), used = gt_exp(x);
    gt_backward(used);
    expect_error(gt_backward(gt_add(used, gt_scale(x, 2))), GT_ERROR_GRAPH, "GT_RETAIN_GRAPH");
    expect_values(gt_grad(x), exp(1));
}

TEST(gradients_run_only_what_leads_to_their_inputs) {
    const gt_tensor x = LEAF(2), other = LEAF(0), spent = gt_exp(other), middle = gt_mul(x, x);
    gt_backward(spent);
    gt_tensor grads[3];
    const gt_tensor y = gt_add(gt_mul(middle, x), spent), unused = LEAF(5);
    expect_error(gt_gradients(y, GT_NONE, TENSORS(x, unused), grads, GT_RETAIN_GRAPH), GT_ERROR_GRAPH, "input 1");
    ck_assert(gt_is_failed(grads[0]));
    gt_gradients(y, GT_NONE, TENSORS(x, middle, unused), grads, GT_ALLOW_UNUSED);
    expect_values(gt_cat(grads, 3, 0), 12, 2, 0);
    ck_assert(!gt_has_grad(x));
}

TEST(jacobians_and_their_products) {
    const gt_tensor x = LEAF(2, 3), w = LEAF(5), y = gt_mul(gt_cumsum(gt_mul(x, x), 0), w);
    gt_tensor products[2];
    expect_close(gt_jacobian(y, x, 0), gt_reshape(VECTOR(20, 0, 20, 30), GT_DIMS(2, 2)), 0);
    expect_values(gt_jacobian(gt_jacobian(total(y), x, GT_CREATE_GRAPH), x, 0), 20, 0, 0, 10);
    expect_values(gt_jvp(y, (gt_tensor[]){x, w}, TENSORS(VECTOR(1, 2), VECTOR(1)), 0), 24, 93);
    gt_hvp(total(y), (gt_tensor[]){x, w}, TENSORS(VECTOR(1, 2), VECTOR(1)), products, 0);
    expect_values(gt_cat(products, 2, 0), 28, 26, 20);
}

static gt_tensor block(const gt_tensor *x, void *user) {
    (void)user;
    gt_tensor h = x[0];
    for (int i = 0; i < 8; i++)
        h = gt_dropout(gt_tanh(gt_linear(h, x[1], GT_NONE)), 0.1, true);
    return h;
}

/* The figures are those of docs/guide.md. */
TEST(checkpoints_trade_time_for_memory) {
    double grads[2][32 * 32];
    size_t peaks[2];
    for (int checkpointed = 0; checkpointed < 2; checkpointed++) {
        restart((gt_options){.threads = 1}, NULL);
        gt_tensor x[] = {noise(GT_F32, GT_DIMS(256, 32)),
                         gt_require_grad(gt_kaiming_normal(ctx, GT_F32, GT_DIMS(32, 32), 1))};
        for (int i = 0; i < 12; i++) {
            const gt_scope scope = gt_scope_begin(ctx);
            x[0] = gt_scope_return(scope, checkpointed ? gt_checkpoint(block, x, 2, NULL) : block(x, NULL));
        }
        gt_backward(total(x[0]));
        peaks[checkpointed] = gt_memory_usage(ctx).peak_bytes;
        gt_read(gt_grad(x[1]), GT_F64, grads[checkpointed], gt_numel(x[1]));
    }
    expect_close(vector_of(GT_F64, grads[1], 32 * 32), vector_of(GT_F64, grads[0], 32 * 32), 1e-4);
    printf("peak bytes of 96 layers: %zu, and %zu with checkpoints\n", peaks[0], peaks[1]);
    fflush(stdout);
    ck_assert_uint_lt(4 * peaks[1], peaks[0]);
}

static gt_tensor times_user(const gt_tensor *x, void *user) { return gt_mul(x[0], *(gt_tensor *)user); }

TEST(a_checkpoint_refuses_hidden_parameters) {
    gt_tensor w = LEAF(2);
    expect_error(gt_checkpoint(times_user, TENSORS(LEAF(1)), &w), GT_ERROR_GRAPH, "not one of its inputs");
}

TEST(allowing_unused_inputs_does_not_hide_a_forgotten_create_graph) {
    const gt_tensor x = LEAF(1, 2);
    gt_tensor first, second;
    gt_gradients(total(gt_tanh(x)), GT_NONE, &x, 1, &first, 0);
    expect_error(gt_gradients(total(first), GT_NONE, &x, 1, &second, GT_ALLOW_UNUSED), GT_ERROR_GRAPH, "no history");
    expect_error(gt_hvp(total(first), &x, &first, 1, &second, GT_ALLOW_UNUSED), GT_ERROR_GRAPH, "no history");
    expect_error(gt_jvp(first, &x, &first, 1, GT_ALLOW_UNUSED), GT_ERROR_GRAPH, "no history");
    expect_error(gt_jacobian(first, x, GT_ALLOW_UNUSED), GT_ERROR_GRAPH, "no history");
}

TEST(the_graph_as_graphviz) {
    FILE *stream = open_scratch();
    gt_print_graph(stream, total(own_exp(LEAF(1, 2), RIGHT, false)));
    expect_written(stream, "digraph tape {\n    node [shape=box];\n    n1 [label=\"leaf\\nF64 [2]\", shape=ellipse];\n"
                           "    n3 [label=\"my \\\"exp\\\" &amp; co\\nF64 [2]\"];\n    n1 -> n3;\n"
                           "    n4 [label=\"gt_sum\\nF64 []\"];\n    n3 -> n4;\n}\n");
}

TEST(anomaly_mode_names_the_op) {
    const gt_tensor x = LEAF(1, 0), q = gt_unsqueeze(x, 1);
    gt_set_anomaly_mode(ctx, true);
    gt_attention(q, q, q, (gt_attention_options){.mask = gt_cast(x, GT_U8)}); /* -inf inside is no anomaly */
    expect_error(gt_exp(gt_log(x)), GT_ERROR_NOT_FINITE, "gt_log: the result is not finite: element 1");
    expect_error(gt_backward(total(gt_sqrt(x))), GT_ERROR_NOT_FINITE, "the gradient of gt_sqrt");
}

TEST(a_shared_gradient_is_not_added_to_in_place) {
    const gt_tensor a = LEAF(1), b = LEAF(1), seed = VECTOR(1);
    gt_backward_with(gt_add(gt_add(a, b), a), seed, 0);
    expect_values(gt_cat(TENSORS(gt_grad(a), gt_grad(b), seed), 0), 2, 1, 1);
}

static gt_tensor victim;

static gt_tensor times_victim(const gt_tensor *x, void *user) {
    (void)user;
    return gt_mul(x[0], victim);
}

TEST(a_checkpoint_notices_that_its_function_changed) {
    victim = VECTOR(2);
    const gt_tensor y = gt_checkpoint(times_victim, TENSORS(LEAF(1)), NULL);
    gt_copy(victim, VECTOR(7));
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "gave other values");
}

TEST(a_checkpoint_notices_a_change_of_any_one_element) {
    enum { LENGTH = 11 };
    for (int place = 0; place < 2 * LENGTH; place++) {
        const gt_dtype dtype = place < LENGTH ? GT_F32 : GT_F64;
        victim = gt_full(ctx, dtype, GT_DIMS(LENGTH), 2);
        const gt_tensor y =
            gt_checkpoint(times_victim, TENSORS(gt_require_grad(gt_full(ctx, dtype, GT_DIMS(1), 1))), NULL);
        gt_copy(gt_narrow(victim, 0, place % LENGTH, 1), gt_full(ctx, dtype, GT_DIMS(1), -2));
        expect_error(gt_backward(total(y)), GT_ERROR_GRAPH, "gave other values");
    }
}

TEST(bad_arguments_are_refused) {
    const gt_tensor m = noise(GT_F64, GT_DIMS(2, 3));
    expect_error(gt_backward(total(m)), GT_ERROR_GRAPH, "no history");
    expect_error(gt_backward(LEAF(1, 2)), GT_ERROR_SHAPE, "needs a seed");
    expect_error(gt_backward_with(LEAF(1), GT_NONE, 64), GT_ERROR_ARGUMENT, "unknown");
    expect_error(gt_gradients(LEAF(1), GT_NONE, &m, 1, (gt_tensor[1]){0}, 0), GT_ERROR_GRAPH,
                 "input 0 does not require");
    expect_error(gt_grad(m), GT_ERROR_GRAPH, "not a leaf");
    expect_error(gt_require_grad(gt_exp(LEAF(1))), GT_ERROR_GRAPH, "not the result of gt_exp");
    expect_error((gt_freeze(m), gt_grad(m)), GT_ERROR_GRAPH, "frozen");
    expect_error(gt_record(m, &(gt_closure){.state_size = SIZE_MAX}), GT_ERROR_ARGUMENT, "past the limit");
}

TEST(asking_for_mutable_data_counts_as_a_write) {
    const gt_tensor x = LEAF(1, 2);
    const gt_tensor y = total(gt_sin(x));
    ck_assert_ptr_nonnull(gt_data(x, GT_F64));
    ck_assert_int_eq(gt_backward_with(y, GT_NONE, GT_RETAIN_GRAPH), GT_OK);
    ck_assert_ptr_nonnull(gt_mutable_data(x, GT_F64));
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "that gt_sin saved has been written to");
}

/* ---- Jacobians by rows and by columns */

static int identity_calls;

static void identity_backward(const gt_backward_args *args, gt_tensor *grads) {
    identity_calls++;
    grads[0] = args->grad;
}

static gt_tensor counted_identity(gt_tensor x, bool higher_order) {
    const gt_closure closure = {
        .backward = identity_backward, .inputs = &x, .input_count = 1, .higher_order = higher_order};
    return gt_record(gt_clone(x), &closure);
}

static gt_tensor first_order_identity(const gt_tensor *x, void *user) {
    (void)user;
    return counted_identity(x[0], false);
}

TEST_EACH(a_tall_jacobian_goes_by_columns_where_it_can, 3) {
    enum { HIGHER_ORDER, FIRST_ORDER, CHECKPOINTED };
    const gt_tensor p = gt_require_grad(gt_cast(gt_reshape(VECTOR(0.5, -1), GT_DIMS(2, 1)), GT_F32));
    const gt_tensor t = noise(GT_F64, GT_DIMS(5, 1, 8));
    const gt_tensor waves = gt_sin(gt_mul(t, gt_cast(p, GT_F64))); /* [5, 2, 8] */
    const gt_tensor y = _i == CHECKPOINTED ? gt_checkpoint(first_order_identity, &waves, 1, NULL)
                                           : counted_identity(waves, _i == HIGHER_ORDER);
    identity_calls = 0;
    const gt_tensor jacobian = gt_jacobian(y, p, 0);
    ck_assert_int_eq(identity_calls, _i == HIGHER_ORDER ? 1 : gt_numel(y));
    const gt_tensor slopes = gt_reshape(gt_mul(t, gt_cos(gt_mul(t, gt_cast(p, GT_F64)))), GT_DIMS(5, 2, 8, 1, 1));
    const gt_tensor own_parameter = gt_reshape(gt_eye(ctx, GT_F64, 2, 2), GT_DIMS(2, 1, 2, 1));
    expect_close(jacobian, gt_cast(gt_mul(slopes, own_parameter), GT_F32), 1e-6);
    ck_assert(!gt_requires_grad(jacobian));
}

static void once_more_backward(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = counted_identity(args->grad, false);
}

TEST(a_recorded_tall_jacobian_takes_a_closure_that_records_a_first_order_op) {
    const gt_tensor p = LEAF(2);
    const gt_tensor t = gt_arange(ctx, GT_F64, 0, 10, 1);
    const gt_tensor line = gt_mul(t, p);
    const gt_closure closure = {
        .backward = once_more_backward, .inputs = &line, .input_count = 1, .higher_order = true};
    const gt_tensor y = gt_record(gt_clone(line), &closure);
    expect_close(gt_jacobian(y, p, GT_CREATE_GRAPH), gt_unsqueeze(t, 1), 0);
}

TEST(an_infinite_slope_spoils_only_its_own_column_of_a_tall_jacobian) {
    const gt_tensor p = LEAF(0, 4);
    const gt_tensor y = gt_sum(gt_sqrt(gt_expand(p, GT_DIMS(10, 2))), GT_DIMS(1), false);
    expect_close(gt_select(gt_jacobian(y, p, 0), 1, 1), gt_full(ctx, GT_F64, GT_DIMS(10), 0.25), 0);
}

TEST(a_jacobian_by_columns_can_be_differentiated) {
    const gt_tensor p = LEAF(2);
    const gt_tensor t = gt_arange(ctx, GT_F64, 0, 10, 1);
    const gt_tensor y = gt_mul(t, gt_pow_scalar(p, 3));
    expect_close(gt_flatten(gt_jacobian(gt_jacobian(y, p, GT_CREATE_GRAPH), p, 0), 0, -1), gt_scale(t, 12), 1e-14);
    expect_error(gt_jacobian(y, LEAF(1), 0), GT_ERROR_GRAPH, "does not depend on input 0");
    expect_close(gt_jacobian(gt_floor(y), p, 0), gt_full(ctx, GT_F64, GT_DIMS(10, 1), 0), 0);
}

/* A walk through the chain would take a block for each of its nodes. In the first case the old leaf was in use before
 * the chain, and in the second the chain has so many leaves that it shares a bit with any other. */
TEST_EACH(gradients_do_not_look_into_what_cannot_lead_to_their_inputs, 2) {
    const gt_tensor old = LEAF(3);
    if (_i == 0) gt_neg(old);
    gt_tensor chain = LEAF(1);
    for (int link = 0; link < 2000; link++) {
        chain = _i == 0 ? gt_neg(chain) : gt_add(chain, LEAF(0));
    }
    const gt_tensor y = gt_mul(chain, old);
    const size_t before = gt_memory_usage(ctx).peak_bytes;
    expect_values(gradient_of_sum(y, old), 1);
    ck_assert_uint_lt(gt_memory_usage(ctx).peak_bytes, before + 10000);
}

TEST(the_gradient_of_an_intermediate_result_is_gt_gradients_business) {
    expect_error(gt_grad(gt_exp(LEAF(1))), GT_ERROR_GRAPH, "not the result of gt_exp; gt_gradients gives");
}
