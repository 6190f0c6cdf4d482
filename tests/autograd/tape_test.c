/* The tape's memory, and scalars that lie in their nodes. */
#include "support.h"

static gt_tensor scalar(gt_dtype dtype, double number) {
    return gt_require_grad(gt_full(ctx, dtype, GT_NO_DIMS, number));
}

static size_t live_bytes(void) { return gt_memory_usage(ctx).live_bytes; }

TEST(a_scalar_op_holds_at_most_160_bytes) {
    enum { OPS = 30000 };
    const gt_tensor x = scalar(GT_F64, 0.5);
    gt_tensor y = x;
    for (int i = 0; i < OPS / 3; i++) {
        y = gt_sin(gt_add(gt_mul(y, x), x));
    }
    gradient_of_sum(y, x);
    ck_assert_uint_le(gt_memory_usage(ctx).peak_bytes, (size_t)160 * OPS);
}

static gt_tensor advance(gt_tensor y, gt_tensor x) {
    const gt_tensor next = gt_mul(y, x);
    gt_release(y);
    return next;
}

TEST(a_graph_among_the_nodes_of_another_leaves_its_room_to_later_ones) {
    enum { LENGTH = 5000 };
    const gt_tensor x = scalar(GT_F64, 1);
    gt_tensor first = gt_neg(x);
    gt_tensor second = gt_neg(x);
    for (int i = 0; i < LENGTH; i++) {
        first = advance(first, x);
        second = advance(second, x);
    }
    const gt_memory both = gt_memory_usage(ctx);
    gt_release(first);
    ck_assert_uint_lt(live_bytes(), both.live_bytes * 51 / 100);
    for (int i = 0; i < LENGTH * 9 / 10; i++) {
        second = advance(second, x);
    }
    ck_assert_uint_eq(gt_memory_usage(ctx).allocator_calls, both.allocator_calls);
    expect_values(gradient_of_sum(second, x), -(LENGTH * 19 / 10.0 + 1));
}

/* Nodes of many sizes end in a random order, while others are recorded. */
TEST(pages_serve_any_order_of_ends) {
    enum { PLACES = 300, ROUNDS = 20000 };
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor x = LEAF(2);
    const gt_tensor draws = gt_uniform(ctx, GT_I64, GT_DIMS(ROUNDS), 0, PLACES);
    const int64_t *place = gt_data(draws, GT_I64);
    gt_tensor results[PLACES] = {0};
    int terms[PLACES] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        const gt_tensor copies[] = {x, x, x, x, x, x, x, x, x, x, x, x, x};
        const int64_t at = place[round];
        gt_release(results[at]);
        terms[at] = 1 + round % (int)(sizeof copies / sizeof *copies);
        results[at] = terms[at] == 1 ? gt_clone(x) : gt_cat(copies, terms[at], 0);
    }
    for (int at = 0; at < PLACES; at++) {
        expect_values(gradient_of_sum(results[at], x), terms[at]);
    }
    gt_scope_end(scope);
    ck_assert_uint_eq(live_bytes(), 0);
    gt_release_cache(ctx);
    ck_assert_uint_eq(gt_memory_usage(ctx).cached_bytes, 0);
}

static gt_tensor program(gt_tensor a, gt_tensor b) {
    const gt_tensor c = gt_sub(gt_mul(a, a), gt_div(gt_exp(a), b));
    const gt_tensor d = gt_add(gt_tanh(gt_scale(c, 0.3)), gt_sqrt(gt_add_scalar(gt_mul(c, b), 9)));
    return gt_mul(gt_maximum(gt_sub(d, d), gt_neg(gt_cos(d))), gt_pow(gt_pow_scalar(d, 2), gt_log(b)));
}

/* The value, and derivatives of both orders, for the first element. */
static gt_tensor results_at(gt_dtype dtype, gt_dims shape) {
    const gt_tensor x[] = {gt_require_grad(gt_full(ctx, dtype, shape, 0.7)),
                           gt_require_grad(gt_full(ctx, dtype, shape, 1.9))};
    gt_tensor all[5];
    gt_gradients(total(program(x[0], x[1])), GT_NONE, x, 2, all, 0);
    all[2] = program(x[0], x[1]);
    gt_gradients(total(recorded_gradient(total(all[2]), GT_NONE, x[0])), GT_NONE, x, 2, all + 3, 0);
    for (int i = 0; i < 5; i++) {
        all[i] = gt_narrow(gt_flatten(gt_detach(all[i]), 0, -1), 0, 0, 1);
    }
    return gt_cat(all, 5, 0);
}

