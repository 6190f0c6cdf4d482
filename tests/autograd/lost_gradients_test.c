/* No gradient is silently wrong or lost: copies, writes behind the tape, and gradients that users hold. */
#include "support.h"

#define expect_cut_off(call) expect_error(call, GT_ERROR_GRAPH, "gt_slice_scatter records such a write, and gt_detach")

/* ---- Copies of recorded results */

static gt_tensor w, out;

static void fill_out(void) {
    w = LEAF(3);
    out = VECTOR(0, 0);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_copy(gt_narrow(out, 0, 0, 1), gt_mul(w, w));
    gt_scope_end(scope);
}

static gt_tensor times_out(const gt_tensor *x, void *unused CK_ATTRIBUTE_UNUSED) { return gt_mul(x[0], out); }

TEST_EACH(a_loss_may_not_depend_on_a_copy_of_a_recorded_result, 8) {
    fill_out();
    if (_i == 7) gt_copy(gt_narrow(out, 0, 1, 1), VECTOR(1));
    gt_tensor loss = gt_add(total(out), w);
    if (_i == 1) loss = total(out);
    if (_i == 2) loss = total(gt_linear(w, gt_reshape(VECTOR(1, 2), GT_DIMS(2, 1)), out));
    if (_i == 3) loss = total(gt_checkpoint(times_out, &w, 1, NULL));
    if (_i == 4) {
        const gt_tensor second = VECTOR(0, 0);
        gt_copy(second, gt_exp(out));
        loss = total(gt_mul(second, w));
    }
    if (_i == 5) gt_backward(total(w)); /* another loss of the same step */
    if (_i == 6) {
        expect_cut_off(gt_gradients(loss, GT_NONE, &w, 1, &out, 0));
    } else {
        expect_cut_off(gt_backward(loss));
    }
}

TEST(a_copy_is_a_constant_where_the_user_says_so_or_no_gradient_is_lost) {
    fill_out();
    const gt_tensor other = LEAF(1);
    gt_tensor grad;
    gt_gradients(total(gt_mul(out, other)), GT_NONE, &other, 1, &grad, GT_RETAIN_GRAPH);
    expect_values(grad, 9);
    expect_values(gradient_of_sum(gt_mul(gt_flip(gt_detach(out), GT_DIMS(0)), w), w), 9);
    fill_out();
    expect_values(gradient_of_sum(gt_masked_fill(gt_add(w, VECTOR(0, 0)), gt_gt(out, w), 0), w), 1);
    fill_out();
    gt_copy(out, VECTOR(1, 2));
    expect_values(gradient_of_sum(gt_mul(out, w), w), 3);
    gt_copy(out, gt_detach(gt_mul(w, w)));
    expect_values(gradient_of_sum(gt_mul(out, w), w), 18);
}

TEST_EACH(logging_updating_and_carrying_a_state_are_no_such_copies, 2) {
    const bool has_scopes = _i;
    const gt_tensor log = VECTOR(0, 0, 0);
    const gt_tensor state = VECTOR(1);
    const gt_tensor velocity = VECTOR(0);
    const gt_tensor average = VECTOR(0);
    w = LEAF(2);
    for (int step = 0; step < 3; step++) {
        const gt_scope scope = has_scopes ? gt_scope_begin(ctx) : (gt_scope){0};
        const gt_tensor next = gt_mul(state, w);
        const gt_tensor unused = gt_neg(next);
        const gt_tensor loss = gt_add(next, average);
        gt_copy(gt_narrow(log, 0, step, 1), loss);
        gt_zero_grad(w);
        gt_backward(loss);
        gt_copy(state, step == 1 ? unused : next);
        gt_copy(velocity, gt_add(gt_grad(w), gt_scale(w, 0)));
        gt_copy(w, gt_sub(w, velocity));
        if (has_scopes) gt_copy(average, gt_scale(gt_add(average, w), 0.5));
        gt_scope_end(scope);
    }
    expect_values(w, 1);
    expect_values(gt_narrow(log, 0, 0, 2), 2, has_scopes ? 2.5 : 2);
}

