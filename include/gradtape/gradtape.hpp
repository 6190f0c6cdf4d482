// gradtape for C++17: owners that end themselves, operators, lambdas, exceptions, and a number for templated code.
// Tensors stay gt_tensor handles, and every op stays the C function that it is. docs/cpp.md is the guide.
//
// Errors are sticky here too. Only gt::check throws one, and what turns a gt::scalar into plain values. Under
// -fno-exceptions, gt::error and gt::check are left out.
#ifndef GRADTAPE_GRADTAPE_HPP
#define GRADTAPE_GRADTAPE_HPP

#include <gradtape/cpp/derivatives.hpp>
#include <gradtape/cpp/errors.hpp>
#include <gradtape/cpp/functions.hpp>
#include <gradtape/cpp/gradcheck_kernel.hpp>
#include <gradtape/cpp/operators.hpp>
#include <gradtape/cpp/owners.hpp>
#include <gradtape/cpp/scalar.hpp>
#include <gradtape/gradtape.h>

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace gt {
inline namespace GT_EXCEPTION_MODE {

// ---- Lambdas. Each function here rethrows an exception that left a lambda while it ran. After a C function that ran
// one, such as gt_gradients, gt::check does.

// Not for users: the C callbacks that stand in for lambdas.
namespace callbacks {

inline gt_context *context_of(const gt_tensor *tensors, int count) noexcept {
    for (int i = 0; tensors && i < count; i++) {
        if (gt_context *ctx = gt_context_of(tensors[i])) return ctx;
    }
    return nullptr;
}

template <typename Function> struct function {
    Function f;
    gt_context *ctx;

    static gt_tensor call(const gt_tensor *inputs, void *user) noexcept {
        function &self = *static_cast<function *>(user);
        gt_tensor result{};
        carry(self.ctx, [&] { result = detail::returned(self.f(inputs)); });
        return result;
    }

    static void destroy(void *user) noexcept { delete static_cast<function *>(user); }
};

// A closure's state is a pointer to its lambda.
template <typename Function> struct closure {
    static void call(const gt_backward_args *args, gt_tensor *input_grads) noexcept {
        Function &f = **static_cast<Function *const *>(args->state);
        carry(gt_context_of(args->grad), [&] { f(*args, input_grads); });
    }

    static void destroy(void *state) noexcept { delete *static_cast<Function **>(state); }
};

template <typename Function> struct hook {
    static gt_tensor call(gt_tensor grad, void *user) noexcept {
        Function &f = *static_cast<Function *>(user);
        gt_tensor replacement{};
        carry(gt_context_of(grad), [&] {
            if constexpr (std::is_void_v<decltype(f(grad))>) {
                f(grad);
            } else {
                replacement = detail::returned(f(grad));
            }
        });
        return replacement;
    }

    static void destroy(void *user) noexcept { delete static_cast<Function *>(user); }
};

// A gradient check clears the errors that it meets at moved points, and would lose their exceptions.
template <typename Check> gt_gradcheck_report run_check(gt_context *ctx, Check check) {
#ifdef GT_HAS_EXCEPTIONS
    detail::carried_exception::forget_cleared();
    const gt_gradcheck_report report = check();
    rethrow(ctx);
    detail::carried_exception::rethrow_cleared();
    return report;
#else
    (void)ctx;
    return check();
#endif
}

// Turns f(x0, x1, ...) into f(x).
template <typename Function, std::size_t... Index> auto on_array(Function f, std::index_sequence<Index...>) {
    return [f = std::move(f)](const gt_tensor *x) mutable { return f(x[Index]...); };
}

} // namespace callbacks

// gt_backward_with.
inline gt_status backward(gt_tensor output, gt_tensor seed = GT_NONE, unsigned flags = 0) {
    const gt_status status = gt_backward_with(output, seed, flags);
    rethrow(gt_context_of(output));
    return status;
}

// gt_gradcheck of f(const gt_tensor *inputs). A gt::error at a point that the check has moved to marks the
// edge of f's domain, as the error itself would. Any other exception is rethrown, wherever it arose.
template <typename Function>
gt_gradcheck_report gradcheck(Function f, const gt_tensor *inputs, int count,
                              const gt_gradcheck_options &options = {}) {
    using function = callbacks::function<Function>;
    function checked{std::move(f), callbacks::context_of(inputs, count)};
    return callbacks::run_check(checked.ctx,
                                [&] { return gt_gradcheck(function::call, inputs, count, &checked, &options); });
}

// The same with a parameter for each input: gt::gradcheck([](gt_tensor x, gt_tensor w) { ... }, {x, w}).
template <typename Function, std::size_t Count>
gt_gradcheck_report gradcheck(Function f, const gt_tensor (&inputs)[Count], const gt_gradcheck_options &options = {}) {
    return gt::gradcheck(callbacks::on_array(std::move(f), std::make_index_sequence<Count>()), inputs, int{Count},
                         options);
}

// gt_gradcheck_model of loss().
template <typename Function>
gt_gradcheck_report gradcheck_model(Function loss, const std::vector<gt_named> &tensors,
                                    const gt_gradcheck_options &options = {}) {
    auto f = [&loss](const gt_tensor *) { return loss(); };
    using function = callbacks::function<decltype(f)>;
    function checked{f, nullptr};
    for (const gt_named &named : tensors) {
        if (!checked.ctx) checked.ctx = gt_context_of(named.tensor);
    }
    const auto call = [](void *user) { return function::call(nullptr, user); };
    const int count = static_cast<int>(tensors.size());
    return callbacks::run_check(checked.ctx,
                                [&] { return gt_gradcheck_model(call, tensors.data(), count, &checked, &options); });
}

// gt_add_grad_hook with hook(gt_tensor grad), which returns a gradient to use in its place, or nothing. The graph owns
// it.
template <typename Function> gt_status add_grad_hook(gt_tensor t, Function hook) {
    return gt_add_grad_hook(t, callbacks::hook<Function>::call, new Function(std::move(hook)),
                            callbacks::hook<Function>::destroy);
}

// gt_checkpoint of f(const gt_tensor *inputs). The graph owns f, so it may be a temporary; what it captures by
// reference must last until backward.
template <typename Function> gt_tensor checkpoint(Function f, const gt_tensor *inputs, int count) {
    using function = callbacks::function<Function>;
    if (!inputs || count <= 0) return gt_checkpoint(function::call, inputs, 0, nullptr); // refused: it has no context
    gt_context *ctx = callbacks::context_of(inputs, count);
    std::vector<gt_tensor> all(inputs, inputs + count);
    all.push_back(GT_NONE);
    // One more input, which the graph saves like the others, and whose end destroys f.
    auto *owned = new function{std::move(f), ctx};
    all.back() = gt_wrap(ctx, GT_U8, GT_DIMS(0), owned, function::destroy, owned);
    const gt_tensor result = gt_checkpoint(function::call, all.data(), count + 1, owned);
    gt_release(all.back());
    rethrow(ctx);
    return result;
}

// The same with a parameter for each input.
template <typename Function, std::size_t Count> gt_tensor checkpoint(Function f, const gt_tensor (&inputs)[Count]) {
    return gt::checkpoint(callbacks::on_array(std::move(f), std::make_index_sequence<Count>()), inputs, int{Count});
}

// gt_capture of step(). The plan owns it, so it may be a temporary; what it captures by reference must last as long as
// the plan is replayed.
template <typename Function> gt_plan *capture(gt_context *ctx, Function step) {
    struct owned_step {
        Function step;
        gt_context *ctx;
    };
    const auto call = [](void *user) {
        auto *owned = static_cast<owned_step *>(user);
        carry(owned->ctx, owned->step);
    };
    auto *owned = new owned_step{std::move(step), ctx};
    gt_plan *plan = gt_capture(ctx, call, owned);
    gt_plan_own(plan, owned, [](void *user) { delete static_cast<owned_step *>(user); });
    rethrow(ctx);
    return plan;
}

// gt_replay of such a plan, whose context is `ctx`.
inline gt_status replay(gt_context *ctx, gt_plan *plan) {
    const gt_status status = gt_replay(plan, nullptr);
    rethrow(ctx);
    return status;
}

// Whether a closure is made of differentiable ops on its saved inputs and result; see gt_closure.
enum class order { first, higher };

// gt_record with backward(const gt_backward_args &args, gt_tensor *input_grads) as the closure. The graph owns it. Let
// it capture plain data by value, and pass tensors in `saved`.
template <typename Function>
gt_tensor record(const char *name, gt_tensor result, const std::vector<gt_tensor> &inputs,
                 const std::vector<gt_tensor> &saved, Function backward, order reach = order::first) {
    Function *owned = new Function(std::move(backward));
    gt_closure closure{};
    closure.name = name;
    closure.backward = callbacks::closure<Function>::call;
    closure.inputs = inputs.data();
    closure.input_count = static_cast<int>(inputs.size());
    closure.saved = saved.data();
    closure.saved_count = static_cast<int>(saved.size());
    closure.state = &owned;
    closure.state_size = sizeof owned;
    closure.release = callbacks::closure<Function>::destroy;
    closure.higher_order = reach == order::higher;
    return gt_record(result, &closure);
}

} // namespace GT_EXCEPTION_MODE
} // namespace gt

#endif