TEST(scalars_give_the_bits_of_vectors) {
    for (gt_dtype dtype = GT_F32; dtype <= GT_F64; dtype++) {
        const gt_tensor expected = results_at(dtype, GT_DIMS(2));
        expect_close(results_at(dtype, GT_NO_DIMS), expected, 0);
        expect_close(results_at(dtype, GT_DIMS(1, 1)), expected, 0);
    }
}

TEST(a_scalar_answers_questions_and_changes_scope_without_memory) {
    const gt_tensor x = gt_require_grad(gt_full(ctx, GT_F32, GT_DIMS(1, 1), 3));
    const gt_tensor half = scalar(GT_F32, 0.5);
    const gt_scope scope = gt_scope_begin(ctx);
    const gt_tensor y = gt_mul(half, x);
    const size_t live = live_bytes();
    gt_scope_return(scope, y);
    ck_assert(gt_item(y) == 1.5 && gt_dtype_of(y) == GT_F32 && gt_numel(y) == 1 && gt_size(y, -1) == 1);
    ck_assert(gt_shape(y).count == 2 && gt_strides(y).at[0] == 1 && gt_is_contiguous(y));
    ck_assert(gt_requires_grad(y) && !gt_is_writable(y) && live_bytes() == live);
    gt_backward(y);
    expect_close(gt_grad(half), gt_full(ctx, GT_F32, GT_NO_DIMS, 3), 0);
}

static gt_tensor leaves[2];

static void make_scalars(void) {
    leaves[0] = scalar(GT_F64, 0.7);
    leaves[1] = scalar(GT_F64, 1.9);
}

static gt_tensor scalar_gradient(void) {
    gt_tensor y = leaves[0];
    for (int i = 0; i < 10; i++) {
        y = gt_tanh(program(y, leaves[1]));
    }
    gt_has_grad(y);
    gt_release(gt_keep(gt_neg(y)));
    return gradient_of_sum(y, leaves[1]);
}

TEST(scalars_survive_each_failed_allocation) { fail_each_allocation(make_scalars, scalar_gradient, NULL); }

/* With more leaves than bits, a pass must still run nothing that leads only to other leaves. */
TEST(leaves_may_share_their_bits) {
    enum { COUNT = 200 };
    gt_tensor x[COUNT];
    gt_tensor grads[COUNT];
    gt_tensor sum = gt_full(ctx, GT_F64, GT_NO_DIMS, 0);
    for (int i = 0; i < COUNT; i++) {
        x[i] = scalar(GT_F64, i);
        const gt_tensor square = gt_mul(x[i], x[i]);
        if (i >= COUNT / 2) gt_backward(square); /* which spends it */
        sum = gt_add(sum, square);
    }
    gt_gradients(sum, GT_NONE, x, COUNT / 2, grads, GT_RETAIN_GRAPH);
    expect_close(gt_stack(grads, COUNT / 2, 0), gt_arange(ctx, GT_F64, 0, COUNT, 2), 0);
    gt_gradients(sum, GT_NONE, x, 1, grads, GT_RETAIN_GRAPH);
    expect_values(grads[0], 0);
    gt_gradients(sum, GT_NONE, TENSORS(x[1], x[1], x[1], x[1]), grads, GT_RETAIN_GRAPH);
    expect_values(gt_stack(grads, 4, 0), 2, 2, 2, 2);
}

TEST(a_shared_gradient_is_not_added_to_in_place) {
    const gt_tensor x = LEAF(1, 2);
    const gt_tensor y = LEAF(3, 4);
    const gt_tensor seed = VECTOR(5, 6);
    gt_backward_with(gt_add(gt_add(x, y), x), seed, 0);
    expect_values(gt_stack(TENSORS(gt_grad(x), gt_grad(y), seed), 0), 10, 12, 5, 6, 5, 6);
}

TEST(running_out_of_memory_names_a_missing_scope) {
    restart((gt_options){.memory_limit = 1 << 20}, NULL);
    while (!gt_error(ctx)) {
        VECTOR(1);
    }
    expect_error(0, GT_ERROR_MEMORY, "tensors are in no scope");
}
