/* Tensors and sets on constant arrays. The arrays are in read-only memory, so a write to one would crash. */
#include "support.h"

static const double weights[] = {1, 2, 3, 4, 5, 6};
static const double biases[] = {10, 20};
static const int64_t batches = 7;

static const gt_constant weight = {.name = "fc.weight", .dtype = GT_F64, .shape = {{2, 3}, 2}, .data = weights};
static const gt_constant bias = {.name = "fc.bias", .dtype = GT_F64, .shape = {{2}, 1}, .data = biases};
static const gt_constant count = {.name = "100%s", .dtype = GT_I64, .data = &batches};
static const gt_constant empty = {.name = "empty", .dtype = GT_F32, .shape = {{0, 3}, 2}};
static const gt_constant twin = {
    .name = "twin", .dtype = GT_F64, .shape = {{2, 3}, 2}, .data = weights, .tied_to = "fc.weight"};
static const gt_constant *const table[] = {&weight, &bias, &count, &empty, &twin, NULL};

static gt_params *constant_set(void) {
    gt_params *set = gt_params_new(ctx, GT_F64);
    gt_params_add_constants(set, table);
    return set;
}

static gt_params *trainable_set(void) {
    gt_params *set = gt_params_new(ctx, GT_F64);
    gt_params_add(set, gt_params_linear(set, 3, 2, 0, "fc").weight, "twin");
    gt_params_add_buffer(set, gt_full(ctx, GT_I64, GT_NO_DIMS, 0), "%s", count.name);
    gt_params_add_buffer(set, gt_empty(ctx, GT_F32, empty.shape), "empty");
    return set;
}

static gt_tensor run_model(gt_params *set) {
    const gt_layer fc = gt_params_layer(set, "fc");
    return gt_linear(gt_full(ctx, GT_F64, GT_DIMS(1, 3), 1), fc.weight, fc.bias);
}

TEST(a_model_runs_on_constants_without_a_copy) {
    ck_assert_ptr_eq(gt_data(gt_from_constant(ctx, &weight), GT_F64), weights);
    const gt_scope scope = gt_scope_begin(ctx);
    gt_params *set = constant_set();
    gt_scope_end(scope);
    ck_assert_ptr_eq(gt_data(gt_params_get(set, "fc.weight"), GT_F64), weights);
    expect_values(run_model(set), 16, 35);
    expect_values(gt_params_get(set, "%s", count.name), 7);
    expect_shape(gt_params_get(set, "empty"), 0, 3);
    ck_assert_int_eq(gt_params_at(set, 4).first, 0);
}

TEST(constants_are_copied_into_a_set_that_trains) {
    gt_params *set = trainable_set();
    gt_params_copy(set, constant_set());
    gt_backward(total(run_model(set)));
    gt_optimizer_step(gt_params_sgd(set, NULL, (gt_sgd_options){.lr = 1}));
    expect_values(run_model(set), 12, 31);
}

TEST(a_new_layer_trains_on_top_of_constants) {
    gt_params *set = constant_set();
    const gt_tensor scale = gt_params_add(set, VECTOR(1, 1), "scale");
    gt_backward(total(gt_mul(run_model(set), scale)));
    gt_optimizer_step(gt_params_sgd(set, NULL, (gt_sgd_options){.lr = 1}));
    expect_values(scale, -15, -34);
}

#define expect_read_only(call) expect_error(call, GT_ERROR_ARGUMENT, "cannot write to read-only memory")

TEST(writing_to_a_constant_is_an_error) {
    const gt_tensor b = gt_from_constant(ctx, &bias);
    const gt_tensor views[] = {b, gt_detach(b), gt_reshape(b, GT_DIMS(1, 2))};
    for (size_t i = 0; i < sizeof views / sizeof *views; i++) {
        expect_read_only(gt_mutable_data(views[i], GT_F64));
        expect_read_only(gt_write(views[i], GT_F64, weights, 2));
        expect_read_only(gt_copy(views[i], VECTOR(0, 0)));
    }
    const gt_tensor x = noise(GT_F64, GT_DIMS(4, 2));
    expect_read_only(gt_batch_norm(x, b, VECTOR(1, 1), GT_NONE, GT_NONE, true, 0.1, 1e-5));
    const gt_layer norm = {.running_mean = VECTOR(0, 0),
                           .running_var = VECTOR(1, 1),
                           .num_batches_tracked = gt_from_constant(ctx, &count)};
    expect_read_only(gt_apply_batch_norm(x, norm, true));
    expect_read_only(gt_params_copy(constant_set(), trainable_set()));
    expect_read_only(gt_params_blend(constant_set(), trainable_set(), 0.5));
    expect_error(gt_params_sgd(constant_set(), NULL, (gt_sgd_options){.lr = 1}), GT_ERROR_ARGUMENT,
                 "no parameter matches");

    gt_params *set = gt_params_new(ctx, GT_F64);
    gt_params_add(set, b, "b");
    expect_read_only(gt_sgd_new(&b, 1, (gt_sgd_options){.lr = 1}));
    expect_read_only(gt_params_adam(set, NULL, gt_adam_defaults(1)));
    expect_read_only(gt_params_write(set, GT_F64, weights, 2));
}

