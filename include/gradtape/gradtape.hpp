// gradtape for C++17: owners that end themselves, operators, lambdas and exceptions. Tensors stay gt_tensor handles,
// and every op stays the C function that it is. docs/cpp.md is the guide.
//
// Errors are sticky here too, and nothing throws one until you call gt::check. Under -fno-exceptions, gt::error and
// gt::check are left out.
#ifndef GRADTAPE_GRADTAPE_HPP
#define GRADTAPE_GRADTAPE_HPP

#include <gradtape/cpp/gradcheck_kernel.hpp>
#include <gradtape/cpp/operators.hpp>
#include <gradtape/cpp/owners.hpp>
#include <gradtape/gradtape.h>

#include <cstddef>
#include <cstdio>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define GT_HAS_EXCEPTIONS // for this file only
#endif

namespace gt {

// ---- Exceptions

#ifdef GT_HAS_EXCEPTIONS

// An error of gradtape's; what() is its message.
class error : public std::runtime_error {
  public:
    error(gt_status status, const char *message) : std::runtime_error(message), status_(status) {}

    gt_status status() const noexcept { return status_; }

  private:
    gt_status status_;
};

namespace detail {

// The newest exception that left a callback on this thread. It waits here while the library returns, in the usual way,
// with the error that stands for it. It allocates nothing, as it may be a std::bad_alloc.
class carried_exception {
  public:
    enum class origin { library, host };

    static void hold(gt_context *ctx, origin from, gt_status status, const char *what) noexcept {
        carried_exception &c = of_this_thread();
        if (c.stands_in(ctx)) return; // the first one wins, as the first error does
        gt_fail(ctx, status, "a callback threw an exception: %s", what);
        c.exception_ = std::current_exception();
        c.ctx_ = ctx;
        if (from == origin::host && !c.first_of_host_) c.first_of_host_ = c.exception_;
        std::snprintf(c.message_, sizeof c.message_, "%s", gt_error_message(ctx));
    }

    static void rethrow(gt_context *ctx) {
        carried_exception &c = of_this_thread();
        if (!c.stands_in(ctx)) return;
        gt_clear_error(ctx);
        c.first_of_host_ = nullptr;
        std::rethrow_exception(std::exchange(c.exception_, nullptr));
    }

    // For the host's own exceptions whose errors were cleared, between these two calls, before anything threw them.
    static void forget_cleared() noexcept { of_this_thread().first_of_host_ = nullptr; }

    static void rethrow_cleared() {
        const std::exception_ptr cleared = std::exchange(of_this_thread().first_of_host_, nullptr);
        if (cleared) std::rethrow_exception(cleared);
    }

  private:
    static carried_exception &of_this_thread() noexcept {
        thread_local carried_exception instance;
        return instance;
    }

    // False once gt_clear_error has dropped the error.
    bool stands_in(const gt_context *ctx) const noexcept {
        return exception_ && ctx_ == ctx && gt_error(ctx) != GT_OK &&
               std::strncmp(message_, gt_error_message(ctx), sizeof message_ - 1) == 0;
    }

    std::exception_ptr exception_;
    std::exception_ptr first_of_host_;
    const gt_context *ctx_ = nullptr;
    char message_[256] = {};
};

} // namespace detail

// The two forms of what follows have different names to the linker, so one program may hold both.
inline namespace with_exceptions {

// For a callback of your own making: calls f(), and turns an exception that leaves it into the context's error. No
// exception may unwind through gradtape.
template <typename Function> void carry(gt_context *ctx, Function &&f) noexcept {
    using carried = detail::carried_exception;
    try {
        std::forward<Function>(f)();
    } catch (const error &e) {
        carried::hold(ctx, carried::origin::library, e.status(), e.what());
    } catch (const std::bad_alloc &e) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_MEMORY, e.what());
    } catch (const std::exception &e) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_ARGUMENT, e.what());
    } catch (...) {
        carried::hold(ctx, carried::origin::host, GT_ERROR_ARGUMENT, "not a std::exception");
    }
}

// If the standing error is a carried exception, clears it and throws that. Leaves any other error standing.
inline void rethrow(gt_context *ctx) { detail::carried_exception::rethrow(ctx); }

// If an error stands, clears it and throws: the exception that was carried, or else a gt::error.
inline void check(gt_context *ctx) {
    rethrow(ctx);
    const gt_status status = gt_error(ctx);
    if (status == GT_OK) return;
    const std::exception_ptr thrown = std::make_exception_ptr(error(status, gt_error_message(ctx)));
    gt_clear_error(ctx);
    std::rethrow_exception(thrown);
}

// Returns t if it is usable and no error stands, and throws otherwise.
inline gt_tensor check(gt_tensor t) {
    if (!gt_context_of(t)) throw error(GT_ERROR_ARGUMENT, "gt::check: got GT_NONE, or a result without a context");
    gt_numel(t); // reports a handle that has failed or ended
    check(gt_context_of(t));
    return t;
}

#else

inline namespace without_exceptions {

template <typename Function> void carry(gt_context *, Function &&f) noexcept { std::forward<Function>(f)(); }
inline void rethrow(gt_context *) {}

#endif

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

} // inline namespace
} // namespace gt

#undef GT_HAS_EXCEPTIONS

#endif