TEST_EACH(a_pass_that_is_not_the_steps_last_hides_no_copy, 3) {
    w = LEAF(3);
    out = VECTOR(0);
    const gt_tensor square = gt_mul(w, w);
    if (_i < 2) gt_backward_with(square, GT_NONE, _i ? GT_CREATE_GRAPH : GT_RETAIN_GRAPH);
    gt_copy(out, _i == 1 ? gt_grad(w) : square);
    if (_i == 2) gt_backward(gt_neg(LEAF(1)));
    expect_cut_off(gt_backward(gt_add(out, w)));
}

static void negate(const gt_backward_args *args, gt_tensor *grads) { grads[0] = gt_neg(args->grad); }

static gt_tensor reverse_gradient(gt_tensor x) {
    const gt_tensor y = gt_empty(ctx, GT_F64, gt_shape(x));
    gt_copy(y, x);
    const gt_closure closure = {.backward = negate, .inputs = &x, .input_count = 1, .saved = &y, .saved_count = 1};
    return gt_record(y, &closure);
}

TEST(a_custom_op_may_fill_its_result_with_a_copy) {
    w = LEAF(3);
    expect_values(gradient_of_sum(gt_flatten(reverse_gradient(gt_mul(w, w)), 0, -1), w), -6);
    fill_out();
    expect_cut_off(gt_backward(total(reverse_gradient(gt_mul(out, w)))));
}

TEST(a_number_like_a_copy_is_none) {
    fill_out();
    expect_values(gradient_of_sum(gt_mul(w, gt_scalar_like(out, 2)), w), 2);
}

enum { JACOBIAN, RETAINED_GRADIENTS, RETAINED_BACKWARD, INNER_SCOPE, NO_SCOPE, PASS_KINDS };

TEST_EACH(a_state_may_be_carried_after_any_kind_of_pass, PASS_KINDS) {
    const gt_tensor state = VECTOR(1);
    w = LEAF(2, 3);
    for (int step = 0; step < 3; step++) {
        const gt_scope scope = _i == NO_SCOPE ? (gt_scope){0} : gt_scope_begin(ctx);
        const gt_tensor next = gt_mul(state, w);
        const gt_scope inner = _i == INNER_SCOPE ? gt_scope_begin(ctx) : (gt_scope){0};
        if (_i == JACOBIAN) gt_jacobian(next, w, 0);
        if (_i == RETAINED_GRADIENTS) gt_gradients(total(next), GT_NONE, &w, 1, &out, GT_RETAIN_GRAPH);
        if (_i == RETAINED_BACKWARD) gt_backward_with(total(next), GT_NONE, GT_RETAIN_GRAPH);
        if (_i >= INNER_SCOPE) gt_backward(total(next));
        gt_scope_end(inner);
        gt_copy(state, gt_select(_i == NO_SCOPE ? next : gt_add(next, gt_scale(w, 0)), 0, 1));
        gt_scope_end(scope);
    }
    expect_values(state, 27);
}

/* ---- Writes behind the tape */

#define expect_written_to(loss) expect_error(gt_backward(loss), GT_ERROR_GRAPH, "saved has been written to since")

enum { WRAPPED, WRAPPED_CONST, SECOND_WRAP, EARLIER_POINTER, LATER_POINTER, ROUTES };

