// <gradtape/gradtape.hpp>. This is built twice, with exceptions and without.
#include <algorithm>
#include <cmath>

// Macros that hosts have: that of <complex.h>, and Arduino's.
#define I (0, 1)
#define F(text) flash(text)
#include <gradtape/gradtape.hpp>
#undef I
#undef F

extern "C" {
#include "support.h"
}

namespace {

gt_tensor values(std::initializer_list<double> list, gt_dtype dtype = GT_F64) {
    return vector_of(dtype, list.begin(), static_cast<int>(list.size()));
}

gt_tensor leaf(std::initializer_list<double> list) { return gt_require_grad(values(list)); }

size_t live_bytes() { return gt_memory_usage(ctx).live_bytes; }

// y = x^3, whose closure holds `token` and runs `before` first.
template <typename Before> gt_tensor cube(gt_tensor x, const std::shared_ptr<int> &token, Before before) {
    const gt_tensor plain = gt_detach(x);
    auto backward = [token, before](const gt_backward_args &args, gt_tensor *grads) {
        before();
        grads[0] = 3 * args.grad * args.saved[0] * args.saved[0];
    };
    return gt::record("cube", plain * plain * plain, {x}, {x}, backward, gt::order::higher);
}

} // namespace

// A namespace's own operators must not hide ours.
namespace host {
struct metres {
    double value;
};
inline metres operator+(metres a, metres b) { return {a.value + b.value}; }
inline gt_tensor sum(gt_tensor a, const gt::kept &b) { return a + (b + b); }
} // namespace host

TEST(a_context_frees_itself_once) {
    int released = 0;
    {
        gt::context first;
        double number = 1;
        gt_wrap(
            first, GT_F64, GT_NO_DIMS, &number, [](void *count) { ++*static_cast<int *>(count); }, &released);
        const gt::context second = std::move(first);
        ck_assert_int_eq(gt_error(second), GT_OK);
        ck_assert_int_eq(released, 0);
    }
    ck_assert_int_eq(released, 1);
}

// A temporary context gives no pointer.
static_assert(std::is_convertible_v<const gt::context &, gt_context *>);
static_assert(!std::is_convertible_v<gt::context, gt_context *>);
static_assert(!std::is_constructible_v<gt::scope, gt::context>);

namespace {

// Its blocks are overwritten when they come back, so that a later use does not go unnoticed.
gt::context scribbling_context() {
    gt_options options{};
    options.allocator.allocate = [](void *, size_t size, size_t alignment) {
        return allocate_aligned(size, alignment);
    };
    options.allocator.release = [](void *, void *block, size_t size) {
        std::fill_n(static_cast<volatile char *>(block), size, -1);
        free_aligned(block);
    };
    return gt::context(options);
}

gt_tensor number(gt_context *own, double value) { return gt_full(own, GT_F64, GT_NO_DIMS, value); }

struct context_first {
    explicit context_first(double value) : weight(number(own, value)) {}

    gt::context own = scribbling_context();
    gt::kept weight;
};

struct context_last {
    explicit context_last(double value) { weight = number(own, value); }

    gt::kept weight;
    gt::context own = scribbling_context();
};

template <typename Model> void move_models_around() {
    std::vector<Model> models;
    for (const double value : {4, 3, 2, 1}) {
        models.emplace_back(value);
    }
    models[1] = Model(5);
    models.erase(models.begin());
    std::sort(models.begin(), models.end(), [](auto &a, auto &b) { return gt_item(a.weight) < gt_item(b.weight); });
    const double left[] = {1, 2, 5};
    for (size_t i = 0; i < std::size(left); i++) {
        ck_assert_double_eq(gt_item(models[i].weight), left[i]);
        ck_assert_ptr_eq(gt_context_of(models[i].weight), models[i].own.get());
    }
}

} // namespace

TEST(models_can_be_assigned_erased_and_sorted) {
    move_models_around<context_first>();
    move_models_around<context_last>();
}

TEST(a_kept_tensor_that_outlives_its_context_has_failed) {
    context_first model(1);
    model.own = scribbling_context();
    const gt::kept copy = model.weight;
    ck_assert(gt_is_failed(model.weight) && gt_is_failed(copy));
    expect_error(gt_linear(values({1}), gt_reshape(values({1}), GT_DIMS(1, 1)), copy), GT_ERROR_ARGUMENT, "failed");
    model.weight = number(model.own, 2);
    ck_assert_double_eq(gt_item(model.weight), 2);
}

