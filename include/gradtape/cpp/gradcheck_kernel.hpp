// gt_gradcheck_kernel and gt_gradcheck_reference with lambdas, for C++17.
#ifndef GRADTAPE_CPP_GRADCHECK_KERNEL_HPP
#define GRADTAPE_CPP_GRADCHECK_KERNEL_HPP

#include <gradtape/gradcheck.h>

#include <exception>
#include <vector>

namespace gt {

// The two forms have different names to the linker, so one program may hold both.
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
inline namespace with_exceptions {

// Keeps the first exception of a kernel, and runs nothing after it. None may unwind through the check, which has
// memory to free and inputs to put back.
class kernel_guard {
  public:
    template <typename Function> void run(Function &f) noexcept {
        try {
            if (!thrown_) f();
        } catch (...) {
            thrown_ = std::current_exception();
        }
    }

    void rethrow() const {
        if (thrown_) std::rethrow_exception(thrown_);
    }

  private:
    std::exception_ptr thrown_;
};

#else
inline namespace without_exceptions {

struct kernel_guard {
    template <typename Function> void run(Function &f) noexcept { f(); }
    void rethrow() const noexcept {}
};

#endif

// Not for users: a gt_kernel that calls two lambdas, given to `check`.
template <typename Forward, typename Backward, typename Check>
gt_gradcheck_report check_lambdas(Forward &forward, Backward &backward, const std::vector<gt_array> &inputs,
                                  const std::vector<gt_array> &outputs, Check check) {
    struct state {
        Forward &forward;
        Backward &backward;
        kernel_guard guard;
    } calls{forward, backward, {}};
    gt_kernel kernel{};
    kernel.forward = [](void *user) {
        state &s = *static_cast<state *>(user);
        s.guard.run(s.forward);
    };
    kernel.backward = [](void *user) {
        state &s = *static_cast<state *>(user);
        s.guard.run(s.backward);
    };
    kernel.user = &calls;
    kernel.inputs = inputs.data();
    kernel.outputs = outputs.data();
    kernel.input_count = static_cast<int>(inputs.size());
    kernel.output_count = static_cast<int>(outputs.size());
    const gt_gradcheck_report report = check(kernel, calls.guard);
    calls.guard.rethrow();
    return report;
}

// gt_gradcheck_kernel of forward() and backward(). An exception from either ends the check, and is rethrown once the
// inputs have their data back.
template <typename Forward, typename Backward>
gt_gradcheck_report gradcheck_kernel(Forward forward, Backward backward, const std::vector<gt_array> &inputs,
                                     const std::vector<gt_array> &outputs, const gt_gradcheck_options &options = {}) {
    return check_lambdas(forward, backward, inputs, outputs, [&](const gt_kernel &kernel, kernel_guard &) {
        return gt_gradcheck_kernel(&kernel, &options);
    });
}

// The same for gt_gradcheck_reference, with reference(const gt_tensor *inputs).
template <typename Forward, typename Backward, typename Reference>
gt_gradcheck_report gradcheck_reference(Forward forward, Backward backward, const std::vector<gt_array> &inputs,
                                        const std::vector<gt_array> &outputs, Reference reference,
                                        const gt_gradcheck_options &options = {}) {
    return check_lambdas(forward, backward, inputs, outputs, [&](const gt_kernel &kernel, kernel_guard &guard) {
        auto guarded = [&](const gt_tensor *x) {
            gt_tensor result{};
            auto call = [&] { result = reference(x); };
            guard.run(call);
            return result;
        };
        const auto call = [](const gt_tensor *x, void *user) { return (*static_cast<decltype(guarded) *>(user))(x); };
        return gt_gradcheck_reference(&kernel, call, &guarded, &options);
    });
}

} // namespace with_exceptions or without_exceptions
} // namespace gt

#endif