TEST_EACH(a_write_through_any_pointer_is_noticed, ROUTES) {
    for (int64_t length = 1; length < 40; length += 3) {
        double array[40] = {0};
        double *data = array;
        gt_tensor x = gt_full(ctx, GT_F64, GT_DIMS(length), 0);
        if (_i == WRAPPED || _i == SECOND_WRAP) x = gt_wrap(ctx, GT_F64, GT_DIMS(length), array, NULL, NULL);
        if (_i == WRAPPED_CONST) x = gt_wrap_const(ctx, GT_F64, GT_DIMS(length), GT_NO_DIMS, array, NULL, NULL);
        if (_i == EARLIER_POINTER) data = gt_mutable_data(x, GT_F64);
        w = LEAF(1);
        const gt_tensor loss = total(gt_mul(w, x));
        if (_i == LATER_POINTER) data = (double *)gt_strided_data(x, GT_F64);
        ck_assert_int_eq(gt_backward_with(loss, GT_NONE, GT_RETAIN_GRAPH), GT_OK);
        if (_i == SECOND_WRAP) {
            gt_copy(gt_wrap(ctx, GT_F64, GT_DIMS(1), array, NULL, NULL), w);
        } else {
            data[length - 1] = 9;
        }
        expect_written_to(loss);
    }
}

TEST_EACH(changes_that_keep_a_sum_are_noticed, 4) {
    enum { SIDE = 8, COUNT = SIDE * SIDE };
    float floats[COUNT];
    double doubles[COUNT];
    for (int i = 0; i < COUNT; i++) {
        doubles[i] = floats[i] = (float)i;
    }
    const gt_dtype dtype = _i % 2 ? GT_F32 : GT_F64;
    gt_tensor x = gt_wrap(ctx, dtype, GT_DIMS(SIDE, SIDE), _i % 2 ? (void *)floats : doubles, NULL, NULL);
    if (_i >= 2) x = gt_slice(gt_transpose(x, 0, 1), 0, 0, SIDE, 2);
    w = gt_require_grad(gt_full(ctx, dtype, GT_NO_DIMS, 1));
    gt_tensor loss = total(gt_mul(w, x));
    for (int i = 0; i < COUNT; i++) {
        doubles[i] = floats[i] = -floats[i];
    }
    expect_written_to(loss);
    loss = total(gt_mul(w, x));
    doubles[0] = floats[0] = -SIDE;
    doubles[SIDE] = floats[SIDE] = -0.0F;
    expect_written_to(loss);
}

TEST(the_rest_of_a_wrapped_array_may_change) {
    double data[] = {2, 3};
    w = LEAF(1);
    const gt_tensor loss = gt_mul(w, gt_narrow(gt_wrap(ctx, GT_F64, GT_DIMS(2), data, NULL, NULL), 0, 0, 1));
    data[1] = 9;
    expect_values(gradient_of_sum(loss, w), 2);
}

TEST(a_refilled_index_is_noticed) {
    int64_t index = 0;
    w = gt_require_grad(noise(GT_F64, GT_DIMS(2, 2)));
    const gt_tensor loss = total(gt_embedding(w, gt_wrap(ctx, GT_I64, GT_DIMS(1), &index, NULL, NULL)));
    index = 1;
    expect_written_to(loss);
}

static double *scratch;

/* In a tensor of the test's, or else on a new wrap of the scratch memory. */
static gt_tensor into_scratch(gt_tensor grad, void *unused CK_ATTRIBUTE_UNUSED) {
    *scratch = gt_item(grad);
    return gt_is_none(out) ? gt_wrap(ctx, GT_F64, GT_DIMS(1), scratch, NULL, NULL) : out;
}

static void hand_scratch_on(const gt_backward_args *args, gt_tensor *grads) {
    grads[0] = into_scratch(args->grad, NULL);
}

TEST_EACH(closures_and_hooks_may_refill_memory_that_they_gave, 4) {
    out = VECTOR(0);
    scratch = gt_mutable_data(out, GT_F64);
    if (_i % 2) out = GT_NONE;
    const gt_tensor x[] = {LEAF(1), LEAF(1)};
    gt_tensor y[2];
    for (int i = 0; i < 2; i++) {
        const gt_closure closure = {.backward = hand_scratch_on, .inputs = &x[i], .input_count = 1};
        y[i] = _i < 2 ? gt_record(VECTOR(1), &closure) : x[i];
        if (_i >= 2) gt_add_grad_hook(x[i], into_scratch, NULL, NULL);
    }
    gt_backward(gt_add(gt_scale(y[0], 2), gt_scale(y[1], 5)));
    expect_values(append(gt_grad(x[0]), gt_grad(x[1])), 2, 5);
}