TEST(each_of_many_contexts_ends_only_its_own_kept_tensors) {
    std::vector<gt::kept> weights;
    std::vector<gt::context> contexts(3 * gt::detail::record_chains);
    weights.reserve(contexts.size());
    for (const gt::context &own : contexts) {
        weights.emplace_back(number(own, 1));
    }
    for (size_t i = 0; i < contexts.size(); i += 2) {
        contexts[i] = gt::context();
    }
    for (size_t i = 0; i < contexts.size(); i++) {
        ck_assert(gt_is_failed(weights[i]) == (i % 2 == 0));
    }
}

TEST(a_kept_tensor_stays_when_its_next_value_fails) {
    gt::kept state = values({1, 2});
    const gt_tensor unfit = values({1, 2, 3});
    expect_error(state += unfit, GT_ERROR_SHAPE, "gt_add");
    expect_error(state = state * unfit, GT_ERROR_SHAPE, "gt_mul");
    expect_close(state, values({1, 2}), 0);

    // Without a tensor to keep, or an error to say so, the failure must show in the tensor.
    gt::kept empty;
    expect_error(empty = state / unfit, GT_ERROR_SHAPE, "gt_div");
    state = 1 - GT_NONE;
    ck_assert(gt_is_failed(empty) && gt_is_failed(state));
    state = {};
    ck_assert(gt_is_none(state));
}