/* Gradients are summed and clipped in place. */
TEST(a_constant_may_be_given_as_a_gradient) {
    const gt_tensor x = LEAF(0, 0);
    gt_backward_with(x, gt_from_constant(ctx, &bias), 0);
    gt_backward_with(gt_add(x, x), gt_from_constant(ctx, &bias), 0);
    expect_values(gt_grad(x), 30, 60);
    gt_set_grad(x, gt_from_constant(ctx, &bias));
    gt_clip_grad_norm(&x, 1, sqrt(5));
    expect_close(gt_grad(x), VECTOR(1, 2), 1e-6);
}

TEST(a_bad_table_changes_nothing) {
    const struct {
        gt_constant bad;
        const char *text;
    } cases[] = {
        {{.data = weights}, "a constant's name"},
        {{.name = "", .data = weights}, "needs a name"},
        {{.name = "fc.bias", .data = weights}, "already has 'fc.bias'"},
        {{.name = "a"}, "data"},
        {{.name = "a", .data = (const char *)weights + 1}, "not aligned"},
        {{.name = "a", .data = weights, .tied_to = "absent"}, "'absent'"},
    };
    gt_params *set = gt_params_new(ctx, GT_F64);
    gt_params_add(set, VECTOR(1), "old");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const gt_constant *const bad_table[] = {&bias, &cases[i].bad, NULL};
        expect_error(gt_params_add_constants(set, bad_table), GT_ERROR_ARGUMENT, cases[i].text);
        ck_assert_int_eq(gt_params_count(set), 1);
    }
    expect_error(gt_params_add_constants(set, NULL), GT_ERROR_ARGUMENT, "the table");
    expect_error(gt_from_constant(ctx, NULL), GT_ERROR_ARGUMENT, "the constant");
    ck_assert_int_ne(gt_params_add_constants(NULL, table), GT_OK);
    ck_assert(gt_is_failed(gt_from_constant(NULL, &bias)));
}

static gt_params *scarce_set;

static void make_set(void) { scarce_set = gt_params_new(ctx, GT_F64); }

static gt_tensor fill_set(void) {
    gt_params_add_constants(scarce_set, table);
    return gt_params_get(scarce_set, "twin");
}

static void expect_empty_set(void) { ck_assert_int_eq(gt_params_count(scarce_set), 0); }

TEST(adding_constants_survives_each_failed_allocation) { fail_each_allocation(make_set, fill_set, expect_empty_set); }

TEST(a_long_table_takes_little_memory) {
    enum { COUNT = 100, MOST_BYTES_EACH = 320 }; /* a tensor's header, a member and the name */
    static const float values[] = {1, 2};
    static char names[COUNT][sizeof "blocks.-2147483648.bias"];
    static gt_constant constants[COUNT];
    const gt_constant *listed[COUNT + 1] = {NULL};
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(names[i], sizeof names[i], "blocks.%d.bias", i);
        constants[i] = (gt_constant){.name = names[i], .dtype = GT_F32, .shape = GT_DIMS(2), .data = values};
        listed[i] = &constants[i];
    }
    gt_params *set = gt_params_new(ctx, GT_F32);
    const size_t before = gt_memory_usage(ctx).live_bytes;
    gt_params_add_constants(set, listed);
    ck_assert_uint_le(gt_memory_usage(ctx).live_bytes - before, (size_t)COUNT * MOST_BYTES_EACH);
    for (int i = 0; i < COUNT; i++) {
        ck_assert_str_eq(gt_params_at(set, i).name, names[i]);
    }
    gt_params_free(set);
}