/* ---- Checkpoints */

static double factor;

static gt_tensor hidden_by_zeros(const gt_tensor *x, void *unused CK_ATTRIBUTE_UNUSED) {
    return gt_scale(gt_mul(x[0], gt_exp(gt_add(x[1], out))), factor);
}

TEST_EACH(zero_weights_do_not_hide_a_change_from_a_checkpoint, 2) {
    out = VECTOR(2);
    factor = 1;
    const gt_tensor y = gt_checkpoint(hidden_by_zeros, TENSORS(LEAF(0), LEAF(0)), NULL);
    if (_i == 0) gt_copy(out, VECTOR(9));
    if (_i == 1) factor = 2;
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "gave other values");
}

static gt_tensor chosen_by_user(const gt_tensor *x, void *user) {
    const int *choices = user;
    return (choices[0] ? gt_relu : gt_clone)(gt_select(x[choices[1]], 0, choices[2]));
}

TEST_EACH(zero_weights_do_not_hide_another_op_input_or_position, 3) {
    int choices[3] = {0};
    const gt_tensor y = gt_checkpoint(chosen_by_user, TENSORS(LEAF(0, 0), LEAF(0, 0)), choices);
    choices[_i] = 1;
    expect_error(gt_backward(y), GT_ERROR_GRAPH, "gave other values");
}

TEST(a_checkpoints_input_may_be_frozen_or_thawed_before_backward) {
    const gt_tensor x[] = {LEAF(2), LEAF(0), VECTOR(0)};
    out = VECTOR(0);
    factor = 3;
    const gt_tensor first = gt_checkpoint(hidden_by_zeros, x, 2, NULL);
    const gt_tensor second = gt_checkpoint(hidden_by_zeros, TENSORS(x[0], x[2]), NULL);
    gt_freeze(x[1]);
    gt_require_grad(x[2]);
    gt_backward(gt_add(first, second));
    expect_values(gt_grad(x[0]), 6);
}

/* ---- Gradients that the user holds */

TEST_EACH(a_write_to_an_earlier_gradient_is_refused, 4) {
    w = LEAF(3);
    if (_i > 0) gt_backward(w);
    const gt_tensor held = gt_flatten(gt_grad(w), 0, -1);
    if (_i <= 1) gt_backward(gt_mul(w, w));
    if (_i == 2) gt_zero_grad(w);
    if (_i == 3) gt_set_grad(w, VECTOR(5));
    expect_error(gt_copy(held, VECTOR(0)), GT_ERROR_GRAPH, "call gt_grad after each backward pass");
    expect_error(gt_mutable_data(held, GT_F64), GT_ERROR_GRAPH, "an earlier gradient");
    expect_values(held, _i > 0);
}

TEST(a_write_through_a_pointer_reaches_the_optimizer_or_is_refused) {
    w = LEAF(3);
    gt_optimizer *sgd = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1});
    double *grad = (double *)gt_data(gt_grad(w), GT_F64);
    ck_assert(!gt_has_grad(w));
    *grad = 1;
    gt_optimizer_step(sgd);
    expect_values(w, 2);
    gt_zero_grad(w);
    gt_backward(w);
    *grad = 0;
    expect_error(gt_optimizer_step(sgd), GT_ERROR_GRAPH, "was written to through a pointer");
    gt_optimizer_step(sgd);
    expect_values(w, 1);
}

TEST_EACH(masking_an_earlier_gradient_that_is_zero_already_is_noticed, 2) {
    w = LEAF(3);
    gt_optimizer *sgd = gt_sgd_new(&w, 1, (gt_sgd_options){.lr = 1});
    if (_i) gt_backward(w);
    double *grad = gt_mutable_data(gt_grad(w), GT_F64);
    *grad = 0;
    gt_backward(w);
    ck_assert(*grad == 0);
    *grad = 0;
    expect_error(gt_optimizer_step(sgd), GT_ERROR_GRAPH, "was written to through a pointer");
}