TEST(compound_operators_on_a_kept_tensor_need_no_scope) {
    gt::kept state = values({1});
    state += 1;
    const size_t before = live_bytes();
    state *= 2;
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(scopes_end_themselves) {
    const gt_tensor x = leaf({1, 2});
    gt_tensor inner{};
    gt_tensor escaped{};
    {
        const gt::no_grad off(ctx);
        inner = x * x;
        ck_assert(!gt_requires_grad(inner));
        const gt::enable_grad on(ctx);
        escaped = off.escape(x * x);
    }
    ck_assert(gt_is_recording(ctx) && gt_requires_grad(escaped));
    expect_close(escaped, values({1, 4}), 0);
    expect_error(gt_numel(inner), GT_ERROR_EXPIRED, "ended");
}

TEST(kept_tensors_outlast_scopes_and_leave_nothing) {
    const size_t before = live_bytes();
    {
        gt::kept state;
        for (int step = 0; step < 3; step++) {
            const gt::scope scope(ctx);
            state = step ? state * 2 : values({1});
        }
        const std::vector<gt::kept> copies(3, state);
        const gt::kept moved = std::move(state);
        state = copies[1];
        const gt::scope scope(ctx);
        expect_close(host::sum(state, moved), values({12}), 0);
    }
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(a_local_kept_tensor_can_be_returned) {
    auto fourth_power = [](gt_tensor x) {
        gt::kept state = x;
        state *= state;
        state *= state;
        return state;
    };
    const gt_tensor x = leaf({2});
    ck_assert(gt::gradcheck(fourth_power, {x}).passed);
    ck_assert(gt::gradcheck_model([&] { return fourth_power(x); }, {{"x", x}}).passed);
    gt_tensor escaped{};
    {
        const gt::kept local = gt::checkpoint(fourth_power, {x});
        const gt::no_grad off(ctx);
        escaped = off.escape(local);
    }
    expect_close(gradient_of_sum(escaped, x), values({32}), 0);
    gt::add_grad_hook(x, [](gt_tensor) { return gt::kept(); });
    gt::add_grad_hook(x, fourth_power);
    expect_close(gradient_of_sum(3 * x, x), values({81}), 0);
}

TEST(compound_operators_take_kept_tensors) {
    gt::kept state = values({3});
    {
        const gt::scope scope(ctx);
        state += state;
        state -= 1;
        state /= values({2});
    }
    expect_close(state, values({2.5}), 0);
}

TEST(operators_take_tensors_and_numbers) {
    const gt_tensor a = values({1, 6});
    const gt_tensor b = values({4, 3});
    expect_close(-a + b * a - a / b, values({2.75, 10}), 0);
    expect_close((a + 1) * 2 + 3 * (0.5 + b), values({17.5, 24.5}), 0);
    expect_close((a - 1) / 10, values({0, 0.5}), 0);
    expect_close(1 - 12 / b, values({-2, -3}), 0);
    expect_close(values({49}) / 49, values({1}), 0); // times 1 / 49 would not be 1
    expect_close(values({5}, GT_U8) - 2, values({3}, GT_U8), 0);
    expect_close(1 / values({4}, GT_F32), values({0.25}, GT_F32), 0);
    expect_error(a + values({1}, GT_F32), GT_ERROR_DTYPE, "F32");
    ck_assert(gt_is_failed(1 - GT_NONE));
}

TEST(compound_operators_record_and_leave_the_old_tensor) {
    const gt_tensor x = leaf({3});
    gt_tensor y = x;
    y *= x;
    y += 1;
    y -= x;
    y /= 2;
    gt::backward(y);
    expect_close(y, values({3.5}), 0);
    expect_close(x, values({3}), 0);
    expect_close(gt_grad(x), values({2.5}), 0);
}

TEST(an_operator_leaves_only_its_result) {
    const gt_tensor x = values({2});
    const size_t before = live_bytes();
    for (const gt_tensor result : {x - 1, 1 - x, x / 2, 2 / x}) {
        gt_release(result);
    }
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(gradcheck_takes_lambdas) {
    gt_gradcheck_options second{};
    second.order = 2;
    const gt_tensor inputs[] = {values({1, 2}), values({3})};
    auto right = [](gt_tensor x, gt_tensor w) { return cube(x, nullptr, [] {}) / w; };
    ck_assert(gt::gradcheck(right, {inputs[0], inputs[1]}, second).passed);
    ck_assert(!gt::gradcheck([](const gt_tensor *x) { return x[0] * gt_detach(x[1]); }, inputs, 2).passed);
}

TEST(a_closure_lives_as_long_as_its_graph) {
    const auto token = std::make_shared<int>();
    const gt_tensor x = leaf({2});
    {
        const gt::scope scope(ctx);
        const gt_tensor y = cube(x, token, [] {});
        ck_assert_int_eq(token.use_count(), 2);
        gt::backward(y);
    }
    expect_close(gt_grad(x), values({12}), 0);
    cube(gt_detach(x), token, [] {});
    expect_error(cube(values({1}, GT_I64), token, [] {}), GT_ERROR_DTYPE, "I64");
    ck_assert_int_eq(token.use_count(), 1);
}

TEST(a_closure_is_of_first_order_unless_it_says_otherwise) {
    const gt_tensor x = leaf({2});
    auto backward = [](const gt_backward_args &args, gt_tensor *grads) { grads[0] = args.grad; };
    const gt_tensor y = gt::record("same", gt_detach(x), {x}, {}, backward);
    expect_error(gt::backward(y, GT_NONE, GT_CREATE_GRAPH), GT_ERROR_GRAPH, "same");
}

TEST(a_checkpoint_owns_its_lambda) {
    const auto token = std::make_shared<int>(3);
    const gt_tensor x = leaf({2});
    auto scaled_square = [&token](gt_tensor input) {
        auto f = [token, move_only = std::unique_ptr<int>()](gt_tensor a, gt_tensor b) { return *token * a * b; };
        return gt::checkpoint(std::move(f), {input, input});
    };
    {
        const gt::scope scope(ctx);
        const gt_tensor y = scaled_square(x);
        ck_assert_int_eq(token.use_count(), 2);
        gt_tensor slope;
        gt_gradients(y, GT_NONE, &x, 1, &slope, GT_CREATE_GRAPH);
        gt::backward(slope + y);
    }
    expect_close(gt_grad(x), values({18}), 0);
    scaled_square(gt_detach(x));
    ck_assert(gt_is_failed(scaled_square(GT_NONE)));
    ck_assert(gt_is_failed(gt::checkpoint([](const gt_tensor *inputs) { return inputs[0]; }, nullptr, 0)));
    ck_assert_int_eq(token.use_count(), 1);
}

TEST(a_captured_lambda_may_use_checkpoints) {
    const gt_tensor x = leaf({2});
    gt_plan *plan = gt::capture(ctx, [&] { gt::backward(gt::checkpoint([](gt_tensor a) { return a * a; }, {x})); });
    gt_copy(x, values({5}));
    gt::replay(ctx, plan);
    expect_close(gt_grad(x), values({14}), 0);
}

TEST(a_plan_owns_its_lambda) {
    int ends = 0;
    auto count_end = [](int *count) { ++*count; };
    using life = std::unique_ptr<int, decltype(count_end)>;
    const gt_tensor total = values({0});
    gt_plan *plan = nullptr;
    {
        life own(&ends, count_end);
        const std::vector<double> addends{3};
        plan = gt::capture(ctx, [total, addends, own = std::move(own)] { gt_copy(total, total + addends[0]); });
    }
    for (int i = 0; i < 9; i++) { // some of these call the lambda
        ck_assert_int_eq(gt::replay(ctx, plan), GT_OK);
    }
    expect_close(total, values({30}), 0);
    ck_assert_int_eq(ends, 0);
    gt_plan_free(plan);
    ck_assert_int_eq(ends, 1);

    // It also ends with a capture that is refused, and with the context.
    expect_error(gt::capture(ctx, [total, own = life(&ends, count_end)] { gt_item(total); }), GT_ERROR_GRAPH,
                 "gt_item");
    ck_assert_int_eq(ends, 2);
    {
        const gt::context brief;
        gt::capture(brief, [own = life(&ends, count_end)] {});
        ck_assert_int_eq(ends, 2);
    }
    ck_assert_int_eq(ends, 3);
}

TEST(gradcheck_takes_a_model) {
    const gt_tensor w = leaf({1, 2});
    ck_assert(gt::gradcheck_model([w] { return w * w; }, {{"w", w}}).passed);
    ck_assert_int_eq(gt::gradcheck_model([w] { return w * gt_detach(w); }, {{"w", w}}).wrong, 2);
}

TEST(hooks_read_and_replace_gradients) {
    const auto seen = std::make_shared<double>();
    const gt_tensor x = leaf({2});
    gt::add_grad_hook(x, [seen](gt_tensor grad) { *seen = gt_item(grad); });
    gt::add_grad_hook(x, [](gt_tensor grad) { return -grad; });
    gt::backward(x * x);
    ck_assert_double_eq(*seen, 4);
    expect_close(gt_grad(x), values({-4}), 0);
    gt_remove_grad_hooks(x);
    ck_assert_int_eq(gt::add_grad_hook(GT_NONE, [seen](gt_tensor) {}), GT_ERROR_ARGUMENT);
    ck_assert_int_eq(seen.use_count(), 1);
}

TEST(a_context_may_end_with_lambdas_and_their_kept_tensors_in_its_graphs) {
    const auto token = std::make_shared<int>();
    {
        const gt::context own;
        const gt_tensor x = gt_require_grad(gt_full(own, GT_F64, GT_DIMS(2), 1));
        const gt::kept factor = gt_full(own, GT_F64, GT_DIMS(2), 3);
        gt::checkpoint([token, factor](gt_tensor a) { return a * factor; }, {cube(x, token, [factor] {})});
        ck_assert_int_eq(token.use_count(), 3);
    }
    ck_assert_int_eq(token.use_count(), 1);
}

#ifdef __cpp_exceptions

namespace {

struct host_error {
    int code;
};

// What f throws, which must be an Exception. The context must be usable afterwards.
template <typename Exception, typename F> Exception thrown_by(F f) {
    try {
        f();
    } catch (const Exception &e) {
        ck_assert_int_eq(gt_error(ctx), GT_OK);
        return e;
    }
    ck_abort_msg("nothing was thrown");
    std::terminate();
}

gt_tensor throwing_cube(gt_tensor x, int code) {
    return cube(x, nullptr, [code] { throw host_error{code}; });
}

} // namespace

TEST(check_throws_the_standing_error_and_clears_it) {
    const gt_tensor x = gt::check(values({1, 2}));
    gt::check(ctx);
    const gt_tensor bad = x + values({1, 2, 3});
    ck_assert_int_eq(gt::backward(bad), GT_ERROR_SHAPE); // only `check` throws the library's own errors
    const auto e = thrown_by<gt::error>([&] { gt::check(bad); });
    ck_assert_int_eq(e.status(), GT_ERROR_SHAPE);
    ck_assert_ptr_nonnull(std::strstr(e.what(), "gt_add"));
    ck_assert_int_eq(thrown_by<gt::error>([&] { gt::check(bad); }).status(), GT_ERROR_ARGUMENT);
    ck_assert_int_eq(thrown_by<gt::error>([] { gt::check(GT_NONE); }).status(), GT_ERROR_ARGUMENT);
    gt_release(x);
    ck_assert_int_eq(thrown_by<gt::error>([&] { gt::check(x); }).status(), GT_ERROR_EXPIRED);
}

TEST(a_context_that_could_not_be_made_throws_on_request) {
    gt_options options{};
    options.threads = -1;
    const gt::context none(options);
    const gt::scope scope(none);
    const auto e = thrown_by<gt::error>([&] { gt::check(none); });
    ck_assert_ptr_nonnull(std::strstr(e.what(), "NULL"));
}

TEST(an_exception_leaves_a_closure_and_changes_nothing) {
    const gt_tensor x = leaf({2});
    const size_t before = live_bytes();
    auto step = [x] {
        const gt::scope scope(ctx);
        gt::backward(throwing_cube(x, 7) + x);
    };
    ck_assert_int_eq(thrown_by<host_error>(step).code, 7);
    ck_assert(!gt_has_grad(x));
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(an_exception_leaves_a_hook) {
    const gt_tensor x = leaf({2});
    gt::add_grad_hook(x, [](gt_tensor) { throw host_error{5}; });
    ck_assert_int_eq(thrown_by<host_error>([x] { gt::backward(x * x); }).code, 5);
    ck_assert(!gt_has_grad(x));
}

TEST(an_exception_leaves_a_captured_step) {
    ck_assert_int_eq(thrown_by<host_error>([] { gt::capture(ctx, [] { throw host_error{6}; }); }).code, 6);
}

TEST(an_exception_leaves_a_replay_that_calls_its_step) {
    gt_plan *plan = gt::capture(ctx, [calls = 0]() mutable {
        if (calls++) throw host_error{8};
    });
    ck_assert_int_eq(thrown_by<host_error>([plan] { gt::replay(ctx, plan); }).code, 8);
}

TEST(gradcheck_takes_only_the_librarys_errors_for_the_edge_of_a_domain) {
    auto refusing = [](auto refusal) {
        return [refusal](gt_tensor x) {
            if (gt_item(gt_min(x, GT_ALL_AXES, false)) < 1) throw decltype(refusal)(refusal);
            return x * x;
        };
    };
    const gt_tensor x = values({1, 2, 3, 4, 5, 6, 7, 8});
    ck_assert_int_eq(thrown_by<host_error>([&] { gt::gradcheck(refusing(host_error{6}), {x}); }).code, 6);
    ck_assert_int_eq(gt::gradcheck(refusing(gt::error(GT_ERROR_ARGUMENT, "below 1")), {x}).status, GT_OK);
}

TEST(after_a_c_function_the_exception_waits_for_check) {
    const gt_tensor x = leaf({2});
    ck_assert_int_eq(gt_backward(cube(x, nullptr, [] { throw std::bad_alloc(); })), GT_ERROR_MEMORY);
    thrown_by<std::bad_alloc>([] { gt::check(ctx); });

    gt_backward(cube(x, nullptr, [] { throw std::range_error("100% %s"); }));
    expect_error(0, GT_ERROR_ARGUMENT, "a callback threw an exception: 100% %s");
    gt::check(ctx);
    gt_fail(ctx, GT_ERROR_IO, "later");
    const auto later = thrown_by<gt::error>([] { gt::check(ctx); });
    ck_assert_str_eq(later.what(), "later");
}

TEST(an_exception_belongs_to_its_context) {
    const gt::context other;
    gt_backward(throwing_cube(leaf({2}), 1));
    gt::check(other);
    ck_assert_int_eq(thrown_by<host_error>([] { gt::check(ctx); }).code, 1);
}

TEST_EACH(an_exception_leaves_either_run_of_a_checkpoint, 2) {
    const gt_tensor x = leaf({2});
    const size_t before = live_bytes();
    auto step = [x, _i] {
        const gt::scope scope(ctx);
        auto f = [runs = 0, _i](gt_tensor a) mutable {
            const gt::no_grad left_by_unwinding(ctx);
            if (runs++ == _i) throw host_error{runs};
            const gt::enable_grad on(ctx);
            return left_by_unwinding.escape(a * a);
        };
        gt::backward(gt::checkpoint(f, {x}));
    };
    ck_assert_int_eq(thrown_by<host_error>(step).code, _i + 1);
    ck_assert(gt_is_recording(ctx));
    ck_assert_uint_eq(live_bytes(), before);
}

TEST(an_exception_passes_through_nested_callbacks) {
    auto outer = [](gt_tensor x) { return gt::checkpoint([](gt_tensor a) { return throwing_cube(a, 3); }, {x}); };
    ck_assert_int_eq(thrown_by<host_error>([&] { gt::gradcheck(outer, {values({1})}); }).code, 3);

    auto checked = [](gt_tensor x) {
        return gt::checkpoint([](gt_tensor a) { return gt::check(gt_matmul(a, values({1, 2}))); }, {x});
    };
    ck_assert_int_eq(thrown_by<gt::error>([&] { gt::gradcheck(checked, {values({1})}); }).status(), GT_ERROR_SHAPE);
}

TEST(an_exception_is_not_lost_behind_an_error_of_its_lambda) {
    auto f = [](gt_tensor x) -> gt_tensor {
        if (std::isnan(gt_item(x))) throw host_error{4};
        return x;
    };
    ck_assert_int_eq(thrown_by<host_error>([&] { gt::gradcheck(f, {values({1, 2})}); }).code, 4);
}

TEST(the_first_carried_exception_wins) {
    gt::carry(ctx, [] { throw host_error{1}; });
    gt::carry(ctx, [] { throw host_error{2}; });
    ck_assert_int_eq(thrown_by<host_error>([] { gt::rethrow(ctx); }).code, 1);
}

#endif