/* ---- Lookups over many passes */

TEST(a_lookup_leaves_a_gradient_that_the_user_holds_as_it_was) {
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1 << 15, 1), 0));
    gt_backward(total(gt_embedding(w, INDICES(0))));
    const gt_tensor held = gt_grad(w);
    gt_backward(total(gt_embedding(w, INDICES(0))));
    expect_error(gt_copy(held, VECTOR(0)), GT_ERROR_GRAPH, "an earlier gradient");
    expect_values(total(gt_grad(w)), 2);
    expect_values(total(held), 1);
}

static gt_tensor tables[2];

/* The first has rows, and the second a whole gradient, which is held, so that adding to it takes a new table. */
static void make_tables(void) {
    for (int i = 0; i < 2; i++) {
        tables[i] = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1 << 14, 1), 0));
    }
    gt_backward(gt_add(total(gt_embedding(tables[0], INDICES(0))), total(tables[1])));
    gt_grad(tables[1]);
    gt_release_cache(ctx);
}

static gt_tensor sums_of_gradients(void) {
    return gt_stack(TENSORS(total(gt_grad(tables[0])), total(gt_grad(tables[1]))), 0);
}

static gt_tensor look_up_both(void) {
    const gt_tensor loss = total(gt_add(gt_embedding(tables[1], INDICES(1)), gt_embedding(tables[0], INDICES(2))));
    gt_backward(loss);
    return loss;
}

static void expect_first_gradients(void) { expect_values(sums_of_gradients(), 1, 1 << 14); }

TEST(a_pass_without_memory_adds_to_no_leaf) { fail_each_allocation(make_tables, look_up_both, expect_first_gradients); }

TEST(the_rows_of_several_passes_may_be_clipped) {
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(1 << 15, 1), 0));
    gt_backward(total(gt_embedding(w, INDICES(0, 0, 0))));
    gt_backward(total(gt_embedding(w, INDICES(1, 1, 1, 1))));
    gt_clip_grad_norm(&w, 1, 1);
    gt_backward(total(gt_embedding(w, INDICES(1))));
    expect_close(gt_narrow(gt_flatten(gt_grad(w), 0, -1), 0, 0, 2), VECTOR(0.6, 1.8), 1e-6);
}

TEST_EACH(accumulating_rows_takes_no_table_for_each_pass, 2) {
    enum { ROWS = 1 << 15, PASSES = 3000, TABLE_BYTES = ROWS * sizeof(double) };
    w = gt_require_grad(gt_full(ctx, GT_F64, GT_DIMS(ROWS, 1), 0));
    if (_i) gt_set_grad(w, gt_detach(w));
    int joins = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        const gt_scope scope = gt_scope_begin(ctx);
        gt_release_cache(ctx);
        gt_backward(total(gt_embedding(w, INDICES(7, pass % 2))));
        joins += gt_memory_usage(ctx).cached_bytes >= TABLE_BYTES / 2;
        gt_scope_end(scope);
    }
    ck_assert_int_lt(joins, PASSES / 100);
    expect_values(gt_index_select(gt_grad(w), 0, INDICES(0, 1, 2, 7)), PASSES / 2.0, PASSES / 2.0, 0, PASSES);
}

/* ---- Gradients that are constants */

TEST(a_constant_gradient_can_be_differentiated_again) {
    const gt_tensor x = LEAF(0, 4);
    const gt_tensor root = gt_sqrt(x); /* whose slope is infinite at 0 */
    const gt_tensor slopes[] = {recorded_gradient(total(gt_scale(x, 2)), GT_NONE, x),
                                recorded_gradient(total(gt_relu(x)), GT_NONE, x),
                                recorded_gradient(total(root), GT_NONE, root)};
    for (size_t i = 0; i < sizeof slopes / sizeof *slopes; i++) {
        expect_values(gt_jacobian(slopes[i], x, 0), 0, 0, 0, 0);
    }
}
